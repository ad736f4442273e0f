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

-- The same Gaussian in any number of dimensions.
local function bell(x)
  local squares = 0
  for axis = 1, #x do squares = squares + (x[axis] - 0.5) ^ 2 end
  return (100 / math.pi) ^ (#x / 2) * math.exp(-100 * squares)
end

local SEEDS = 200
print(("(value - exact) / error over %d seeds of 10 x 10^4 calls"):format(SEEDS))
for _, dimensions in ipairs({ 4, 20, 32 }) do
  local region, pulls, errors, converged = {}, {}, {}, 0
  for axis = 1, dimensions do region[axis] = { 0, 1 } end
  for seed = 1, SEEDS do
    math.randomseed(seed)
    local result = xpu.vegas(bell, region, { calls = 1e4 })
    pulls[seed], errors[seed] = (result.value - 1) / result.error, result.error
    converged = converged + (result.converged and 1 or 0)
  end
  table.sort(errors)
  print(("  %2d dimensions: mean %5.2f, spread %.2f, median error %.1e, %d converged"):format(dimensions,
    xpu.array(pulls):mean(), xpu.array(pulls):std(), errors[SEEDS // 2], converged))
end
