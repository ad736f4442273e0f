-- Stable sorting. Each key has an integer order, taken from its bits, in which NaN comes last and the two zeros
-- are equal. Long vectors are sorted by one digit of that at a time, from the lowest; short ones by counting the
-- keys that come before each. The user's arrays change only at the very end.
local core = require("xpu.core")
local checks = require("xpu.array.checks")
local loops = require("xpu.array.loops")
local types = require("xpu.array.types")

local operands, parallel_for = core.intrinsics.operands, core.parallel_for
local empty, min = operands.empty, math.min

local sort = {}

local SHORT = 512
-- A wider digit saves passes, but pays only where a chunk is long and its counters stay in the cache.
local NARROW_DIGIT, WIDE_DIGIT, LEAST_FOR_WIDE_DIGITS = 8, 11, 1 << 16
-- The host wants enough chunks to fill its lanes, and no more than its threads can use.
local LEAST_HOST_CHUNKS, MOST_HOST_CHUNKS = 8, 256

local function float_order(magnitude_bits, infinity)
  return function(bits)
    local magnitude, sign = bits & magnitude_bits, -(bits >> 63)
    return magnitude > infinity and infinity + 1 or (magnitude ~ sign) - sign
  end
end

local function integer_order(bits) return bits end

local ORDERS = { f64 = float_order(math.maxinteger, 0x7ff << 52), f32 = float_order(0x7fffffff, 0xff << 23) }

--- What is being sorted, in vectors that start at 1.
---@class xpu.Sorting
---@field keys xpu.Array their bits
---@field values? xpu.Array
---@field first? integer stands for values that count up from this index

local function move(to, position, from, i)
  to.keys[position] = from.keys[i]
  if to.values then to.values[position] = from.first and from.first + i - 1 or from.values[i] end
end

---@param like xpu.Sorting
---@return xpu.Sorting
local function new_buffers(like)
  local values = like.values and empty(like.values, like.values.type) or like.first and empty(like.keys, "i64")
  return { keys = empty(like.keys, like.keys.type), values = values }
end

---@param buffers xpu.Sorting
local function release(buffers)
  buffers.keys:free()
  if buffers.values then buffers.values:free() end
end

local function place_by_counting(i, to, from, order, length)
  local own, position = order(from.keys[i]), 1
  for j = 1, length do
    local other = order(from.keys[j])
    position = position + ((other < own or other == own and j < i) and 1 or 0)
  end
  move(to, position, from, i)
end

-- ---- Radix sort. Each iteration takes one chunk, with a counter for each value of the digit. ----

local function order_twice(i, keys, order)
  local own = order(keys[i])
  return own, own
end

local function digit_of(key, pass) return ((pass.order(key) - pass.least) >> pass.shift & pass.radix - 1) + 1 end

local function count_digits(chunk, counters, keys, pass)
  local count = counters[chunk]
  for i = (chunk - 1) * pass.chunk_length + 1, min(chunk * pass.chunk_length, #keys) do
    local digit = digit_of(keys[i], pass)
    count[digit] = count[digit] + 1
  end
end

-- Backwards, since the counters now hold the last place for each digit of each chunk.
local function distribute(chunk, counters, to, from, pass)
  local last = counters[chunk]
  for i = min(chunk * pass.chunk_length, #from.keys), (chunk - 1) * pass.chunk_length + 1, -1 do
    local digit = digit_of(from.keys[i], pass)
    local position = last[digit]
    last[digit] = position - 1
    move(to, position, from, i)
  end
end

-- In the result, the keys stand by digit and then by chunk.
local function count_before(digit, chunk, counters) return counters[chunk][digit] end

local function sort_by_digits(given, order, length)
  local least, greatest = core.parallel_reduce({ length, op = { "min", "max" }, name = "sort" }, order_twice,
    given.keys, order)
  local on_host = loops.is_on_host(given.keys)
  local width = on_host and length >= LEAST_FOR_WIDE_DIGITS and WIDE_DIGIT or NARROW_DIGIT
  local radix = 1 << width
  local chunks = on_host and min(LEAST_HOST_CHUNKS * (length // (128 * radix) + 1), MOST_HOST_CHUNKS)
    or length // (4 * radix) + 1
  local chunk_length = (length - 1) // chunks + 1
  local pass = { order = order, least = least, shift = 0, radix = radix, chunk_length = chunk_length }
  local range = { chunks, unchecked = true, name = "sort" }
  local counts <close> = empty(given.keys, "i64", chunks, radix)
  local ends <close> = empty(given.keys, "i64", chunks, radix)
  local ends_by_digit = ends:transpose()
  local from, spare = given, nil
  repeat
    local to = spare or new_buffers(given)
    parallel_for(range, count_digits, counts:fill(0), from.keys, pass)
    core.parallel_scan({ radix, chunks, name = "sort" }, ends_by_digit, count_before, counts)
    parallel_for(range, distribute, ends, to, from, pass)
    from, spare, pass.shift = to, from ~= given and from or nil, pass.shift + width
  until (greatest - least) >> pass.shift == 0
  if spare then release(spare) end
  return from
end

---@param given xpu.Sorting
---@param element string the type of the keys
---@return xpu.Sorting # new arrays
local function sorted(given, element)
  local order, length = ORDERS[element] or integer_order, #given.keys
  if length > SHORT then return sort_by_digits(given, order, length) end
  local result = new_buffers(given)
  parallel_for({ length, unchecked = true, name = "sort" }, place_by_counting, result, given, order, length)
  return result
end

local function check_keys(operation, keys)
  local element, rank = checks.numbers(operation, keys, types.FLOAT)
  if rank > 1 then checks.fail("%s needs a vector of keys, but got %s; take a row, or reshape it", operation, keys) end
  return element, loops.flatten(operands.bits(keys))
end

--- Sorts the keys in place, and moves the elements or rows of `values` with them. Returns both.
---@param keys xpu.Array
---@param values? xpu.Array
---@return xpu.Array keys, xpu.Array? values
function sort.sort(keys, values)
  local element, bits = check_keys("xpu.sort", keys)
  local given = { keys = bits }
  if values ~= nil then
    if type(values) == "function" then
      checks.fail("xpu.sort takes no comparison; work out keys with xpu.map, and sort the values by those")
    end
    operands.measure("xpu.sort", values)
    operands.together("xpu.sort", keys, values)
    if #values ~= #keys then
      checks.fail("xpu.sort needs a value for each key, but got the keys %s and the values %s", keys, values)
    end
    given.values = values:slice()
  end
  local result = sorted(given, element)
  loops.copy(bits, result.keys)
  if values == nil then
    release(result)
    return keys
  end
  loops.copy(given.values, result.values)
  release(result)
  return keys, values --[[@as xpu.Array]]
end

--- The indices of the keys in sorted order.
---@param keys xpu.Array
---@return xpu.Array
function sort.argsort(keys)
  local element, bits = check_keys("xpu.argsort", keys)
  local result = sorted({ keys = bits, first = keys.bounds[1].first }, element)
  result.keys:free()
  return result.values
end

return sort
