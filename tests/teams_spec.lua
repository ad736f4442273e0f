-- parallel_teams: the body runs as if once per team, however many threads the team has.
local xpu = require("xpu")
local oracle = require("tests.oracle")
local support = require("tests.support")

local THREADS = { 1, 7, 32, 1024 }

-- `statement` runs on line 4, in teams 1 to 3.
local function program(statement)
  return oracle.chunk([[local a, out = xpu.ones(3, 10), xpu.zeros(3)
    xpu.parallel_teams(3, function(team, t)
    local tile, sum = team:shared(10), 0
    ]] .. statement .. "\nend)")
end

describe("parallel_teams", function()
  it("lets one loop read what the loop before wrote", function()
    for _, threads in ipairs(THREADS) do
      local out = xpu.zeros(3, 10)
      xpu.parallel_teams({ 3, threads = threads }, function(team, t, shift)
        local tile = team:shared(10)
        team:parallel_for(10, function(i) tile[i] = tile[i] + 100 * t + i end)
        team:parallel_for(10, function(i, more) out[t][i] = tile[11 - i] + more end, shift)
      end, 0.5)
      assert.same({ 310.5, 309.5, 308.5, 307.5, 306.5, 305.5, 304.5, 303.5, 302.5, 301.5 }, out[3]:totable())
    end
  end)

  it("reads a pivot before the loop that overwrites it, and has each effect once", function()
    for _, threads in ipairs(THREADS) do
      local rows, visits = xpu.full(4, 2, 70), xpu.zeros(3, "i32")
      xpu.parallel_teams({ 2, threads = threads }, function(team, t)
        for _ = 1, 2 do
          local pivot = rows[t][1] / 2
          team:parallel_for(70, function(j) rows[t][j] = rows[t][j] / pivot + 4 end)
          visits[t] = visits[t] + 1
          xpu.atomic.add(visits, 3, 1)
        end
      end)
      assert.same({ xpu.full(6, 2, 70):totable(), { 2, 2, 4 } }, { rows:totable(), visits:totable() })
    end
  end)

  it("multiplies matrices by tiles", function()
    local n, T = 12, 4
    local a, c = xpu.zeros(n, n), xpu.zeros(n, n)
    xpu.parallel_for(a.shape, function(i, j) a[i][j] = (i * 3 + j * 5) % 7 end)
    xpu.parallel_teams({ n // T, n // T }, function(team, bi, bj)
      local left, right, sum = team:shared(T, T), team:shared({ T, T }, "f32"), team:shared(T, T, "f64")
      local row, column = (bi - 1) * T, (bj - 1) * T
      for from = 0, n - 1, T do
        team:parallel_for({ T, T }, function(i, j)
          left[i][j], right[i][j] = a[row + i][from + j], a[from + i][column + j]
        end)
        team:parallel_for({ T, T }, function(i, j)
          for k = 1, T do sum[i][j] = sum[i][j] + left[i][k] * right[k][j] end
        end)
      end
      team:parallel_for({ T, T }, function(i, j) c[row + i][column + j] = sum[i][j] end)
    end)
    for i = 1, n do
      for j = 1, n do
        local expected = 0
        for k = 1, n do expected = expected + a[i][k] * a[k][j] end
        assert.equal(expected, c[i][j])
      end
    end
  end)

  it("reduces and scans over ranges that differ between teams, empty ones too", function()
    for _, threads in ipairs(THREADS) do
      local found, prefixes = xpu.zeros(4, 5, "i64"), xpu.zeros(4, 120, "i64")
      xpu.parallel_teams({ 4, threads = threads }, function(team, t)
        local n = (t - 1) * 40
        local sum, count = team:parallel_reduce(n, function(i) return i, 1 end)
        local _, at = team:parallel_reduce({ xpu.range(n, 1, -2), op = "maxloc" }, function(i) return i % 7 end)
        local total = team:parallel_scan({ n, exclusive = true, init = t }, prefixes[t], function(i) return i end)
        local moments = team:parallel_reduce({ 3, init = { k = t } }, function(i) return { k = i * count } end)
        found[t] = { sum, count, at or -1, total, moments.k }
      end)
      assert.same({ { 0, 0, -1, 1, 1 }, { 820, 40, 34, 822, 242 }, { 3240, 80, 76, 3243, 483 },
        { 7260, 120, 118, 7264, 724 } }, found:totable())
      assert.same({ 4, 4 + 119 * 60, 0 }, { prefixes[4][1], prefixes[4][120], prefixes[2][41] })
    end
  end)

  it("lets teams take different paths round their loops", function()
    local steps = xpu.zeros(5, "i32")
    xpu.parallel_teams({ 5, threads = 32 }, function(team, t)
      if t == 3 then return end
      local tile = team:shared(xpu.range(0, 40), "i32")
      while team:parallel_reduce({ xpu.range(0, 40), op = "max" }, function(i) return tile[i] end) < 40 * t do
        team:parallel_for(xpu.range(0, 40), function(i) tile[i] = tile[i] + i end)
        steps[t] = steps[t] + 1
      end
    end)
    assert.same({ 1, 2, 0, 4, 5 }, steps:totable())
  end)

  it("accumulates within a team and across teams", function()
    local counts = xpu.zeros(4, "i64")
    xpu.parallel_teams(6, function(team)
      local own = team:shared(4, "i32")
      team:parallel_for(100, function(i) own[i % 4 + 1] = own[i % 4 + 1] + i % 4 end)
      team:parallel_for(4, function(k) counts[k] = counts[k] + own[k] end)
    end)
    assert.same({ 0, 150, 300, 450 }, counts:totable())
  end)

  it("gives each team and each iteration of each loop a stream, as the lua device does", function()
    local function run(device, threads)
      local draws = xpu.zeros(2, 3, 5, "i64", { device = device })
      math.randomseed(9)
      xpu.parallel_teams({ 2, threads = threads }, function(team, t)
        for loop = 1, 2 do
          draws[t][3][loop] = math.random(0)
          team:parallel_for(5, function(i) draws[t][loop][i] = math.random(0) end)
        end
      end)
      return draws:reshape(30):totable()
    end
    local expected, distinct = run("lua", 1), {}
    assert.same(expected, run(xpu.device(), 7))
    for _, draw in ipairs(expected) do
      assert(draw == 0 or not distinct[draw])
      distinct[draw] = true
    end
  end)

  it("prints once for a team", function()
    assert.equal("team\t1", support.output([[xpu.parallel_teams({ 1, threads = 32 }, function(team, t)
      print("team", t + team:parallel_reduce(5, function() return 0 end))
    end)]]))
  end)

  for _, case in ipairs({
    { "team:parallel_for(10, function(i) tile[i + t - 1] = 1 end); team:parallel_for(3, function() end)",
      "index 11 is outside 'tile' %(1..10%) in iteration 2" },
    { "if t > 1 then error('early') end; team:parallel_for(10, function(i) a[t][i] = 0 end)", "early in iteration 2" },
    { "while team:parallel_reduce(10, function(i) return a[t][i + 1] end) > 0 do end", "index 11 .* in iteration 1" },
    { "team:parallel_for(9, function(i) tile[i] = tile[i + 1] + i end); out[t] = tile[1]", "race.*tile" },
    { "team:parallel_for(10, function(i) a[t][i] = a[4 - t][i] + 1 end)", "race.* '?a['[]" },
    { "team:parallel_for(10, function(i) sum = sum + i end); out[t] = sum", "'sum'.*parallel_reduce" },
    { "team:parallel_for(2, function() team:parallel_for(2, function() end) end)", "inside a team's loop" },
    { "team:parallel_for({ 2, threads = 4 }, function() end)", "no option 'threads'" },
    { "team.parallel_for(2, function() end)", "colon" },
  }) do
    it("reports `" .. case[1] .. "`", function() support.fails(program(case[1]), "^kernel.lua:4: ", case[2]) end)
  end

  it("refuses shared memory that is too large or not fixed #compiled", function()
    support.fails(program("local huge = team:shared(1 << 26); huge[t] = 1; out[t] = huge[1]"), "shared memory",
      "%d%d%d")
    support.fails(program("out[t] = team:shared(t)[1]"), "^kernel.lua:4: ", "fixed")
  end)
end)
