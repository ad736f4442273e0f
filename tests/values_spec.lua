-- xpu.complex, xpu.vec and xpu.dual: right on the host, and the same in kernels.
local xpu = require("xpu")
local agree = require("tests.oracle").agree
local chunk = require("tests.oracle").chunk
local support = require("tests.support")
local complex, vec, dual = xpu.complex, xpu.vec, xpu.dual

describe("xpu.complex", function()
  local function near(re, im, z)
    assert(z:abs() < math.huge and (z - complex(re, im)):abs() <= 1e-15 * complex(re, im):abs(), tostring(z))
  end
  local a, b = complex(3, 4), complex(1, -2)

  it("does arithmetic, also with real numbers", function()
    assert.same({ "4.0+2.0i", "2.0+6.0i", "11.0-2.0i", "-1.0+2.0i", "-3.0-4.0i" },
      { tostring(a + b), tostring(a - b), tostring(a * b), tostring(a / b), tostring(-a) })
    assert.is_true(1 + a == a + 1 and 1 - a == -(a - 1) and 2 * a == a * 2 and a / 2 == complex(1.5, 2) and a ~= b)
    assert.equal(complex(1, 2), 5 / b)
    assert.equal(complex(math.huge, 2), complex(math.huge, 1) * 2)
    assert.same({ 5, 25, 5, math.atan(4, 3) }, { a:abs(), a:abs2(), a:polar() })
    assert.equal(complex(25), a * a:conj())
  end)

  it("has powers, exact for whole exponents", function()
    assert.is_true(a ^ 2 == a * a and a ^ 3 == complex(-117, 44) and a ^ 0 == complex(1)
      and complex.i ^ -1 == -complex.i)
    assert.equal(complex(0), complex(0) ^ 0.5)
    near(2, 1, a ^ 0.5)
    near(math.exp(-math.pi / 2), 0, complex.i ^ complex.i)
    near(math.cos(math.log(2)), math.sin(math.log(2)), 2 ^ complex.i)
  end)

  it("has the elementary functions", function()
    near(-13.128783081462158, -15.200784463067954, a:exp())
    near(1.6094379124341003, 0.9272952180016122, a:log())
    near(3.853738037919377, -27.016813258003932, a:sin())
    near(-27.034945603074224, -3.851153334811777, a:cos())
    near(3, 4, complex.polar(a:polar()))
    assert.is_true(a:sqrt() == complex(2, 1) and complex(-4, 0):sqrt() == complex(0, 2)
      and complex(-4, -0.0):sqrt() == complex(0, -2))
  end)

  it("neither overflows nor underflows on the way", function()
    for _, scale in ipairs({ 2.0 ^ 1020, 2.0 ^ -1060 }) do
      near(-1, 2, (a * scale) / (b * scale))
      assert.equal(5 * scale, (a * scale):abs())
      near(2 * math.sqrt(scale), math.sqrt(scale), (a * scale):sqrt())
    end
    assert.equal(math.huge, (a / complex(0)).re)
  end)

  it("is immutable, and is what arrays of c128 and c64 hold", function()
    support.fails(function() complex(1, 2).re = 3 end, "values_spec.lua:%d+:")
    support.fails(function() complex("1") end, "real numbers")
    local wide, narrow = xpu.array({ a, 2 }, "c128"), xpu.zeros(2, "c64")
    xpu.parallel_for(2, function(i)
      local before = wide[i]
      wide[i] = 0.1
      narrow[i] = before * complex.i + wide[i]
    end)
    assert.equal(complex(string.unpack("f", string.pack("f", 0.1)), 2), narrow[2])
    assert.equal(complex(0.1), wide[1])
  end)

  it("computes in kernels as on the host", function()
    agree(9, function(i, emit)
      local z, w = complex(i - 5, 1.5), complex.polar(2, i)
      for _, v in ipairs({ z + w, 1 - z, z * w, z / w, 2 / z, -z, z ^ 2, z ^ (i - 4), z ^ w, z:conj(), z:sqrt(),
        z:exp(),
        z:log(), z:sin(), z:cos() }) do
        emit(v.re); emit(v.im)
      end
      emit(z:abs()); emit(z:arg()); emit(z == complex(0, 1.5))
    end, 1e-13)
  end)
end)

describe("xpu.vec", function()
  local a, b = vec(1, 2, 3), vec(4, -5, 6)

  it("works component by component", function()
    assert.same({ { 5, -3, 9 }, { -3, 7, -3 }, { 4, -10, 18 }, { 2, 4, 6 }, { 0.5, 1, 1.5 }, { 6, 3, 2 },
      { -1, -2, -3 } },
      { a + b, a - b, a * b, 2 * a, a / 2, 6 / a, -a })
    assert.same({ { 2, -3, 3 }, { 0, 3, 2 }, { 1, 4, 9 }, { 4, 5, 6 } }, { b // 2, b % 4, a ^ 2, b:map(math.abs) })
    assert.is_true(a == vec(1, 2, 3) and a ~= b and a ~= vec(1, 2) and a ~= { 1, 2, 3 })
    assert.equal("vec(1, 2.5)", tostring(vec(1, 2.5)))
  end)

  it("has products and lengths", function()
    assert.same({ 12, 14, 5, 6, { 27, 6, -13 }, { 0.6, 0.8 } },
      { a:dot(b), a:norm2(), vec(3, 4):norm(), a:sum(), a:cross(b), vec(3, 4):unit() })
  end)

  it("names its components", function()
    local v = a:clone()
    v.y, v[3] = 20, 30
    assert.same({ 1, 20, 30, 3, 2 }, { v.x, v[2], v.z, #v, a.y })
    assert.is_nil(v.w)
    support.fails(function() v.w = 1 end, "no such component")
    support.fails(function() return a + vec(1, 2) end, "different dimensions")
    support.fails(function() return vec(1, 2):cross(vec(3, 4)) end, "three dimensions")
  end)

  it("computes in kernels as on the host", function()
    agree(7, function(i, emit)
      local v, long = vec(0, 0, 0), vec(1, 2, 3, 4, 5, i) / 3
      for k = 1, i do v = v + a:cross(b * k) / 7 end
      v.z = v.z - 0.5
      emit(v.x); emit(v[i % 3 + 1]); emit(v:norm()); emit(v:unit():dot(b)); emit(-v == v); emit(#long)
      emit((long * long - 1):sum()); emit(long[i])
    end)
  end)
end)

describe("xpu.dual", function()
  local function formula(x) return (x ^ 3 - 2 / x) * (x * x + 1):sqrt() / (1 - x) + 2 ^ x + x ^ x - math.max(x, 0.5) end

  it("has the slope that differences approach", function()
    local functions = { formula }
    for name in ("abs sqrt cbrt exp expm1 log log1p sin cos tan asin acos atan sinh cosh tanh erf"):gmatch("%S+") do
      functions[name] = function(x) return x[name](x) end
      assert.equal((xpu.math[name] or math[name])(0.7), functions[name](dual(0.7)).value)
    end
    for name, f in pairs(functions) do
      local difference = (f(dual(0.7 + 1e-6)).value - f(dual(0.7 - 1e-6)).value) / 2e-6
      assert.near(3 * difference, f(dual(0.7, 3)).slope, 1e-6, name)
    end
  end)

  it("has finite slopes at the awkward points of powers", function()
    assert.same({ 0, 0, -4 }, { (dual(0, 1) ^ 0).slope, (0 ^ dual(2, 1)).slope, (dual(-2, 1) ^ dual(2)).slope })
  end)

  it("orders by value", function()
    assert.is_true(dual(1, 9) < dual(2) and dual(1, 9) <= 1 and 0 < dual(1) and dual(1, 2) == dual(1, 2)
      and dual(1, 2) ~= dual(1))
    assert.equal("dual(1.0, 2.0)", tostring(dual(1, 2)))
  end)

  it("computes in kernels as on the host, inside vectors too", function()
    assert.near(0.6, vec(dual(3, 1), 4):norm().slope, 1e-15)
    agree(9, function(i, emit)
      local x = dual(i / 10, 1)
      local y, length = formula(x):sin(), (x * vec(1, 2) + 1):norm()
      emit(y.value); emit(y.slope); emit(x < 0.35); emit(length.slope)
    end, 1e-11)
  end)
end)

describe("a misused value #once", function()
  for _, mistake in ipairs({
    "vec(1, 2) + vec(1, 2, 3)", "vec(1, 2) * missing", "vec(1, 2):dot(3)", "vec(1, 2):cross(vec(1, 2))",
    "vec(1, missing)", "vec()", "dual(1) + missing", "dual(1) - missing", "missing * dual(1)", "dual(1) < missing",
    "dual(true)", "complex(1) / missing", "complex(1) ^ missing", "complex(missing)", "complex.polar(1)",
  }) do
    it("is reported at the user's line in `" .. mistake .. "`", function()
      local f = chunk("return function()\nlocal _ = " .. mistake .. " end",
        { vec = vec, dual = dual, complex = complex })()
      local message = support.fails(f, "^kernel.lua:2: ")
      assert.equal(message .. " in iteration 1", support.fails(function() xpu.parallel_for(1, f) end))
    end)
  end
end)
