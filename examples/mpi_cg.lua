-- Poisson's equation on the unit square by conjugate gradients, without a matrix.
--   mpirun -np 4 lua5.4 examples/mpi_cg.lua [cells on a side]
local xpu = require("xpu")
local mpi = require("xpu.mpi")

local n = math.tointeger(arg[1] or 200)
local h, inner = 1 / (n + 1), { n, n }
local bounds = { xpu.range(0, n + 1), xpu.range(0, n + 1) } -- the edges stay 0
local x, r, p, q = mpi.zeros(bounds), mpi.zeros(bounds), mpi.zeros(bounds), mpi.zeros(bounds)

local function exact(i, j) return i * h * (1 - i * h) * j * h * (1 - j * h) end

local squares = mpi.parallel_reduce(inner, function(i, j)
  local source = 2 * h * h * (i * h * (1 - i * h) + j * h * (1 - j * h))
  r[i][j], p[i][j] = source, source
  return source ^ 2
end)

local goal, iterations = 1e-24 * squares, 0
while squares > goal do
  local alpha = squares / mpi.parallel_reduce(inner, function(i, j)
    q[i][j] = 4 * p[i][j] - p[i - 1][j] - p[i + 1][j] - p[i][j - 1] - p[i][j + 1]
    return p[i][j] * q[i][j]
  end)
  local before = squares
  squares = mpi.parallel_reduce(inner, function(i, j)
    x[i][j], r[i][j] = x[i][j] + alpha * p[i][j], r[i][j] - alpha * q[i][j]
    return r[i][j] ^ 2
  end)
  local beta = squares / before
  mpi.parallel_for(inner, function(i, j) p[i][j] = r[i][j] + beta * p[i][j] end)
  iterations = iterations + 1
end

local peak, worst = mpi.parallel_reduce({ inner, op = "max" }, function(i, j)
  return x[i][j], math.abs(x[i][j] - exact(i, j))
end)
if mpi.rank == 0 then print(("peak %.10f, error %.1e after %d iterations"):format(peak, worst, iterations)) end
