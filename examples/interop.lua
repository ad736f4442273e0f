-- Shares an array and a stream with another C module. Kernels and the module's copies take turns in one
-- stream, and xpu then reads the module's own memory. Build recorder.c first, as its opening comment says.
local recorder = require("recorder")
local xpu = require("xpu")

-- The module knows host memory and CUDA.
local device = xpu.device().backend == "cuda" and xpu.device() or xpu.device("cpu")
local queue = xpu.queue(device)

local n, steps = 1000, 8
local x = xpu.ones(n, { device = device })
local pointer, bytes = x:pointer(), 8 * n
local tape = recorder.tape(steps * bytes, device:handle())

for _ = 1, steps do
  xpu.parallel_for({ n, queue = queue }, function(i) x[i] = 2 * x[i] end)
  -- The CPU has no stream: there, `handle` waits for the queue and gives nil.
  tape:append(pointer, bytes, queue:handle())
end

local history = xpu.wrap(tape:pointer(), steps, n, { device = device, owner = tape })
for step = 1, steps do
  print(step, xpu.parallel_reduce(n, function(i) return history[step][i] end))
end
