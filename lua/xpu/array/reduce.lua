-- Reductions of an array, whole or along one axis, and running sums.
--
-- A reduction combines `term(element, other)` over the elements. The whole array takes one parallel_reduce. An
-- axis shrinks in stages, each of which combines up to FAN elements into one, so that any shape has work for all
-- threads and rounding errors grow with the logarithm of the length.
local core = require("xpu.core")
local loops = require("xpu.array.loops")
local types = require("xpu.array.types")

local operands, parallel_for = core.intrinsics.operands, core.parallel_for
local as_numbers, check_numbers, empty = loops.as_numbers, loops.check_numbers, operands.empty
local sqrt, NOWHERE = math.sqrt, math.maxinteger

local reduce = {}

local FAN, LANES = 32, 8

-- ---- Terms, ways to combine them, and last steps ----

local function itself(x) return x end
local function as_float(x) return x * 1.0 end

local function squared_distance(x, centre)
  local d = x - centre
  return type(d) == "number" and d * d or d:abs2()
end

local function position_if_equal(x, best, position) return (x == best or x ~= x) and position or NOWHERE end

local COMBINE = {
  sum = function(a, b) return a + b end,
  prod = function(a, b) return a * b end,
  min = function(a, b) return (b < a or b ~= b) and b or a end,
  max = function(a, b) return (b > a or b ~= b) and b or a end,
}

local function divided(total, by) return total / by end
local function root_of_divided(total, by) return sqrt(total / by) end

-- ---- The whole array ----

local ELEMENTS, TERMS = loops.new("reduce", "return $1"), loops.new("reduce", "return $1($2, $3)")

local function whole_mean(operation, a, element, size)
  if types.kinds[element].level >= types.FLOAT then return loops.reduce(operation, ELEMENTS, nil, a) / size end
  return loops.reduce(operation, TERMS, nil, as_float, as_numbers(a, element), nil) / size
end

local function locate(op, _, signature, range, ...)
  if type(range) ~= "table" then
    return select(2, core.parallel_reduce({ range, op = op }, ELEMENTS[signature], ...)) - 1
  end
  local found, position = { core.parallel_reduce({ range, op = op }, ELEMENTS[signature], ...) }, 0
  for axis, extent in ipairs(range) do position = position * extent + found[1 + axis] - 1 end
  return position
end

-- The indices of the element with this number in row-major order, from 0.
local function indices_of(a, position)
  local bounds, indices = a.bounds, {}
  for axis = #bounds, 1, -1 do
    local extent = #bounds[axis]
    indices[axis], position = bounds[axis].first + position % extent, position // extent
  end
  return table.unpack(indices)
end

-- ---- Along an axis ----

local function check_axis(operation, a, rank, axis)
  local number = type(axis) == "number" and math.tointeger(axis)
  if not number or number == 0 or number > rank or number < -rank then
    loops.fail("%s: %s has the axes 1 to %s, but got the axis %s", operation, a, rank, operands.describe(axis))
  end
  return number < 0 and rank + 1 + number or number
end

-- Nil where the reduction takes the whole array, as it does along the only axis of a vector.
local function axis_if_any(operation, a, rank, axis)
  axis = axis ~= nil and check_axis(operation, a, rank, axis)
  return rank > 1 and axis or nil
end

local function lines(a, axis)
  local view, outer, length, inner, along_memory = operands.lines(a, axis)
  if not view then return lines(loops.copy(a.type, a), axis) end
  return view, outer, length, inner, along_memory
end

local function without_axis(a, axis, element)
  local bounds = a.bounds
  table.remove(bounds, axis)
  return empty(a, element, bounds)
end

local function at(a, outer, position, inner)
  if inner then return a[outer][position][inner] end
  return a[outer][position]
end

-- Part number `part` takes every `parts`-th element, so that neighbouring iterations read neighbouring elements.
local function shrink(outer, part, inner, into, from, length, parts, combine, term, others, finish, parameter)
  local other = others and at(others, outer, 1, inner)
  local total = term(at(from, outer, part, inner), other, part)
  for offset = parts, length - 1, parts do
    local position = part + offset
    if position <= length then total = combine(total, term(at(from, outer, position, inner), other, position)) end
  end
  if finish then total = finish(total, parameter) end
  if inner then into[outer][part][inner] = total else into[outer][part] = total end
end

---@class xpu.AxisReduction
---@field op string
---@field partial string the type of the results of earlier stages
---@field term? function takes an element, the line's `other`, and the position on the line
---@field others? xpu.Array shaped as the result
---@field finish? function takes the total and `parameter`
---@field parameter? number

---@param how xpu.AxisReduction
local function fill_by_stages(result, a, axis, how)
  local combine, term, others = COMBINE[how.op], how.term or itself, how.others
  while true do
    local from, outer, length, inner, along_memory = lines(a, axis)
    local parts = (length + FAN - 1) // FAN
    if parts == 1 then
      return parallel_for({ outer, 1, inner, unchecked = true }, shrink, result:reshape(outer, 1, inner), from, length,
        1, combine, term, others and others:reshape(outer, 1, inner), how.finish, how.parameter)
    elseif along_memory and outer == 1 then
      parts = (parts + LANES - 1) // LANES * LANES
      a = empty(a, how.partial, inner, parts)
      parallel_for({ inner, parts, unchecked = true }, shrink, nil, a, from[1]:transpose(), length, parts, combine, term,
        others and others:reshape(inner, 1))
    else
      a = empty(a, how.partial, outer, parts, inner)
      parallel_for({ outer, parts, inner, unchecked = true }, shrink, a, from, length, parts, combine, term,
        others and others:reshape(outer, 1, inner), nil, nil)
    end
    axis, term, others = 2, itself, nil
  end
end

---@param how xpu.AxisReduction
---@param if_empty? any the result for a line with no elements
local function along(a, axis, element, how, if_empty)
  local result = without_axis(a, axis, element)
  if a.size > 0 then
    fill_by_stages(as_numbers(result, element), as_numbers(a, a.type), axis, how)
  elseif result.size > 0 then
    result:fill(if_empty)
  end
  return result
end

local function mean_along(a, axis, element, result_type)
  local how = { op = "sum", partial = types.accumulator(types.fraction(element)), term = as_float, finish = divided,
    parameter = a.shape[axis] }
  return along(a, axis, result_type or how.partial, how, 0 / 0)
end

-- ---- The methods ----

for op, identity in pairs({ sum = 0, prod = 1 }) do
  reduce[op] = function(a, axis)
    local element, rank = check_numbers(op, a)
    axis = axis_if_any(op, a, rank, axis)
    if not axis then return loops.reduce(op, ELEMENTS, op ~= "sum" and op or nil, as_numbers(a, element)) end
    return along(a, axis, types.total(element), { op = op, partial = types.accumulator(element) }, identity)
  end
end

---@param a xpu.Array
---@param axis? integer
---@return any
function reduce.mean(a, axis)
  local element, rank, size = check_numbers("mean", a)
  axis = axis_if_any("mean", a, rank, axis)
  if not axis then return whole_mean("mean", a, element, size) end
  return mean_along(a, axis, element, types.fraction(element))
end

--- The standard deviation, in two passes so that a large mean costs no accuracy.
---@param a xpu.Array
---@param axis? integer
---@param correction? number taken from the count that divides the squares: 1 for a sample, and by default 0
---@return any
function reduce.std(a, axis, correction)
  local element, rank, size = check_numbers("std", a)
  axis = axis_if_any("std", a, rank, axis)
  if correction ~= nil and type(correction) ~= "number" then
    loops.fail("std takes an axis and then a number, but got %s", operands.describe(correction))
  end
  local count = (axis and a.shape[axis] or size) - (correction or 0.0)
  local divisor = count > 0 and count + 0.0 or 0 / 0
  if not axis then
    local mean = whole_mean("std", a, element, size)
    return root_of_divided(loops.reduce("std", TERMS, nil, squared_distance, as_numbers(a, element), mean), divisor)
  end
  return along(a, axis, types.magnitude(element), { op = "sum", partial = "f64", term = squared_distance,
    others = mean_along(a, axis, element), finish = root_of_divided, parameter = divisor }, 0 / 0)
end

local function check_extremum(operation, a, axis)
  local element, rank, size = check_numbers(operation, a, types.FLOAT)
  axis = axis_if_any(operation, a, rank, axis)
  if size == 0 and (not axis or a.shape[axis] == 0) then
    loops.fail("%s needs at least one element, but got %s", operation, a)
  end
  return element, axis
end

for _, op in ipairs({ "min", "max" }) do
  local arg_op, op_loc = "arg" .. op, op .. "loc"

  reduce[op] = function(a, axis)
    local element
    element, axis = check_extremum(op, a, axis)
    if axis then return along(a, axis, element, { op = op, partial = element == "bool" and "u8" or element }) end
    local best = loops.reduce(op, ELEMENTS, op, as_numbers(a, element))
    if element == "bool" then return best ~= 0 end
    return best
  end

  reduce[arg_op] = function(a, axis)
    local element
    element, axis = check_extremum(arg_op, a, axis)
    if not axis then return indices_of(a, locate(op_loc, operands.align(arg_op, nil, as_numbers(a, element)))) end
    return along(a, axis, "i64", { op = "min", partial = "i64", term = position_if_equal,
      others = as_numbers(reduce[op](a, axis), element), finish = COMBINE.sum, parameter = a.bounds[axis].first - 1 })
  end
end

local function sum_line(outer, inner, into, from, length)
  local total = from[outer][1][inner]
  into[outer][1][inner] = total
  for position = 2, length do
    total = total + from[outer][position][inner]
    into[outer][position][inner] = total
  end
end

--- Running sums along an axis, or else through all elements as one vector.
---@param a xpu.Array
---@param axis? integer
---@return xpu.Array
function reduce.cumsum(a, axis)
  local element, rank, size = check_numbers("cumsum", a)
  if axis == nil and rank > 1 then a = loops.flatten(a) end
  axis = axis == nil and 1 or check_axis("cumsum", a, rank, axis)
  local result = empty(a, types.total(element))
  if size == 0 then return result end
  local from, outer, length, inner = lines(as_numbers(a, element), axis)
  parallel_for({ outer, inner, unchecked = true }, sum_line, lines(result, axis), from, length)
  return result
end

return reduce
