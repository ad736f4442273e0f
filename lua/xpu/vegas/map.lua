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

-- Two neighbouring places of an ascending list from 0, of which only the first `is_before`, or else two at an end.
local function bracket(list, is_before)
  local below, above = 0, #list - 1
  while above - below > 1 do
    local middle = (below + above) // 2
    if is_before(list[middle]) then below = middle else above = middle end
  end
  return below, above
end

--- The map's slope at the `y` that it takes to `unit`.
---@param edges any one axis
---@param unit number
---@return number
function map.slope_at(edges, unit)
  local below, above = bracket(edges, function(edge) return edge <= unit end)
  return (edges[above] - edges[below]) * (#edges - 1)
end

-- Damps the relative powers into demands, and returns their sum. Rounding to whole numbers hides the last bits of
-- the tally, which depend on the order in which threads added to it.
local function damp(team, demand, bins, alpha)
  return team:parallel_reduce(bins, function(bin)
    local part = math.max(FAINTEST, math.min(demand[bin] / bins, 0.99))
    demand[bin] = (((part - 1) / math.log(part)) ^ alpha * 0x1p26) // 1 + 1
    return demand[bin]
  end)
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

-- Moves the edges of one axis so that each bin has an equal part of the demand, whose running sums are given.
local function rebin(team, edges, total, refined)
  local bins = #edges - 1
  team:parallel_for(bins, function(bin)
    local goal = total[bins] * bin / bins
    local below, old = bracket(total, function(sum) return sum < goal end)
    refined[bin] = edges[old] - (edges[old] - edges[below]) * ((total[old] - goal) / (total[old] - total[below]))
  end)
end

--- New edges that suit the integrand better.
---@param edges any
---@param tally any for each axis, as in tally.lua
---@param alpha number how far to move: 0 is not at all
---@return any edges
function map.refine(edges, tally, alpha)
  local refined = xpu.zeros(edges.bounds, { device = edges.device })
  local demand <close> = xpu.zeros(edges.bounds, { device = edges.device })
  xpu.parallel_teams({ #edges, device = edges.device }, function(team, axis)
    local bins, own = #tally[axis], demand[axis]
    tallies.read(team, tally[axis], own, #edges)
    local mean = damp(team, own, bins, alpha) / bins
    team:parallel_for(1, function()
      taper(edges[axis], own, mean, 1, bins, 1)
      taper(edges[axis], own, mean, bins, 1, -1)
      local sum = 0.0
      for bin = 1, bins do sum, own[bin] = sum + own[bin], sum + own[bin] end
    end)
    rebin(team, edges[axis], own, refined[axis])
  end)
  return refined
end

return map
