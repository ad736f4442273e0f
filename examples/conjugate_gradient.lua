-- Poisson's equation on a square, by conjugate gradients: lua5.4 conjugate_gradient.lua [cells a side]
local xpu = require("xpu")

local n = tonumber(arg[1]) or 512
local grid, with_edges = { n, n }, xpu.range(0, n + 1)
local x, r, q, p = xpu.zeros(grid), xpu.zeros(grid), xpu.zeros(grid), xpu.zeros(with_edges, with_edges)

-- The five-point stencil is exact for this solution, so only the solver's error is left.
local h = 1 / (n + 1)
local function bump(k) return k * h * (1 - k * h) end
local function exact(i, j) return bump(i) * bump(j) end

local rr = xpu.parallel_reduce(grid, function(i, j)
  r[i][j] = 2 * h ^ 2 * (bump(i) + bump(j))
  p[i][j] = r[i][j]
  return r[i][j] ^ 2
end)

local goal, iterations = 1e-20 * rr, 0
while rr > goal do
  local alpha = rr / xpu.parallel_reduce(grid, function(i, j)
    q[i][j] = 4 * p[i][j] - p[i - 1][j] - p[i + 1][j] - p[i][j - 1] - p[i][j + 1]
    return p[i][j] * q[i][j]
  end)
  local next_rr = xpu.parallel_reduce(grid, function(i, j)
    x[i][j] = x[i][j] + alpha * p[i][j]
    r[i][j] = r[i][j] - alpha * q[i][j]
    return r[i][j] ^ 2
  end)
  xpu.parallel_for(grid, function(i, j) p[i][j] = r[i][j] + next_rr / rr * p[i][j] end)
  rr, iterations = next_rr, iterations + 1
end

local worst = xpu.parallel_reduce({ grid, op = "max" }, function(i, j) return math.abs(x[i][j] - exact(i, j)) end)
assert(worst < 1e-9, "the solution differs from the exact one")
print(("%d iterations, largest error %.1e"):format(iterations, worst))
