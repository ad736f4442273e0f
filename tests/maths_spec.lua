-- The accuracy of exp, log, ^, sin, cos, tanh and hypot on every device. The CPU has its own code for them in lanes.
local xpu = require("xpu")

local NAMES = { "exp", "log", "pow", "sin", "cos", "tanh", "hypot" }
local FUNCTIONS = {
  exp = math.exp, sin = math.sin, cos = math.cos, hypot = xpu.math.hypot,
  tanh = function(x) return xpu.math.tanh(x) end,
  log = function(x) return math.log(x) end,
  pow = function(x, y) return x ^ y end,
}
local TYPES = {
  f64 = { digits = 53, least = -1022, largest_exp = 750, largest_angle = 42 },
  f32 = { digits = 24, least = -126, largest_exp = 110, largest_angle = 19 },
}
local SPECIAL = {
  0.0, -0.0, 1, -1, 2, -2.5, 5e-324, 1e-40, 2.0 ^ -1022, 2.0 ^ -126, 3e38, 1e308, math.huge, -math.huge, 0 / 0,
}

local function between(low, high) return low + (high - low) * math.random() end
local function either_sign(x) return math.random() < 0.5 and x or -x end

--- Pairs of arguments that try each function where it is hardest, and on both sides of where the library takes over.
local function arguments(type_name)
  local limits, xs, ys = TYPES[type_name], {}, {}
  local function add(x, y) xs[#xs + 1], ys[#ys + 1] = x, y end
  local function add_with_any_power(x) add(x, between(-1, 1) * limits.largest_exp / math.log(x)) end
  math.randomseed(1)
  for _ = 1, 3000 do
    add(between(-1, 1) * limits.largest_exp, math.random(-9, 9))
    add(either_sign(2 ^ between(-30, limits.largest_angle)), between(-4, 4))
    add(either_sign(2 ^ between(0, limits.largest_angle) // 1 * math.pi / 2), 1.7)
    add(between(0.6, 1.6), between(-100, 100))
    add(between(-0.6, 0.6), between(-1, 1))
    add_with_any_power(between(0, 7))
    add_with_any_power(1 + either_sign(2 ^ between(-limits.digits, -1)))
    add_with_any_power(math.exp(between(-1, 1) * limits.largest_exp))
  end
  for _, x in ipairs(SPECIAL) do
    for _, y in ipairs(SPECIAL) do add(x, y) end
    for y = -3, 3, 0.5 do add(x, y) end
  end
  return xpu.array(xs, type_name), xpu.array(ys, type_name)
end

--- A list of results for each name. A kernel with few calls has them inlined, and one with all of them does not.
local function evaluate(names, xs, ys, type_name, mode)
  local results = {}
  for _, name in ipairs(names) do results[name] = xpu.zeros(#xs, type_name) end
  xpu.parallel_for({ #xs, precision = type_name, math = mode }, function(i)
    for name, result in pairs(results) do result[i] = FUNCTIONS[name](xs[i], ys[i]) end
  end)
  for name, result in pairs(results) do results[name] = result:totable() end
  return results
end

local function evaluate_inlined(...)
  local results, waves = evaluate({ "exp", "log", "pow" }, ...), evaluate({ "sin", "cos", "tanh", "hypot" }, ...)
  for name, result in pairs(waves) do results[name] = result end
  return results
end

local function exactly(x) return ("%q"):format(x) end

--- glibc may use all of the 4 ulp that are allowed. A poor series would show in the mean.
local function assert_accurate(results, xs, ys, type_name)
  local limits, rounded = TYPES[type_name], xpu.zeros(1, type_name)
  xs, ys = xs:totable(), ys:totable()
  for name, result in pairs(results) do
    local total = 0
    for i, actual in ipairs(result) do
      local expected = FUNCTIONS[name](xs[i], ys[i])
      local ulp = 2 ^ (math.max(math.log(math.abs(expected), 2) // 1, limits.least) + 1 - limits.digits)
      local off = math.abs(actual - expected) / ulp
      if expected ~= 0 and off <= 4 then
        total = total + off
      else
        rounded[1] = expected
        assert.equal(exactly(rounded[1]), exactly(actual), ("%s(%a, %a)"):format(name, xs[i], ys[i]))
      end
    end
    assert.near(0, total / #xs, 0.5, name)
  end
end

describe("a function of captured numbers #compiled", function()
  it("follows them from launch to launch, also where it is not reached", function()
    local out = xpu.zeros(100)
    for _, case in ipairs({ { 0.1, 3 }, { 0.7, 2 }, { -1.0, 0 } }) do
      local dt, steps = table.unpack(case)
      local function decayed(i)
        return steps > 0 and i * math.exp(-dt / steps) + math.sin(math.log(dt) + 9 // steps) or 0.5
      end
      xpu.parallel_for({ #out, trap_nan = true }, function(i) out[i] = decayed(i) end)
      for i = 1, #out do assert.near(decayed(i), out[i], 1e-13) end
    end
  end)
end)

describe("a captured exponent #compiled", function()
  it("gives what a literal one gives", function()
    local xs, n = xpu.array({ 0.1, -7.3, 1e100, -0.0, 3, math.huge }), 6
    local actual, expected = xpu.zeros(2, n), xpu.zeros(2, n)
    for _, y in ipairs({ 1, 2, 3, 4.0, 5, 0 }) do
      local base = 0.3
      xpu.parallel_for(n, function(i) actual[1][i], actual[2][i] = xs[i] ^ y, base ^ y end)
      local literal = "local xs, out, b = ... return function(i) out[1][i], out[2][i] = xs[i] ^ %q, b ^ %q end"
      xpu.parallel_for(n, load(literal:format(y, y))(xs, expected, base))
      assert.same(expected:totable(), actual:totable())
    end
  end)

  it("may size a table, and make the rival of a maximum", function()
    local p, most = 2, xpu.zeros(1)
    xpu.parallel_for(5, function(i)
      local list = {}
      for k = 1, 3 do
        for m = 1, k ^ p do list[#list + 1] = m end
      end
      if (i + #list) ^ p > most[1] then most[1] = (i + #list) ^ p end
    end)
    assert.equal(361, most[1])
  end)
end)

for _, type_name in ipairs({ "f64", "f32" }) do
  describe("maths functions in " .. type_name .. " #compiled", function()
    local function on_cpu(name, test)
      it(name, function()
        if xpu.device().backend ~= "cpu" then return pending("this device has its maker's functions") end
        test()
      end)
    end

    it("stay within 4 ulp of the interpreter, and agree with it on special values", function()
      local xs, ys = arguments(type_name)
      assert_accurate(evaluate_inlined(xs, ys, type_name), xs, ys, type_name)
    end)

    on_cpu('do so in a kernel with many calls, under math = "fast"', function()
      local xs, ys = arguments(type_name)
      assert_accurate(evaluate(NAMES, xs, ys, type_name, "fast"), xs, ys, type_name)
    end)

    on_cpu("give a lane the same bits whatever its neighbours hold", function()
      local xs, ys = arguments(type_name)
      local before, spoiled = evaluate_inlined(xs, ys, type_name), xs:clone()
      for i = 1, #xs, 3 do spoiled[i] = SPECIAL[i // 3 % #SPECIAL + 1] end
      for name, result in pairs(evaluate_inlined(spoiled, ys, type_name)) do
        for i, actual in ipairs(result) do
          local expected = before[name][i]
          if i % 3 ~= 1 and actual ~= expected then assert.equal(exactly(expected), exactly(actual), name) end
        end
      end
    end)

    on_cpu("are exact where the result is plain", function()
      local xs, ys = { 0, 1 }, { 0, 1 }
      local function add(x, y) xs[#xs + 1], ys[#ys + 1] = x, y end
      for base = 2, 300 do
        for power = 0, TYPES[type_name].digits / math.log(base, 2) do add(base, power) end
        add(base * base, 0.5)
        add(-(base % 100), base % 3 + 1)
        add(-1, base * 1001)
      end
      for power = -120, 120 do add(2, power) end
      for power = 0, type_name == "f64" and 22 or 10 do add(10, power) end
      local results = evaluate_inlined(xpu.array(xs, type_name), xpu.array(ys, type_name), type_name)
      assert.same({ 1, 0, 0, 1 }, { results.exp[1], results.log[2], results.sin[1], results.cos[1] })
      for i = 1, #xs do assert.equal(xs[i] ^ ys[i], results.pow[i], ("%g ^ %g"):format(xs[i], ys[i])) end
    end)
  end)
end
