-- Heat spreads from a warm spot in a plate whose edges stay cold.
--   mpirun -np 4 lua5.4 examples/mpi_heat.lua [cells on a side [steps [file]]]
-- With a file, it starts from the state that is there, if any, and saves its own. Any number of ranks can go on.
local xpu = require("xpu")
local mpi = require("xpu.mpi")

local n, steps, path = math.tointeger(arg[1] or 256), math.tointeger(arg[2] or 500), arg[3]
local u, next_u = mpi.zeros(n, n), mpi.zeros(n, n)
local inner = { xpu.range(2, n - 1), xpu.range(2, n - 1) }

if path and mpi.broadcast(io.open(path) ~= nil) then
  mpi.load(path, u)
else
  mpi.parallel_for(inner, function(i, j)
    u[i][j] = math.max(0, 1 - 50 * ((i / n - 0.4) ^ 2 + (j / n - 0.5) ^ 2))
  end)
end

for _ = 1, steps do
  mpi.parallel_for(inner, function(i, j)
    next_u[i][j] = u[i][j] + 0.2 * (u[i - 1][j] + u[i + 1][j] + u[i][j - 1] + u[i][j + 1] - 4 * u[i][j])
  end)
  u, next_u = next_u, u
end

local heat, peak, row, column = mpi.parallel_reduce({ u.shape, op = { "sum", "maxloc" } }, function(i, j)
  return u[i][j], u[i][j]
end)
if path then mpi.save(path, u) end
if mpi.rank == 0 then print(("heat %.8f, peak %.12f at (%d, %d)"):format(heat, peak, row, column)) end
