-- Times xpu.vegas on a 4-D Gaussian against GSL's VEGAS and Python's vegas package, and checks its error bars.
-- Usage: lua5.4 tests/bench/vegas.lua, from the top of the checkout. PYTHON names an interpreter that has vegas.
-- Each program gets the same choice of settings and keeps its best. Only a wrong result makes it fail.
local xpu = require("xpu")

xpu.use("cpu")

local ROUNDS, TARGET = 3, 5
local UNIT = { { 0, 1 }, { 0, 1 }, { 0, 1 }, { 0, 1 } }

local function gaussian(x)
  local squares = 0
  for axis = 1, 4 do squares = squares + (x[axis] - 0.5) ^ 2 end
  return (100 / math.pi) ^ 2 * math.exp(-100 * squares)
end

-- A runner takes calls, warm-up iterations, iterations and a tolerance or 0. It gives value, error, calls, seconds.
local function ours(calls, warmup, iterations, rtol)
  local start = xpu.clock()
  local result = xpu.vegas(gaussian, UNIT, { calls = calls, warmup = warmup, iterations = iterations,
    rtol = rtol > 0 and rtol or nil })
  return result.value, result.error, result.calls, xpu.clock() - start
end

local function by_command(command)
  return function(...)
    local output <close> = assert(io.popen(command .. " " .. table.concat({ ... }, " ")))
    return output:read("n", "n", "n", "n")
  end
end

local runners = { { name = "xpu", run = ours } }
local function add_peer(name, command, preparation, advice)
  if os.execute(preparation .. " 2>/dev/null") then
    runners[#runners + 1] = { name = name, run = by_command(command) }
  else
    print(("%s is left out: %s"):format(name, advice))
  end
end
local python = '"${PYTHON:-python3}"'
add_peer("GSL", "build/bench/vegas_peer", "mkdir -p build/bench && ${CC:-cc} -O3 -march=native "
  .. "tests/bench/vegas_peer.c -o build/bench/vegas_peer -lgsl -lgslcblas -lm", "install libgsl-dev")
add_peer("vegas", python .. " tests/bench/vegas_peer.py", python .. " -c 'import vegas'", "pip install vegas")

local function compare(title, settings, cost_of, word)
  local best = {}
  for _ = 1, ROUNDS do
    for k, runner in ipairs(runners) do
      for _, setting in ipairs(settings) do
        local value, deviation, calls, seconds = runner.run(table.unpack(setting))
        assert(math.abs(value - 1) < 6 * deviation, ("%s gave %.6f +- %.2g"):format(runner.name, value, deviation))
        best[k] = math.min(best[k] or math.huge, cost_of(calls, seconds))
      end
    end
  end
  print(title)
  for k, runner in ipairs(runners) do
    local ratio = best[k] / best[1]
    local verdict = ("  %5.1fx  target %dx: %s"):format(ratio, TARGET, ratio >= TARGET and "met" or "MISSED")
    print(("  %-6s %s%s"):format(runner.name, word(best[k]), k > 1 and verdict or ""))
  end
end

ours(1000, 1, 1, 0)
print(xpu.device().name)
compare("calls per second, in 10 iterations of 10^6", { { 1e6, 5, 5, 0 } },
  function(calls, seconds) return seconds / calls end,
  function(cost) return ("%8.1f million"):format(1e-6 / cost) end)
compare("time to a relative error of 1e-4, with training",
  { { 5e4, 10, 1000, 1e-4 }, { 1e5, 6, 1000, 1e-4 }, { 3e5, 4, 1000, 1e-4 }, { 2e6, 2, 1000, 1e-4 } },
  function(_, seconds) return seconds end,
  function(cost) return ("%8.1f ms"):format(cost * 1e3) end)

local seeds, sum, squares = 200, 0, 0
for seed = 1, seeds do
  math.randomseed(seed)
  local value, deviation = ours(1e4, 10, 10, 0)
  sum, squares = sum + (value - 1) / deviation, squares + ((value - 1) / deviation) ^ 2
end
print(("(value - exact) / error over %d seeds: mean %.2f, spread %.2f"):format(seeds, sum / seeds,
  math.sqrt(squares / seeds - (sum / seeds) ^ 2)))
