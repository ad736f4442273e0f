-- Times small launches as a time step writes them, and prints Markdown.
local xpu = require("xpu")
local report = require("tests.bench.report")

local ROUNDS, CALLS, N = 10, 20000, 100

xpu.use("cpu")
local u, v, a, b = xpu.ones(N), xpu.ones(N), xpu.ones(10, 10), xpu.ones(10, 10)
local model, weights = { dt = 0.1, spring = { k = 2.0, mass = 3.0 } }, { 0.25, 0.5, 0.25 }

local launches = {
  { "Over a count", function() xpu.parallel_for(N, function(i) v[i] = 2 * u[i] end) end },
  { "With a number that changes", function(step) xpu.parallel_for(N, function(i) v[i] = step * u[i] end) end },
  { "With a new range", function() xpu.parallel_for(xpu.range(2, N), function(i) v[i] = u[i - 1] end) end },
  { "With numbers in tables", function()
    xpu.parallel_for(N, function(i) v[i] = u[i] * (model.dt * model.spring.k / model.spring.mass) end)
  end },
  { "Over `{ n, n }`", function() xpu.parallel_for({ 10, 10 }, function(i, j) b[i][j] = 2 * a[i][j] end) end },
  { "A reduction with an `op`", function() xpu.parallel_reduce({ N, op = "max" }, function(i) return u[i] end) end },
  { "With a captured list", function()
    xpu.parallel_for(N - 2, function(i)
      local sum = 0
      for k = 1, #weights do sum = sum + weights[k] * u[i + k - 1] end
      v[i] = sum
    end)
  end },
  { "With a `while` loop, so that it watches for Ctrl-C", function()
    xpu.parallel_for(N, function(i)
      local x = u[i]
      while x < 4 do x = 2 * x end
      v[i] = x
    end)
  end },
}

report.print_head("A small launch", "Launch", "Time")
for _, launch in ipairs(launches) do
  local run, best = launch[2], math.huge
  for _ = 1, ROUNDS do
    local start = xpu.clock()
    for step = 1, CALLS do run(step) end
    best = math.min(best, (xpu.clock() - start) / CALLS)
  end
  report.print_row(launch[1], report.duration(best))
end
