-- The maths functions that some library has with more than 4 ulp of error, against the C library's long doubles.
local xpu = require("xpu")

local m = xpu.math
local FUNCTIONS = {
  tgamma = m.gamma, lgamma = m.lgamma, erf = m.erf, erfc = m.erfc, tanh = m.tanh, atanh = m.atanh, tan = math.tan,
  atan = function(x) return math.atan(x) end,
  atan2 = math.atan,
  pow = function(x, y) return x ^ y end,
}
local TYPES = { f64 = { digits = 53, least = -1022 }, f32 = { digits = 24, least = -126 } }
local SPECIAL = {
  0.0, -0.0, 0.5, -0.5, 1, -1, 2, -2, 3, -3, 5e-324, -5e-324, 1e-40, 2.0 ^ -1022, 2.0 ^ 53, -2.0 ^ 53, 0.5 - 2.0 ^ 52,
  -200.5, -201.5, 3e38, 1.7e308, -1.7e308, math.huge, -math.huge, 0 / 0,
}
-- Zeros of lgamma, and where gamma and lgamma overflow.
local DELICATE = {
  1, 2, -2.4570247382208006, -2.7476826467274127, -3.1435808883499801, -3.9552942848585979, -4.0393618397405371,
  -4.9915446405600479, -5.0082181683225935, -9.9999997244266297, -15.000000000000764, 171.62437695630271,
  2.5599833278516383e305, 35.040096,
}

local function between(low, high) return low + (high - low) * math.random() end
local function any_size(low, high) return (math.random(2) * 2 - 3) * 2 ^ between(low, high) end
local function exactly(x) return ("%q"):format(x) end

local function ulp_of(x, limits)
  return 2 ^ (math.max(math.log(math.abs(x), 2) // 1, limits.least) + 1 - limits.digits)
end

local function arguments(type_name)
  local limits, xs, ys = TYPES[type_name], {}, {}
  local function add(x, y)
    xs[#xs + 1], ys[#ys + 1] = x, y or between(-1.1, 1.1) * limits.least / math.log(math.abs(x), 2)
  end
  math.randomseed(1)
  for _ = 1, 600 do
    add(between(-1, 1), between(-1, 1))
    add(between(-6, 6))
    add(between(-35, 30), math.random(-40, 40))
    add(between(-195, 175))
    add(any_size(-70, 5))
    add(any_size(limits.least - limits.digits, -limits.least), any_size(limits.least, -limits.least))
    add(math.random(-35, 13) + any_size(-limits.digits, -1))
    add(DELICATE[math.random(#DELICATE)] * (1 + any_size(-limits.digits, -3)))
  end
  for _, x in ipairs(DELICATE) do
    for steps = -4, 4 do add(x + steps * ulp_of(x, limits)) end
  end
  -- The double whose tangent is largest, of which glibc's is 14 ulp off.
  if xpu.device().backend == "opencl" then add(6381956970095103 * 2.0 ^ 797) end
  for _, x in ipairs(SPECIAL) do
    for _, y in ipairs(SPECIAL) do add(x, y) end
  end
  return xpu.array(xs, type_name), xpu.array(ys, type_name)
end

local function evaluate(functions, xs, ys, precision, mode)
  local results = {}
  for name in pairs(functions) do results[name] = xpu.zeros(#xs, xs.type, { device = xs.device }) end
  xpu.parallel_for({ #xs, precision = precision, math = mode }, function(i)
    for name, result in pairs(results) do result[i] = functions[name](xs[i], ys[i]) end
  end)
  for name, result in pairs(results) do results[name] = result:totable() end
  return results
end

local in_long_doubles = {}
for name in pairs(FUNCTIONS) do
  in_long_doubles[name] = xpu.cfunction({
    name = "long_" .. name, args = { "f64", "f64" }, returns = "f64",
    source = ("double long_%s(double x, double y) { return %sl(%s); }")
      :format(name, name, (name == "pow" or name == "atan2") and "x, y" or "x"),
  })
end

--- On the host and in CPU kernels.
local function is_from_glibc(name, x) return name == "lgamma" and x > 0 end

--- Whether xpu's own code serves, which is held to less than the 4 ulp that are promised.
local function is_own(name)
  return name:find("gamma") or xpu.device().backend == "opencl"
end

for type_name, limits in pairs(TYPES) do
  for _, mode in ipairs({ "exact", "fused" }) do
    it(("keeps the error of difficult functions in bounds, in %s and %s"):format(type_name, mode), function()
      local xs, ys = arguments(type_name)
      local results = evaluate(FUNCTIONS, xs, ys, type_name, mode)
      local references = evaluate(in_long_doubles, xs:to("cpu"), ys:to("cpu"))
      for name, result in pairs(results) do
        for i, actual in ipairs(result) do
          local expected = references[name][i]
          local off = math.abs(actual - expected) / ulp_of(expected, limits)
          local is_near = 0 < off and off <= (is_own(name) and not is_from_glibc(name, xs[i]) and 2 or 4)
          if not is_near then
            assert.equal(exactly(expected), exactly(actual), ("%s(%a, %a)"):format(name, xs[i], ys[i]))
          end
        end
      end
    end)
  end
end

describe("gamma and lgamma", function()
  it("have the host's bits, where those come from xpu's own code", function()
    local xs, ys = arguments("f64")
    for name, result in pairs(evaluate({ tgamma = m.gamma, lgamma = m.lgamma }, xs, ys)) do
      for i, x in ipairs(xs:totable()) do
        if not is_from_glibc(name, x) then
          assert.equal(exactly(FUNCTIONS[name](x)), exactly(result[i]), ("%s(%a)"):format(name, x))
        end
      end
    end
  end)

  it("give the factorials that a double holds", function()
    local factorial = 1.0
    for n = 1, 23 do
      assert.equal(factorial, m.gamma(n))
      factorial = factorial * n
    end
  end)

  it("are in the source only of kernels that need them #compiled", function()
    local x = xpu.ones(10)
    local function has_them(f, mode)
      local source = xpu.inspect({ #x, math = mode }, function(i) x[i] = f(x[i]) end).source
      return source:find("xpu_gamma_terms") ~= nil
    end
    assert.same({ true, false, false }, { has_them(m.lgamma), has_them(m.erfc), has_them(m.lgamma, "fast") })
  end)
end)
