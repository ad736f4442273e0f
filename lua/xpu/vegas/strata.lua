-- Adaptive stratification. The map's unit cube is cut into equal hypercubes, numbered from 0, and samples are
-- dealt to them in pairs, also numbered from 0: one to each, and the rest by share. A pair gives both a mean and
-- a variance, so no sum over a hypercube is needed for either. Strata are never changed in place.
local xpu = require("xpu")

-- Bounds the memory, whatever the number of calls.
local MOST_CUBES <const> = 1 << 20
-- So three quarters of the pairs are dealt by share.
local PAIRS_PER_CUBE <const> = 4
-- Shares are whole numbers that add up to about this, so their running sums are exact in any order.
local WHOLE <const> = 0x1p44
-- How much of its share a hypercube keeps from earlier iterations: one pair is a poor guide to a variance.
local MEMORY <const> = 0.5

---@class xpu.vegas.Strata
---@field slices integer[] hypercubes along each axis
---@field cubes integer
---@field pairs integer
---@field before any for each hypercube, and one more, the sum of the shares of those before it
---@field rate number pairs for each unit of share
local Strata = {}
Strata.__index = Strata

-- As many hypercubes as fit, as evenly over the axes as possible.
local function choose_slices(dimensions, bins, pair_count)
  local room = math.max(1, math.min(pair_count // PAIRS_PER_CUBE, MOST_CUBES))
  local slices, cubes = {}, 1
  for axis = dimensions, 1, -1 do
    local count = math.floor((room // cubes + 0.5) ^ (1 / axis))
    -- The map's slope jumps at the edges of bins, which adds no variance if hypercubes end there too.
    slices[axis] = count > bins and count - count % bins or count
    cubes = cubes * slices[axis]
  end
  return slices, cubes
end

local function with_shares(slices, cubes, pair_count, device, share_of)
  local before = xpu.zeros(xpu.range(0, cubes), "i64", { device = device })
  local total = xpu.parallel_scan({ cubes, device = device }, before:slice(xpu.range(1, cubes)), share_of)
  -- The half makes the last hypercube end at the last pair, however the product rounds.
  local rate = (pair_count - cubes + 0.5) / total
  return setmetatable({ slices = slices, cubes = cubes, pairs = pair_count, before = before, rate = rate }, Strata)
end

--- The position of a hypercube along an axis with this many slices, and its number over the remaining axes.
--- Floats divide faster than integers in lanes and on GPUs.
---@param cube number
---@param slices integer
---@return number, number
function Strata.split(cube, slices)
  local rest = ((cube + 0.5) * (1 / slices)) // 1
  return cube - rest * slices, rest
end

--- The first pair of a hypercube. That of the one after the last is the number of pairs.
---@param cube integer
---@return integer
function Strata:first_pair(cube) return cube + math.floor(self.before[cube] * self.rate) end

--- The hypercube that holds a pair.
---@param pair integer
---@return integer
function Strata:cube_of(pair)
  local cube, span = 0, self.cubes
  while span > 1 do
    local half = span >> 1
    if self:first_pair(cube + half) <= pair then cube = cube + half end
    span = span - half
  end
  return cube
end

function Strata:share(cube) return self.before[cube + 1] - self.before[cube] end

--- One hypercube, which `resized` cuts up evenly.
---@param dimensions integer
---@param device any
---@return xpu.vegas.Strata
function Strata.single(dimensions, device)
  local before = xpu.full(math.floor(WHOLE), xpu.range(0, 1), "i64", { device = device })
  before[0] = 0
  return setmetatable({ slices = choose_slices(dimensions, 1, 1), cubes = 1, pairs = 0, before = before }, Strata)
end

--- The same strata, on a device.
---@param device any
---@return xpu.vegas.Strata
function Strata:to(device)
  return setmetatable({ slices = self.slices, cubes = self.cubes, pairs = self.pairs, rate = self.rate,
    before = self.before:to(device) }, Strata)
end

--- Strata for this many pairs, in which each hypercube takes after the old one that holds its centre.
---@param pair_count integer
---@param bins integer of the map
---@return xpu.vegas.Strata
function Strata:resized(pair_count, bins)
  if pair_count == self.pairs then return self end
  local slices, cubes = choose_slices(#self.slices, bins, pair_count)
  return with_shares(slices, cubes, pair_count, self.before.device, function(number)
    local rest, old, stride = number - 1.0, 0, 1
    for axis, count in ipairs(slices) do
      local position
      position, rest = Strata.split(rest, count)
      old = old + stride * math.floor((position + 0.5) / count * self.slices[axis])
      stride = stride * self.slices[axis]
    end
    return math.floor(self:share(old) * (self.cubes / cubes)) + 1
  end)
end

--- Strata that deal more pairs to the hypercubes where the integrand varies more.
---@param spread any for each hypercube, the sum of the squared differences within its pairs
---@param beta number shares follow this power of the standard deviation
---@return xpu.vegas.Strata
function Strata:refined(spread, beta)
  local device = self.before.device
  local need <close> = xpu.zeros(self.cubes, { device = device })
  local total = xpu.parallel_reduce({ self.cubes, device = device }, function(number)
    local variance = spread[number - 1] / (self:first_pair(number) - self:first_pair(number - 1))
    local own = variance > 0 and math.exp(beta / 2 * math.log(variance)) or 0.0
    need[number] = own
    return own
  end)
  if total == 0 then return self end
  return with_shares(self.slices, self.cubes, self.pairs, device, function(number)
    return math.floor(MEMORY * self:share(number - 1) + (1 - MEMORY) * WHOLE / total * need[number]) + 1
  end)
end

return Strata
