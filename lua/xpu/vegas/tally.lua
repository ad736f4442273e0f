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

local function take_powers(team, tally, relative)
  local power, weight = team:parallel_reduce(#tally, function(bin)
    return tally[bin][tallies.POWER], tally[bin][tallies.WEIGHT]
  end)
  team:parallel_for(#tally, function(bin)
    local own_weight, own = smoothed(tally, bin, tallies.WEIGHT), 1.0 -- which a bin without samples keeps
    if own_weight > 0 and power > 0 then own = smoothed(tally, bin, tallies.POWER) / power * (weight / own_weight) end
    relative[bin] = own
  end)
end

-- How much neighbours differ, from 0 to 1. A few true steps add little.
local function roughness(team, values, bins)
  return team:parallel_reduce(bins - 1, function(bin)
    local a, b = values[bin], values[bin + 1]
    return a ~= b and ((a - b) / (a + b)) ^ 2 or 0.0
  end) / bins
end

local function mean_jump(team, values, bins)
  local sum, count = team:parallel_reduce(bins - 1, function(bin)
    local a, b = values[bin], values[bin + 1]
    if a > 0 and b > 0 then return math.abs(math.log(a) - math.log(b)), 1 end
    return 0.0, 0
  end)
  return sum / (count + 1)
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

local function average(team, values, bins, reach)
  local root = math.max(1, mean_jump(team, values, bins) / LARGEST_JUMP)
  team:parallel_for(bins, function(bin) values[bin] = values[bin] ^ (1 / root) end)
  local largest = team:parallel_reduce(1, function()
    blur(values, reach, 1, bins, 1)
    return blur(values, reach, bins, 1, -1)
  end)
  local sum = team:parallel_reduce(bins, function(bin)
    values[bin] = (values[bin] / largest) ^ root
    return values[bin]
  end)
  team:parallel_for(bins, function(bin) values[bin] = values[bin] * (bins / sum) end)
end

--- Sets `relative[bin]` to each bin's power over that of the mean bin.
---@param team xpu.Team
---@param tally any one axis, indexed by bin and then POWER or WEIGHT
---@param relative any
---@param dimensions integer
function tallies.read(team, tally, relative, dimensions)
  local bins = #tally
  take_powers(team, tally, relative)
  local reach = math.min(REACH * dimensions * roughness(team, relative, bins), LONGEST_REACH * bins)
  if reach >= 1 then average(team, relative, bins, reach) end
end

return tallies
