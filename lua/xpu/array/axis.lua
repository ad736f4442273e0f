-- Reduces an array along one axis: combines `term(element, other)` over each line.
--
-- The axis shrinks in stages, so that any shape has work for all threads and rounding errors grow slowly. In a
-- stage, a team takes a block of a line that runs along memory; across memory, an iteration takes a few elements.
-- src/lua/lines.c decides which, and in how many parts.
local checks = require("xpu.array.checks")
local loops = require("xpu.array.loops")

local operands = require("xpu.core").intrinsics.operands
local line, over_lines, min, max = operands.line, operands.over_lines, math.min, math.max

local BLOCK = operands.BLOCK
local FIRST_LOOKS <const> = 8

local COMBINE = {
  sum = function(a, b) return a + b end,
  prod = function(a, b) return a * b end,
  min = function(a, b) return b ~= b and b or min(a, b) end,
  max = function(a, b) return b ~= b and b or max(a, b) end,
}

local BEATS = {
  min = function(x, best) return not (best <= x or best ~= best) end,
  max = function(x, best) return not (x <= best or best ~= best) end,
}

local function same(x) return x end

-- A part takes every `parts`-th element, so that each of the streams is read in order.
local function across_memory(combine, term, finish)
  return function(outer, part, inner, into, from, others, parameter)
    local parts, other = into.shape[2], others and others[outer][1][inner]
    local total = term(from[outer][part][inner], other)
    for position = part + parts, from.shape[2], parts do
      total = combine(total, term(from[outer][position][inner], other))
    end
    into[outer][part][inner] = finish(total, parameter)
  end
end

local function along_memory(op, term, finish)
  return function(team, outer, part, inner, into, from, others, parameter)
    local elements, before, other = from[outer][inner], (part - 1) * BLOCK, others and others[outer][1][inner]
    local total = team:parallel_reduce({ min(BLOCK, #elements - before), op = op }, function(k)
      return term(elements[before + k], other)
    end)
    into[outer][part][inner] = finish(total, parameter)
  end
end

-- The same two for the place of the best element, counted from `first`. Here a part is a stretch of its line.
-- Only a line that has a NaN is searched for the first one.
local function locate_across_memory(op)
  local pick = math[op]
  return function(outer, part, inner, into, from, _, first)
    local size = (from.shape[2] - 1) // into.shape[2] + 1
    local before = (part - 1) * size
    local best, place = from[outer][before + 1][inner], before + 1
    local last, lacks_nan = min(before + size, from.shape[2]), best == best
    for position = before + 2, last do
      local x = from[outer][position][inner]
      if op == "min" and x < best or op == "max" and x > best then place = position end
      best, lacks_nan = pick(best, x), lacks_nan and x == x
    end
    if not lacks_nan then
      for position = last, before + 1, -1 do
        local x = from[outer][position][inner]
        if x ~= x then place = position end
      end
    end
    into[outer][part][inner] = first + (place - 1)
  end
end

local function locate_along_memory(op)
  return function(team, outer, part, inner, into, from, _, first)
    local elements, before = from[outer][inner], (part - 1) * BLOCK
    local size = part < into.shape[2] and BLOCK or #elements - before
    local _, place = team:parallel_reduce({ size, op = op }, function(k) return elements[before + k] end)
    into[outer][part][inner] = first + before + ((place or 1) - 1)
  end
end

-- A line of booleans is often decided by one of its first few elements, which is then the answer for every part.
local function seek_along_memory(locate, sought)
  return function(team, outer, part, inner, into, from, _, first)
    local elements = from[outer][inner]
    for k = 1, min(FIRST_LOOKS, #elements) do
      if elements[k] == sought then
        into[outer][part][inner] = first + (k - 1)
        return
      end
    end
    locate(team, outer, part, inner, into, from, _, first)
  end
end

local function choose_among_places(beats)
  return function(outer, _, inner, into, from, places, first)
    local place = places[outer][1][inner]
    local best = from[outer][place][inner]
    for part = 2, places.shape[2] do
      local position = places[outer][part][inner]
      local x = from[outer][position][inner]
      if beats(x, best) then best, place = x, position end
    end
    into[outer][1][inner] = first + (place - 1)
  end
end

-- The loops of a stage, by whether teams run it.
local function new_loops(operation, across, along)
  return { [false] = loops.of_kernel(operation, across), [true] = loops.of_kernel(operation, along, "parallel_teams") }
end

local function new_stage(operation, op, term, finish)
  return new_loops(operation, across_memory(COMBINE[op], term, finish), along_memory(op, term, finish))
end

local function refuse_empty(operation, a) checks.fail("%s needs at least one element, but got %s", operation, a) end

local reductions = {}

--- The loops that go across and along lines that are not cut, and their purpose, for `operands.new_line_method`.
---@alias xpu.OnlyStage [any, any, string]

---@class xpu.AxisReduction
---@field operation string names it in errors
---@field op string
---@field term? fun(element: any, other: any): any
---@field finish? fun(total: any, parameter: any): any
---@field if_empty? number the result for a line with no elements, which is otherwise an error

--- A function that takes an array of numbers, an axis, and the element types of partial and of final results.
--- Then may come an array shaped as the result, which has each line's `other`, and a parameter.
---@param how xpu.AxisReduction
---@return fun(a: xpu.Array, axis: integer, partial: string, element: string, ...: any): xpu.Array
---@return xpu.OnlyStage
function reductions.new(how)
  local operation, op, term, finish = how.operation, how.op, how.term or same, how.finish or same
  local only, first = new_stage(operation, op, term, finish), new_stage(operation, op, term, same)
  local middle, last = new_stage(operation, op, same, same), new_stage(operation, op, same, finish)
  return function(a, axis, partial, element, others, parameter)
    local inner, final = first, only
    while true do
      local length, count, by_teams, parts = line(a, axis, "reduce")
      if length then
        if length == 0 and not how.if_empty then
          refuse_empty(operation, a)
        elseif parts <= 1 then
          local result = over_lines(a, others, parameter, axis, final[by_teams], 1, element)
          return length == 0 and count > 0 and result:fill(how.if_empty) or result
        end
        a, inner, final, others = over_lines(a, others, nil, axis, inner[by_teams], parts, partial), middle, last, nil
      else
        a = loops.copy(a.type, a)
      end
    end
  end, { only[false], only[true], "reduce" }
end

--- A function of an array and an axis, which gives the index of the first best element of each line. If lines are
--- cut into parts, a second stage compares the best elements of those.
---@param operation string
---@param op "min"|"max"
---@param sought? integer for booleans, the one that is best, as 0 or 1
---@return fun(a: xpu.Array, axis: integer): xpu.Array
---@return xpu.OnlyStage
function reductions.locating(operation, op, sought)
  local along = locate_along_memory(op .. "loc")
  local locate = new_loops(operation, locate_across_memory(op), sought and seek_along_memory(along, sought) or along)
  local choose = loops.of_kernel(operation, choose_among_places(BEATS[op]))
  local function locate_along(a, axis)
    local length, _, by_teams, parts, first = line(a, axis, "locate")
    if not length then return locate_along(loops.copy(a.type, a), axis) end
    if length == 0 then refuse_empty(operation, a) end
    if parts == 1 then return over_lines(a, nil, first, axis, locate[by_teams], 1, "i64") end
    local places <close> = over_lines(a, nil, 1, axis, locate[by_teams], parts, "i64")
    return over_lines(a, places, first, axis, choose, 1, "i64")
  end
  return locate_along, { locate[false], locate[true], "locate" }
end

return reductions
