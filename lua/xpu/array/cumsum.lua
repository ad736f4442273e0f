-- Running sums of an array, through all of it or along one axis.
local loops = require("xpu.array.loops")
local types = require("xpu.array.types")

local operands = require("xpu.core").intrinsics.operands

-- Each line takes a launch only where the lines are long, and too few to keep the threads busy.
local LEAST_SCANNED <const>, ENOUGH_HOST_LINES <const>, ENOUGH_DEVICE_LINES <const> = 1024, 8, 256

local function sum_line(outer, _, inner, into, from)
  local total = from[outer][1][inner]
  into[outer][1][inner] = total
  for position = 2, from.shape[2] do
    total = total + from[outer][position][inner]
    into[outer][position][inner] = total
  end
end

local at_once = loops.of_kernel("cumsum", sum_line)

local function sum_lines(a, axis, total)
  local length, count = operands.line(a, axis, "scan")
  if not length then return sum_lines(loops.copy(a.type, a), axis, total) end
  if length < LEAST_SCANNED or count == 0
    or count >= (operands.is_on_host(a) and ENOUGH_HOST_LINES or ENOUGH_DEVICE_LINES) then
    return operands.over_lines(a, nil, nil, axis, at_once, nil, total)
  end
  local result = operands.empty(a, total)
  local into, from = operands.lines(result, axis):transpose(1, 3, 2), operands.lines(a, axis):transpose(1, 3, 2)
  for i = 1, #into do
    for j = 1, #into[i] do loops.add_up(into[i][j], from[i][j]) end
  end
  return result
end

-- Running sums along an axis, or else through all elements as one vector.
local cumsum = loops.by_element("cumsum", function(element)
  local total = types.total(element)
  return function(a, given)
    local axis, rank = operands.axis("cumsum", a, given == nil and 1 or given)
    if rank == 1 then return loops.add_up(total, a) end
    if given == nil then return operands.as_vector(loops.add_up(total, a)) end
    return sum_lines(a, axis, total)
  end
end)

return { cumsum = cumsum }
