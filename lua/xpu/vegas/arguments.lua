-- Checks the arguments of xpu.vegas, and fills in the defaults.
local xpu = require("xpu")
local checks = require("xpu.array.checks")
local Strata = require("xpu.vegas.strata")
local operands = require("xpu.core").intrinsics.operands

local describe, raise = operands.describe, operands.raise

local arguments = {}

local function is_finite(value) return math.type(value) and math.abs(value) < math.huge end

--- The axes of the region, and its volume. Samples stay between `least` and `most`, just inside the limits, where
--- integrands are often singular.
---@param region any
---@return table[], number
function arguments.region(region)
  if type(region) ~= "table" or #region == 0 then
    raise("xpu.vegas takes a list of limits for each axis, as in { { 0, 1 }, { -1, 1 } }, but got " .. describe(region))
  end
  local axes, volume = {}, 1.0
  for axis = 1, #region do
    local limits = region[axis]
    if type(limits) ~= "table" or #limits ~= 2 then
      raise(("the limits of axis %d must be { low, high }, but are %s"):format(axis, describe(limits)))
    end
    local low, high = limits[1], limits[2]
    if not (is_finite(low) and is_finite(high) and low <= high) then
      raise(("the limits of axis %d must be finite numbers with low <= high, but are %s and %s"):format(axis,
        describe(low), describe(high)))
    end
    local width = high + 0.0 - low
    local function margin(limit) return math.min(math.max(math.abs(limit) * 0x1p-52, 0x1p-1022), width / 2) end
    axes[axis] = { low = low + 0.0, width = width, least = low + margin(low), most = high - margin(high) }
    volume = volume * width
    if not is_finite(volume) then raise("the volume of the region is too large for a float") end
  end
  return axes, volume
end

local function whole(least)
  return function(value)
    local count = math.type(value) and math.tointeger(value)
    return count and count >= least and count <= 1 << 50 and count, ("a whole number from %d to 2^50"):format(least)
  end
end

local function between(least, most)
  return function(value)
    return is_finite(value) and value >= least and value <= most and value + 0.0,
      ("a number from %g to %g"):format(least, most)
  end
end

local function positive(value) return is_finite(value) and value > 0 and value, "a positive number" end

local function as_group(value)
  local fits = type(value) == "table" and type(value.allreduce) == "function"
    and math.type(value.rank) == "integer" and math.type(value.size) == "integer"
  return fits and value.rank >= 0 and value.rank < value.size and value,
    "a table with a size, a rank from 0 to below that, and a function allreduce"
end

local function as_map(value)
  return type(value) == "table" and getmetatable(value.strata) == Strata and value, "the map of an earlier result"
end

-- Each gives the value to use, or false and what it wants.
local OPTIONS = {
  alpha = between(0, 2),
  atol = positive,
  beta = between(0, 1),
  calls = whole(2),
  device = function(value) return xpu.device(value) end,
  group = as_group,
  iterations = whole(1),
  map = as_map,
  math = function(value) return value end,
  progress = function(value) return type(value) == "function" and value, "a function" end,
  rtol = positive,
  warmup = whole(0),
}

local function option_names()
  local names = {}
  for name in pairs(OPTIONS) do names[#names + 1] = name end
  table.sort(names)
  return table.concat(names, ", ")
end

--- A checked copy of the options, with the defaults.
---@param given any
---@param dimensions integer
---@return table
function arguments.options(given, dimensions)
  if given ~= nil and type(given) ~= "table" then
    raise("the options of xpu.vegas must be a table, but are " .. describe(given))
  end
  local options = {}
  for name, value in pairs(given or {}) do
    if not OPTIONS[name] then raise(("unknown option %s: xpu.vegas has %s"):format(describe(name), option_names())) end
    local checked, wanted = OPTIONS[name](value)
    options[name] = checked or raise(("the option '%s' must be %s, but is %s"):format(name, wanted, describe(value)))
  end
  if options.map and #options.map.edges ~= dimensions then
    raise(("the map has %d dimensions, but the region has %d"):format(#options.map.edges, dimensions))
  end
  options.has_goal = (options.rtol or options.atol) ~= nil
  options.grows = options.has_goal and not options.calls
  options.calls = options.calls or 100000
  options.iterations = options.iterations or options.has_goal and (options.grows and 30 or 1000) or 10
  options.warmup = options.warmup or options.map and 0 or 10
  options.alpha, options.beta = options.alpha or 0.75, options.beta or 0.75
  options.device = options.device or xpu.device()
  return options
end

--- Calls the integrand once on the host. Returns a function that gives its values as a list, their number, and
--- whether the result should hold lists.
---@param f any
---@param x number[]
---@return function, integer, boolean
function arguments.integrand(f, x)
  local is_callable = type(f) == "function" or (debug.getmetatable(f) or {}).__call
  if not is_callable then raise("the integrand must be a function, but is " .. describe(f)) end
  local values = table.pack(checks.call("xpu.vegas", function() return f(x) end))
  local is_list = values.n == 1 and type(values[1]) == "table" and #values[1] > 0
  local count = is_list and #values[1] or math.max(values.n, 1)
  for k = 1, count do
    local value = (is_list and values[1] or values)[k]
    if not math.type(value) then
      raise(("the integrand must return real numbers or a list of them, but value %d is %s"):format(k, describe(value)))
    end
  end
  return is_list and f or function(point) return { f(point) } end, count, is_list or count > 1
end

return arguments
