-- Stable sorting. Each key has an integer order, taken from its bits, in which NaN comes last and the two zeros
-- are equal. One team sorts a short vector by counting the keys below each. Long ones are sorted by one digit
-- of the order at a time, upwards. Its top digits usually leave only short runs of keys in doubt, which counting
-- settles. A sample tells how many digits that takes; if it was wrong, the sort starts again with all of them.
-- The user's arrays change only at the very end. On the CPU, src/core/sort.c takes up to some thousands of keys.
--
-- Keys are vectors of their bits that start at 1. Values are rows that start at 1, or an integer that stands for
-- those that count up from it, or nil.
local checks = require("xpu.array.checks")
local loops = require("xpu.array.loops")
local types = require("xpu.array.types")

local operands = require("xpu.core").intrinsics.operands
local bit_length, empty, run, min = operands.bit_length, operands.empty, operands.run, math.min
local argsort_short, sort_short = operands.argsort_short, operands.sort_short

local sort = {}

-- SHORT has a statement to itself, so that Lua folds it: a loop that captured a size would have no shortcut.
local SHORT <const> = 256
local REACH <const> = 16
-- A wider digit saves passes, but pays only where a chunk is long and its counters stay in the cache.
local NARROW_DIGIT <const>, WIDE_DIGIT <const>, LEAST_FOR_WIDE_DIGITS <const> = 8, 11, 1 << 17
-- The top digits have so many bits more than the length has, since floats spend theirs on rare exponents first.
local SPARE_BITS <const> = 6
local MOST_HOST_CHUNKS <const>, COST_OF_KEY <const> = 256, 4

-- On a GPU each key looks at the rest of its chunk, so chunks are short, and digits have fewer values than that.
local DEVICE_DIGIT <const>, DEVICE_CHUNK <const> = 6, 128

local GOLDEN_RATIO <const> = 0x9e3779b97f4a7c15

local BITS = { f64 = "i64", f32 = "i32", bool = "u8" }

local function float_order(magnitude_bits, infinity)
  return function(bits)
    local magnitude, sign = bits & magnitude_bits, -(bits >> 63)
    return magnitude > infinity and infinity + 1 or (magnitude ~ sign) - sign
  end
end

local function move(i, position, keys, values, to_keys, to_values)
  if to_keys then to_keys[position] = keys[i] end
  if values then to_values[position] = type(values) == "number" and values + i - 1 or values[i] end
end

-- The first and the last key of a chunk. Each chunk has a row of counters, one for each value of the digit.
local function ends_of(chunk, counters, keys)
  local length = (#keys - 1) // #counters + 1
  return (chunk - 1) * length + 1, min(chunk * length, #keys)
end

---@param order fun(bits: integer): integer
---@return table<string, any> # loops
local function new_steps(order)
  local function top_of(key, least, shift) return (order(key) - least) >> (shift & 63) end
  local function digit_of(key, least, shift, row) return (top_of(key, least, shift) & #row - 1) + 1 end
  local steps = {}

  -- Without values it sorts in place. Lanes count the lower keys, and then equal ones take their places in turn.
  function steps.place(team, _, keys, values, to_keys, to_values)
    local orders, kept = team:shared(SHORT, "i64"), team:shared(SHORT, "i64")
    local places, taken = team:shared(SHORT, "i32"), team:shared(SHORT, "i32")
    team:parallel_for(#keys, function(i) orders[i], kept[i] = order(keys[i]), keys[i] end)
    team:parallel_for(#keys, function(i)
      local own, first = orders[i], 1
      for j = 1, #keys do first = first + (orders[j] < own and 1 or 0) end
      places[i] = first
    end)
    team:parallel_for(1, function()
      for i = 1, #keys do
        local first = places[i]
        places[i], taken[first] = first + taken[first], taken[first] + 1
      end
    end)
    team:parallel_for({ #keys, independent = true }, function(i)
      move(i, places[i], kept, values, not values and keys or to_keys, to_values)
    end)
  end

  function steps.span(i, keys) return order(keys[i]), order(keys[i]) end

  function steps.falls(i, keys) return order(keys[i]) > order(keys[i + 1]) and 1 or 0 end

  -- Evenly spaced keys would hide how close the neighbours are in a vector that is nearly sorted.
  function steps.draw(k, sample, keys)
    local mixed = k * GOLDEN_RATIO
    sample[k] = order(keys[((mixed ~ mixed >> 32) * GOLDEN_RATIO >> 1) % #keys + 1])
  end

  function steps.count(chunk, counters, _, least, shift, keys)
    local count, first, last = counters[chunk], ends_of(chunk, counters, keys)
    for digit = 1, #count do count[digit] = 0 end
    for i = first, last do
      local digit = digit_of(keys[i], least, shift, count)
      count[digit] = count[digit] + 1
    end
  end

  -- Backwards, since the counters now hold the last place for each digit of each chunk.
  function steps.distribute(chunk, counters, _, least, shift, keys, ...)
    local places, first, last = counters[chunk], ends_of(chunk, counters, keys)
    for i = last, first, -1 do
      local digit = digit_of(keys[i], least, shift, places)
      local position = places[digit]
      places[digit] = position - 1
      move(i, position, keys, ...)
    end
  end

  -- The same two with an iteration for each key.
  function steps.count_key(i, counters, digits, least, shift, keys)
    local count = counters[(i - 1) // DEVICE_CHUNK + 1]
    local digit = digit_of(keys[i], least, shift, count)
    digits[i], count[digit] = digit, count[digit] + 1
  end

  function steps.distribute_key(i, counters, digits, _, _, ...)
    local chunk, digit = (i - 1) // DEVICE_CHUNK + 1, digits[i]
    local position = counters[chunk][digit]
    for later = min(chunk * DEVICE_CHUNK, #digits), i + 1, -1 do
      if digits[later] == digit then position = position - 1 end
    end
    move(i, position, ...)
  end

  -- Whether a key is out of order, and whether its run then goes on for REACH keys on either side.
  function steps.survey(i, keys, least, shift)
    if order(keys[i]) <= order(keys[i + 1]) then return false, false end
    local top = top_of(keys[i], least, shift)
    return true, i > REACH and top_of(keys[i - REACH], least, shift) == top
      or i + REACH <= #keys and top_of(keys[i + REACH], least, shift) == top
  end

  function steps.place_in_run(i, _, _, least, shift, keys, ...)
    local top, position = top_of(keys[i], least, shift), i
    for distance = 1, 2 * REACH do
      local before, after = keys[i], keys[i]
      if i > distance then before = keys[i - distance] end
      if i + distance <= #keys then after = keys[i + distance] end
      if top_of(before, least, shift) ~= top and top_of(after, least, shift) ~= top then break end
      position = position + (order(after) < order(keys[i]) and 1 or 0) - (order(keys[i]) < order(before) and 1 or 0)
    end
    move(i, position, keys, ...)
  end

  local ops = { span = { "min", "max" }, falls = "sum", survey = "or" }
  for name, kernel in pairs(steps) do
    steps[name] = loops.of_kernel("sort", kernel,
      name == "place" and "parallel_teams" or ops[name] and "parallel_reduce", ops[name])
  end
  return steps
end

local OF_INTEGERS = new_steps(function(bits) return bits end)
local OF_FLOATS = {
  f64 = new_steps(float_order(math.maxinteger, 0x7ff << 52)),
  f32 = new_steps(float_order(0x7fffffff, 0xff << 23)),
}

local function new_buffers(keys, values, key_type)
  if type(values) == "number" then return empty(keys, key_type), empty(keys, "i64") end
  return empty(keys, key_type), values and empty(values, values.type)
end

local function release(keys, values)
  keys:free()
  if values then values:free() end
end

-- The distance down to the nearest other order. It is offset so that `min` takes it as unsigned, with 0 as the largest.
local nearest_below = loops.of_kernel("sort", function(k, sample)
  local own, nearest = sample[k] + math.maxinteger, math.maxinteger
  for j = 1, #sample do nearest = min(nearest, own - sample[j]) end
  return nearest
end, "parallel_reduce", "min")

-- How many low bits do little to tell the keys apart. The sample has about as many pairs as there are keys, so its
-- least gap is about that between neighbours where they are dense.
local function idle_bits(steps, keys, length)
  local size = math.floor(2 * math.sqrt(length))
  local sample <close> = empty(keys, "i64", size)
  run(steps.draw, size, COST_OF_KEY, sample, keys)
  return bit_length(run(nearest_below, size, size // 4, sample) - math.mininteger) + 1
end

-- The width of a digit, the counters by chunk and digit, and on a GPU room for each key's digit.
local function new_counters(keys, length, bits)
  if not operands.is_on_host(keys) then
    local by_digit = empty(keys, "i64", 1 << DEVICE_DIGIT, (length - 1) // DEVICE_CHUNK + 1)
    return DEVICE_DIGIT, by_digit:transpose(), empty(keys, "u8", length)
  end
  local width = length >= LEAST_FOR_WIDE_DIGITS and bits > NARROW_DIGIT and WIDE_DIGIT or NARROW_DIGIT
  return width, empty(keys, "i64", min(1 << bit_length(length >> width + 5) - 1, MOST_HOST_CHUNKS), 1 << width)
end

-- What the passes of one sort share. Each pass moves `keys` and `values` to the spare ones, and makes those current.
---@class xpu.Sorting
---@field steps table<string, any>
---@field given xpu.Array the user's keys
---@field key_type string
---@field length integer
---@field least integer order
---@field bits integer that the orders span
---@field width integer of a digit
---@field counters xpu.Array
---@field digits? xpu.Array
---@field keys xpu.Array
---@field values any
---@field spare_keys? xpu.Array
---@field spare_values? xpu.Array

---@param sorting xpu.Sorting
local function move_all(sorting, step, count, cost, shift)
  local keys, values, to_keys, to_values = sorting.keys, sorting.values, sorting.spare_keys, sorting.spare_values
  if not to_keys then to_keys, to_values = new_buffers(keys, values, sorting.key_type) end
  run(step, count, cost, sorting.counters, sorting.digits, sorting.least, shift, keys, values, to_keys, to_values)
  if not rawequal(keys, sorting.given) then sorting.spare_keys, sorting.spare_values = keys, values end
  sorting.keys, sorting.values = to_keys, to_values
end

---@param sorting xpu.Sorting
local function sort_from(sorting, lowest)
  local steps, counters, digits = sorting.steps, sorting.counters, sorting.digits
  local pieces = digits and sorting.length or #counters
  -- In the result, the keys stand by digit and then by chunk.
  local by_digit, cost = pieces == 1 and counters or counters:transpose(), sorting.length // pieces * COST_OF_KEY
  for shift = lowest, sorting.bits - 1, sorting.width do
    if digits then by_digit:fill(0) end
    run(digits and steps.count_key or steps.count, pieces, cost, counters, digits, sorting.least, shift, sorting.keys)
    loops.add_up(by_digit, by_digit)
    move_all(sorting, digits and steps.distribute_key or steps.distribute, pieces, cost, shift)
  end
end

-- Returns new keys and values.
local function sort_by_digits(steps, keys, values, key_type, length)
  local least, greatest = run(steps.span, length, 0, keys)
  local bits = bit_length(greatest - least)
  local width, counters, digits = new_counters(keys, length, bits)
  ---@type xpu.Sorting
  local sorting = { steps = steps, given = keys, key_type = key_type, length = length, least = least, bits = bits,
    width = width, counters = counters, digits = digits, keys = keys, values = values }
  local low_bits = bits - (bit_length(length) + SPARE_BITS + width - 1) // width * width
  -- Keys that lack more than a digit lie in clusters, and a small cluster is denser than its sample shows.
  local lacking = low_bits > width and low_bits - idle_bits(steps, keys, length) or 0
  if lacking > 0 then low_bits = lacking > width and 0 or low_bits - width end
  if low_bits <= width then
    sort_from(sorting, 0)
  else
    sort_from(sorting, low_bits)
    local is_unsorted, has_long_run = run(steps.survey, length - 1, 0, sorting.keys, least, low_bits)
    if has_long_run then
      sort_from(sorting, 0)
    elseif is_unsorted then
      move_all(sorting, steps.place_in_run, length, COST_OF_KEY, low_bits)
    end
  end
  release(counters, digits)
  if sorting.spare_keys then release(sorting.spare_keys, sorting.spare_values) end
  return sorting.keys, sorting.values
end

-- Whether the keys are "rising" or, with no two equal, "falling". Most show near their start that they are neither.
local function trend_of(steps, keys, length)
  local falls = run(steps.falls, SHORT, 0, keys)
  if falls > 0 and falls < SHORT then return nil end
  falls = run(steps.falls, length - 1, 0, keys)
  return falls == 0 and "rising" or falls == length - 1 and "falling" or nil
end

local reverse = loops.of_kernel("sort", function(i, keys, ...) move(i, #keys + 1 - i, keys, ...) end)

-- Returns new keys and values, or nothing if they are in order.
local function sort_long(steps, keys, values, key_type, length)
  local trend = trend_of(steps, keys, length)
  if not trend then return sort_by_digits(steps, keys, values, key_type, length) end
  if trend == "rising" then return end
  local to_keys, to_values = new_buffers(keys, values, key_type)
  run(reverse, length, 0, keys, values, to_keys, to_values)
  return to_keys, to_values
end

local count_up = loops.of_kernel("sort", function(i, indices, first) indices[i] = first + (i - 1) end)

-- Returns the steps and the type for the keys' bits, their number, those bits, and the first index.
local function check_keys(operation, keys)
  local element, rank, length, first = checks.numbers(operation, keys, types.FLOAT)
  if rank > 1 then checks.fail("%s needs a vector of keys, but got %s; take a row, or reshape it", operation, keys) end
  local bits = operands.bits(keys)
  return OF_FLOATS[element] or OF_INTEGERS, BITS[element] or element, length,
    first == 1 and bits or operands.as_vector(bits), first
end

local function sort_by_kernels(keys, values)
  local steps, key_type, length, bits = check_keys("xpu.sort", keys)
  if values ~= nil then
    if type(values) == "function" then
      checks.fail("xpu.sort takes no comparison; work out keys with xpu.map, and sort the values by those")
    end
    operands.measure("xpu.sort", values)
    operands.together("xpu.sort", keys, values)
    if #values ~= length then
      checks.fail("xpu.sort needs a value for each key, but got the keys %s and the values %s", keys, values)
    end
  end
  if length <= SHORT and not values then return run(steps.place, 1, COST_OF_KEY, bits, nil, nil, nil) end
  local rows = values and values:slice()
  local sorted_keys, sorted_rows
  if length <= SHORT then
    sorted_keys, sorted_rows = new_buffers(bits, rows, key_type)
    run(steps.place, 1, COST_OF_KEY, bits, rows, sorted_keys, sorted_rows)
  else
    sorted_keys, sorted_rows = sort_long(steps, bits, rows, key_type, length)
    if not sorted_keys then return end
  end
  loops.copy(bits, sorted_keys)
  if sorted_rows then loops.copy(rows, sorted_rows) end
  release(sorted_keys, sorted_rows)
end

--- Sorts the keys in place, and moves the elements or rows of `values` with them. Returns both.
---@param keys xpu.Array
---@param values? xpu.Array
---@return xpu.Array keys, xpu.Array? values
function sort.sort(keys, values)
  if not sort_short(keys, values) then sort_by_kernels(keys, values) end
  if values then return keys, values end
  return keys
end

--- The indices of the keys in sorted order.
---@param keys xpu.Array
---@return xpu.Array
function sort.argsort(keys)
  local indices = argsort_short(keys)
  if indices then return indices end
  local steps, key_type, length, bits, first = check_keys("xpu.argsort", keys)
  if length <= SHORT then
    indices = empty(bits, "i64")
    run(steps.place, 1, COST_OF_KEY, bits, first, nil, indices)
    return indices
  end
  local _ <close>, order = sort_long(steps, bits, first, key_type, length)
  if order then return order end
  indices = empty(bits, "i64")
  run(count_up, length, 0, indices, first)
  return indices
end

return sort
