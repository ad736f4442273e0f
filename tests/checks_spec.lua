-- Checks: a launch drops those that it proves, keeps all that can fail, and seldom recompiles for either.
local xpu = require("xpu")
local support = require("tests.support")

local math, range = math, xpu.range

local function remaining(...)
  return select(2, xpu.inspect(...).notes:gsub("a check remains", ""))
end

describe("the proof of checks #once #compiled", function()
  local n, m, float_n, zero = 100, 30, 100.0, 0
  local x, y, a, flat = xpu.zeros(n), xpu.zeros(n), xpu.zeros(n, m), xpu.zeros(n * m)
  local ghosts, palette = xpu.zeros(range(0, n + 1)), xpu.zeros(256)
  local bytes, index = xpu.zeros(n, "u8"), xpu.ones(n, "i64")

  -- Each has the number of checks that must remain.
  local cases = {
    { 0, "a stencil with ghost cells", function(i) y[i] = ghosts[i - 1] + ghosts[i + 1] end },
    { 0, "neighbours under a branch", function(i) if i > 1 and i < n then y[i] = x[i - 1] + x[i + 1] end end },
    { 0, "neighbours after an exit", function(i)
      if i == 1 or i == float_n then return end
      y[i] = x[i - 1] + x[i + 1]
    end },
    { 0, "clamped and periodic neighbours", function(i)
      y[i] = x[math.max(i - 1, 1)] + x[i % n + 1] + x[(i - 2) % float_n + 1] + x[i == n and 1 or i + 1]
    end },
    { 0, "a flattened index", function(i) for j = 1, m do flat[(i - 1) * m + j] = a[i][j] end end },
    { 0, "triangular loops", function(i)
      for j = 1, i do y[i] = y[i] + x[i - j + 1] end
      for j = float_n, i + 1, -1 do y[i] = y[i] + x[j - i] end
    end },
    { 0, "a while loop", function(i)
      local j = i
      while j >= 1 and x[j] > 0 do j = j - 1 end
      y[i] = j
    end },
    { 0, "a table indexed by a byte", function(i) y[i] = palette[bytes[i] + 1] + palette[(index[i] & 255) + 1] end },
    { 0, "data that was tested", function(i) if index[i] >= 0 and index[i] < n then y[i] = x[index[i] + 1] end end },
    { 0, "data that was clamped", function(i) y[i] = x[math.min(math.max(index[i], 1), n)] end },
    { 0, "narrow stores that fit", function(i) bytes[i] = i * 2 + bytes[i] // 8 end },
    { 0, "divisors that are not zero", function(i) index[i] = index[i] // m + index[i] % i end },
    { 0, "floats that are integers", function(i) y[i] = x[float_n + 1 - i] + x[math.ceil(i / 2)] end },
    { 0, "a branch that this launch never takes", function(i) if zero > 0 then y[i + n] = 1 end end },
    { 1, "one index too far", function(i) y[i] = x[i + 1] end },
    { 1, "a guard that is off by one", function(i) if i <= n then y[i] = x[i + 1] end end },
    { 1, "an index from data", function(i) y[i] = x[index[i]] end },
    { 1, "a guard that wraps round", function(i)
      if index[i] >= 1 and index[i] + 1 <= n then y[i] = x[index[i]] end
    end },
    { 1, "the size of the least integer", function(i) y[i] = x[math.min(math.abs(index[i]), n - 1) + 1] end },
    { 1, "a narrow store that may not fit", function(i) bytes[i] = i * 3 end },
    { 1, "a divisor that may be zero", function(i) index[i] = m // (i - 7) end },
    { 1, "a float that may be a fraction", function(i) y[i] = x[(i + 1) / 2] end },
  }
  for _, case in ipairs(cases) do
    it(("leaves %d in %s"):format(case[1], case[2]), function()
      assert.equal(case[1], remaining(n, case[3]))
    end)
  end
end)

describe("a check", function()
  local function builds()
    local stats = xpu.stats()
    return stats.compiles + stats.cache_hits
  end

  it("that was dropped returns when a launch needs it", function()
    local function fill(y, count, shift)
      xpu.parallel_for(count, function(i) y[i + shift] = i end)
    end
    local y = xpu.zeros(8)
    fill(y, 8, 0)
    support.fails(function() fill(y, 9, 0) end, "checks_spec.lua:%d+: ", "index 9 ")
    support.fails(function() fill(y, 8, -1) end, "index 0 ")
    support.fails(function() fill(xpu.zeros(7), 8, 0) end, "index 8 ")
    support.fails(function() fill(y, 8, math.maxinteger) end, "index %-9223372036854775808 ")
    fill(y, 4, 4)
    assert.same({ 1, 4 }, { y[5], y[8] })
  end)

  it("that was dropped returns at the very step at which a counter leaves the array", function()
    for _, run in ipairs({ { 1, 1, 201 }, { 200, -1, 0 }, { 3, 7, 206 }, { 130, 1, 201 } }) do
      local first, step, outside = table.unpack(run)
      local history = xpu.zeros(200, 5)
      local function record(t) xpu.parallel_for(5, function(i) history[t][i] = t + i end) end
      for t = first, outside - step, step do record(t) end
      support.fails(function() record(outside) end, "index " .. outside .. " ")
      assert.equal(outside - step + 5, history[outside - step][5])
    end
  end)

  it("that was dropped returns when a moving range leaves the array, or a launch falls out of step", function()
    local y = xpu.zeros(300)
    local function mark(first, last, shift)
      xpu.parallel_for(range(first, last), function(i) y[i + shift] = first end)
    end
    for t = 1, 200 do mark(t, 300, 0) end
    support.fails(function() mark(201, 301, 0) end, "index 301 ")
    for t = 1, 100 do mark(t, 300 - t, t) end
    support.fails(function() mark(101, 199, 102) end, "index 301 ")
    for t = 1, 150 do mark(t, 2 * t, 0) end
    support.fails(function() mark(151, 302, 0) end, "index 301 ")
    for t = 100, 1, -1 do mark(t, t + 2, 0) end
    support.fails(function() mark(0, 2, 0) end, "index 0 ")
    assert.same({ 1, 100, 103 }, { y[3], y[102], y[103] })
  end)

  it("for races refuses an elimination whose range reaches its pivot #compiled", function()
    local y = xpu.ones(300)
    local function eliminate(first, pivot)
      xpu.parallel_for(range(first, 300), function(i) y[i] = y[i] + y[pivot] end)
    end
    for k = 1, 40 do eliminate(41 + k, 2 * k) end
    support.fails(function() eliminate(82, 82) end, "possible race")
    assert.same({ 1, 2, 3 }, { y[41], y[42], y[43] })
  end)

  it("for races refuses the one step of a counter that has one #compiled", function()
    local history = xpu.ones(200, 5)
    local function record(t) xpu.parallel_for(4, function(i) history[t][i] = history[150][i + 1] + t end) end
    for t = 1, 149 do record(t) end
    support.fails(function() record(150) end, "possible race")
    record(151)
    assert.same({ 150, 1, 152 }, { history[149][1], history[150][1], history[151][1] })
  end)

  it("for races accumulates from the very step of a counter at which it can", function()
    local tallies, keys, resets = xpu.zeros(300), xpu.zeros(64, "u8"), xpu.zeros(64, "bool")
    local function tally(spare)
      xpu.parallel_for({ 64, independent = true }, function(i)
        local key = keys[i]
        local before = tallies[key]
        if resets[i] then tallies[spare] = 0 end
        tallies[key] = before + math.exp(key * 0)
      end)
    end
    for i = 1, 64 do keys[i] = i end
    for spare = 250, 259 do tally(spare) end
    keys:fill(100)
    tally(260)
    assert.same({ 10, 64 }, { tallies[64], tallies[100] })
  end)

  it("for races does not accumulate for the sake of the steps before #compiled", function()
    local x, y = xpu.zeros(40):fill(1 + 0x1p-30), xpu.zeros(40)
    local function add_squares(n, width)
      y:fill(-1)
      xpu.parallel_for({ n, math = "fused" }, function(i)
        local k = (i - 1) // width + 1
        y[k] = y[k] + x[i] * x[i]
      end)
      return y[1]
    end
    local alone = add_squares(40, 1)
    for width = 13, 2, -1 do add_squares(32, width) end
    assert.equal(alone, add_squares(32, 1))
  end)

  it("that can fail stays where a range with a huge step grows", function()
    local y, step = xpu.zeros(3), 1 << 56
    local function mark(count)
      xpu.parallel_for(range(0, (count - 1) * step, step), function(i) y[((i | 1) >> 56) + 1] = 1 end)
    end
    mark(1)
    mark(3)
    support.fails(function() mark(5) end, "index [45] ")
  end)

  it("that cannot be proved raises nothing until it fails", function()
    local x, y = xpu.array({ 1, 1, 0 }), xpu.zeros(3)
    local function next_of(i) if x[i] > 0 then y[i] = x[i + 1] end end
    xpu.parallel_for(3, next_of)
    assert.same({ 1, 0, 0 }, y:totable())
    x[3] = 1
    support.fails(function() xpu.parallel_for(3, next_of) end, "index 4 ")
  end)

  it("costs no compilation for new extents and numbers, even after a tiny launch #compiled", function()
    local compiled = 0
    for _, n in ipairs({ 1, 2, 1000, 37 }) do
      local x, y, index = xpu.ones(n), xpu.zeros(n), xpu.ones(n, "i32")
      local before = builds()
      xpu.parallel_for(n, function(i)
        if i > 1 then y[i] = x[i - 1] + x[index[i]] end
        for j = i + 1, n do y[i] = y[i] + x[j] * x[index[j]] end
      end)
      compiled = compiled + builds() - before
      assert.equal(n > 1 and 2 or 0, y[n])
    end
    assert.equal(1, compiled)
  end)
end)
