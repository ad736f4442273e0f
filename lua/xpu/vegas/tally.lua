-- What the samples of an iteration say about one axis: where along it the variance comes from.
--
-- The more axes there are, the more of a bin's tally is noise from the others, and a map that follows noise makes
-- the next tally noisier still. So a tally is averaged over as many bins as its roughness calls for.
local tallies = {}

--- What a tally holds for each bin: the sums of weight * (Jacobian * f)^2 and of the weights.
tallies.POWER, tallies.WEIGHT = 1, 2

-- The bins averaged over, for each axis and unit of roughness, and at most as a part of all bins.
local REACH <const>, LONGEST_REACH <const> = 2, 1 / 16
-- Neighbours whose logarithms differ by more are averaged as roots, or the largest would swamp all others.
local LARGEST_JUMP <const> = 0.25

local function smoothed(tally, bin, column)
  return tally[math.max(bin - 1, 1)][column] + 6 * tally[bin][column] + tally[math.min(bin + 1, #tally)][column]
end

local function take_powers(tally, relative)
  local power, weight = 0.0, 0.0
  for bin = 1, #tally do power, weight = power + tally[bin][tallies.POWER], weight + tally[bin][tallies.WEIGHT] end
  for bin = 1, #tally do
    local own_weight, own = smoothed(tally, bin, tallies.WEIGHT), 1.0 -- which a bin without samples keeps
    if own_weight > 0 and power > 0 then own = smoothed(tally, bin, tallies.POWER) / power * (weight / own_weight) end
    relative[bin] = own
  end
end

-- How much neighbours differ, from 0 to 1. A few true steps add little.
local function roughness(values, bins)
  local sum = 0.0
  for bin = 2, bins do
    local a, b = values[bin - 1], values[bin]
    if a ~= b then sum = sum + ((a - b) / (a + b)) ^ 2 end
  end
  return sum / bins
end

local function mean_jump(values, bins)
  local sum, count = 0.0, 1
  for bin = 2, bins do
    local a, b = values[bin - 1], values[bin]
    if a > 0 and b > 0 then sum, count = sum + math.abs(math.log(a) - math.log(b)), count + 1 end
  end
  return sum / count
end

-- A moving average that goes one way. Returns the largest result.
local function blur(values, reach, first, last, step)
  local decay, sum, count, largest = reach / (1 + reach), 0.0, 0.0, 0.0
  for bin = first, last, step do
    sum, count = decay * sum + values[bin], decay * count + 1
    values[bin], largest = sum / count, math.max(largest, sum / count)
  end
  return largest
end

local function average(values, bins, reach)
  local root, sum = math.max(1, mean_jump(values, bins) / LARGEST_JUMP), 0.0
  for bin = 1, bins do values[bin] = values[bin] ^ (1 / root) end
  blur(values, reach, 1, bins, 1)
  local largest = blur(values, reach, bins, 1, -1)
  for bin = 1, bins do
    values[bin] = (values[bin] / largest) ^ root
    sum = sum + values[bin]
  end
  for bin = 1, bins do values[bin] = values[bin] * (bins / sum) end
end

--- Sets `relative[bin]` to each bin's power over that of the mean bin.
---@param tally any one axis, indexed by bin and then POWER or WEIGHT
---@param relative any
---@param dimensions integer
function tallies.read(tally, relative, dimensions)
  local bins = #tally
  take_powers(tally, relative)
  local reach = math.min(REACH * dimensions * roughness(relative, bins), LONGEST_REACH * bins)
  if reach >= 1 then average(relative, bins, reach) end
end

return tallies
