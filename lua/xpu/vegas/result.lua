-- Combines the iterations of a VEGAS run into its result, and words the summary.
--
-- Weighting an iteration by its own error is biased, since a sample that misses a peak is both low and smooth. So
-- each is weighted by the effective samples of the one before, which do not depend on its own points.
local xpu = require("xpu")

-- Iterations disagree when chance alone would scatter them as widely this rarely.
local LEAST_Q <const> = 1e-3
-- With a larger error, relative to the integral of |f|, a few samples decide both the value and its error.
local LARGEST_ERROR <const> = 0.1
-- The limit is lower where a sample's relative variance is above this, since rarer and larger ones may be unseen.
local UNEVEN <const>, LARGEST_UNEVEN_ERROR <const> = 10, 0.03
-- No error is smaller than this part of the integral of |f|.
local ROUNDING <const> = 0x1p-46

local WARNINGS = {
  disagree = "the iterations disagree, so the error shows their scatter; raise warmup or calls",
  few = "a few samples decide the result, so its error is unreliable; raise calls or warmup",
  tolerance = "the error is above the tolerance; raise calls or iterations",
  lost = "the samples miss a peak of the integrand; give each peak a smaller region of its own",
}

---@class xpu.vegas.Estimate one iteration's, with an item in each list for each integrand
---@field value number[]
---@field error number[]
---@field magnitude number[] the integral of |f|
---@field correlation number[][]
---@field calls integer
---@field weight? number

---@class xpu.vegas.Result : xpu.VegasResult
local Result = {}

local result = {}

--- An iteration's estimate, from its sums over the unit cube.
---@param sums xpu.vegas.Sums
---@param scales number[]
---@param volume number
---@param calls integer
---@return xpu.vegas.Estimate
function result.estimate(sums, scales, volume, calls)
  local estimate, deviation = { value = {}, error = {}, magnitude = {}, correlation = {}, calls = calls }, {}
  for k, scale in ipairs(scales) do
    local row = k * (k - 1) // 2
    deviation[k] = math.max(math.sqrt(sums.covariance[row + k]), ROUNDING * (sums.magnitude[k] * scale))
    estimate.value[k], estimate.magnitude[k] = sums.value[k] * volume, sums.magnitude[k] * volume
    estimate.error[k], estimate.correlation[k] = deviation[k] / scale * volume, { [k] = 1 }
    for l = 1, k - 1 do
      local product = deviation[k] * deviation[l]
      estimate.correlation[k][l] = product > 0 and sums.covariance[row + l] / product or 0
      estimate.correlation[l][k] = estimate.correlation[k][l]
    end
  end
  return estimate
end

--- The weight for `calls` samples that are as good as those of an estimate.
---@param estimate xpu.vegas.Estimate
---@param calls integer
---@return number
function result.weight(estimate, calls)
  local effective = estimate.error[1] > 0 and (estimate.magnitude[1] / estimate.error[1]) ^ 2 or 1
  return effective * calls / estimate.calls
end

-- The probability of a larger chi-squared, which for whole degrees of freedom is a finite sum.
local function chi2_tail(chi2, freedom)
  if freedom == 0 or chi2 == 0 then return 1.0 end
  local half = chi2 / 2
  local tail = freedom % 2 == 1 and xpu.math.erfc(math.sqrt(half)) or 0.0
  for power = freedom / 2 - 1, 0, -1 do
    tail = tail + math.exp(power * math.log(half) - half - xpu.math.lgamma(power + 1))
  end
  return math.min(tail, 1.0)
end

-- Chi-squared about the value that makes it least.
local function chi_squared(estimates, k)
  local unit = 0.0
  for _, estimate in ipairs(estimates) do unit = math.max(unit, estimate.magnitude[k]) end
  if unit == 0 then return 0.0 end
  local chi2, mean, total = 0.0, 0.0, 0.0
  for _, estimate in ipairs(estimates) do
    local weight = math.max(estimate.error[k] / unit, ROUNDING) ^ -2
    local offset = estimate.value[k] / unit - mean
    chi2 = chi2 + offset ^ 2 * weight * (total / (total + weight))
    total = total + weight
    mean = mean + offset * (weight / total)
  end
  return chi2
end

-- Everything about integrand `k` alone. `parts` are the weights, adding up to 1.
local function average(estimates, parts, k)
  local first = estimates[1].value[k]
  local mean = { value = first, statistical = 0.0, magnitude = 0.0, chi2 = chi_squared(estimates, k) }
  for i, estimate in ipairs(estimates) do
    mean.value = mean.value + parts[i] * (estimate.value[k] - first)
    mean.magnitude = mean.magnitude + parts[i] * estimate.magnitude[k]
    mean.statistical = xpu.math.hypot(mean.statistical, parts[i] * estimate.error[k])
  end
  mean.q = chi2_tail(mean.chi2, #estimates - 1)
  mean.error = math.max(mean.statistical, ROUNDING * mean.magnitude)
  mean.disagrees = mean.q < LEAST_Q / #estimates[1].value
  if mean.disagrees then
    local scatter = 0.0
    for _, estimate in ipairs(estimates) do scatter = xpu.math.hypot(scatter, estimate.value[k] - mean.value) end
    mean.error = math.max(mean.error, scatter / math.sqrt(#estimates - 1))
  end
  return mean
end

local function covariance(estimates, parts, means)
  local matrix = {}
  for k, a in ipairs(means) do
    matrix[k] = {}
    for l, b in ipairs(means) do
      local correlation = 0.0
      for i, estimate in ipairs(a.statistical > 0 and b.statistical > 0 and estimates or {}) do
        correlation = correlation + estimate.correlation[k][l] * (parts[i] * estimate.error[k] / a.statistical)
          * (parts[i] * estimate.error[l] / b.statistical)
      end
      matrix[k][l] = correlation * a.error * b.error
    end
  end
  return matrix
end

local function column(list, key)
  local values = {}
  for k, item in ipairs(list) do values[k] = item[key] end
  return values
end

local function find_doubt(means, calls, tolerance_missed)
  for _, mean in ipairs(means) do
    if mean.disagrees then return "disagree" end
    local relative = mean.error / mean.magnitude
    if relative > (relative ^ 2 * calls > UNEVEN and LARGEST_UNEVEN_ERROR or LARGEST_ERROR) then return "few" end
  end
  return tolerance_missed and "tolerance" or nil
end

--- Marks a result as not to be trusted for one of the reasons in WARNINGS, or as sound if there is none.
---@param outcome xpu.vegas.Result
---@param reason? string
---@return xpu.vegas.Result
function result.doubt(outcome, reason)
  outcome.converged, outcome.warning = not reason, WARNINGS[reason]
  return outcome
end

--- The result so far, without `calls` and `map`, and how many times too large the statistical error still is.
---@param estimates xpu.vegas.Estimate[]
---@param several boolean whether values are lists
---@param rtol? number
---@param atol? number
---@return xpu.vegas.Result, number
function result.combine(estimates, several, rtol, atol)
  local function shown(list) return several and list or list[1] end
  local total, calls, parts, iterations = 0.0, 0, {}, {}
  for _, estimate in ipairs(estimates) do total, calls = total + estimate.weight, calls + estimate.calls end
  for i, estimate in ipairs(estimates) do
    parts[i] = estimate.weight / total
    iterations[i] = { value = shown(estimate.value), error = shown(estimate.error), calls = estimate.calls }
  end
  local means, worst, excess = {}, nil, 0.0
  for k = 1, #estimates[1].value do
    local mean = average(estimates, parts, k)
    means[k], worst = mean, worst and worst.chi2 >= mean.chi2 and worst or mean
    if (rtol or atol) and mean.statistical > 0 then
      excess = math.max(excess, mean.statistical / math.max((rtol or 0) * math.abs(mean.value), atol or 0))
    end
  end
  local outcome = setmetatable({
    value = shown(column(means, "value")),
    error = shown(column(means, "error")),
    covariance = several and covariance(estimates, parts, means) or nil,
    chi2_dof = worst.chi2 / math.max(#estimates - 1, 1),
    q = worst.q,
    iterations = iterations,
  }, Result)
  return result.doubt(outcome, find_doubt(means, calls, excess > 1)), excess
end

-- A value down to the second digit of its error.
local function with_error(value, deviation)
  if type(value) == "table" then
    local items = {}
    for k in ipairs(value) do items[k] = with_error(value[k], deviation[k]) end
    return table.concat(items, ", ")
  end
  local digits = value ~= 0 and deviation > 0 and math.log(math.abs(value), 10) // 1 - math.log(deviation, 10) // 1 or 0
  return ("%%#.%dg +- %%.2g"):format(math.floor(math.max(2, math.min(digits + 2, 17)))):format(value, deviation)
end

function Result:__tostring()
  local line = ("%s (chi2/dof = %.3g, Q = %.2f, %d iteration%s, %d calls)"):format(with_error(self.value, self.error),
    self.chi2_dof, self.q, #self.iterations, #self.iterations == 1 and "" or "s", self.calls)
  return self.converged and line or line .. "\nnot converged: " .. self.warning
end

--- A table of the iterations, and then the result.
---@return string
function Result:summary()
  local lines = { "iteration        calls  estimate" }
  for i, iteration in ipairs(self.iterations) do
    lines[i + 1] = ("%9d %12d  %s"):format(i, iteration.calls, with_error(iteration.value, iteration.error))
  end
  return table.concat(lines, "\n") .. "\n" .. tostring(self)
end

Result.__index = { summary = Result.summary }

return result
