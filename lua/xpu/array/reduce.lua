-- The methods that reduce an array. The whole array takes one parallel_reduce; for an axis, see axis.lua.
local new_axis_reduction = require("xpu.array.axis")
local checks = require("xpu.array.checks")
local loops = require("xpu.array.loops")
local types = require("xpu.array.types")

local operands = require("xpu.core").intrinsics.operands
local as_numbers, check_numbers, kinds = loops.as_numbers, checks.numbers, types.kinds
local sqrt, NOWHERE, NAN = math.sqrt, math.maxinteger, 0 / 0

local reduce = {}

-- The element type, the size, and the axis. That is nil for the whole array, as along the only axis of a vector.
local function check(operation, a, axis, highest)
  local element, rank, size = check_numbers(operation, a, highest)
  axis = axis ~= nil and checks.axis(operation, a, rank, axis)
  return element, size, rank > 1 and axis or nil
end

-- A method that goes straight to the loop `whole` where it has numbers up to some level and no axis.
local function new_method(whole, highest, general)
  return operands.new_overload(function(kind, axis)
    local own = kinds[kind]
    local is_plain = own and not own.scalar and own.level > types.BOOLEAN and own.level <= highest
    return is_plain and axis == "nil" and whole or general
  end)
end

-- ---- Sums and products ----

for op, identity in pairs({ sum = 0, prod = 1 }) do
  local whole = loops.reducing(op, "reduce", "return $1", op ~= "sum" and op or nil)
  local along = new_axis_reduction({ operation = op, op = op, if_empty = identity })
  reduce[op] = new_method(whole, types.COMPLEX, function(a, given)
    local element, size, axis = check(op, a, given)
    if not axis then return whole(as_numbers(a, element)) end
    return along(as_numbers(a, element), size, axis, types.accumulator(element), types.total(element))
  end)
end

-- ---- Means and deviations ----

local function as_float(x) return x * 1.0 end
local function divided(total, by) return total / by end
local function root_of_divided(total, by) return sqrt(total / by) end

local function squared_distance(x, centre)
  local d = x - centre
  return type(d) == "number" and d * d or d:abs2()
end

local sum_as_floats = loops.reducing("mean", "mean", "return $1 * 1.0")
local sum_complex = loops.reducing("mean", "reduce", "return $1")
local sum_squares = loops.reducing("std", "std", "local d = $1 - $2 return d * d")
local sum_complex_squares = loops.reducing("std", "std", "return ($1 - $2):abs2()")
local mean_along = new_axis_reduction({ operation = "mean", op = "sum", term = as_float, finish = divided,
  if_empty = NAN })
local deviation_along = new_axis_reduction({ operation = "std", op = "sum", term = squared_distance,
  finish = root_of_divided, if_empty = NAN })

-- `a` has numbers. The result along an axis has the type `result`, or by default the widest.
local function mean_of(a, element, size, axis, result)
  if not axis then return (kinds[element].level == types.COMPLEX and sum_complex or sum_as_floats)(a) / size end
  local widest = types.accumulator(types.fraction(element))
  return mean_along(a, size, axis, widest, result or widest, nil, a.shape[axis])
end

---@param a xpu.Array
---@param given? integer the axis
---@return any
function reduce.mean(a, given)
  local element, size, axis = check("mean", a, given)
  return mean_of(as_numbers(a, element), element, size, axis, types.fraction(element))
end

--- The standard deviation, in two passes so that a large mean costs no accuracy.
---@param a xpu.Array
---@param given? integer the axis
---@param correction? number taken from the count that divides the squares: 1 for a sample, and by default 0
---@return any
function reduce.std(a, given, correction)
  local element, size, axis = check("std", a, given)
  if correction ~= nil and type(correction) ~= "number" then
    checks.fail("std takes an axis and then a number, but got %s", operands.describe(correction))
  end
  a = as_numbers(a, element)
  local count = (axis and a.shape[axis] or size) - (correction or 0.0)
  local divisor, mean = count > 0 and count + 0.0 or NAN, mean_of(a, element, size, axis)
  if axis then return deviation_along(a, size, axis, "f64", types.magnitude(element), mean, divisor) end
  local squares = kinds[element].level == types.COMPLEX and sum_complex_squares or sum_squares
  return root_of_divided(squares(a, mean), divisor)
end

-- ---- Extremes ----

local function is_true(x) return x ~= 0 end
local function position_if_equal(x, best, position) return (x == best or x ~= x) and position or NOWHERE end
local function index_at(position, first) return first + (position - 1) end

local function check_extreme(operation, a, given)
  local element, size, axis = check(operation, a, given, types.FLOAT)
  if size == 0 and (not axis or a.shape[axis] == 0) then
    checks.fail("%s needs at least one element, but got %s", operation, a)
  end
  return element, size, axis
end

for _, op in ipairs({ "min", "max" }) do
  local arg_op = "arg" .. op
  local whole = loops.reducing(op, "reduce", "return $1", op)
  local locate = loops.reducing(arg_op, "reduce", "return $1", op .. "loc")
  local along = new_axis_reduction({ operation = op, op = op })
  local along_booleans = new_axis_reduction({ operation = op, op = op, finish = is_true })
  local locate_along = new_axis_reduction({ operation = arg_op, op = "min", term = position_if_equal,
    finish = index_at })

  reduce[op] = new_method(whole, types.FLOAT, function(a, given)
    local element, size, axis = check_extreme(op, a, given)
    if element ~= "bool" then return axis and along(a, size, axis, element, element) or whole(a) end
    a = operands.bits(a)
    return axis and along_booleans(a, size, axis, "u8", element) or is_true(whole(a))
  end)

  reduce[arg_op] = new_method(locate, types.FLOAT, function(a, given)
    local element, size, axis = check_extreme(arg_op, a, given)
    a = as_numbers(a, element)
    if not axis then return locate(a) end
    local best <close> = along(a, size, axis, a.type, a.type)
    return locate_along(a, size, axis, "i64", "i64", best, a.bounds[axis].first)
  end)
end

return reduce
