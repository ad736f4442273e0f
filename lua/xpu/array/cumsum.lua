-- Running sums of an array, through all of it or along one axis.
local core = require("xpu.core")
local checks = require("xpu.array.checks")
local loops = require("xpu.array.loops")
local types = require("xpu.array.types")

local operands = core.intrinsics.operands
local empty, flatten = operands.empty, loops.flatten

-- Each line takes a launch only where the lines are long, and too few to keep the threads busy.
local LEAST_SCANNED <const>, ENOUGH_HOST_LINES <const>, ENOUGH_DEVICE_LINES <const> = 1024, 8, 256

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

local function sum_lines(result, a, axis)
  local into, outer, length, inner = operands.lines(result, axis)
  local from = operands.lines(a, axis) or operands.lines(loops.copy(a.type, a), axis)
  if length < LEAST_SCANNED or outer * inner >= (loops.is_on_host(a) and ENOUGH_HOST_LINES or ENOUGH_DEVICE_LINES) then
    core.parallel_for({ outer, inner, unchecked = true, name = "cumsum" }, sum_line, into, from, length)
    return
  end
  for i = 1, outer do
    local into_lines, from_lines = into[i]:transpose(), from[i]:transpose()
    for j = 1, inner do scan(into_lines[j], from_lines[j], length) end
  end
end

--- Running sums along an axis, or else through all elements as one vector.
---@param a xpu.Array
---@param axis? integer
---@return xpu.Array
local function cumsum(a, axis)
  local element, rank, size = checks.numbers("cumsum", a)
  if axis ~= nil then axis = checks.axis("cumsum", a, rank, axis) end
  a = loops.as_numbers(a, element)
  local result = (rank == 1 or axis) and empty(a, types.total(element)) or empty(a, types.total(element), size)
  if rank == 1 or not axis then
    scan(flatten(result), flatten(a), size)
  elseif size > 0 then
    sum_lines(result, a, axis)
  end
  return result
end

return { cumsum = cumsum }
