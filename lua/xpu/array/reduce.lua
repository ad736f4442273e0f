-- Reductions of an array, whole or along one axis, and running sums.
--
-- A reduction combines `term(element, other)` over the elements. The whole array takes one parallel_reduce. An
-- axis shrinks in stages, so that any shape has work for all threads and rounding errors grow slowly. In a stage,
-- a team takes a block of a line that runs along memory; across memory, an iteration takes up to FAN elements.
local core = require("xpu.core")
local loops = require("xpu.array.loops")
local types = require("xpu.array.types")

local operands, parallel_for = core.intrinsics.operands, core.parallel_for
local as_numbers, check_numbers, empty = loops.as_numbers, loops.check_numbers, operands.empty
local min, sqrt, NOWHERE = math.min, math.sqrt, math.maxinteger

local reduce = {}

local FAN, BLOCK = 16, 8192
-- Running sums take a launch for each line only where the lines are long, and too few to keep the threads busy.
local LEAST_SCANNED, ENOUGH_HOST_LINES, ENOUGH_DEVICE_LINES = 1024, 8, 256

-- ---- Terms, ways to combine them, and last steps ----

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

-- ---- Along an axis ----

local function check_axis(operation, a, rank, axis)
  local number = type(axis) == "number" and math.tointeger(axis) or 0
  if number == 0 or number > rank or number < -rank then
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

--- One stage takes `from`, which is lines, to `into`, in which each line has `parts` elements.
---@class xpu.Stage
---@field op string
---@field partial string the type of the results of all stages but the last
---@field term? function takes an element, its line's `other`, and its position on the line
---@field others? xpu.Array lines of length 1
---@field finish? function takes the total of the last stage and `parameter`
---@field parameter? number

local function term_of(x, outer, position, inner, term, others)
  if not term then return x end
  return term(x, others and others[outer][1][inner], position)
end

local function finished(total, finish, parameter)
  if finish then return finish(total, parameter) end
  return total
end

-- A part takes every `parts`-th element, so that each of FAN streams is read in order.
local function shrink_across(outer, part, inner, into, from, op, term, others, ...)
  local length, parts = from.shape[2], into.shape[2]
  local total = term_of(from[outer][part][inner], outer, part, inner, term, others)
  for step = 1, FAN - 1 do
    local position = part + step * parts
    if position > length then break end
    total = COMBINE[op](total, term_of(from[outer][position][inner], outer, position, inner, term, others))
  end
  into[outer][part][inner] = finished(total, ...)
end

-- Here `from` is [line][position], so that the compiler knows where it is contiguous.
local function shrink_along(team, line, part, into, from, op, term, others, ...)
  local before = (part - 1) * BLOCK
  local total = team:parallel_reduce({ min(BLOCK, #from[line] - before), op = op }, function(k)
    return term_of(from[line][before + k], 1, before + k, line, term, others)
  end)
  into[1][part][line] = finished(total, ...)
end

---@param result xpu.Array lines of length 1
---@param stage xpu.Stage
local function fill_by_stages(result, a, axis, stage)
  local term, others = stage.term, stage.others
  repeat
    local from, outer, length, inner, along_memory = lines(a, axis)
    local by_teams = along_memory and length > FAN
    local parts = (length - 1) // (by_teams and BLOCK or FAN) + 1
    local into, finish = result, stage.finish
    if parts > 1 then into, finish = empty(a, stage.partial, outer, parts, inner), nil end
    if by_teams then
      core.parallel_teams({ inner, parts, unchecked = true }, shrink_along, into, from[1]:transpose(), stage.op, term,
        others, finish, stage.parameter)
    else
      parallel_for({ outer, parts, inner, unchecked = true }, shrink_across, into, from, stage.op, term, others, finish,
        stage.parameter)
    end
    a, axis, term, others = into, 2, nil, nil
  until parts == 1
end

---@param stage xpu.Stage
---@param if_empty? any the result for a line with no elements
---@return xpu.Array result, xpu.Array as_lines with booleans as numbers
local function along(a, axis, element, stage, if_empty)
  local result, as_lines = operands.without_axis(a, axis, element)
  as_lines = as_numbers(as_lines, element)
  local own, _, size = operands.measure(stage.op, a)
  if size > 0 then
    fill_by_stages(as_lines, as_numbers(a, own), axis, stage)
  elseif result.size > 0 then
    result:fill(if_empty)
  end
  return result, as_lines
end

local function mean_along(a, axis, element, result_type)
  local stage = { op = "sum", partial = types.accumulator(types.fraction(element)), term = as_float, finish = divided,
    parameter = a.shape[axis] }
  return along(a, axis, result_type or stage.partial, stage, 0 / 0)
end

local function extremum_along(a, axis, element, op)
  return along(a, axis, element, { op = op, partial = element == "bool" and "u8" or element })
end

-- ---- The methods ----

for op, identity in pairs({ sum = 0, prod = 1 }) do
  reduce[op] = function(a, axis)
    local element, rank = check_numbers(op, a)
    axis = axis_if_any(op, a, rank, axis)
    if not axis then return loops.reduce(op, ELEMENTS, op ~= "sum" and op or nil, as_numbers(a, element)) end
    return (along(a, axis, types.total(element), { op = op, partial = types.accumulator(element) }, identity))
  end
end

---@param a xpu.Array
---@param axis? integer
---@return any
function reduce.mean(a, axis)
  local element, rank, size = check_numbers("mean", a)
  axis = axis_if_any("mean", a, rank, axis)
  if not axis then return whole_mean("mean", a, element, size) end
  return (mean_along(a, axis, element, types.fraction(element)))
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
  local _, means = mean_along(a, axis, element)
  return (along(a, axis, types.magnitude(element), { op = "sum", partial = "f64", term = squared_distance,
    others = means, finish = root_of_divided, parameter = divisor }, 0 / 0))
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
    if axis then return (extremum_along(a, axis, element, op)) end
    local best = loops.reduce(op, ELEMENTS, op, as_numbers(a, element))
    if element == "bool" then return best ~= 0 end
    return best
  end

  reduce[arg_op] = function(a, axis)
    local element
    element, axis = check_extremum(arg_op, a, axis)
    if not axis then
      return operands.indices(a, locate(op_loc, operands.align(arg_op, false, as_numbers(a, element))))
    end
    local _, best = extremum_along(a, axis, element, op)
    return (along(a, axis, "i64", { op = "min", partial = "i64", term = position_if_equal, others = best,
      finish = COMBINE.sum, parameter = a.bounds[axis].first - 1 }))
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

local function element_at(i, a) return a[i] end

local function scan(into, from, length) core.parallel_scan(length, into, element_at, from) end

--- Running sums along an axis, or else through all elements as one vector.
---@param a xpu.Array
---@param axis? integer
---@return xpu.Array
function reduce.cumsum(a, axis)
  local element, rank, size = check_numbers("cumsum", a)
  if axis ~= nil then axis = check_axis("cumsum", a, rank, axis) end
  a = as_numbers(a, element)
  if rank == 1 or not axis then
    local result = rank == 1 and empty(a, types.total(element)) or empty(a, types.total(element), size)
    scan(loops.flatten(result), loops.flatten(a), size)
    return result
  end
  local result = empty(a, types.total(element))
  if size == 0 then return result end
  local into, from, outer, length, inner = lines(result, axis), lines(a, axis)
  if length < LEAST_SCANNED or outer * inner >= (loops.is_on_host(a) and ENOUGH_HOST_LINES or ENOUGH_DEVICE_LINES) then
    parallel_for({ outer, inner, unchecked = true, name = "cumsum" }, sum_line, into, from, length)
    return result
  end
  for i = 1, outer do
    local into_lines, from_lines = into[i]:transpose(), from[i]:transpose()
    for j = 1, inner do scan(into_lines[j], from_lines[j], length) end
  end
  return result
end

return reduce
