-- xpu.filter and xpu.histogram, which take an array of any shape as its elements in row-major order.
local core = require("xpu.core")
local checks = require("xpu.array.checks")
local loops = require("xpu.array.loops")
local types = require("xpu.array.types")

local operands, parallel_for = core.intrinsics.operands, core.parallel_for
local empty, floor, min = operands.empty, math.floor, math.min
local is_on_host, sift = operands.is_on_host, operands.sift

local selecting = {}

-- ---- xpu.filter ----

local flag_kept = loops.new("filter", "$0 = not not $1($2)",
  { operation = "xpu.filter", launch = "parallel_for", type = "bool" })

local count_kept = loops.new("filter", "return $1($2) and 1 or 0",
  { operation = "xpu.filter", launch = "parallel_scan" })

local keep = loops.of_kernel("filter", function(i, result, a, kept)
  local position = kept[i]
  if position > (i > 1 and kept[i - 1] or 0) then result[position] = a[i] end
end)

--- A vector of the elements for which `f` gives a true value, in their order. `f` sees each element once.
---@param a xpu.Array
---@param f function
---@return xpu.Array
function selecting.filter(a, f)
  local element, rank, size, first = operands.measure("xpu.filter", a)
  checks.callable("xpu.filter", f)
  if size == 0 then return empty(a, element, 0) end
  if rank > 1 or first ~= 1 then a = loops.flatten(a) end
  if is_on_host(a) then return sift(a, flag_kept(f, a)) end
  -- How many of the elements up to each are kept.
  local kept <close> = count_kept(size < 1 << 32 and "u32" or "i64", f, a)
  local result = empty(a, element, kept[size])
  operands.run(keep, size, 0, result, a, kept)
  return result
end

-- ---- xpu.histogram ----

-- The edges decide, and the quotient, which may be rounded across one, only says where to look.
local function count(element, counts, bins, low, high, width, scale)
  local x = element * 1.0 -- as the ends are
  if not (x >= low and x <= high) then return end
  local bin = min(floor((x - low) * scale), bins - 1)
  if x < low + bin * width then
    bin = bin - 1
  elseif bin < bins - 1 and x >= low + (bin + 1) * width then
    bin = bin + 1
  end
  counts[bin + 1] = counts[bin + 1] + 1
end

local function count_element(i, a, ...) count(a[i], ...) end

local function ends_of_finite(i, a)
  local x = a[i] * 1.0
  if x - x == 0 then return x, x end
end

local function default_range(a)
  local low, high = core.parallel_reduce({ #a, op = { "min", "max" } }, ends_of_finite, a)
  if low > high then return 0.0, 1.0 end
  if low < high then return low, high end
  local margin = math.max(0.5, math.abs(low) * 2 ^ -20)
  return low - margin, high + margin
end

--- How many elements lie in each of `bins` equal intervals from `low` to `high`, which by default span the finite
--- elements. A bin holds its lower edge, and the last also its upper one. Other elements are not counted.
---@param a xpu.Array
---@param bins integer
---@param low? number
---@param high? number
---@return xpu.Array
function selecting.histogram(a, bins, low, high)
  local element = checks.numbers("xpu.histogram", a, types.FLOAT)
  local bin_count = type(bins) == "number" and math.tointeger(bins)
  if not bin_count or bin_count < 1 then
    checks.fail("xpu.histogram needs a whole number of bins from 1 up, but got %s", operands.describe(bins))
  end
  a = loops.flatten(loops.as_numbers(a, element))
  if low == nil and high == nil then low, high = default_range(a) end
  local span = type(low) == "number" and type(high) == "number" and high * 1.0 - low
  if not (span and span > 0 and span < math.huge) then
    checks.fail("xpu.histogram needs a low and a higher end that are a finite way apart, but got %s and %s",
      operands.describe(low), operands.describe(high))
  end
  local width = span / bin_count
  if low + width == low or high - width == high or 1 / width == math.huge then
    checks.fail("xpu.histogram cannot tell %s bins apart between %s and %s", bin_count, low, high)
  end
  local counts = empty(a, "i64", bin_count):fill(0)
  parallel_for({ #a, name = "histogram" }, count_element, a, counts, bin_count, low * 1.0, high * 1.0, width,
    bin_count / span)
  return counts
end

return selecting
