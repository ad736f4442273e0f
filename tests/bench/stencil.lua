-- One run for mpi.lua, which prints what stencil_mpi.c does. Takes a side, a number of steps, and a module.
local xpu = require("xpu")

local n, steps, on = math.tointeger(arg[1]), math.tointeger(arg[2]), require(arg[3])
local barrier = on.barrier or xpu.sync
local u, v = on.zeros(n, n), on.zeros(n, n)
local inner = { xpu.range(2, n - 1), xpu.range(2, n - 1) }

local function step(i, j)
  v[i][j] = u[i][j] + 0.2 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j])
end

on.parallel_for(u.shape, function(i, j) u[i][j], v[i][j] = i * j % 7, i * j % 7 end)
local best = math.huge
for _ = 1, 5 do
  barrier()
  local start = xpu.clock()
  for _ = 1, steps do
    on.parallel_for(inner, step)
    u, v = v, u
  end
  barrier()
  best = math.min(best, xpu.clock() - start)
end
local sum = on.parallel_reduce(u.shape, function(i, j) return u[i][j] ^ 2 end)
if (on.rank or 0) == 0 then print(("%.9f %.8e"):format(best, sum)) end
