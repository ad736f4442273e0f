-- The interpreter as the judge of kernels: `local oracle = require("tests.oracle")`.
local assert = require("luassert")
local xpu = require("xpu")

local oracle = {}

local MOST_VALUES = 64
local KINDS = { "integer", "float", "true", "false", "nil" }

local function outcome(launch, n, f)
  local kinds = xpu.zeros(n, MOST_VALUES, "u8")
  local integers, floats = xpu.zeros(n, MOST_VALUES, "i64"), xpu.zeros(n, MOST_VALUES)
  launch(n, function(i)
    local count = 0
    f(i, function(value)
      count = count + 1
      if type(value) ~= "number" then
        kinds[i][count] = value == true and 3 or value == false and 4 or value == nil and 5 or 0
      elseif math.type(value) == "integer" then
        kinds[i][count], integers[i][count] = 1, value
      else
        kinds[i][count], floats[i][count] = 2, value
      end
    end)
  end)
  return kinds:totable(), { integer = integers:totable(), float = floats:totable() }
end

local function serially(n, f)
  for i = 1, n do f(i) end
end

--- Runs `f(i, emit)` for i from 1 to n, as a kernel and as a loop. Both must pass the same numbers, booleans
--- and nils to `emit`: equal to the bit, or within the relative `tolerance`.
function oracle.agree(n, f, tolerance)
  local kinds, numbers = outcome(xpu.parallel_for, n, f)
  local lua_kinds, lua_numbers = outcome(serially, n, f)
  local emitted = 0
  for i = 1, n do
    for k = 1, MOST_VALUES do
      local kind, where = KINDS[lua_kinds[i][k]], ("value %d of iteration %d"):format(k, i)
      emitted = emitted + (kind and 1 or 0)
      assert.equal(kind, KINDS[kinds[i][k]], where)
      if numbers[kind] then
        local expected, actual = lua_numbers[kind][i][k], numbers[kind][i][k]
        if not (tolerance and math.abs(actual - expected) <= tolerance * math.abs(expected) and actual * 0 == 0) then
          assert.equal(("%q"):format(expected), ("%q"):format(actual), where)
        end
      end
    end
  end
  assert(emitted > 0, "the kernel emitted nothing")
end

--- The function that `source` returns, from a chunk named "kernel.lua" that sees `xpu` and the given globals.
function oracle.chunk(source, globals)
  local env = setmetatable(globals or {}, { __index = _G })
  env.xpu = xpu
  return assert(load(source, "@kernel.lua", "t", env))
end

return oracle
