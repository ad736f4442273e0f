-- `make bench-mpi`: a stencil on two ranks of one thread, against one process of two threads and against C with MPI.
-- Arguments are sides of the grid. The three take turns, and the best time of each counts.
local jobs = require("tests.mpi.jobs")
local support = require("tests.support")

local ROUNDS <const>, CELL_STEPS <const> = 3, 1 << 27
local sides = arg[1] and arg or { 256, 1024, 2048, 4096 }

print(" side   2 ranks  2 threads    C + MPI   speed of the ranks against threads, C")
for _, side in ipairs(sides) do
  local steps, best, checksum = math.max(CELL_STEPS // (side * side), 4), {}, nil
  local rivals = {
    { ranks = 2, support.lua, "tests/bench/stencil.lua", side, steps, "xpu.mpi" },
    { support.lua, "tests/bench/stencil.lua", side, steps, "xpu" },
    { ranks = 2, "build/bench/stencil_mpi", side, steps },
  }
  for _ = 1, ROUNDS do
    for k, words in ipairs(rivals) do
      local output = jobs.output(words.ranks, words, { XPU_DEVICE = "cpu", OMP_NUM_THREADS = words.ranks and 1 or 2 })
      local seconds, sum = output:match("(%S+) (%S+)")
      checksum = checksum or sum
      assert(sum == checksum, "the results differ")
      best[k] = math.min(best[k] or math.huge, 1e6 * seconds / steps)
    end
  end
  print(("%5d %6.1f us %7.1f us %7.1f us   %.2fx, %.2fx"):format(side, best[1], best[2], best[3], best[2] / best[1],
    best[3] / best[1]))
end
