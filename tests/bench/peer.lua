-- Times the loops of loops.lua in xpu. The first argument is "exact" or "fast"; run.lua describes the rest and the
-- output. BENCH_GPU names a device other than the CPU.
local xpu = require("xpu")
local loops = require("tests.bench.loops")

xpu.use(os.getenv("BENCH_GPU") or "cpu")
local now = os.getenv("OMP_NUM_THREADS") == "1" and not os.getenv("BENCH_GPU") and os.clock or xpu.clock

if arg[1] == "fast" then
  for _, name in ipairs({ "parallel_for", "parallel_reduce" }) do
    local launch = xpu[name]
    xpu[name] = function(range, ...)
      range = type(range) == "table" and range or { range }
      range.math = "fast"
      return launch(range, ...)
    end
  end
end

local function least_seconds(run, duration)
  local best, rounds, calls, start = math.huge, 0, 1, now()
  while rounds < 3 or now() - start < duration do
    local before = now()
    for _ = 1, calls do run() end
    local seconds = now() - before
    if seconds < 5e-4 then
      calls = 2 * calls
    else
      best, rounds = math.min(best, seconds / calls), rounds + 1
    end
  end
  return best
end

for k = 3, #arg, 4 do
  local run, checksum = loops[arg[k]](math.tointeger(arg[k + 1]))
  run()
  local sum = checksum()
  print(("%s %s %.6g %.17g"):format(arg[k], arg[k + 1], least_seconds(run, tonumber(arg[2])), sum))
  collectgarbage()
end
