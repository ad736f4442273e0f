-- What a queued launch costs its caller on the CPU, beside one without a queue. The kernel is a triad of 16
-- elements. Usage: lua5.4 tests/bench/queues.lua
-- Each row keeps its best round. Only a wrong result makes it fail.
local xpu = require("xpu")

xpu.use("cpu")

local N, LAUNCHES, ROUNDS = 16, 10000, 30
local x, y, queue = xpu.ones(N), xpu.zeros(N), xpu.queue()
local function step(i) y[i] = y[i] + 2 * x[i] end

-- xpu.clock waits for all work, so the caller's own time is read from a C function.
local now = xpu.cfunction({ name = "now", include = "time.h", returns = "f64", source = [[
  double now(void) { struct timespec t; timespec_get(&t, TIME_UTC); return t.tv_sec % 86400 + t.tv_nsec * 1e-9; }]] })

local function issuing(range)
  local start = now()
  for _ = 1, LAUNCHES do xpu.parallel_for(range, step) end
  return now() - start
end

local ROWS = {
  { "launch without a queue", function() return issuing(N) end, target = 0.5 },
  { "queued launch, for the caller", function() return issuing({ N, queue = queue }) end, target = 2 },
  { "queued launch, to its end", function()
    local start = now()
    issuing({ N, queue = queue })
    queue:wait()
    return now() - start
  end },
  { "queued launch, and a wait for each", function()
    local range, start = { N, queue = queue }, now()
    for _ = 1, LAUNCHES do xpu.parallel_for(range, step):wait() end
    return now() - start
  end },
}

for _, row in ipairs(ROWS) do
  local best = math.huge
  for _ = 1, ROUNDS do
    best = math.min(best, row[2]() / LAUNCHES * 1e6)
    xpu.sync()
  end
  print(("%-36s %6.2f us%s"):format(row[1], best,
    row.target and ("  target %.1f us: %s"):format(row.target, best <= row.target and "met" or "MISSED") or ""))
end
assert(y[N] == 2 * LAUNCHES * ROUNDS * #ROWS, "some launches were lost")
