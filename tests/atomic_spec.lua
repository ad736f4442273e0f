-- xpu.atomic: each operation returns the old value, and no update is lost.
local xpu = require("xpu")
local support = require("tests.support")
local atomic = xpu.atomic

describe("xpu.atomic", function()
  it("returns the old value, on the host and in a kernel", function()
    local function steps(_, cell, old)
      old[1], old[2], old[3] = atomic.add(cell, 1, 7), atomic.min(cell, 1, 9), atomic.max(cell, 1, 14)
      old[4], old[5], old[6] = atomic.band(cell, 1, 7), atomic.bor(cell, 1, 16), atomic.exchange(cell, 1, 3)
      old[7], old[8], old[9] = atomic.cas(cell, 1, 4, 50), atomic.cas(cell, 1, 3, 60), atomic.add(cell, 1, -1)
    end
    for _, run in ipairs({ function(n, f, ...) f(n, ...) end, xpu.parallel_for }) do
      for _, type in ipairs({ "i64", "u8" }) do
        local cell, old = xpu.array({ 5, 77 }, type), xpu.zeros(9, "i64")
        run(1, steps, cell, old)
        assert.same({ { 5, 12, 9, 14, 6, 22, 3, 3, 60 }, { 59, 77 } }, { old:totable(), cell:totable() })
      end
    end
  end)

  it("loses no update, in rows and struct fields too", function()
    local n = 30000
    local stats = xpu.zeros(1, xpu.struct({ { count = "i32" }, { sum = "f64" }, { least = "f32" }, { bits = "u16" } }))
    local grid = xpu.zeros(2, 3, "i64")
    xpu.parallel_for(n, function(i)
      atomic.add(stats[1], "count", 1)
      atomic.add(stats[1], "sum", 0.5)
      atomic.min(stats[1], "least", -i)
      atomic.bor(stats[1], "bits", 1 << i % 16)
      atomic.max(grid[i % 2 + 1], i % 3 + 1, i)
    end)
    assert.same({ n, n / 2, -n, 0xffff }, { stats[1].count, stats[1].sum, stats[1].least, stats[1].bits })
    assert.same({ { n, n - 2, n - 4 }, { n - 3, n - 5, n - 1 } }, grid:totable())
  end)

  it("hands out each slot once", function()
    local n, count = 30000, xpu.zeros(1, "i32")
    local kept = xpu.zeros(n // 3, "i64")
    xpu.parallel_for(n, function(i)
      if i % 3 == 0 then kept[atomic.add(count, 1, 1) + 1] = i end
    end)
    local values = kept:totable()
    table.sort(values)
    for k = 1, n // 3 do assert(values[k] == 3 * k) end
  end)

  it("hands out stretches of any length, upwards and downwards", function()
    local n, ends = 3001, xpu.array({ 5, 0 }, "i64")
    local left, starts, turns = xpu.full(n, 1, "u16"), xpu.zeros(n, "i64"), xpu.zeros(n, "i64")
    xpu.parallel_for(n, function(i)
      if i % 7 > 1 then starts[i] = atomic.add(ends, 1, i % 4 + 1) end
      turns[i] = atomic.add(left, 1, -1)
    end)
    local reached = 5
    for _, i in ipairs(xpu.argsort(starts):totable()) do
      assert.equal(i % 7 > 1 and reached or 0, starts[i])
      if i % 7 > 1 then reached = reached + i % 4 + 1 end
    end
    assert.same({ { reached, 0 }, 0 }, { ends:totable(), left[1] })
    assert.same(xpu.linspace(1, n, n):totable(), xpu.sort(turns):totable())
  end)

  it("gives no old value that a narrow counter could not hold", function()
    local count, slots = xpu.full(250, 1, "u8"), xpu.zeros(300, "i64")
    support.fails(function() xpu.parallel_for(40, function(i) slots[atomic.add(count, 1, 1)] = i end) end,
      "cannot store 256 in", "u8")
    assert.equal(0, slots:slice(xpu.range(255, 300)):max())
  end)

  it("tells of a store only once that is done, even if its result is unused", function()
    if xpu.device().backend ~= "cpu" then return pending("only a CPU orders plain stores by its atomics") end
    for _, type_name in ipairs({ "i32", "i64" }) do
      local data, ready, ahead = xpu.zeros(1, "i64"), xpu.zeros(1, type_name), xpu.zeros(2, "i64")
      xpu.parallel_for({ 2, independent = true }, function(i, passes)
        for _ = 1, passes do
          if i == 1 then
            data[1] = data[1] + 1
            atomic.add(ready, 1, 1)
          end
        end
        for _ = 1, i == 2 and passes or 0 do
          local told = atomic.add(ready, 1, 0)
          ahead[i] = math.max(ahead[i], told - data[1])
        end
      end, 200000)
      assert.same({ 200000, 0 }, { ready[1], ahead[2] })
    end
  end)

  it("builds any update from compare-and-swap", function()
    local product = xpu.ones(1, "i64")
    xpu.parallel_for(200, function(i)
      local seen = 0
      repeat
        local expected = seen
        seen = atomic.cas(product, 1, expected, expected * (2 * i + 1))
      until seen == expected
    end)
    local expected = 1
    for i = 1, 200 do expected = expected * (2 * i + 1) end
    assert.equal(expected, product[1])
  end)

  it("checks the index and the value", function()
    local bytes = xpu.zeros(2, "u8")
    local function add(_, at, value) atomic.add(bytes, at, value) end
    support.fails(function() xpu.parallel_for(1, add, 3, 1) end, "index 3 is outside 'bytes'")
    support.fails(function() xpu.parallel_for(300, add, 1, 1) end, "atomic_spec.lua:%d+:", "u8")
    support.fails(function() add(1, 3, 1) end, "atomic_spec.lua:%d+:")
    assert.equal(0, bytes[2])
  end)

  it("accumulates wide amounts in narrow integers, and none wraps round", function()
    local sums, amounts = xpu.zeros(2, "i32"), xpu.full(3, 1000, "i64")
    local function add(i) atomic.add(sums, i % 2 + 1, amounts[i]) end
    xpu.parallel_for(1000, add)
    assert.same({ 1500, 1500 }, sums:totable())
    support.matches(xpu.inspect(1000, add).notes, "private copies")
    for _, amount in ipairs({ 1 << 30, 1 << 62, math.mininteger }) do
      amounts:fill(amount)
      support.fails(function() xpu.parallel_for(8, add) end, "atomic_spec.lua:%d+: cannot store", "i32")
    end
    local top = xpu.full(4e9, 1, "u32")
    xpu.parallel_for(1, function(_, amount) atomic.add(top, 1, amount) end, -4000000000)
    assert.equal(0, top[1])
  end)

  it("says how to name an element #compiled", function()
    local x = xpu.zeros(2)
    support.fails(function() xpu.parallel_for(2, function(i) atomic.add(x[i], 1) end) end, "array and the index apart")
  end)
end)
