-- xpu.vegas: adaptive Monte Carlo integration by VEGAS+ (G. P. Lepage, 2021). This file runs the iterations;
-- the samples, the map and the strata stay on the device, and only a few sums come back from each launch.
local xpu = require("xpu")
local arguments = require("xpu.vegas.arguments")
local map = require("xpu.vegas.map")
local result = require("xpu.vegas.result")
local scouts = require("xpu.vegas.scouts")
local Strata = require("xpu.vegas.strata")
local Sweep = require("xpu.vegas.sweep")
local raise = require("xpu.core").intrinsics.operands.raise

-- A hypercube has as many calls, so in one dimension their edges meet.
local MOST_BINS <const>, CALLS_PER_BIN <const> = 1000, 8
local BOLD_ITERATIONS <const>, CLEAR_ERROR <const> = 4, 0.05
-- A long iteration is cut into launches, between which `progress` hears of it.
local PAIRS_PER_LAUNCH <const> = 1 << 24
-- Towards a tolerance, the calls of an iteration grow by at most this factor, and up to this number.
local GROWTH <const>, MOST_GROWN_CALLS <const> = 4, 1 << 27
-- A scaled integral within this factor of 1 leaves room for the squares of all its samples.
local SAFE_SCALE <const> = 0x1p300

local ALONE = { rank = 0, size = 1, allreduce = function(value) return value end }

---@class xpu.vegas.Map what a run has learnt about an integrand, in the unit cube
---@field edges any
---@field strata xpu.vegas.Strata
---@field groped? boolean as for a run

---@class xpu.vegas.Run
---@field options table
---@field group table
---@field sweep xpu.vegas.Sweep
---@field volume number
---@field several boolean
---@field bins integer
---@field calls integer so far
---@field groped? boolean whether any iteration, here or in training the given map, saw the integrand unclearly
---@field planned integer calls in all, as far as is known
local Run = {}
Run.__index = Run

local function start(f, region, given)
  local axes, volume = arguments.region(region)
  local options = arguments.options(given, #axes)
  local group, device, trained = options.group or ALONE, options.device, options.map
  local bins = trained and #trained.edges[1] - 1 or math.max(2, math.min(options.calls // CALLS_PER_BIN, MOST_BINS))
  local key = math.random(0)
  local sweep = setmetatable({
    axes = axes,
    edges = trained and trained.edges:to(device) or map.uniform(#axes, bins, device),
    strata = trained and trained.strata:to(device) or Strata.single(#axes, device),
    key = group.allreduce(group.rank == 0 and key or 0),
    arithmetic = options.math,
    iteration = 0,
    scales = {},
  }, Sweep)
  local integrand, count, several = arguments.integrand(f, (sweep:point(0, 0)))
  sweep.integrand = integrand
  for k = 1, count do sweep.scales[k] = 1.0 end
  return setmetatable({ options = options, group = group, sweep = sweep, volume = volume, several = several,
    bins = bins, calls = 0, planned = 0, groped = trained and trained.groped }, Run)
end

-- Raises the error for a sample that is not finite. The host works out its point again.
function Run:refuse(sample)
  local x = self.sweep:point(sample, self.sweep.strata:cube_of(sample // 2))
  local values, cause = self.sweep.integrand(table.move(x, 1, #x, 1, {})), "too large to sum, or not finite,"
  for k = #self.sweep.scales, 1, -1 do
    if values[k] ~= values[k] then cause = "NaN" elseif math.abs(values[k]) == math.huge then cause = "infinite" end
  end
  raise(("the integrand is %s at x = (" .. ("%.17g"):rep(#x, ", ") .. ")"):format(cause, table.unpack(x)))
end

-- The sums over this process's part of the pairs, and then over the group.
function Run:sum()
  local sweep, group, progress = self.sweep, self.group, self.options.progress
  local count, total = sweep.strata.pairs, sweep:no_sums()
  local each = (count + group.size - 1) // group.size
  local first, stop = each * group.rank, math.min(each * (group.rank + 1), count)
  for from = first, stop - 1, PAIRS_PER_LAUNCH do
    local to = math.min(from + PAIRS_PER_LAUNCH, stop)
    local sums, failed = sweep:run(from, to)
    if failed then self:refuse(failed) end
    for name, list in pairs(total) do
      for k in ipairs(list) do list[k] = list[k] + sums[name][k] end
    end
    if progress and to < stop then progress(self.calls + 2 * (to - first) * group.size, self.planned) end
  end
  for _, list in ipairs({ total.value, total.magnitude, total.covariance }) do
    for k in ipairs(list) do list[k] = group.allreduce(list[k]) end
  end
  self.calls = self.calls + 2 * count
  return total
end

-- Changes the scales that do not suit these sums, and says whether there were any.
function Run:rescale(sums)
  local scales, changed = self.sweep.scales, false
  for k, magnitude in ipairs(sums.magnitude) do
    local scaled = magnitude * scales[k]
    if magnitude > 0 and (scaled > SAFE_SCALE or scaled < 1 / SAFE_SCALE) then
      scales[k], changed = 1 / math.max(magnitude, 0x1p-1000), true
    end
  end
  return changed
end

local function is_clear(estimate) return estimate.error[1] < CLEAR_ERROR * estimate.magnitude[1] end

-- A new map has far to go, and can go faster once the samples show the integrand clearly.
function Run:alpha(estimate)
  local is_new = not self.options.map and self.sweep.iteration <= BOLD_ITERATIONS
  return is_new and is_clear(estimate) and math.min(2 * self.options.alpha, 2.0) or self.options.alpha
end

-- Samples until the scales suit, which takes a second try only for extreme integrands. Then adapts.
function Run:iterate(calls)
  local sweep, options, on_device = self.sweep, self.options, { device = self.options.device }
  sweep.iteration, sweep.strata = sweep.iteration + 1, sweep.strata:resized(calls // 2, self.bins)
  local tally <close> = options.alpha > 0 and xpu.zeros(#sweep.axes, self.bins, 2, on_device) or nil
  local spread <close> = options.beta > 0 and xpu.zeros(xpu.range(0, sweep.strata.cubes - 1), on_device) or nil
  sweep:record_in(tally, spread)
  local sums = self:sum()
  if self:rescale(sums) then
    for _, array in pairs({ tally, spread }) do array:fill(0) end
    self.planned = self.planned + calls
    sums = self:sum()
  end
  local estimate = result.estimate(sums, sweep.scales, self.volume, calls)
  if math.max(table.unpack(estimate.magnitude)) == math.huge then raise("the integral is too large for a float") end
  self.groped = self.groped or not is_clear(estimate)
  if tally then sweep.edges = map.refine(sweep.edges, self.group.allreduce(tally), self:alpha(estimate)) end
  if spread then sweep.strata = sweep.strata:refined(self.group.allreduce(spread), options.beta) end
  if options.progress then options.progress(self.calls, self.planned) end
  return estimate
end

-- `estimate` is the last of the iterations that were averaged, which took `spent` calls.
function Run:has_lost_peak(estimate, spent)
  return self.groped and scouts.find_lost_peak(self.sweep, self.calls // 4, estimate.magnitude[1] / self.volume * spent)
end

-- The calls for the next iteration, if the error is `excess` times too large after `spent` calls.
local function grown(calls, spent, excess)
  return math.floor(math.max(calls, math.min((excess ^ 2 - 1) * spent / 2, GROWTH * calls, MOST_GROWN_CALLS)))
end

--- Integrates `f` over a box. docs/vegas.md lists the options and the fields of the result.
---@param f any takes a point, and returns one number, several, or a list of them
---@param region number[][] `{ low, high }` for each axis
---@param options? table
---@return xpu.vegas.Result
local function vegas(f, region, options)
  local run = start(f, region, options)
  options = run.options
  local bar <close> = not options.progress and run.group.rank == 0 and xpu.progress(0, "vegas") or nil
  if bar then function options.progress(done, planned) bar:set(done, planned) end end
  local calls, estimates, spent, previous = options.calls // 2 * 2, {}, 0, nil
  local next_review = options.has_goal and math.min(2, options.iterations) or options.iterations
  run.planned = (options.warmup + next_review) * calls
  for _ = 1, options.warmup do previous = run:iterate(calls) end
  while true do
    run.planned = math.max(run.planned, run.calls + calls)
    local estimate = run:iterate(calls)
    estimate.weight = result.weight(previous or estimate, calls)
    estimates[#estimates + 1], previous, spent = estimate, estimate, spent + calls
    if #estimates == next_review then
      local outcome, excess = result.combine(estimates, run.several, options.rtol, options.atol)
      if excess <= 1 or #estimates == options.iterations then
        if outcome.converged and run:has_lost_peak(estimate, spent) then result.doubt(outcome, "lost") end
        outcome.calls = run.calls
        outcome.map = { edges = run.sweep.edges, strata = run.sweep.strata, groped = run.groped }
        return outcome
      end
      if options.grows then calls = grown(calls, spent, excess) // 2 * 2 end
      next_review = math.min(next_review + 1 + next_review // 32, options.iterations) -- each goes over them all
    end
  end
end

return { vegas = vegas }
