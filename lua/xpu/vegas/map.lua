-- The adaptive map of VEGAS. Each axis of the unit cube is cut into bins that get equal shares of the samples,
-- so bins that are narrow where the integrand is large flatten it. Edges are never changed in place.
local xpu = require("xpu")
local tallies = require("xpu.vegas.tally")

local map = {}

-- No bin counts as less than this part of its axis, so that every region keeps some samples.
local FAINTEST <const> = 1e-30
-- The most that the width of bins may grow for each unit of distance.
local WIDENING <const> = 1.5

--- Equal bins. `edges[axis][bin]` is the upper edge of a bin, from bin 0.
---@param dimensions integer
---@param bins integer
---@param device any
---@return any edges
function map.uniform(dimensions, bins, device)
  local edges = xpu.zeros(dimensions, xpu.range(0, bins), { device = device })
  local row <close> = xpu.linspace(0, 1, bins + 1)
  for axis = 1, dimensions do edges[axis]:copy_from(row) end
  return edges
end

--- The bin that `y`, in [0, 1), falls in, where the map takes `y`, and the map's slope there.
---@param edges any one axis
---@param y number
---@return integer, number, number
function map.apply(edges, y)
  local bins = #edges - 1
  local below = math.min(math.floor(y * bins), bins - 1)
  local lower = edges[below]
  local width = edges[below + 1] - lower
  return below + 1, lower + width * (y * bins - below), width * bins
end

--- The map's slope at the `y` that it takes to `unit`.
---@param edges any one axis
---@param unit number
---@return number
function map.slope_at(edges, unit)
  local bins = #edges - 1
  local below, above = 0, bins
  while above - below > 1 do
    local middle = (below + above) // 2
    if edges[middle] <= unit then below = middle else above = middle end
  end
  return (edges[above] - edges[below]) * bins
end

-- Damps the relative powers into demands, and returns their sum. Rounding to whole numbers hides the last bits of
-- the tally, which depend on the order in which threads added to it.
local function damp(demand, bins, alpha)
  local sum = 0.0
  for bin = 1, bins do
    local part = math.max(FAINTEST, math.min(demand[bin] / bins, 0.99))
    demand[bin] = (((part - 1) / math.log(part)) ^ alpha * 0x1p26) // 1 + 1
    sum = sum + demand[bin]
  end
  return sum
end

-- Raises the demand, going one way along the axis, wherever the new bins would widen too suddenly. Otherwise one
-- wide bin comes to hide the foot of a peak or a step, and samples miss it.
local function taper(edges, demand, mean, first, last, step)
  local allowed = math.huge
  for bin = first, last, step do
    local width = edges[bin] - edges[bin - 1]
    if width > 0 then
      demand[bin] = math.max(demand[bin], mean * width / (allowed + WIDENING * width / 2))
      allowed = mean * width / demand[bin] + WIDENING * width / 2
    end
  end
end

-- Moves the edges of one axis so that each bin has an equal part of the demand.
local function rebin(edges, demand, refined)
  local bins, old = #edges - 1, 1
  for bin = 1, bins do demand[bin] = demand[bin - 1] + demand[bin] end
  for bin = 1, bins do
    local goal = demand[bins] * bin / bins
    while old < bins and demand[old] < goal do old = old + 1 end
    local excess = (demand[old] - goal) / (demand[old] - demand[old - 1])
    refined[bin] = edges[old] - (edges[old] - edges[old - 1]) * excess
  end
end

--- New edges that suit the integrand better.
---@param edges any
---@param tally any for each axis, as in tally.lua
---@param alpha number how far to move: 0 is not at all
---@return any edges
function map.refine(edges, tally, alpha)
  local refined = xpu.zeros(edges.bounds, { device = edges.device })
  local demand <close> = xpu.zeros(edges.bounds, { device = edges.device })
  xpu.parallel_for({ #edges, device = edges.device }, function(axis)
    local bins = #tally[axis]
    tallies.read(tally[axis], demand[axis], #edges)
    local mean = damp(demand[axis], bins, alpha) / bins
    taper(edges[axis], demand[axis], mean, 1, bins, 1)
    taper(edges[axis], demand[axis], mean, bins, 1, -1)
    rebin(edges[axis], demand[axis], refined[axis])
  end)
  return refined
end

return map
