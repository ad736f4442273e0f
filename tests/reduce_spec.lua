-- parallel_reduce: every operation, its identities, and results that do not depend on the threads.
local xpu = require("xpu")
local support = require("tests.support")
local reduce = xpu.parallel_reduce

local function element(i, a) return a[i] end

local function over(values, options, type)
  local range = { #values }
  for name, value in pairs(options) do range[name] = value end
  return reduce(range, element, xpu.array(values, type))
end

describe("parallel_reduce", function()
  it("has no wrong identity", function()
    assert.equal(-2, over({ -3, -2 }, { op = "max" }))
    assert.equal(2, over({ 3, 2 }, { op = "min" }))
    assert.equal(6, over({ 2, 3 }, { op = "prod" }))
    assert.equal(math.mininteger, over({ math.mininteger }, { op = "max" }, "i64"))
    assert.same({ true, false },
      { over({ true, true }, { op = "and" }, "bool"), over({ true, false }, { op = "and" }, "bool") })
    assert.same({ false, true },
      { over({ false, false }, { op = "or" }, "bool"), over({ false, true }, { op = "or" }, "bool") })
  end)

  it("adds integers in 64 bits", function()
    assert.equal(255 * 3, over({ 255, 255, 255 }, {}, "u8"))
    local sum = over({ 1 << 62, 1, 1 << 62 }, {}, "i64")
    assert.same({ "integer", math.mininteger + 1 }, { math.type(sum), sum })
  end)

  it("counts beyond 2^31 #compiled", function()
    assert.equal(2147483653, reduce((1 << 31) + 5, function() return 1 end))
  end)

  it("gives NaN for min and max if any value is NaN", function()
    for _, op in ipairs({ "min", "max" }) do
      for _, at in ipairs({ 1, 50, 101 }) do
        local values = xpu.linspace(-1, 1, 101)
        values[at] = 0 / 0
        local result = reduce({ 101, op = op }, element, values)
        assert.is_true(result ~= result)
      end
    end
  end)

  it("locates the first extreme", function()
    assert.same({ math.huge, 1 }, { over({ math.huge, math.huge, math.huge }, { op = "minloc" }) })
    local function endless() return math.huge end
    local function endless_late(i) if i >= 70 then return math.huge end end
    assert.same({ math.huge, 1, 3 }, { reduce({ 9, xpu.range(3, 99), op = "minloc" }, endless) })
    assert.same({ math.huge, 70 }, { reduce({ 99, op = "minloc" }, endless_late) })
    assert.same({ -math.huge, 1 }, { over({ -math.huge, -math.huge }, { op = "maxloc" }) })
    assert.same({}, { over({}, { op = "minloc" }) })
    assert.same({ 6, 90, 3 }, { reduce({ xpu.range(90, 1, -3), 500, op = "maxloc" }, function(i, j)
      return (i + j) % 90 * 2 % 8
    end) })
  end)

  it("takes an operation and an init for each result", function()
    local x = xpu.array({ 3, -1, 4, -1, 5 })
    local function kernel(i) return x[i], x[i], i, x[i] > 4 end
    assert.same({ 10, -1, 120, true }, { reduce({ 5, op = { "sum", "min", "prod", "or" } }, kernel) })
    assert.same({ 10.5, -7, 240, true },
      { reduce({ 5, op = { "sum", "min", "prod", "or" }, init = { 0.5, -7, 2, false } }, kernel) })
    assert.same({ -1, 2, 5 }, { reduce({ 5, op = { "minloc", "max" } }, function(i) return x[i], i end) })
  end)

  it("leaves out iterations that return nothing", function()
    local function above(i, least)
      if i > least then return i + 0.5, 1 end
    end
    assert.same({ 200, 2 }, { reduce(100, above, 98) })
    assert.same({ 0, 0 }, { reduce(100, above, 100) })
    assert.same({ 0, 0 }, { reduce(0, above, 0) })
    assert.same({ math.huge, 1 }, { reduce({ 100, op = { "min", "prod" } }, above, 100) })
    assert.same({ 7, 8 }, { reduce({ 100, op = "max", init = { 7, 8 } }, above, 100) })
  end)

  it("gives an identity of the result's own type and shape, though no value shows those", function()
    local x = xpu.array({ 3, 1 }, "i32")
    local function never(i) if x[i] > 5 then return x[i], x[i] / 2, { n = x[i] } end end
    for _, count in ipairs({ 0, 2 }) do
      assert.same({ math.mininteger, -math.huge, { n = math.mininteger } }, { reduce({ count, op = "max" }, never) })
      assert.same({ math.maxinteger, math.huge, { n = math.maxinteger } }, { reduce({ count, op = "min" }, never) })
      local whole, half = reduce(count, never)
      assert.same({ "integer", "float" }, { math.type(whole), math.type(half) })
    end
    assert.equal(math.mininteger, over({}, { op = "max" }, "u8"))
    assert.equal(xpu.complex(1), over({}, { op = "prod" }, "c128"))
    assert.same({ 0, 0 }, { reduce(0, function(i) return table.unpack({ i, i }) end) })
    local peaks = xpu.zeros(2, "i64")
    xpu.parallel_teams(2, function(team, t) peaks[t] = team:parallel_reduce({ t - 1, op = "max" }, element, x) end)
    assert.same({ math.mininteger, 3 }, peaks:totable())
  end)

  it("combines tables and structs field by field", function()
    local Moments = xpu.struct({ { count = "i32" }, { sums = { "f64", 2 } } }, { mean = function(m)
      return m.sums[1] / m.count
    end })
    local record, moments, vector, z = reduce(4, function(i)
      return { n = 1, range = { i, -i } }, Moments({ count = 1, sums = { i, i * i } }), xpu.vec(i, 1), xpu.complex(1, i)
    end)
    assert.same({ n = 4, range = { 10, -10 } }, record)
    assert.same({ 2.5, 30 }, { moments:mean(), moments.sums[2] })
    assert.is_true(vector == xpu.vec(10, 4) and z == xpu.complex(4, 10))
    assert.same({ x = 9, y = -1 }, reduce({ 4, op = "max", init = { x = 9, y = -9 } }, function(i)
      return { x = i, y = -i }
    end))
  end)

  it("multiplies complex numbers as numbers, and does not order them", function()
    local function factor() return xpu.complex(1, 1) end
    support.fails(function() reduce({ 4, op = "max" }, factor) end, "give a function")
    assert.equal(xpu.complex(-4), reduce({ 4, op = "prod" }, factor))
    assert.equal(xpu.complex(-4), reduce({ 4, op = function(a, b) return a * b end, init = xpu.complex(1) }, factor))
  end)

  it("multiplies and orders duals as numbers, and other objects field by field", function()
    local dual = xpu.dual
    local product, lowest, highest = reduce({ 40, op = { "prod", "min", "max" } }, function(i)
      local factor = i % 10 == 0 and dual(2, i) or dual(1)
      return { factor = factor, plain = factor.value }, dual(math.abs(i - 20.5), i), dual(i % 7, -i)
    end)
    assert.same({ { factor = dual(16, 800), plain = 16 }, dual(0.5, 20), dual(6, -6) }, { product, lowest, highest })
    local broken = reduce({ 3, op = "max" }, function(i) return dual((i - 2) / (i - 2), i) end)
    assert.is_true(broken.value ~= broken.value and broken.slope == 2)
    assert.equal(xpu.vec(6, 8), reduce({ 3, op = "prod" }, function(i) return xpu.vec(i, 2) end))
    local Ranked = { __mul = function(a) return a end, __lt = function(a, b) return a.x < b.x end }
    local all, least = reduce({ 3, op = { "prod", "min" } }, function(i)
      local item = setmetatable({ x = i, y = -i }, Ranked)
      return item, item
    end)
    assert.same({ 6, -6, 1, -3 }, { all.x, all.y, least.x, least.y })
  end)

  it("knows no identity for a product of duals #compiled", function()
    assert.equal(xpu.vec(1, 1), reduce({ 0, op = "prod" }, function(i) return xpu.vec(i, 2) end))
    support.fails(function() reduce({ 0, op = "prod" }, function(i) return xpu.dual(i, 1) end) end, "needs `init`")
    assert.equal(xpu.dual(3), reduce({ 0, op = "prod", init = xpu.dual(3) }, function(i) return xpu.dual(i, 1) end))
  end)

  it("applies a function in index order", function()
    local function compose(f, g) return { a = g.a * f.a, b = g.a * f.b + g.b } end
    local function affine(i, j) return { a = 2 * j + 1, b = i } end
    local expected = { a = 3, b = 5 }
    for i = 1, 301 do
      for j = 1, 37 do expected = compose(expected, affine(i, j)) end
    end
    assert.same(expected, reduce({ 301, 37, op = compose, init = { a = 3, b = 5 } }, affine))
    assert.equal(0xff, reduce({ 8, op = function(a, b) return a | b end, init = 0 }, function(i) return 1 << i - 1 end))
  end)

  it("leaves its results in `into`", function()
    local out = xpu.zeros(2)
    reduce({ 4, into = out, op = { "sum", "max" } }, function(i) return i, i / 2 end)
    assert.same({ 10, 2 }, out:totable())
  end)

  it("has the same bits for any number of threads, and counts init once", function()
    local program = [[
      for _ = 1, 20 do
        print(("%a"):format(xpu.parallel_reduce(50021, function(i) return 1 / i - 3 / (i + 0.1) end)))
      end
      print(xpu.parallel_reduce({ 100, init = 1 }, function() return 1 end))]]
    local bits
    for _, threads in ipairs({ 1, 2, 7 }) do
      local output = support.output(program, { env = { OMP_NUM_THREADS = threads } })
      bits = bits or output:match("^.-\n")
      assert.equal(bits:rep(20) .. "101", output)
    end
  end)

  it("rejects what it cannot combine", function()
    support.fails(function() reduce({ 3, op = "mean" }, element, xpu.ones(3)) end, "mean")
    support.fails(function() reduce({ 3, op = math.max }, element, xpu.ones(3)) end, "init")
    support.fails(function()
      reduce({ 3, op = { "sum", "max" } }, function(i) return i, i, i end)
    end, "reduce_spec.lua:%d+:", "3")
    support.fails(function() reduce(3, function() return "text" end) end, "reduce_spec.lua:%d+:", "string")
    support.fails(function() reduce(3, function(i) return xpu.range(1, i) end) end, "reduce_spec.lua:%d+:", "numbers")
    support.fails(function() reduce(3, function(i) return i > 1 end) end, "reduce_spec.lua:%d+:", "boolean")
    support.fails(function() reduce({ 3, into = xpu.zeros(1) }, function(i) return i, i end) end, "into")
  end)
end)
