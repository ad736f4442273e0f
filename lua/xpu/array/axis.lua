-- Reduces an array along one axis: combines `term(element, other, position)` over each line.
--
-- The axis shrinks in stages, so that any shape has work for all threads and rounding errors grow slowly. In a
-- stage, a team takes a block of a line that runs along memory; across memory, an iteration takes a few elements.
local checks = require("xpu.array.checks")
local loops = require("xpu.array.loops")

local operands = require("xpu.core").intrinsics.operands
local line, shrink, min = operands.line, operands.shrink, math.min

-- Elements for each team. For each iteration: as many as the processor can stream at once, or more from the cache.
local BLOCK <const>, FAN <const>, CACHED_FAN <const>, MOST_CACHED <const> = 8192, 16, 128, 1 << 16
local UNCHECKED = { unchecked = true }

local COMBINE = {
  sum = function(a, b) return a + b end,
  prod = function(a, b) return a * b end,
  min = function(a, b) return (b < a or b ~= b) and b or a end,
  max = function(a, b) return (b > a or b ~= b) and b or a end,
}

local function same(x) return x end

-- A part takes every `parts`-th element, so that each of the streams is read in order.
local function across_memory(combine, term, finish)
  return function(outer, part, inner, into, from, others, parameter)
    local parts, other = into.shape[2], others and others[outer][1][inner]
    local total = term(from[outer][part][inner], other, part)
    for position = part + parts, from.shape[2], parts do
      total = combine(total, term(from[outer][position][inner], other, position))
    end
    into[outer][part][inner] = finish(total, parameter)
  end
end

local function along_memory(op, term, finish)
  return function(team, outer, part, inner, into, from, others, parameter)
    local elements, before, other = from[outer][inner], (part - 1) * BLOCK, others and others[outer][1][inner]
    local total = team:parallel_reduce({ min(BLOCK, #elements - before), op = op }, function(k)
      return term(elements[before + k], other, before + k)
    end)
    into[outer][part][inner] = finish(total, parameter)
  end
end

-- The loops of a stage, by whether teams run it.
local function new_stage(operation, op, term, finish)
  local function new_loop(launch, kernel)
    return operands.new_loop({ operation = operation, launch = launch, kernels = kernel, options = UNCHECKED })
  end
  return {
    [false] = new_loop("parallel_for", across_memory(COMBINE[op], term, finish)),
    [true] = new_loop("parallel_teams", along_memory(op, term, finish)),
  }
end

---@class xpu.AxisReduction
---@field operation string names it in errors
---@field op string
---@field term? fun(element: any, other: any, position: integer): any
---@field finish? fun(total: any, parameter: any): any
---@field if_empty? number the result for a line with no elements, which is otherwise an error

--- A function that takes an array of numbers, an axis, and the element types of partial and of final results.
--- Then may come an array shaped as the result, which has each line's `other`, and a parameter.
---@param how xpu.AxisReduction
---@return fun(a: xpu.Array, axis: integer, partial: string, element: string, ...: any): xpu.Array
return function(how)
  local operation, op, term, finish = how.operation, how.op, how.term or same, how.finish or same
  local only, first = new_stage(operation, op, term, finish), new_stage(operation, op, term, same)
  local middle, last = new_stage(operation, op, same, same), new_stage(operation, op, same, finish)
  return function(a, axis, partial, element, others, parameter)
    local inner, final = first, only
    while true do
      local length, is_along_memory, count = line(a, axis)
      if length then
        local by_teams = is_along_memory and length > FAN
        local parts = (length - 1) // (by_teams and BLOCK or length * count <= MOST_CACHED and CACHED_FAN or FAN) + 1
        if length == 0 and not how.if_empty then
          checks.fail("%s needs at least one element, but got %s", operation, a)
        elseif parts <= 1 then
          local result = shrink(final[by_teams], a, axis, 1, element, others, parameter)
          return length == 0 and count > 0 and result:fill(how.if_empty) or result
        end
        a, inner, final, others = shrink(inner[by_teams], a, axis, parts, partial, others), middle, last, nil
      else
        a = loops.copy(a.type, a)
      end
    end
  end
end
