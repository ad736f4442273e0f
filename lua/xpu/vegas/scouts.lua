-- Looks for a peak that the samples miss. A map is a product over the axes, so in many dimensions it settles on one
-- of several peaks, and the iterations then agree on a wrong value. Scouts climb the integrand, and a high summit
-- that the map would almost never sample gives that away.
local map = require("xpu.vegas.map")
local philox = require("xpu.random").philox

-- In each round a scout tries a step each way along each axis. Then its steps get half as long.
local MOST_SCOUTS <const>, ROUNDS <const> = 64, 8
-- The first scouts start at the centre and at two corners, where a peak is often put, and the others anywhere. All
-- are a little off at random, so they no more meet a singular point than a sample does.
local STARTS, JITTER <const> = { 0.5, 0.0, 1.0 }, 0x1p-16
-- A summit lower than this part of the highest is no rival to it.
local LEAST_HEIGHT <const> = 1e-3
-- Where no axis is sampled this many times more thinly than evenly, a summit is the tip of a peak that was found.
local THIN <const> = 3

local function height_at(sweep, units)
  local x = sweep:new_point()
  for axis = 1, #x do x[axis] = sweep:place(axis, units[axis]) end
  return math.abs(sweep.integrand(x)[1])
end

-- Moves `units` uphill, and returns the height there.
local function climb(sweep, units)
  local height, step = 0.0, 0.25
  for turn = 1, 2 * ROUNDS do
    for axis = 1, #units do
      local before = units[axis]
      units[axis] = before + step
      local tried = units[axis] > 0 and units[axis] < 1 and height_at(sweep, units) or 0.0
      if tried > height and tried < math.huge then height = tried else units[axis] = before end
    end
    step = turn % 2 == 1 and -step or -step / 2
  end
  return height
end

-- The height that a scout reaches, and the same again or 0 by whether the samples miss that place.
local function scout(number, sweep, total)
  local units = sweep:new_point()
  for axis = 1, #units do
    -- Iterations count from 1, so no sample has these random numbers.
    local random = (philox(number, 0, axis, 0, sweep.key, sweep.key >> 32) + 0.5) * 0x1p-32
    units[axis] = number <= #STARTS and STARTS[number] * (1 - JITTER) + random * JITTER or random
  end
  local height = climb(sweep, units)
  local weight, thinnest = height, 0.0
  for axis = 1, #units do
    local slope = map.slope_at(sweep.edges[axis], units[axis])
    weight, thinnest = weight * slope, math.max(thinnest, slope)
  end
  return height, (total == 0 or weight > total and thinnest > THIN) and height or 0.0
end

--- Whether the first integrand has a peak at which one sample would outweigh all that were taken.
---@param sweep xpu.vegas.Sweep
---@param calls integer about the most to spend
---@param total number the sum over those samples of the Jacobian times the integrand's magnitude
---@return boolean
local function find_lost_peak(sweep, calls, total)
  local count = math.max(#STARTS, math.min(calls // (2 * ROUNDS * #sweep.axes), MOST_SCOUTS))
  local highest, highest_lost = sweep:reduce({ count, op = "max" }, scout, sweep, total)
  return highest_lost > LEAST_HEIGHT * highest
end

return { find_lost_peak = find_lost_peak }
