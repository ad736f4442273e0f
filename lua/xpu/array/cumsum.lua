-- Running sums of an array, through all of it or along one axis.
local core = require("xpu.core")
local loops = require("xpu.array.loops")
local types = require("xpu.array.types")

local operands = core.intrinsics.operands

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

-- Takes the type of the result or an array to fill, and goes through all elements in row-major order.
local scan = loops.new("cumsum", "return $1", { operation = "cumsum", launch = "parallel_scan" })

local function sum_lines(result, a, axis)
  local into, outer, length, inner = operands.lines(result, axis)
  local from = operands.lines(a, axis) or operands.lines(loops.copy(a.type, a), axis)
  if length < LEAST_SCANNED or outer * inner >= (loops.is_on_host(a) and ENOUGH_HOST_LINES or ENOUGH_DEVICE_LINES) then
    core.parallel_for({ outer, inner, unchecked = true, name = "cumsum" }, sum_line, into, from, length)
    return
  end
  for i = 1, outer do
    local into_lines, from_lines = into[i]:transpose(), from[i]:transpose()
    for j = 1, inner do scan(into_lines[j], from_lines[j]) end
  end
end

-- Running sums along an axis, or else through all elements as one vector.
local cumsum = loops.by_element("cumsum", function(element)
  local total = types.total(element)
  return function(a, given)
    local axis, rank = operands.axis("cumsum", a, given == nil and 1 or given)
    if element == "bool" then a = operands.bits(a) end
    if rank == 1 then return scan(total, a) end
    if given == nil then return operands.as_vector(scan(total, a)) end
    local result = operands.empty(a, total)
    if result.size > 0 then sum_lines(result, a, axis) end
    return result
  end
end)

return { cumsum = cumsum }
