-- Kernels that treat the edges of a grid apart. On a CPU, steps in the interior run in a copy that assumes there is
-- no edge among its lanes, so every position of an edge within a step must give the interpreter's answer.
local support = require("tests.support")
local xpu = require("xpu")

local min, max = math.min, math.max

local function grid(rows, columns)
  local values = {}
  for i = 1, rows do
    values[i] = {}
    for j = 1, columns do values[i][j] = (i * 31 + j * j) % 97 + 0.5 end
  end
  return values
end

local STENCILS = {
  ["a test for the edge"] = function(u, i, j, rows, n)
    if i == 1 or i == rows or j == 1 or j >= n then return -u[i][j] end
    return u[i - 1][j] + 2 * u[i + 1][j] + 3 * u[i][j - 1] + 4 * u[i][j + 1]
  end,
  ["a modulus"] = function(u, i, j, rows, n)
    return u[(i - 2) % rows + 1][j] + 2 * u[i][(j - 2) % n + 1] + 3 * u[i][(j + n) % n + 1] + 4 * u[i][(j + 40) % n + 1]
  end,
  ["a clamp"] = function(u, i, j, rows, n)
    local sum = 0
    for k = -9, 9 do sum = sum + k * u[min(i + 1, rows)][min(max(j + k, 1), n)] end
    return sum
  end,
  ["a choice of neighbour"] = function(u, i, j, _, n)
    return u[i][j == 1 and n or j - 1] + 2 * u[i][j < n and j + 1 or 1] + 3 * u[i][2 * j <= n and 2 * j or 1]
  end,
  ["a flat index"] = function(u, i, j, _, n)
    local width = n // 3 + 1
    return u[i][(j - 1) % width + 1] + 2 * u[i][(j - 1) // width + 1]
  end,
}

describe("the edges of a grid", function()
  for name, stencil in pairs(STENCILS) do
    it("are found by " .. name, function()
      local function apply(i, j, from, to, rows, n) to[i][j] = stencil(from, i, j, rows, n) end
      for _, n in ipairs({ 1, 2, 7, 8, 9, 16, 17, 31, 32, 33, 40, 63, 64, 65, 66, 97, 129, 300 }) do
        local u, expected, got = grid(3, n), grid(3, n), xpu.zeros(3, n)
        for i = 1, 3 do
          for j = 1, n do apply(i, j, u, expected, 3, n) end
        end
        xpu.parallel_for({ 3, n }, apply, xpu.array(u), got, 3, n)
        assert.same(expected, got:totable(), n)
      end
    end)
  end

  it("are found in an inner loop, a kernel's own or a team's", function()
    local rows, n, stencil = 4, 97, STENCILS["a modulus"]
    local u, expected = grid(rows, n), grid(rows, n)
    local function sweep(i, from, to)
      for j = 1, n do to[i][j] = stencil(from, i, j, rows, n) end
    end
    for i = 1, rows do sweep(i, u, expected) end
    local from, by_rows, by_teams = xpu.array(u), xpu.zeros(rows, n), xpu.zeros(rows, n)
    xpu.parallel_for(rows, sweep, from, by_rows)
    xpu.parallel_teams(rows, function(team, i)
      team:parallel_for(n, function(j) by_teams[i][j] = stencil(from, i, j, rows, n) end)
    end)
    assert.same({ expected, expected }, { by_rows:totable(), by_teams:totable() })
  end)

  it("lie anywhere in a step, also where an index wraps round", function()
    local u = grid(1, 8)[1]
    local function weigh(i, from, shift, edge)
      local x, sum = i + shift, 0
      if x < edge then sum = sum + from[1] end
      if x <= edge then sum = sum + 100 * from[2] end
      if x > edge then sum = sum + 1e4 * from[3] end
      if x == edge then sum = sum + 1e6 * from[4] end
      return sum, min(x, edge) // 3 + max(x, edge) // 5 + x % (edge | 1) + x // (edge | 1)
    end
    for _, shift in ipairs({ 0, -50, math.maxinteger - 45, math.mininteger }) do
      for offset = -1, 70, 1 do
        local sum, mixture = 0, 0
        for i = 1, 130 do
          local a, b = weigh(i, u, shift, shift + offset)
          sum, mixture = sum + a, mixture + b
        end
        assert.same({ sum, mixture }, { xpu.parallel_reduce(130, weigh, xpu.array(u), shift, shift + offset) })
      end
    end
  end)

  it("are found after a store, and by a limit that is read from an array", function()
    local n, u, limits = 150, grid(1, 150)[1], { 0, 37, 150 }
    local function visit(i, j, from, limit, to)
      local near = from[min(j, limit[i] + 1 - i // 3)]
      to[i][j] = near
      to[i][j] = to[i][j] + 1000 * from[(j + 20 * i) % n + 1]
    end
    local expected, got = grid(3, n), xpu.zeros(3, n)
    for i = 1, 3 do
      for j = 1, n do visit(i, j, u, limits, expected) end
    end
    xpu.parallel_for({ 3, n }, visit, xpu.array(u), xpu.array(limits, "i32"), got)
    assert.same(expected, got:totable())
  end)

  it("do not hide a fault in the interior, nor repeat a store", function()
    local u, counts = xpu.ones(200), xpu.zeros(200)
    local function visit(i, last)
      local near = u[max(i - 1, 1)] + u[min(i + 1, last)]
      counts[i] = counts[i] + near + u[i % 150 + 1]
    end
    xpu.parallel_for(200, visit, 200)
    assert.same({ 3, 3 }, { counts:min(), counts:max() })
    u = xpu.ones(170)
    support.fails(function() xpu.parallel_for(200, visit, 200) end, "index 171 is outside 'u'.* in iteration 170$")
  end)
end)
