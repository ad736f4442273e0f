-- Arrays with known contents, and plain Lua to say what the array library should make of them.
local assert = require("luassert")
local xpu = require("xpu")

local samples = {}

--- A list of whole numbers from -range to range, with repeats, that is the same in every run.
function samples.numbers(count, range)
  local list, state = {}, count
  for k = 1, count do
    state = (state * 1103515245 + 12345) & 0x7fffffff
    list[k] = (state >> 8) % (2 * range + 1) - range
  end
  return list
end

--- An array of such numbers from -50 to 50.
function samples.array(shape, element)
  local count = 1
  for _, extent in ipairs(shape) do count = count * extent end
  return xpu.array(samples.numbers(count, 50), element):reshape(shape)
end

--- Nested lists of this shape that hold `f(i, j, ...)`.
function samples.tabulate(shape, f, ...)
  local depth = select("#", ...)
  if depth == #shape then return f(...) end
  local list, indices = {}, { ... }
  for k = 1, shape[depth + 1] do
    indices[depth + 1] = k
    list[k] = samples.tabulate(shape, f, table.unpack(indices))
  end
  return list
end

--- Asserts that numbers, or nested lists or arrays of them, agree to a relative tolerance.
function samples.assert_close(expected, actual, tolerance)
  if type(expected) == "number" then
    return assert.near(expected, actual, (tolerance or 1e-13) * math.abs(expected))
  end
  assert.equal(#expected, #actual)
  for k, value in ipairs(expected) do samples.assert_close(value, actual[k], tolerance) end
end

--- Asserts that a one-line function fails, with its own file and line and then text that matches each pattern.
function samples.refuses(f, ...)
  local where = debug.getinfo(f, "S")
  local message = require("tests.support").fails(f, ...)
  local prefix = ("%s:%d: "):format(where.short_src, where.linedefined)
  assert.equal(prefix, message:sub(1, #prefix), message)
  assert.is_nil(message:find("/array/"), message)
end

return samples
