-- parallel_scan: running totals in index order, for every kind of operation.
local xpu = require("xpu")
local support = require("tests.support")
local scan = xpu.parallel_scan

local function element(i, a) return a[i] end

local function over(values, options, type)
  local range, out = { #values }, xpu.zeros(#values, type)
  for name, value in pairs(options) do range[name] = value end
  local total = scan(range, out, element, xpu.array(values, type))
  return { out:totable(), total }
end

describe("parallel_scan", function()
  it("includes or leaves out each element, and counts init once", function()
    assert.same({ { 3, 4, 8 }, 8 }, over({ 3, 1, 4 }, {}))
    assert.same({ { 0, 3, 4 }, 8 }, over({ 3, 1, 4 }, { exclusive = true }))
    assert.same({ { 13, 14, 18 }, 18 }, over({ 3, 1, 4 }, { init = 10 }))
    assert.same({ { 10, 13, 14 }, 18 }, over({ 3, 1, 4 }, { init = 10, exclusive = true }))
    assert.same({ {}, 10 }, over({}, { init = 10 }))
  end)

  it("can be inspected, which neither runs it nor disturbs its plan #compiled", function()
    local out, ones = xpu.zeros(3), xpu.ones(3)
    for _, last in ipairs({ 0, 3 }) do
      support.matches(xpu.inspect(3, out, element, ones).source, "XPU_SCANS 1")
      assert.equal(last, out[3])
      assert.equal(3, scan(3, out, element, ones))
    end
  end)

  it("has the operations of a reduction, with their identities", function()
    assert.same({ { 1, 2, 6 }, 24 }, over({ 2, 3, 4 }, { op = "prod", exclusive = true }))
    assert.same({ { -3, -2, -2 }, -2 }, over({ -3, -2, -5 }, { op = "max" }))
    assert.same({ { math.maxinteger, 3, 1 }, 1 }, over({ 3, 1, 4 }, { op = "min", exclusive = true }, "i64"))
    assert.same({ { false, true, true }, true }, over({ false, true, false }, { op = "or" }, "bool"))
  end)

  it("gives an extreme of no value as the limit of its array, as `into` does", function()
    local limits = {
      f64 = { -math.huge, math.huge }, i64 = { math.mininteger, math.maxinteger }, i8 = { -128, 127 },
      u16 = { 0, 65535 },
    }
    local x = xpu.array({ 3, 1 }, "i64")
    for type, limit in pairs(limits) do
      for op, first in pairs({ min = limit[2], minloc = limit[2], max = limit[1], maxloc = limit[1] }) do
        local out, into = xpu.ones(2, type), xpu.ones(2, type)
        scan({ 2, op = op, exclusive = true }, out, element, x)
        assert.same({ first, 3 }, out:totable())
        xpu.parallel_reduce({ 2, op = op, into = into }, function(i) if x[i] > 5 then return x[i] end end)
        assert.same({ first, op:find("loc") and 0 or 1 }, into:totable())
      end
    end
  end)

  it("gives the limit of each field, of structs and of tables that go to structs or rows", function()
    local Cell = xpu.struct({ { level = "i8" }, { pair = { "u16", 2 } }, { weight = "f32" } })
    local function as_table(i) return { level = i, pair = { i, 7 }, weight = i } end
    local function as_struct(i) return Cell(as_table(i)) end
    for op, limits in pairs({
      min = { level = 127, pair = { 65535, 65535 }, weight = math.huge },
      max = { level = -128, pair = { 0, 0 }, weight = -math.huge },
    }) do
      for _, kernel in ipairs({ as_struct, as_table }) do
        local out, into = xpu.zeros(2, Cell), xpu.zeros(1, Cell)
        scan({ 2, op = op, exclusive = true }, out, kernel)
        assert.same({ limits, as_table(1) }, out:totable())
        assert.same({ limits }, xpu.parallel_reduce({ 0, op = op, into = into }, kernel):totable())
      end
      assert.equal(limits.level, xpu.parallel_reduce({ 0, op = op }, as_struct).level)
      local rows = xpu.ones(2, 2, "u16")
      scan({ 2, op = op, exclusive = true }, rows, function(i) return { i, 7 } end)
      assert.same({ limits.pair, { 1, 7 } }, rows:totable())
    end
  end)

  it("does not take the opposite limit for the lack of a value", function()
    local x, out = xpu.array({ 1, math.maxinteger }, "i64"), xpu.zeros(2)
    scan({ 2, op = "max" }, out, element, x)
    assert.same({ 1, 0x1p63 }, out:totable())
    support.fails(function() scan({ 2, op = "max" }, xpu.zeros(2, "u8"), element, x) end, "cannot store 922")
  end)

  it("is right across every boundary of lanes, chunks and blocks", function()
    for _, n in ipairs({ 1, 7, 33, 257, 1025, 4097, 70001 }) do
      local out = xpu.zeros(n, "i64")
      assert.equal(n * (n + 1) // 2, scan(n, out, function(i) return i end))
      for i, sum in ipairs(out:totable()) do assert(sum == i * (i + 1) // 2, i) end
    end
  end)

  it("works in place", function()
    local a = xpu.ones(20011)
    assert.equal(#a, scan({ #a, exclusive = true }, a, element, a))
    for i, sum in ipairs(a:totable()) do assert(sum == i - 1, i) end
  end)

  it("follows stepped ranges and several axes, and carries the total over empty iterations", function()
    local out = xpu.full(-1, 3, 4)
    assert.equal(88, scan({ xpu.range(3, 1, -2), 4 }, out, function(i, j)
      if j % 2 == 1 then return 10 * i + j end
    end))
    assert.same({ { 75, 75, 88, 88 }, { -1, -1, -1, -1 }, { 31, 31, 64, 64 } }, out:totable())
  end)

  it("fills an array for each result", function()
    local x, sums, least, where = xpu.array({ 3, 1, 4, 1 }), xpu.zeros(4), xpu.zeros(4), xpu.zeros(4, "i32")
    assert.same({ 9, 1, 2 },
      { scan({ 4, op = { "sum", "minloc" } }, { sums, least, where }, function(i) return x[i], x[i] end) })
    assert.same({ { 3, 4, 8, 9 }, { 3, 1, 1, 1 }, { 1, 2, 2, 2 } },
      { sums:totable(), least:totable(), where:totable() })
    support.fails(function() scan(4, sums, function(i) return i, i end) end, "scan_spec.lua:%d+:", "2 results")
  end)

  it("adds structs field by field", function()
    local Pair = xpu.struct({ { n = "i32" }, { x = "f64" } })
    local out = xpu.zeros(3, Pair)
    assert.equal(3, scan({ 3, exclusive = true }, out, function(i) return Pair({ n = 1, x = i }) end).n)
    assert.same({ { n = 0, x = 0 }, { n = 1, x = 1 }, { n = 2, x = 3 } }, out:totable())
  end)

  it("applies a function in index order: a linear recurrence", function()
    local n, Affine = 9001, xpu.struct({ { a = "i64" }, { b = "i64" } })
    local function compose(f, g) return Affine({ a = g.a * f.a, b = g.a * f.b + g.b }) end
    local out, x = xpu.zeros(n, Affine), 5
    scan({ n, op = compose, init = Affine({ a = 1, b = x }) }, out, function(i)
      return Affine({ a = 2 * i + 1, b = i })
    end)
    for i, map in ipairs(out:totable()) do
      x = (2 * i + 1) * x + i
      assert(map.b == x, i)
    end
  end)

  it("draws the same random numbers as a reduction", function()
    local function draw() return math.random(1000) end
    math.randomseed(3)
    local total = xpu.parallel_reduce(5000, draw)
    math.randomseed(3)
    local out = xpu.zeros(5000, "i64")
    assert.same({ total, total }, { scan(5000, out, draw), out[5000] })
  end)

  it("has the same bits for any number of threads", function()
    local program = [[local out = xpu.zeros(50021)
      local total = xpu.parallel_scan(#out, out, function(i) return 1 / i - 3 / (i + 0.1) end)
      print(("%a %a %a"):format(total, out[777], out[43210]))]]
    local expected = support.output(program, { env = { OMP_NUM_THREADS = 1 } })
    assert.equal(expected, support.output(program, { env = { OMP_NUM_THREADS = 7 } }))
  end)

  it("reports faults, in its stores too, and races", function()
    local out = xpu.zeros(100, "u8")
    support.fails(function() scan(101, out, function() return 1 end) end, "index 101 is outside", "iteration 101")
    support.fails(function() scan(100, out, function() return 3 end) end, "258", "iteration 86")
    for _, faulting in ipairs({ 87, 89, 100 }) do
      support.fails(function()
        scan(100, out, function(i) return i == faulting and error("late") or 3 end)
      end, "258", "iteration 86")
    end
    out:fill(0)
    support.fails(function() scan(100, out, function(i) return out[101 - i] end) end, "race")
  end)
end)
