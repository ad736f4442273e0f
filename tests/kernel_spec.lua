-- Numbers, control flow and calls mean in a kernel what they mean in the interpreter.
local xpu = require("xpu")
local oracle = require("tests.oracle")
local support = require("tests.support")
local agree = oracle.agree

local ULP4 = 4 * 2.0 ^ -52
local ints = xpu.array({ 0, 1, -1, 2, -7, -6, 5, 63, 64, -64, (1 << 53) + 1, math.maxinteger, math.mininteger }, "i64")
local floats = xpu.array({
  0.0, -0.0, 0.1, -0.5, 2.0, -7.5, 0.64, 5e-324, 1e308, 2.0 ^ 53, 2.0 ^ 63, -2.0 ^ 63, math.huge, -math.huge, 0 / 0,
})

-- Every pair of an element of `left` and one of `right`.
local function agree_on_pairs(left, right, f, tolerance)
  agree(#left * #right, function(i, emit)
    f(left[(i - 1) // #right + 1], right[(i - 1) % #right + 1], emit)
  end, tolerance)
end

local function compare(a, b, emit)
  emit(a < b); emit(a <= b); emit(a > b); emit(a >= b); emit(a == b); emit(a ~= b)
  emit(not (a < b)); emit(not (a >= b)) -- luacheck: ignore 581 (NaN is the point)
end

describe("arithmetic in kernels", function()
  it("follows Lua for integers, to their limits", function()
    agree_on_pairs(ints, ints, function(a, b, emit)
      emit(a + b); emit(a - b); emit(a * b); emit(a / b); emit(-a)
      emit(a & b); emit(a | b); emit(a ~ b); emit(~a); emit(a << b); emit(a >> b)
      emit(a // 4); emit(a % 4); emit(a // -3); emit(a % -3); emit(a >> 1); emit(1 << a)
      emit(math.abs(a)); emit(math.min(a, b)); emit(math.max(a, b, 3)); emit(math.ult(a, b)); emit(math.floor(a))
      compare(a, b, emit)
      if b ~= 0 then emit(a // b); emit(a % b); emit(math.fmod(a, b)) end
    end)
  end)

  it("follows Lua for floats, with signed zeros, infinities and NaN", function()
    agree_on_pairs(floats, floats, function(a, b, emit)
      emit(a + b); emit(a - b); emit(a * b); emit(a / b); emit(a // b); emit(a % b); emit(-a); emit(a ^ 2)
      emit(a * b + a); emit(a + 0); emit(a * 0); emit(a / 3); emit(a % 2); emit(a - a)
      emit(math.sqrt(a)); emit(math.abs(a)); emit(math.min(a, b)); emit(math.max(a, b)); emit(math.fmod(a, b))
      emit(math.tointeger(a)); emit(select(2, math.modf(a)) + 0.0); emit(math.modf(a) + 0.0)
      emit(math.type((math.modf(a))) == "float"); emit(math.tointeger((math.modf(a))))
      compare(a, b, emit)
      if math.abs(a) < 2.0 ^ 63 then emit(math.floor(a)); emit(math.ceil(a)); emit((math.modf(a))) end
    end)
  end)

  it("keeps the sign of a zero that a comparison selects", function()
    agree(#floats, function(i, emit)
      local x = floats[i]
      emit(x > 0 and -0.0 or x); emit(x < 0 and -0.0 or x); emit(x > -0.0 and 0.0 or x); emit(x >= 0 and 0.0 or x)
    end)
  end)

  it("compares integers with floats exactly", function()
    agree_on_pairs(ints, floats, function(a, x, emit)
      compare(a, x, emit); compare(x, a, emit)
      emit(a + x); emit(x - a); emit(a * x); emit(a // x); emit(x % a)
      if x == 2 then emit(a & x); emit(x << 1) end
    end)
  end)

  it("floors division and takes the divisor's sign", function()
    local a, x, out = xpu.array({ -7, 2, -6, 5 }, "i64"), xpu.array({ -0.5, 2, 0.1, 0.2, 0.64 }), xpu.zeros(6)
    xpu.parallel_for(1, function()
      out[1], out[2], out[3] = a[1] // a[2], a[3] % a[4], x[1] % x[2]
      out[4], out[5], out[6] = 0.3, x[3] + x[4], math.sqrt(x[5])
    end)
    assert.same({ -4, 4, 1.5, 0.3, 0.1 + 0.2, math.sqrt(0.64) }, out:totable())
  end)

  it("lets a variable start as an integer and go on as a float", function()
    agree(5, function(i, emit)
      local s = 0
      for _ = 1, 4 do s = s + 0.25 end
      emit(s)
      emit((i > 2 and 1 or 0.5) + 0.25)
      emit(math.max(i, 2.5) / 2)
      emit(floats[i + 0.0])
    end)
  end)

  it("has the library's functions within 4 ulp", function()
    local x = xpu.array({ -30.5, -1, -0.3, 0, 1e-9, 0.5, 1, 2.75, 8, 700, 1e22, math.huge, 0 / 0 })
    agree_on_pairs(x, x, function(a, b, emit)
      emit(math.exp(a)); emit(math.log(a)); emit(math.log(a, 2)); emit(math.log(a, 10)); emit(a ^ b); emit(2 ^ a)
      emit(math.sin(a)); emit(math.cos(a)); emit(math.tan(a)); emit(math.asin(a)); emit(math.acos(a))
      emit(math.atan(a)); emit(math.atan(a, b)); emit(math.deg(a)); emit(math.rad(a)); emit(a ^ 0.5); emit(a ^ -3)
    end, ULP4)
  end)

  it("has xpu.math, as on the host", function()
    local m = xpu.math
    local x = xpu.array({ -2.5, -0.3, 0, 1e-12, 0.5, 3, 20.25, math.huge })
    agree_on_pairs(x, x, function(a, b, emit)
      emit(m.erf(a)); emit(m.erfc(a)); emit(m.gamma(a)); emit(m.lgamma(a)); emit(m.expm1(a)); emit(m.log1p(a))
      emit(m.sinh(a)); emit(m.cosh(a)); emit(m.tanh(a)); emit(m.asinh(a)); emit(m.acosh(a)); emit(m.atanh(a))
      emit(m.exp2(a)); emit(m.log2(a)); emit(m.log10(a)); emit(m.cbrt(a)); emit(m.cbrt(27))
      emit(m.hypot(a, b)); emit(m.copysign(a, b)); emit(m.fma(a, b, 0.1))
    end, ULP4)
    assert.near(0.8427007929497149, m.erf(1), 1e-15)
    assert.near(math.sqrt(math.pi), m.gamma(0.5), 1e-15)
    assert.same({ 24, 5e200, 2.0 ^ -60 },
      { m.gamma(5), m.hypot(5e200, 0), m.fma(1 + 2 ^ -30, 1 + 2 ^ -30, -1 - 2 ^ -29) })
  end)

  it("reads and writes every element type", function()
    local values = { f64 = 0.1, f32 = 0.5, i64 = math.mininteger, i32 = -1 << 31, i16 = -32768, i8 = -128,
      u32 = (1 << 32) - 1, u16 = 65535, u8 = 255, bool = true }
    local from, to = {}, {}
    for name, value in pairs(values) do from[name], to[name] = xpu.full(value, 37, name), xpu.zeros(37, name) end
    xpu.parallel_for(36, function(i)
      for name, array in pairs(from) do to[name][i] = array[i] end
    end)
    for name, value in pairs(values) do
      assert.same({ value, name ~= "bool" and 0 }, { to[name][36], to[name][37] }, name)
    end
  end)

  it("compiles 0.5 under a locale with a decimal comma", function()
    local folder <close> = support.temp_dir()
    support.write(folder.path .. "/source",
      'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n')
    support.start({ "localedef", "-c", "-i", folder.path .. "/source", folder.path .. "/comma" })()
    local output = support.output([[
      local function kernel(i) return i * 0.5 + 0.125 end
      if not os.setlocale("comma", "numeric") then return end
      print(xpu.parallel_reduce(1, kernel))]], { env = { LOCPATH = folder.path, XPU_CACHE_DIR = folder.path } })
    if output == "" then return pending("localedef could not build a locale") end
    assert.equal("0,625", output)
  end)
end)

describe("control flow in kernels", function()
  it("runs numeric loops of every kind", function()
    agree(11, function(i, emit)
      for k = i, 1, -3 do emit(k) end
      for k = 1, i / 3 do emit(k) end
      for x = 0, i / 10, 0.25 do emit(x) end
      for x = 1.0, 2 do emit(x) end
      for k = 0, 6, i - 5 | 1 do emit(k) end
      for k = math.maxinteger - i % 3, math.maxinteger do emit(k) end
      for k = math.mininteger + 1, -math.huge, -1 do emit(k) end
      for k = 1, 3 do
        k = k * i
        emit(k)
      end
    end)
  end)

  it("lets iterations take different paths through nested loops", function()
    agree(70, function(i, emit)
      local n, steps = i, 0
      while n ~= 1 do
        n, steps = n % 2 == 0 and n // 2 or 3 * n + 1, steps + 1
        if steps > 50 then break end
      end
      emit(n); emit(steps)
      repeat
        local half = steps // 2
        repeat steps = steps - 3 until steps <= half
      until half < 4
      emit(steps)
      for a = 2, i do
        if a % 4 == 0 then goto continue end
        for b = 2, a do
          if a * b == i then emit(a); goto done end
          if a * b > i then break end
        end
        if a > 40 then return end
        ::continue::
      end
      emit(false)
      ::done::
      emit(true)
    end)
  end)

  it("gives `and` and `or` their operands, whatever those are", function()
    agree(12, function(i, emit)
      local maybe = i % 2 == 0 and i or nil
      local other = i % 3 == 0 and 0.5
      emit(maybe); emit(other); emit(not maybe); emit(maybe == nil); emit(other == false); emit(maybe == 4)
      emit(maybe or -1); emit(maybe and other); emit(other and maybe); emit(0 and i); emit(type(maybe) == "nil")
      if maybe and maybe > 4 or other then emit(i) end
    end)
  end)

  it("chooses among strings and functions by iteration", function()
    local shapes = { square = function(x) return x * x end, root = math.sqrt }
    agree(9, function(i, emit)
      local name = i % 2 == 0 and "square" or "root"
      local f = i > 4 and math.abs or function(x) return x - 1 end
      emit(name == "root"); emit(#name); emit(shapes[name](i + 0.5)); emit(f(-i))
    end)
  end)

  it("evaluates only the side of a guard that is taken", function()
    local a = xpu.array({ 3, 0, 5 }, "i64")
    agree(40, function(i, emit) emit(i <= #a and a[i] ~= 0 and 100 // a[i]) end)
  end)
end)

describe("calls in kernels", function()
  it("adjust arguments and results as Lua does", function()
    local function three(x) return x, x + 0.5, x > 2 end
    local function none() end
    local function count(...) return select("#", ...) end
    local function default(x, scale) return x * (scale or 10) end
    local function sometimes(x)
      if x > 3 then return x, -x end
    end
    agree(5, function(i, emit)
      local a, b, c, d = three(i)
      emit(a); emit(b); emit(c); emit(d); emit((none())); emit(default(i)); emit(default(i, 2, 3))
      emit(count()); emit(count(nil, nil)); emit(count(three(i), three(i))); emit(count((three(i))))
      emit(count(none()))
      emit((select(-1, three(i)))); emit((select(i % 2 + 1, 7, 8))); emit(math.max(table.unpack({ 3, i, 2 })))
      emit(table.pack(three(i)).n); emit(count(table.unpack({ 1, 2, 3, 4 }, 2, 3)))
      local p, q = sometimes(i)
      emit(p); emit(q)
    end)
  end)

  it("walk over their varargs", function()
    local function polynomial(x, ...)
      local sum = 0
      for k = 1, select("#", ...) do sum = sum * x + select(k, ...) end
      for _, coefficient in ipairs({ ... }) do sum = sum + coefficient end
      return sum
    end
    agree(5, function(i, emit) emit(polynomial(i, 1, 2, 3, 4, 5, 6, i)); emit(polynomial(i)) end)
  end)

  it("let closures share and change the iteration's locals", function()
    local function times(n, f)
      for k = 1, n do f(k) end
    end
    local function counter(step)
      local count = 0
      return function() count = count + step end, function() return count end
    end
    local function steps(from, to)
      return function(limit, k)
        if k < limit then return k + 1, k * k end
      end, to, from - 1
    end
    agree(9, function(i, emit)
      local sum = 0
      times(i, function(a) times(a, function(b) sum = sum + a * b end) end)
      local bump, read = counter(i)
      local other_bump, other_read = counter(1)
      times(i % 4, bump)
      other_bump()
      emit(sum); emit(read()); emit(other_read())
      for k, square in steps(i, 6) do emit(k + square) end
      local later = {}
      for k = 1, 3 do later[k] = function() return k * i end end
      emit(later[1]()); emit(later[i % 3 + 1]())
    end)
  end)

  it("take little code for 20 helpers that each call the one before twice #compiled", function()
    local helper = function(x) return x * 0.5 + 1 end
    for _ = 1, 20 do
      local inner = helper
      helper = function(x) return inner(x) - 0.75 * inner(x + 1) end
    end
    assert.is_true(#xpu.inspect(1, function(i) return helper(i + 0.5) end).source < 200000)
    agree(1, function(i, emit) emit(helper(i + 0.5)) end)
  end)

  it("print as Lua does", function()
    assert.equal("at\t2\t1.0\t0.1\ttrue\tnil\t100%s", support.output([[
      xpu.parallel_for(3, function(i) if i == 2 then print("at", i, i / 2, 0.1, i > 1, nil, "100%s") end end)]]))
  end)

  it("print what they format, and values with __tostring, as Lua does", function()
    local body = [[function(i)
      local label = (i == 1 and "first" or "later") .. ("-"):rep(2) .. i
      for j = 1, 2 do
        for k = 1, 3 do label = label .. " " .. i * j / k end
      end
      print(label, string.format("%5s|%-6s|%+.1e|%3d%%", i, i > 1, i / 3, 2.0 * i), xpu.vec(i, 0.5), xpu.dual(i, 1),
        xpu.complex(0.5, 3 - 2 * i), i == 1 and "at " .. i or "at " .. i / 4)
    end]]
    assert.equal(support.output("for i = 1, 2 do (" .. body .. ")(i) end"),
      support.output("xpu.parallel_for(2, " .. body .. ")"))
  end)

  it("take as many values as a call returned, be they messages", function()
    local function roots(i)
      if i == 1 then return 4 elseif i == 2 then return 1, 7, 2 end
      return 0, nil, "no root for " .. i
    end
    agree(3, function(i, emit)
      if i < 3 then emit(math.max(roots(i))) end
      emit(select(3, roots(i)) == "diverged")
    end)
  end)

  it("use strings that are built from what the launch knows", function()
    local rates, last = { k1 = 0.5, k2 = 4, k3 = 10 }, 3
    agree(2, function(i, emit)
      for j = 1, last do emit(i * rates["k" .. j]) end
    end)
  end)
end)

describe("a launch's range", function()
  it("gives each index once, over steps and several axes", function()
    local hits = xpu.zeros(xpu.range(-3, 6), 5, 3, "i32")
    xpu.parallel_for({ xpu.range(6, -3, -4), xpu.range(2, 5, 2), 3 }, function(i, j, k, extra)
      hits[i][j][k] = hits[i][j][k] + i * 100 + j * 10 + k + extra
    end, 1000)
    for i = -3, 6 do
      for j = 1, 5 do
        for k = 1, 3 do assert.equal(i % 4 == 2 and j % 2 == 0 and 1000 + i * 100 + j * 10 + k or 0, hits[i][j][k]) end
      end
    end
  end)

  it("reaches the ends of the integers", function()
    local function offset(i, base) return i - base, 1 end
    assert.same({ -3, 3 },
      { xpu.parallel_reduce(xpu.range(math.maxinteger - 2, math.maxinteger), offset, math.maxinteger) })
    assert.same({ 3, 3 },
      { xpu.parallel_reduce(xpu.range(math.mininteger, math.mininteger + 2), offset, math.mininteger) })
  end)

  it("runs nothing when it is empty", function()
    local empty = xpu.zeros(0)
    local function kernel(i) empty[i] = 1 end
    for _, range in ipairs({ 0, { 0, 5 }, { 5, 0 }, xpu.range(3, 2), empty.shape }) do
      assert.has_no.errors(function() xpu.parallel_for(range, kernel) end)
    end
  end)
end)
