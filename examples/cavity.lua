-- Flow in a square cavity under a moving lid at Re = 100, by the D2Q9 lattice Boltzmann method. It is checked
-- against Ghia, Ghia and Shin (1982): lua5.4 cavity.lua [cells a side, even [picture.png]]
local xpu = require("xpu")

local n, lid, reynolds = tonumber(arg[1]) or 128, 0.1, 100
local omega = 1 / (3 * lid * n / reynolds + 0.5)
local cx, cy = { 0, 1, 0, -1, 0, 1, -1, -1, 1 }, { 0, 0, 1, 0, -1, 1, 1, -1, -1 }
local weight = { 4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36 }
local opposite = { 1, 4, 5, 2, 3, 8, 9, 6, 7 }

local f, next_f, speed_x = xpu.zeros(9, n, n), xpu.zeros(9, n, n), xpu.zeros(n, n)
xpu.parallel_for(f.shape, function(q, y, x) f[q][y][x] = weight[q] end)

-- What arrives along direction q. A wall sends back what left, and the lid adds its momentum.
local function arriving(q, y, x)
  local from_y, from_x = y - cy[q], x - cx[q]
  if from_y > n then return f[opposite[q]][y][x] + 6 * weight[q] * cx[q] * lid end
  if from_y < 1 or from_x < 1 or from_x > n then return f[opposite[q]][y][x] end
  return f[q][from_y][from_x]
end

local function step(y, x)
  local here, rho, u, v = {}, 0, 0, 0
  for q = 1, 9 do
    here[q] = arriving(q, y, x)
    rho, u, v = rho + here[q], u + cx[q] * here[q], v + cy[q] * here[q]
  end
  u, v = u / rho, v / rho
  for q = 1, 9 do
    local along = 3 * (cx[q] * u + cy[q] * v)
    local equilibrium = weight[q] * rho * (1 + along + 0.5 * along ^ 2 - 1.5 * (u ^ 2 + v ^ 2))
    next_f[q][y][x] = here[q] + omega * (equilibrium - here[q])
  end
  speed_x[y][x] = u / lid
end

for _ in xpu.progress(math.floor(15 * n / lid), "steps") do
  xpu.parallel_for({ n, n }, step)
  f, next_f = next_f, f
end

local profile = {}
for y = 1, n do profile[y] = (speed_x[y][n // 2] + speed_x[y][n // 2 + 1]) / 2 end

local ghia = { { 0.0625, -0.04192 }, { 0.1719, -0.10150 }, { 0.2813, -0.15662 }, { 0.4531, -0.21090 },
  { 0.5, -0.20581 }, { 0.6172, -0.13641 }, { 0.7344, 0.00332 }, { 0.8516, 0.23151 }, { 0.9531, 0.68717 } }
local worst = 0
for _, point in ipairs(ghia) do
  local y, part = math.modf(point[1] * n + 0.5)
  worst = math.max(worst, math.abs((1 - part) * profile[y] + part * profile[y + 1] - point[2]))
end
assert(worst < 0.02, "the profile differs from the published one")
xpu.plot(xpu.linspace(0.5 / n, 1 - 0.5 / n, n), profile,
  { title = ("u at x = 0.5, within %.4f of Ghia et al."):format(worst), xlabel = "y", file = arg[2] })
