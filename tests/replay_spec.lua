-- One kernel is launched again and again while one thing after another changes round it.
local xpu = require("xpu")
local support = require("tests.support")

local function twice(f, ...)
  f(...)
  return f(...)
end

local function fails_twice(f, ...)
  for _ = 1, 2 do support.fails(f, ...) end
end

describe("a launch that is repeated", function()
  it("follows arrays that change places, and refuses them once they overlap", function()
    local function shift(to, from) xpu.parallel_for(xpu.range(2, 8), function(i) to[i] = from[i - 1] + 1 end) end
    local u, v, long = xpu.zeros(8), xpu.zeros(8), xpu.zeros(16)
    for _ = 1, 5 do
      shift(v, u)
      u, v = v, u
    end
    assert.same({ 0, 1, 2, 3, 4, 5, 5, 5 }, u:totable())
    local low, middle, high = long:slice(xpu.range(1, 8)), long:slice(xpu.range(5, 12)), long:slice(xpu.range(9, 16))
    twice(shift, high, low)
    fails_twice(function() shift(middle, low) end, "race")
    long:fill(0)
    twice(shift, low, high)
    assert.same({ 0, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0 }, long:totable())
  end)

  it("checks an index again when a number, the range or an array changes", function()
    local x = xpu.linspace(1, 8, 8)
    local function sum(count, from, offset)
      return xpu.parallel_reduce(count, function(i) return from[i + offset] end)
    end
    for _, one in ipairs({ 1, 1.0 }) do
      local faults = { { 4, x, 5 * one }, { 8, x, one }, { 4, x:slice(4), one },
        { 4, xpu.ones(xpu.range(3, 10)), one } }
      for _, fault in ipairs(faults) do
        assert.equal(14, twice(sum, 4, x, one))
        fails_twice(function() sum(table.unpack(fault)) end, "is outside 'from'")
      end
      for offset = 0, 4 do assert.equal(10 + 4 * offset, sum(4, x, offset * one)) end
      assert.equal(0, sum(0, x, one))
    end
  end)

  it("sees arrays of another type or stride, and one that is freed", function()
    local function sum(x) return xpu.parallel_reduce(3, function(i) return x[i] end) end
    local x = xpu.linspace(1, 6, 6)
    for _ = 1, 2 do
      assert.equal(6, twice(sum, x))
      assert.equal(9, twice(sum, x:slice(xpu.range(1, 5, 2))))
      assert.equal(6, twice(sum, x:astype("i16")))
    end
    twice(sum, x)
    x:free()
    fails_twice(function() sum(x) end, "freed")
  end)

  it("sees every sort of captured value change", function()
    local Pair = xpu.struct({ { shift = "i32" }, { scale = "f64" } })
    local x, pair, on, name = xpu.linspace(1, 8, 8), Pair({ scale = 1 }), true, "a"
    local passes, list, values, helper = xpu.range(1, 2), { 1 }, { a = 1, b = 2 }, math.abs
    local function run()
      return xpu.parallel_reduce(2, function(i, extra)
        return helper(pair.scale * x[i + pair.shift]) + (on and 10 or 0) + values[name] + #passes + #list + extra
      end, values.b)
    end
    local changes = {
      { 35, function() end }, { 39, function() pair.shift = 2 end }, { 46, function() pair.scale = -2 end },
      { 26, function() on = false end }, { 28, function() name = "b" end }, { 32, function() values.b = 3 end },
      { 34, function() values.b = 3.5 end }, { 36, function() passes = xpu.range(0, 2) end },
      { 38, function() list[2] = 1 end }, { 10, function() helper = function(v) return v end end },
      { 38, function() helper = function(v) return -v end end },
    }
    for _, change in ipairs(changes) do
      change[2]()
      for _ = 1, 3 do assert.equal(change[1], run()) end
    end
    pair.shift = 7
    fails_twice(run, "is outside 'x'")
  end)

  it("compiles again for a number that sets a table's size, or for other aliases", function()
    local function run(length, a, b)
      return xpu.parallel_reduce(1, function()
        local list = {}
        for k = 1, length do list[k] = k end
        return #list + a.x + 10 * b.x + b[1][1]
      end)
    end
    local p, q = { xpu.ones(1), x = 1 }, { xpu.zeros(1), x = 2 }
    for _ = 1, 2 do
      assert.equal(15, twice(run, 3, p, p))
      assert.equal(24, twice(run, 3, p, q))
      assert.equal(17, twice(run, 5, p, p))
    end
  end)

  it("takes no absent value for the function that an empty list's elements would share", function()
    local function sum(list, other)
      return xpu.parallel_reduce(1, function()
        local total = 0
        for k = 1, #list do total = list[k].f(total) end
        return other.f and total + 100 or total
      end)
    end
    local function f(x) return x + 1 end
    assert.equal(102, twice(sum, { { f = f }, { f = f } }, { f = f }))
    assert.equal(0, twice(sum, {}, {}))
  end)

  it("leaves code for special numbers when those change", function()
    local x = xpu.ones(4096, 8, "i64")
    local function sum(width)
      return xpu.parallel_reduce(4096, function(i)
        local total = 0
        for k = 1, width do total = total + k * x[i][k] end
        return total
      end)
    end
    for _, width in ipairs({ 3, 3, 3, 4, 4, 3, 8 }) do assert.equal(2048 * width * (width + 1), sum(width)) end
  end)

  it("heeds options that come and go", function()
    local x, into = xpu.linspace(1, 4, 4), xpu.zeros(1)
    local function reduce(range) return xpu.parallel_reduce(range, function(i) return x[i] end) end
    local cases = { { 10, 4 }, { 4, { 4, op = "max" } }, { 10, 4 }, { 1, { 4, op = "min" } }, { 10, { 4 } },
      { 15, { 4, init = 5.0 } }, { 16, { 4, init = 6.0 } }, { 4, xpu.range(1, 4, 2) }, { 6, xpu.range(2, 4, 2) } }
    for _, case in ipairs(cases) do assert.equal(case[1], twice(reduce, case[2])) end
    assert.is_true(rawequal(into, twice(reduce, { 3, into = into })))
    assert.equal(6, into[1])
    assert.equal(10, reduce(4))
  end)

  it("keeps its order and its checks beside queued launches of the same kernel", function()
    local queue, x, y = xpu.queue(), xpu.zeros(8), xpu.zeros(8)
    local function add(range, to, offset)
      return xpu.parallel_for(range, function(i) to[i + offset] = 2 * to[i + offset] + 1 end)
    end
    twice(add, 8, x, 0)
    add({ 8, queue = queue }, x, 0)
    add(8, x, 0)
    assert.equal(15, x[8])
    fails_twice(function() add(8, y, 1) end, "is outside 'to'")
    add({ 8, queue = queue }, x, 0):wait()
    fails_twice(function() add(8, y, 1) end, "is outside 'to'")
  end)

  it("sees what the host has written, and counts each launch", function()
    local x, before = xpu.zeros(4), xpu.stats().launches
    for k = 1, 4 do
      x[k] = k
      assert.equal(k * (k + 1) / 2, xpu.parallel_reduce(4, function(i) return x[i] end))
    end
    assert.equal(before + 4, xpu.stats().launches)
  end)

  it("takes any number of captured values", function()
    for _, count in ipairs({ 9, 30, 200, 600 }) do
      local values, terms = {}, {}
      for k = 1, count do values["field" .. k], terms[k] = k, "sum = sum + values.field" .. k end
      local kernel = load(("local values = ... return function() local sum = 0 %s return sum, 1 end"):format(
        table.concat(terms, " ")))(values)
      for turn = 0, 2 do
        values["field" .. count] = count + turn
        assert.same({ count * (count + 1) // 2 + turn, 1 }, { coroutine.wrap(xpu.parallel_reduce)(1, kernel) })
      end
    end
  end)
end)
