-- The race rules: which loops run as they stand, which are accumulated, and which are refused.
local xpu = require("xpu")
local support = require("tests.support")
local patterns = require("tests.patterns")

local error, math, range = error, math, xpu.range

local function notes(...)
  return xpu.inspect(...).notes
end

local function builds()
  local stats = xpu.stats()
  return stats.compiles + stats.cache_hits
end

local Vec = xpu.struct({ { x = "f64" }, { y = "f64" } })
local Body = xpu.struct({ { pos = Vec }, { vel = Vec }, { tags = { "i32", 4 } } })

describe("the proof of ownership #once #compiled", function()
  local n, m = 64, 48
  local x, y, flat = xpu.zeros(n), xpu.zeros(2 * n), xpu.zeros(n * m)
  local a, square, index = xpu.zeros(n, m), xpu.zeros(n, n), xpu.ones(n, "i64")
  local bodies = xpu.zeros(n, Body)
  local k, h, colour, float_m = 5, 8, 1, m + 0.0
  local same, transposed, reshaped = a, a:transpose(), a:reshape(n * m)
  local odd, even = y:slice(range(1, 2 * n, 2)), y:slice(range(2, 2 * n, 2))
  local ahead, inner = x:slice(range(2, n)), a:slice(range(2, n - 1), range(2, m - 1))
  local xs, ys = bodies:field("pos"):field("x"), bodies:field("pos"):field("y")
  local flags, pairs_of, blocks = xpu.zeros(n, "bool"), xpu.zeros(n, 2), {}
  for b = 1, 150 do blocks[b] = { sums = xpu.zeros(2) } end
  local interior = { range(2, n - 1), range(2, m - 1) }

  local function halve(container, key)
    container[key] = container[key] / 2
  end
  local function relax(i, j)
    a[i][j] = (a[i - 1][j] + a[i + 1][j] + a[i][j - 1] + a[i][j + 1]) / 4
  end
  local function eliminate(i)
    local factor = square[i][k] / square[k][k]
    for j = k, n do square[i][j] = square[i][j] - factor * square[k][j] end
  end
  local function butterfly(i, span)
    local low = (i - 1) // h * 2 * h + (i - 1) % h + 1
    x[low], x[low + span] = x[low] + x[low + span], x[low] - x[low + span]
  end
  local function reverse(i)
    x[i], x[n + 1 - i] = x[n + 1 - i], x[i]
  end
  local function flattened(i, j)
    halve(flat, (i - 1) * m + j)
  end

  local owned = {
    { "a flattened index", { n, m }, flattened },
    { "a flattened index with a float width", { n, m }, function(i, j) halve(flat, (i - 1) * float_m + j) end },
    { "a flattened row", n, function(i) for j = 1, m do flattened(i, j) end end },
    { "a flattened column", m, function(j) for i = n, 1, -1 do flattened(i, j) end end },
    { "a loop over floats", n, function(i) for j = (i - 1) * float_m + 1, i * float_m do halve(flat, j) end end },
    { "a loop with a float step", n, function(i) for j = i, n * m, 4 * float_m do halve(flat, j) end end },
    { "a running index", n, function(i)
      local at = (i - 1) * m
      for _ = 1, m do
        at = at + 1
        halve(flat, at)
      end
    end },
    { "a strided while loop", h, function(i)
      while i <= n do
        halve(x, i)
        i = i + h
      end
    end },
    { "an insertion sort of each row", n, function(i)
      local row = (i - 1) * float_m
      for j = 2, m do
        while j > 1 and flat[row + j - 1] > flat[row + j] do
          flat[row + j - 1], flat[row + j], j = flat[row + j], flat[row + j - 1], j - 1
        end
      end
    end },
    { "blocks with a short last one", 10, function(b)
      for j = (b - 1) * 7 + 1, math.min(b * 7, n) do halve(x, j) end
    end },
    { "pairs", n, function(i) y[2 * i], y[2 * i - 1] = y[2 * i - 1], y[2 * i] end },
    { "a stepped range", range(2, n - 1, 2), function(i) x[i] = x[i - 1] + x[i + 1] end },
    { "red-black by a test", interior, function(i, j) if (i + j) % 2 == colour then relax(i, j) end end },
    { "red-black on a torus", { n, m }, function(i, j)
      if (i ~ j) & 1 == colour then a[i][j] = a[i % n + 1][j] * a[i][j == 1 and m or j - 1] end
    end },
    { "red-black by arithmetic", { range(2, n - 1), range(2, m // 2 - 1) }, function(i, j)
      relax(i, 2 * j - (i + colour) % 2)
    end },
    { "red-black by an inner loop", range(2, n - 1), function(i)
      for j = 2 + (i + colour) % 2, m - 1, 2 do relax(i, j) end
    end },
    { "red-black on a flat grid", interior, function(i, j)
      local at = (i - 1) * m + j
      if (i + j) % 2 == colour then flat[at] = flat[at - 1] + flat[at + 1] + flat[at - m] + flat[at + m] end
    end },
    { "a row with a column from data", n, function(i) halve(a[i], index[i]) end },
    { "a shift from data", n, function(i) halve(y, i + index[1]) end },
    { "a reversal", n // 2, reverse },
    { "a transposition", n, function(i)
      for j = i + 1, n do square[i][j], square[j][i] = square[j][i], square[i][j] end
    end },
    { "a transposition with an early exit", { n, n }, function(i, j)
      if j <= i then return end
      square[i][j], square[j][i] = square[j][i], square[i][j]
    end },
    { "rows below a pivot", range(k + 1, n), eliminate },
    { "rows other than a pivot", n, function(i) if i ~= k then eliminate(i) end end },
    { "ghost cells", n, function(i) a[i][1], a[i][m] = a[i][m - 1], a[i][2] end },
    { "ghost cells at either end", n, function(i) if i == 1 or i == n then x[i] = x[i == 1 and 2 or n - 1] end end },
    { "a single writer", n, function(i) if i == 1 then halve(x, 1) end end },
    { "butterflies", n // 2, function(i) butterfly(i, h) end },
    { "a bitonic exchange", n, function(i)
      local partner = ((i - 1) ~ h) + 1
      if partner > i and x[i] > x[partner] then x[i], x[partner] = x[partner], x[i] end
    end },
    { "a step of a tree sum", h, function(i) x[i] = x[i] * x[i + h] end },
    { "a row and column from a flat index", n * m, function(i) halve(a[(i - 1) // m + 1], (i - 1) % m + 1) end },
    { "the same by math.floor", n * m, function(i) halve(a[math.floor((i - 1) / m) + 1], (i - 1) % m + 1) end },
    { "a rotation", n, function(i) halve(x, (i + k) % n + 1) end },
    { "different fields", n, function(i) for j = 1, n do bodies[i].vel.x = bodies[i].vel.x * bodies[j].pos.x end end },
    { "different elements of a fixed array", n, function(i) bodies[i].tags[1] = bodies[index[i]].tags[2] end },
    { "views of different fields", n, function(i) xs[i] = ys[index[i]] end },
    { "interleaved views", n, function(i) odd[i] = even[index[i]] end },
    { "one array as input and output", a.shape, function(i, j) a[i][j] = 2 * same[i][j] end },
    { "a transposed view", a.shape, function(i, j) a[i][j] = 2 * transposed[j][i] end },
    { "a reshaped view", a.shape, function(i, j) a[i][j] = 2 * reshaped[(i - 1) * m + j] end },
    { "a slice", inner.shape, function(i, j) inner[i][j] = 2 * a[i + 1][j + 1] end },
    { "a single iteration", 1, function() for i = 2, n do x[i] = x[i] * x[i - 1] end end },
  }
  for _, case in ipairs(owned) do
    it("accepts " .. case[1], function()
      local text = notes(case[2], case[3])
      support.matches(text, "is owned")
      assert.is_nil(text:find("is scattered") or text:find("is accumulated"))
    end)
  end

  local refused = {
    { "a stencil in place", interior, relax },
    { "red-black on a torus of odd size", n - 1, function(i) if i % 2 == 1 then x[i] = x[i % (n - 1) + 1] end end },
    { "a recurrence", range(2, n), function(i) x[i] = x[i] + x[i - 1] end },
    { "rows that overlap", { n - 1, m + 1 }, flattened },
    { "a reversal over the whole range", n, reverse },
    { "rows that include the pivot", range(k, n), eliminate },
    { "butterflies of the wrong span", n // 2, function(i) butterfly(i, h - 1) end },
    { "an index that wraps round", n, function(i) halve(x, i * (1 << 62) * 4 + 1) end },
    { "an index that is rounded", n, function(i) halve(y, (i + 2 ^ 54) - 2 ^ 54 + 2) end },
    { "an axis that the index ignores", { n, 2 }, function(i) halve(x, i) end },
    { "a shifted view", n - 1, function(i) ahead[i] = x[i] end },
    { "a transposition through a view", { m, m }, function(i, j) a[i][j] = transposed[i][j] end },
    { "a field and a view of it", n, function(i) xs[i] = bodies[index[i]].pos.x end },
    { "a scatter that is read", n, function(i) x[index[i]] = x[i] end },
    { "a product", n, function(i) x[1] = x[1] * y[i] end },
    { "a subtraction from the other side", n, function(i) x[1] = y[i] - x[1] end },
    { "a doubling", n, function() x[1] = x[1] + x[1] end },
    { "two kinds of update", n, function(i) x[1] = x[1] + 1; x[1] = math.max(x[1], y[i]) end },
    { "an update and a store", n, function(i) if i == 1 then x[1] = 0 else x[1] = x[1] + 1 end end },
    { "a counter whose value is used", n, function(i) index[1] = index[1] + 1; x[index[1]] = i end },
    { "a sum with a limit", n, function(i) if x[1] < 10 then x[1] = x[1] + y[i] end end },
    { "a sum that is asserted on", n, function(i)
      local sum = x[1] + y[i]
      if sum > 9 then error("full") end
      x[1] = sum
    end },
    { "a maximum with its place", n, function(i) if y[i] > x[1] then x[1], index[1] = y[i], i end end },
    { "a maximum of something else", n, function(i) if y[i] > x[1] then x[1] = y[i + 1] end end },
    { "updates at once of places that may be one", n, function(i)
      local p, q = index[i], index[n + 1 - i]
      x[p], x[q] = x[p] + 1, x[q] + 1
    end },
    { "a sum that moves to another array", n, function(i)
      (y[i] > 0 and x or flat)[1] = (y[i] > 1 and x or flat)[1] + 1
    end },
    { "a sum that moves along a list", n, function(i) blocks[index[i]].sums[1] = blocks[index[i] + 1].sums[1] + 1 end },
    { "a product by fma", n, function(i) x[1] = xpu.math.fma(x[1], y[i], 1) end },
    { "`and` mixed with `or`", n, function(i) flags[1] = flags[1] and y[i] > 0 or y[i + 1] > 0 end },
    { "a flag that is taken once", n, function(i) if flags[1] then flags[1], x[i] = false, 1 end end },
    { "a read of what is updated atomically", n, function(i) xpu.atomic.add(x, 1, 1); y[i] = x[1] end },
  }
  for _, case in ipairs(refused) do
    it("refuses " .. case[1], function()
      support.fails(function() notes(case[2], case[3]) end, "^tests/races_spec.lua:%d+: possible race")
    end)
  end

  local accumulated = {
    { "with the element last", function(i) x[index[i]] = y[i] + x[index[i]] end },
    { "with several terms", function(i) x[1] = x[1] + y[i] - y[i + 1] end },
    { "in both arms of a branch", function(i)
      local old = x[1]
      if y[i] > 0 then x[1] = old + y[i] else x[1] = old - 1 end
    end },
    { "by a choice of values", function(i) x[1] = y[i] > 0 and x[1] + 1 or x[1] end },
    { "through a local in a loop", function(i)
      local sum = x[1]
      for j = 1, m do sum = sum + a[i][j] end
      x[1] = sum
    end },
    { "at once in places that differ", function(i) for j = i + 1, n do x[i], x[j] = x[i] + y[j], x[j] - y[j] end end },
    { "by nothing", function() index[1] = index[1] + 0 end },
    { "by nothing, beside a maximum", function(i) x[index[i]] = x[index[i]]; x[1] = math.max(x[1], y[i]) end },
    { "by `and` with what is known to hold", function(i)
      local holds = y[i] > 0
      if holds then flags[index[i]] = flags[index[i]] and holds end
      flags[1] = flags[1] and y[i] < 9
    end },
    { "as a float in an integer", function() index[1] = index[1] + 1.0 end },
    { "as a branch in a loop", function(i) for j = 1, m do if x[j] <= a[i][j] then x[j] = a[i][j] end end end },
    { "as a branch with more conditions", function(i) if i > 1 and y[i] < x[1] and y[i] > 0 then x[1] = y[i] end end },
    { "as an early exit", function(i)
      if y[i] <= x[1] then return end
      x[1] = y[i]
    end },
    { "as a choice of the greater", function(i) x[1] = y[i] > x[1] and y[i] or x[1] end },
    { "as a branch on an integer", function(i) if index[i] > x[1] then x[1] = index[i] end end },
    { "as a branch on a fixed integer", function() if x[1] < k then x[1] = k end end },
    { "as a local that takes an integer", function(i)
      local best = x[1]
      if index[i] > best then best = index[i] end
      x[1] = best
    end },
    { "by math.max of an integer", function(i) x[1] = math.max(x[1], index[i]) end },
    { "by math.min of three", function(i) x[1] = math.min(y[i], x[1], y[i + 1]) end },
    { "by `and` with a test of an integer", function(i) flags[1] = flags[1] and index[i] > 3 end },
    { "by `and` among such tests", function(i) flags[1] = index[i] ~= 3 and flags[1] and index[i] > 1 and i ~= k end },
    { "by fma", function(i) x[index[i]] = xpu.math.fma(y[i], y[i], x[index[i]]) end },
    { "in a whole row", function(i) pairs_of[1] = { pairs_of[1][1] + y[i], pairs_of[1][2] + 1 } end },
    { "in one of a list of arrays", function(i) blocks[index[i]].sums[1] = blocks[index[i]].sums[1] + y[i] end },
    { "beside an atomic", function(i) x[1] = x[1] + 1; xpu.atomic.add(x, index[i], 1) end },
  }
  for _, case in ipairs(accumulated) do
    it("accumulates " .. case[1], function()
      for _, options in ipairs({ { n }, { n, precision = "f32" }, { n, trap_nan = true } }) do
        support.matches(notes(options, case[2]), "is accumulated")
      end
    end)
  end

  it("never accepts a random pattern that races, and accepts most others", function()
    local tally = patterns.compare_all(1, 250)
    assert.is_true(tally.racy > 100 and tally.faulty > 100)
    assert.is_true(tally.accepted > 6 * tally.refused)
  end)
end)

describe("the proof for teams and scans #once #compiled", function()
  local n, k = 40, 3
  local a, b, c, x, sums = xpu.zeros(n, n), xpu.zeros(n, n), xpu.zeros(n, n), xpu.zeros(n), xpu.zeros(n)
  local bytes, bins = xpu.zeros(n, n, "u8"), xpu.zeros(256, "i64")
  local tiles, tile = { n // 8, n // 8 }, { 8, 8 }

  local accepted = {
    { "a transposition with short tiles", { 3, 3 }, function(team, p, q)
      local held = team:shared(16, 16)
      team:parallel_for({ math.min(16, n - 16 * p + 16), math.min(16, n - 16 * q + 16) }, function(i, j)
        held[j][i] = a[16 * p - 16 + i][16 * q - 16 + j]
      end)
      team:parallel_for({ 16, 16 }, function(i, j)
        local row, column = 16 * q - 16 + i, 16 * p - 16 + j
        if row <= n and column <= n then b[row][column] = held[i][j] end
      end)
    end },
    { "a tiled product", tiles, function(team, p, q)
      local left, right = team:shared(8, 8), team:shared(8, 8)
      for start = 0, n - 8, 8 do
        team:parallel_for(tile, function(i, j)
          left[i][j], right[i][j] = a[8 * p - 8 + i][start + j], b[start + i][8 * q - 8 + j]
        end)
        team:parallel_for(tile, function(i, j)
          local row = c[8 * p - 8 + i]
          for d = 1, 8 do row[8 * q - 8 + j] = row[8 * q - 8 + j] + left[i][d] * right[d][j] end
        end)
      end
    end },
    { "a halo", n // 8, function(team, p)
      local halo = team:shared(range(0, 9))
      team:parallel_for(range(0, 9), function(i) halo[i] = x[math.min(math.max(8 * p - 8 + i, 1), n)] end)
      team:parallel_for(8, function(i) sums[8 * p - 8 + i] = halo[i - 1] + halo[i + 1] end)
    end },
    { "a row that is reduced, scaled and scanned", n, function(team, i)
      local total = team:parallel_reduce(n, function(j) return a[i][j] end)
      team:parallel_for(n, function(j) a[i][j] = a[i][j] / total end)
      sums[i] = team:parallel_scan(n, a[i], function(j) return a[i][j] end)
    end },
    { "a whole factorisation", 1, function(team)
      for p = 1, n - 1 do
        local pivot = a[p][p]
        team:parallel_for(range(p + 1, n), function(i) a[i][p] = a[i][p] / pivot end)
        team:parallel_for({ range(p + 1, n), range(p + 1, n) }, function(i, j)
          a[i][j] = a[i][j] - a[i][p] * a[p][j]
        end)
      end
    end },
    { "a tree sum", n, function(team, i)
      local half = n // 2
      while half >= 1 do
        team:parallel_for(half, function(j) a[i][j] = a[i][j] * a[i][j + half] end)
        half = half // 2
      end
    end },
    { "spans that double", n, function(team, i)
      local from, to, span = a[i], b[i], 1
      while span < n do
        team:parallel_for(n - span, function(j) to[j + span] = from[j] + from[j + span] end)
        team:parallel_for(span, function(j) if j + span <= n then from[j + span] = to[j] * from[j] end end)
        span = span * 2
      end
    end },
    { "a histogram in shared memory", n, function(team, i)
      local counts = team:shared(256, "i64")
      team:parallel_for(n, function(j) counts[bytes[i][j] + 1] = counts[bytes[i][j] + 1] + 1 end)
      team:parallel_for(256, function(bin) bins[bin] = bins[bin] + counts[bin] end)
    end, accumulated = 2 },
    { "a loop that is promised to be independent", n, function(team, i)
      team:parallel_for({ n - 1, independent = true }, function(j) a[i][j] = a[i][j + 1] end)
    end },
  }
  for _, case in ipairs(accepted) do
    it("accepts " .. case[1], function()
      local text = notes(case[2], case[3])
      assert.is_nil(text:find("a check remains"))
      assert.equal(case.accumulated or 0, select(2, text:gsub("is accumulated", "")))
    end)
  end

  local refused = {
    { "a shift within a loop", function(team, i) team:parallel_for(n - 1, function(j) a[i][j] = a[i][j + 1] end) end },
    { "a shift in shared memory", function(team)
      local held = team:shared(8)
      team:parallel_for(7, function(j) held[j] = held[j + 1] end)
    end },
    { "a pivot that its loop overwrites", function(team, i)
      team:parallel_for(n, function(j) a[i][j] = a[i][j] / a[i][k] end)
    end },
    { "teams that share a row", function(team) team:parallel_for(n, function(j) x[j] = x[j] * 2 end) end },
    { "teams that share a row, whatever their loops promise", function(team)
      team:parallel_for({ n, independent = true }, function(j) x[j] = x[j] * 2 end)
    end },
    { "a read of another team's row in a later loop", function(team, i)
      team:parallel_for(n, function(j) a[i][j] = j end)
      team:parallel_for(n, function(j) b[i][j] = a[j][i] end)
    end },
    { "a team's scan that reads its neighbour's result", function(team, i)
      team:parallel_scan(range(2, n), a[i], function(j) return a[i][j - 1] end)
    end },
  }
  for _, case in ipairs(refused) do
    it("refuses " .. case[1], function()
      support.fails(function() notes(n, case[2]) end, "races_spec.lua:%d+: possible race")
    end)
  end

  it("keeps the check of a tile that reaches past its array", function()
    support.matches(notes(3, function(team, p) team:parallel_for(16, function(i) x[16 * p - 16 + i] = i end) end),
      "a check remains")
  end)

  it("refuses a scan that reads its neighbour's result", function()
    support.fails(function() xpu.parallel_scan(range(2, n), x, function(i) return x[i - 1] end) end, "possible race")
  end)
end)

describe("a race #compiled", function()
  it("is refused with both accesses and the ways out, and nothing is written", function()
    local u = xpu.ones(10)
    local kernel = load([[local u = ...
      local function left(i) return u[i - 1] end
      return function(i)
        u[i] = left(i) + 1
      end]], "=sweep")(u)
    support.fails(function() xpu.parallel_for(range(2, 10), kernel) end, "^sweep:4: ", "writes 'u' %(line 4%)",
      "reads 'u' %(line 2 in 'left', called from line 4%)", "second array", "xpu%.atomic", "independent = true")
    assert.same(xpu.ones(10):totable(), u:totable())
  end)

  it("is judged afresh when numbers or overlaps change", function()
    local function shift(to, from, by)
      xpu.parallel_for(4, function(i) to[i] = from[i + by] end)
    end
    local u, v = xpu.array({ 1, 2, 3, 4, 5, 6, 7, 8 }), xpu.zeros(8)
    for _ = 1, 2 do
      shift(v, u, 1)
      support.fails(function() shift(u, u, 1) end, "possible race", "same memory")
      shift(u, u, 4)
      support.fails(function() shift(u, u, 3) end, "possible race")
    end
    assert.same({ 5, 6, 7, 8, 5, 6, 7, 8 }, u:totable())
    assert.same({ 6, 7, 8, 5, 0, 0, 0, 0 }, v:totable())
  end)

  it("is the user's promise with independent, which still accumulates", function()
    local order, u, total = xpu.array({ 3, 1, 2 }, "i32"), xpu.array({ 1, 2, 3 }), xpu.zeros(1)
    xpu.parallel_for({ 3, independent = true }, function(i)
      u[order[i]] = u[order[i]] * 10
      total[1] = total[1] + i
    end)
    assert.same({ { 10, 20, 30 }, { 6 } }, { u:totable(), total:totable() })
  end)
end)

describe("a race in a function that the library calls", function()
  it("is reported without the option independent, which the library lacks", function()
    local u, indices = xpu.ones(4), xpu.array({ 1, 2, 3 }, "i32")
    local function shift(i)
      u[i] = u[i + 1] + 1
      return true
    end
    for _, call in ipairs({
      function() xpu.map(shift, indices) end,
      function() xpu.filter(indices, shift) end,
      function() xpu.vegas(function(x) u[1] = u[1] * x[1]; return 1 end, { { 0, 1 } }, { calls = 100 }) end,
    }) do
      assert.is_nil(support.fails(call, "race", "second array, or use xpu%.atomic$"):find("independent"))
    end
  end)
end)

describe("updates that collide", function()
  local n = 20000

  --- Runs a kernel on new arrays as a launch and as a loop on the host, and compares them.
  local function agrees(make, kernel)
    local launched, looped = { make() }, { make() }
    xpu.parallel_for(n, kernel, table.unpack(launched))
    for i = 1, n do kernel(i, table.unpack(looped)) end
    for k, array in ipairs(looped) do
      assert.same(array:totable(), launched[k]:totable())
    end
  end

  it("give the true sums, in small and in large arrays", function()
    local function deposit(grid, cell, weight) grid[cell] = grid[cell] + weight end
    local function make()
      return xpu.full(0.5, 1), xpu.ones(7, "i32"), xpu.ones(50000), xpu.zeros(3, Vec), xpu.zeros(2, "c128")
    end
    agrees(make,
      function(i, total, counts, grid, points, waves)
        total[1] = total[1] + i
        if i % 3 > 0 then counts[i * i % 7 + 1] = counts[i * i % 7 + 1] - 2 end
        for corner = 1, 2 do deposit(grid, i // 16 + corner, 0.25 * corner) end
        local point = points[i % 3 + 1]
        point.x, point.y = point.x + 1, point.y - i + 2
        waves[i % 2 + 1] = waves[i % 2 + 1] + xpu.complex(i, -1)
      end)
  end)

  it("give the true extremes and bits", function()
    local function make()
      return xpu.array({ 5, -1e9 }), xpu.full(9, 4, "u8"), xpu.zeros(2, "i64"), xpu.full(255, 2, "u8"),
        xpu.zeros(2, "bool")
    end
    agrees(make,
      function(i, limits, peaks, parity, mask, seen)
        local v = math.abs(i - 777) * -0.5
        if v < limits[1] then limits[1] = v end
        limits[2] = math.max(v, limits[2])
        local level = i % 251 - 40
        if level > peaks[i % 4 + 1] then peaks[i % 4 + 1] = level end
        parity[i % 2 + 1] = parity[i % 2 + 1] ~ i * 2654435761
        mask[1] = mask[1] & ~(1 << i % 5)
        seen[1] = seen[1] or i == 4321
      end)
  end)

  it("give the true booleans, however the test is cut short", function()
    local function make()
      return xpu.full(true, 3, 3, "bool"), xpu.zeros(3, 3, "bool"), xpu.zeros(3, "bool"), xpu.linspace(1, n, n)
    end
    agrees(make,
      function(i, all, any, parity, x)
        local k = i % 3 + 1
        all[1][k] = all[1][k] and x[i] ~= 700 and x[n + 1 - i] ~= 702
        all[2][k] = x[i] ~= 31 and all[2][k]
        if all[3][k] and x[i] == 32 then all[3][k] = false end
        any[1][k] = any[1][k] or x[i] > 900 and x[n + 1 - i] == 5
        any[2][k] = x[i] == 31 or any[2][k]
        if not any[3][k] then any[3][k] = x[i] == 33 end
        parity[k] = parity[k] ~= (x[i] < 101)
      end)
  end)

  it("go to the array or field that each iteration picks", function()
    agrees(function() return xpu.zeros(3), xpu.zeros(3), xpu.zeros(1, Vec), xpu.linspace(-1, 2, n) end,
      function(i, below, above, totals, x)
        local side, field = x[i] < 0 and below or above, x[i] < 1 and "x" or "y"
        side[i % 3 + 1] = side[i % 3 + 1] + i
        totals[1][field] = xpu.math.fma(i, 0.5, totals[1][field])
      end)
  end)

  it("go to arrays and fields of different types", function()
    local Tally = xpu.struct({ { count = "i64" }, { mass = "f64" }, { small = "i16" } })
    for _, types in ipairs({ { "i64", "i32" }, { "f32", "f64" }, { "i64", "f64" }, { "f64", "i16" } }) do
      agrees(function()
        return xpu.ones(3, 3, types[1]), xpu.ones(3, 3, types[2]), xpu.zeros(3, Tally), xpu.linspace(1, n, n)
      end, function(i, a, b, tallies, x)
        local k, rows, name = i % 3 + 1, x[i] < 700 and a or b, ({ "count", "mass", "small" })[i // 7 % 3 + 1]
        rows[1][k] = rows[1][k] + 1
        rows[2][k] = math.max(rows[2][k], x[i])
        local row = rows[3]
        if -i < row[k] then row[k] = -i end
        tallies[k][name] = tallies[k][name] + i % 5
      end)
    end
  end)

  it("are checked for the type of the array that each iteration picks", function()
    local wide, bytes = xpu.zeros(1, "i32"), xpu.zeros(1, "u8")
    local function count(i, first, amount)
      local counts = i <= first and bytes or wide
      counts[1] = counts[1] + amount
    end
    xpu.parallel_for(1000, count, 255, 1)
    assert.same({ 745, 255 }, { wide[1], bytes[1] })
    support.fails(function() xpu.parallel_for(1000, count, 1, 1) end, "cannot store 256", '"u8"')
    support.fails(function() xpu.parallel_for(4, count, 0, 1 << 30) end, "cannot store", '"i32"')
    wide = xpu.zeros(1)
    xpu.parallel_for(1000, count, 0, 0.5)
    assert.equal(500, wide[1])
    support.fails(function() xpu.parallel_for(1000, count, 2, 0.5) end, "cannot store", '"u8"')
  end)

  it("give the extremes of floats in integers, which need not hold those that lose", function()
    local costs, losers = xpu.zeros(n), { 0 / 0, math.huge, 120.5, 1e30, 300 }
    for i = 1, n do costs[i] = i % 7 == 0 and losers[i % 5 + 1] or i * 37 % 101 end
    for _, type in ipairs({ "i32", "i64", "u8" }) do
      agrees(function() return xpu.full(110, 4, 3, type), xpu.ones(2, 3, type) end, function(i, best, top)
        local k, cost = i % 3 + 1, costs[i]
        if cost < best[1][k] then best[1][k] = cost end
        best[2][k] = math.min(best[2][k], cost)
        best[3][k] = cost <= best[3][k] and cost or best[3][k]
        if best[4][k] > cost + 1.5 then best[4][k] = math.floor(cost + 1.5) end
        top[1][k] = math.max(top[1][k], 100 - cost)
        if 100 - cost > top[2][k] then top[2][k] = 100 - cost end
      end)
      local top = xpu.ones(1, type)
      for _, kernel in ipairs({
        function(i) top[1] = math.max(top[1], i == 50 and 200.5 or 1.0 * i) end,
        function(i)
          local x = i == 50 and 200.5 or 1.0 * i
          if x > top[1] then top[1] = x end
        end,
      }) do
        support.fails(function() xpu.parallel_for(99, kernel) end, "races_spec.lua:%d+: cannot store 200.5")
      end
    end
  end)

  it("are refused where a type or a rounding would show the order #compiled", function()
    local x, floats, wide, bytes = xpu.ones(9), xpu.zeros(1), xpu.zeros(1, "i64"), xpu.zeros(1, "u8")
    local Byte = xpu.struct({ { value = "u8" } })
    for _, kernel in ipairs({
      function(i)
        local h = x[i] > 0 and wide or bytes
        h[1] = Byte(h[1] + 1).value
      end,
      function(i)
        local h = x[i] > 0 and floats or bytes
        h[1] = (h[1] + x[i]) | 0
      end,
      function(i) (x[i] > 0 and wide or bytes)[1] = (x[i] > 0 and bytes or wide)[1] + 1 end,
      function(i) if x[i] > floats[1] then floats[1] = math.floor(x[i]) end end,
      function(i) if x[i] > wide[1] then wide[1] = x[i] + 1 end end,
      function(i) if math.floor(x[i]) > wide[1] then wide[1] = math.ceil(x[i]) end end,
    }) do
      support.fails(function() xpu.parallel_for(9, kernel) end, "possible race")
    end
  end)

  it("report amounts for a narrow integer whose total would wrap round to one that fits", function()
    local total, amounts = xpu.zeros(1, "i32"), xpu.full(1 << 62, 4, "i64")
    local function add() xpu.parallel_for(4, function(i) total[1] = total[1] + amounts[i] end) end
    support.fails(add, "4611686018427387904")
    total[1] = 0
    amounts:fill(-3)
    add()
    assert.equal(-12, total[1])
  end)

  it("report a narrow integer that overflows", function()
    local counts = xpu.zeros(2, "u8")
    local function count(i) counts[i % 2 + 1] = counts[i % 2 + 1] + 1 end
    xpu.parallel_for(510, count)
    assert.same({ 255, 255 }, counts:totable())
    support.fails(function() xpu.parallel_for(2, count) end, "races_spec.lua:%d+: ", "256")
  end)

  it("compile once for any sizes, though the first launch is too small to collide #compiled", function()
    local function histogram(count, bin_count)
      local keys, bins = xpu.full(2, count, "i32"), xpu.zeros(bin_count, "i64")
      local before = builds()
      xpu.parallel_for(count, function(i) bins[keys[i]] = bins[keys[i]] + 1 end)
      assert.equal(count, bins[2])
      return builds() - before
    end
    assert.same({ 1, 0, 0, 0 }, { histogram(1, 4), histogram(n, 4), histogram(n, 1e6), histogram(2, 256) })
  end)

  it("let one store win where nothing reads", function()
    local last = xpu.zeros(2, "i64")
    xpu.parallel_for(n, function(i) last[i % 2 + 1] = i end)
    assert.is_true(last[1] > 0 and last[1] % 2 == 0 and last[2] % 2 == 1)
  end)
end)
