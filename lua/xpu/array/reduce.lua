-- The methods that reduce an array. The whole array takes one parallel_reduce; for an axis, see axis.lua.
local axis_reductions = require("xpu.array.axis")
local checks = require("xpu.array.checks")
local loops = require("xpu.array.loops")
local types = require("xpu.array.types")

local operands = require("xpu.core").intrinsics.operands
local check_axis, untranspose, kinds = operands.axis, operands.untranspose, types.kinds
local sqrt, NAN = math.sqrt, 0 / 0

local reduce = {}

-- The number of an axis, or nil for the whole array, as along the only axis of a vector.
local function axis_if_any(operation, a, given)
  if given == nil then return nil end
  local axis, rank = check_axis(operation, a, given)
  return rank > 1 and axis or nil
end

local function transposed_back(along, a, axis, view, view_axis, ...)
  if not view then return along(a, axis) end
  local result <close> = along(view, view_axis)
  local back = result:transpose(...)
  return operands.is_on_host(a) and back:clone() or loops.copy(back.type, back)
end

-- Reading a transposed array in the order of memory leaves only the result to be transposed, which is smaller.
local function in_memory_order(along, a, axis) return transposed_back(along, a, axis, untranspose(a, axis)) end

-- A method. For each element type, `define` gives a function of the whole array and one of an array and an axis.
-- Then come the xpu.OnlyStage of the second, and the type of its result.
local function new_method(operation, highest, define)
  return loops.by_element(operation, function(element, second)
    local whole, along, only, result = define(element)
    if second == "nil" then return whole end
    local function method(a, given)
      local axis = axis_if_any(operation, a, given)
      if not axis then return whole(a) end
      return in_memory_order(along, a, axis)
    end
    return second == "integer" and operands.new_line_method(method, only[1], only[2], result, only[3]) or method
  end, highest)
end

-- ---- Sums and products ----

for op, identity in pairs({ sum = 0, prod = 1 }) do
  local along, only = axis_reductions.new({ operation = op, op = op, if_empty = identity })
  reduce[op] = new_method(op, types.COMPLEX, function(element)
    local partial, total = types.accumulator(element), types.total(element)
    -- Without `init`, the "lua" device could not tell the type of the result for no elements.
    local init = partial == "c128" and require("xpu.complex")(identity, 0) or partial == "f64" and identity + 0.0 or nil
    local whole = loops.new("reduce", "return $1",
      { operation = op, launch = "parallel_reduce", options = { op = op, init = init } })
    return whole, function(a, axis) return along(a, axis, partial, total) end, only, total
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
local mean_along, only_mean = axis_reductions.new({ operation = "mean", op = "sum", term = as_float, finish = divided,
  if_empty = NAN })
local deviation_along = axis_reductions.new({ operation = "std", op = "sum", term = squared_distance,
  finish = root_of_divided, if_empty = NAN })

local function is_complex(element) return kinds[element].level == types.COMPLEX end
local function whole_mean(a, element) return (is_complex(element) and sum_complex or sum_as_floats)(a) / a.size end

local function means(a, axis, element, result)
  local widest = types.accumulator(types.fraction(element))
  return mean_along(a, axis, widest, result or widest, nil, a.shape[axis])
end

reduce.mean = new_method("mean", types.COMPLEX, function(element)
  local fraction = types.fraction(element)
  return function(a) return whole_mean(a, element) end,
    function(a, axis) return means(a, axis, element, fraction) end, only_mean, fraction
end)

--- The standard deviation, in two passes so that a large mean costs no accuracy.
---@param a xpu.Array
---@param given? integer the axis
---@param correction? number taken from the count that divides the squares: 1 for a sample, and by default 0
---@return any
function reduce.std(a, given, correction)
  local element, _, size = checks.numbers("std", a)
  local axis = axis_if_any("std", a, given)
  if correction ~= nil and type(correction) ~= "number" then
    checks.fail("std takes an axis and then a number, but got %s", operands.describe(correction))
  end
  local count = (axis and a.shape[axis] or size) - (correction or 0.0)
  local divisor = count > 0 and count + 0.0 or NAN
  if axis then
    return in_memory_order(function(view, own)
      return deviation_along(view, own, "f64", types.magnitude(element), means(view, own, element), divisor)
    end, a, axis)
  end
  local squares = is_complex(element) and sum_complex_squares or sum_squares
  return root_of_divided(squares(a, whole_mean(a, element)), divisor)
end

-- ---- Extremes ----

local function is_true(x) return x ~= 0 end

local function of_booleans(operation, op, sought)
  return loops.new("reduce", "return $1",
    { operation = operation, launch = "parallel_reduce", options = { op = op }, sought = sought })
end

for op, sought in pairs({ min = false, max = true }) do
  local arg_op = "arg" .. op
  local whole = loops.reducing(op, "reduce", "return $1", op)
  local locate = loops.reducing(arg_op, "reduce", "return $1", op .. "loc")
  local whole_booleans, locate_boolean = of_booleans(op, op, sought), of_booleans(arg_op, op .. "loc", sought)
  local along, only = axis_reductions.new({ operation = op, op = op })
  local along_booleans, only_booleans = axis_reductions.new({ operation = op, op = op, finish = is_true })
  local locate_along, only_locate = axis_reductions.locating(arg_op, op)
  local seek_along, only_seek = axis_reductions.locating(arg_op, op, sought and 1 or 0)

  reduce[op] = new_method(op, types.FLOAT, function(element)
    if element ~= "bool" then
      return whole, function(a, axis) return along(a, axis, element, element) end, only, element
    end
    return whole_booleans, function(a, axis) return along_booleans(a, axis, "u8", element) end, only_booleans, element
  end)

  reduce[arg_op] = new_method(arg_op, types.FLOAT, function(element)
    if element == "bool" then return locate_boolean, seek_along, only_seek, "i64" end
    return locate, locate_along, only_locate, "i64"
  end)
end

return reduce
