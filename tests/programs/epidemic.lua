-- An ensemble of SEIR epidemics under an adaptive Runge-Kutta solver, against the final-size equation.
local xpu = require("xpu")

-- Bogacki and Shampine's pair of orders 3 and 2.
local tableau = {
  a = { {}, { 1 / 2 }, { 0, 3 / 4 }, { 2 / 9, 1 / 3, 4 / 9 } },
  high = { 2 / 9, 1 / 3, 4 / 9, 0 },
  low = { 7 / 24, 1 / 4, 1 / 3, 1 / 8 },
}

local function advance(y, h, weights, slopes)
  local result = {}
  for d = 1, #y do
    local sum = 0
    for stage, weight in ipairs(weights) do sum = sum + weight * slopes[stage][d] end
    result[d] = y[d] + h * sum
  end
  return result
end

-- Integrates y' = f(y, ...) until `options.observe` returns true.
local function solve(f, y, options, ...)
  local t, h = 0, options.first_step or 0.1
  for _ = 1, options.max_steps do
    local slopes = {}
    for stage, weights in ipairs(tableau.a) do slopes[stage] = f(advance(y, h, weights, slopes), ...) end
    local better, rougher = advance(y, h, tableau.high, slopes), advance(y, h, tableau.low, slopes)
    local worst = 0
    for d, value in ipairs(better) do worst = math.max(worst, math.abs(value - rougher[d]) / options.tolerance) end
    if worst <= 1 then
      t, y = t + h, better
      if options.observe(t, table.unpack(y)) then return y, t end
    end
    h = h * math.min(4, math.max(0.2, 0.9 * worst ^ (-1 / 3)))
  end
  error("the epidemic did not end")
end

local function seir(y, disease, contacts)
  local s, e, i = table.unpack(y)
  local infections, onsets, recoveries = contacts * s * i, e / disease.latency, i / disease.duration
  return { -infections, infections - onsets, onsets - recoveries, recoveries }
end

local function newton(f, x)
  repeat
    local y = f(xpu.dual(x, 1))
    x = x - y.value / y.slope
  until math.abs(y.value) < 1e-13
  return x
end

local diseases = { { latency = 2, duration = 3 }, { latency = 5, duration = 7 } }
local r0, seed = xpu.linspace(1.5, 6, 10), 1e-4
local peak = xpu.zeros(#diseases, #r0)

local worst, which, where = xpu.parallel_reduce({ peak.shape, op = "maxloc" }, function(d, k)
  local disease, highest = diseases[d], 0
  local final = solve(seir, { 1 - seed, 0, seed, 0 }, {
    tolerance = 1e-8,
    max_steps = 10000,
    observe = function(t, _, e, i)
      if i > highest then highest = i end
      return t > 1 and e + i < 1e-8
    end,
  }, disease, r0[k] / disease.duration)
  peak[d][k] = highest
  local spared = newton(function(s) return s - (1 - seed) * (r0[k] * (s - 1)):exp() end, 0)
  return math.abs(final[1] - spared)
end)

local ok = worst < 1e-6
for d = 1, #diseases do
  for k = 2, #r0 do ok = ok and peak[d][k] > peak[d][k - 1] end
end
print(("%s epidemic: the final size is off by at most %.1e (disease %d, R0 = %.1f)"):format(
  ok and "PASS" or "FAIL", worst, which, r0[where]))
os.exit(ok, true)
