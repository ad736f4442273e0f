-- Heat spreads over a plate whose edges are kept cold: lua5.4 heat.lua [cells a side [picture.png]]
local xpu = require("xpu")

local n, steps, rate = tonumber(arg[1]) or 512, 500, 0.2
local with_edges = xpu.range(0, n + 1)
local u, next_u = xpu.zeros(with_edges, with_edges), xpu.zeros(with_edges, with_edges)

-- A product of sines keeps its shape and only fades, by a known factor at each step.
local across, down = 3 * math.pi / (n + 1), 2 * math.pi / (n + 1)
local function mode(i, j) return math.sin(down * i) * math.sin(across * j) end
local fading = 1 - rate * (4 - 2 * math.cos(across) - 2 * math.cos(down))

xpu.parallel_for({ n, n }, function(i, j) u[i][j] = mode(i, j) end)

for _ = 1, steps do
  xpu.parallel_for({ n, n, name = "heat" }, function(i, j)
    next_u[i][j] = u[i][j] + rate * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j])
  end)
  u, next_u = next_u, u
end

local worst = xpu.parallel_reduce({ n, n, op = "max" }, function(i, j)
  return math.abs(u[i][j] - fading ^ steps * mode(i, j))
end)
assert(worst < 1e-12, "the temperature differs from the exact one")
xpu.image(u, { title = ("Temperature after %d steps"):format(steps), file = arg[2] })
