-- A matrix product in tiles: each team keeps its tiles in memory of its own. lua5.4 teams.lua [tiles a side]
local xpu = require("xpu")

local TILE <const> = 16
local tiles = tonumber(arg[1]) or 32
local n = tiles * TILE
local a, b, c = xpu.zeros(n, n), xpu.zeros(n, n), xpu.zeros(n, n)
xpu.parallel_for({ n, n }, function(i, j) a[i][j], b[i][j] = i + j, i - j end)

xpu.parallel_teams({ tiles, tiles }, function(team, row, column)
  local left, right, sum = team:shared(TILE, TILE), team:shared(TILE, TILE), team:shared(TILE, TILE)
  local i0, j0 = (row - 1) * TILE, (column - 1) * TILE
  for k0 = 0, n - TILE, TILE do
    team:parallel_for({ TILE, TILE }, function(i, j)
      left[i][j], right[i][j] = a[i0 + i][k0 + j], b[k0 + i][j0 + j]
    end)
    team:parallel_for({ TILE, TILE }, function(i, j)
      for k = 1, TILE do sum[i][j] = sum[i][j] + left[i][k] * right[k][j] end
    end)
  end
  team:parallel_for({ TILE, TILE }, function(i, j) c[i0 + i][j0 + j] = sum[i][j] end)
end)

local sum_k, sum_k2 = n * (n + 1) / 2, n * (n + 1) * (2 * n + 1) / 6
assert(xpu.parallel_reduce({ n, n, op = "and" }, function(i, j)
  return c[i][j] == sum_k2 + (i - j) * sum_k - n * i * j
end), "the product is wrong")
print(("Multiplied two %d x %d matrices."):format(n, n))
