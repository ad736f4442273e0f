-- One iteration of VEGAS+: draws the samples, calls the integrand and adds up, all in one kernel that stores
-- nothing for each sample. A sample depends only on the key and the numbers of its iteration and pair, so any
-- device, and any split of the pairs between launches or processes, draws the same points.
local xpu = require("xpu")
local checks = require("xpu.array.checks")
local map = require("xpu.vegas.map")
local Strata = require("xpu.vegas.strata")
local tallies = require("xpu.vegas.tally")
local philox = require("xpu.random").philox

-- A loop body takes a run of adjacent pairs, to search for a hypercube only once.
local LONGEST_RUN <const> = 64
local RUNS_ON_CPU <const>, RUNS_ON_GPU <const> = 1 << 9, 1 << 18
-- Up to this many axes, the kernel has code for each.
local FEW_AXES <const> = 6
-- With this many pairs for each bin, one sample of each is enough to train the map, and costs half as much.
local AMPLE_PAIRS <const> = 32
local NO_SAMPLE <const> = math.maxinteger

---@class xpu.vegas.Sweep
---@field integrand function takes a point, and returns a list
---@field axes { low: number, width: number, least: number, most: number }[]
---@field edges any
---@field strata xpu.vegas.Strata
---@field arithmetic? string the `math` of its launches
---@field key integer
---@field iteration integer
---@field scales number[] for each integrand, a factor that keeps its squares from overflowing or vanishing
---@field tallies? any[] for each axis, where to add what the map learns from
---@field tallied integer how many samples of each pair are added to those
---@field spread? any where to add what the strata learn from
local Sweep = {}
Sweep.__index = Sweep

--- Over the unit cube. `covariance` is the lower triangle, row by row, and only it is scaled.
---@alias xpu.vegas.Sums { value: number[], magnitude: number[], covariance: number[] }

local function filled(count, value)
  local list = {}
  for k = 1, count do list[k] = value end
  return list
end

--- A list with a zero for each axis.
---@return number[]
function Sweep:new_point() return filled(#self.axes, 0.0) end

--- The coordinate that lies this part of the way along an axis.
---@param axis integer
---@param unit number
---@return number
function Sweep:place(axis, unit)
  local limits = self.axes[axis]
  return math.max(math.min(limits.low + limits.width * unit, limits.most), limits.least)
end

--- The point of sample 2 * pair or 2 * pair + 1, the Jacobian there, and its bin on each axis.
---@param sample integer
---@param cube integer
---@return number[], number, integer[]
function Sweep:point(sample, cube)
  -- A `while` is unrolled only if it grows its lists: quicker for a few axes, but slow to compile for many.
  local ready = #self.axes > FEW_AXES and #self.axes or 0
  local x, bins, jacobian, rest = filled(ready, 0.0), filled(ready, 0), 1.0, cube + 0.0
  local axis, bits, second, third, fourth = 1, 0, 0, 0, 0
  while axis <= #self.axes do
    if axis % 4 == 1 then
      bits, second, third, fourth = philox(sample, sample >> 32, axis, self.iteration, self.key, self.key >> 32)
    end
    local slices = self.strata.slices[axis]
    local position
    position, rest = Strata.split(rest, slices)
    local bin, unit, slope = map.apply(self.edges[axis], (position + (bits + 0.5) * 0x1p-32) * (1 / slices))
    x[axis], bins[axis], jacobian = self:place(axis, unit), bin, jacobian * slope
    axis, bits, second, third = axis + 1, second, third, fourth
  end
  return x, jacobian, bins
end

--- Sums over no pairs.
---@return xpu.vegas.Sums
function Sweep:no_sums()
  local count = #self.scales
  local covariance = filled(count * (count + 1) // 2, 0.0)
  return { value = filled(count, 0.0), magnitude = filled(count, 0.0), covariance = covariance }
end

--- Says where to add what the map and the strata learn from, if anywhere.
---@param tally? any
---@param spread? any
function Sweep:record_in(tally, spread)
  -- As separate arrays the rows are small enough for threads to add to private copies, but each needs its own code.
  self.tallies = tally and #tally <= FEW_AXES and table.move(tally, 1, #tally, 1, {}) or tally
  self.tallied = tally and self.strata.pairs < AMPLE_PAIRS * #tally[1] and 2 or 1
  self.spread = spread
end

-- The integrands times the Jacobian at one sample. The map learns from the first of them.
function Sweep:evaluate(sample, cube, weight, is_tallied)
  local x, jacobian, bins = self:point(sample, cube)
  local values, weighted = self.integrand(x), {}
  if #values ~= #self.scales then error("the integrand must return the same number of values at every point") end
  for k = 1, #self.scales do weighted[k] = values[k] * jacobian end
  if self.tallies and is_tallied then
    local power = weight * (weighted[1] * self.scales[1]) ^ 2
    for axis = 1, #bins do
      local tally = self.tallies[axis][bins[axis]]
      xpu.atomic.add(tally, tallies.POWER, power)
      xpu.atomic.add(tally, tallies.WEIGHT, weight)
    end
  end
  return weighted
end

-- Adds a pair to `sums`. Returns the first integrand's scaled difference, and a sample that is not finite.
function Sweep:add_pair(sums, pair, cube, weight)
  local count, failed = #self.scales, NO_SAMPLE
  local differences = filled(count, 0.0)
  for side = 0, 1 do
    local sample = 2 * pair + side
    local values = self:evaluate(sample, cube, weight, side < self.tallied)
    for k = 1, count do
      if values[k] - values[k] ~= 0 then failed = math.min(failed, sample) end
      sums.value[k] = sums.value[k] + weight * values[k]
      sums.magnitude[k] = sums.magnitude[k] + weight * math.abs(values[k])
      differences[k] = values[k] * self.scales[k] - differences[k]
    end
  end
  for k = 1, count do
    for l = 1, k do
      local at = k * (k - 1) // 2 + l
      sums.covariance[at] = sums.covariance[at] + (weight * differences[k]) * (weight * differences[l])
    end
  end
  return differences[1], failed
end

-- The loop body: up to `length` pairs from `first`, but none from `stop` on.
local function add_run(first, self, length, stop)
  local strata, sums, failed, spread = self.strata, self:no_sums(), NO_SAMPLE, 0.0
  local cube = strata:cube_of(first)
  local from = strata:first_pair(cube)
  for step = 0, length - 1 do
    local pair = first + step
    if pair < stop then
      local to = strata:first_pair(cube + 1)
      local difference, failure = self:add_pair(sums, pair, cube, 0.5 / (strata.cubes * (to - from + 0.0)))
      spread, failed = spread + difference * difference, math.min(failed, failure)
      if self.spread and (pair + 1 == to or pair + 1 == stop or step == length - 1) then
        xpu.atomic.add(self.spread, cube, spread)
      end
      if pair + 1 == to then cube, from, spread = cube + 1, to, 0.0 end
    end
  end
  return sums, failed
end

--- xpu.parallel_reduce for a kernel that calls the integrand.
---@param range table
---@param ... any the kernel and its arguments
---@return any ...
function Sweep:reduce(range, ...)
  range.device, range.math, range.name = self.edges.device, self.arithmetic, "vegas"
  return checks.call("xpu.vegas", xpu.parallel_reduce, range, ...)
end

--- The sums over the pairs from `first` up to `stop`, and the lowest sample, if any, that is not finite.
---@param first integer
---@param stop integer
---@return xpu.vegas.Sums, integer?
function Sweep:run(first, stop)
  local runs = self.edges.device.backend == "cpu" and RUNS_ON_CPU or RUNS_ON_GPU
  local length = math.max(1, math.min((stop - first) // runs, LONGEST_RUN))
  local range = { xpu.range(first, stop - 1, length), op = { "sum", "min" } }
  local sums, failed = self:reduce(range, add_run, self, length, stop)
  return sums, failed ~= NO_SAMPLE and failed or nil
end

return Sweep
