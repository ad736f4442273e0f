-- The operators of arrays, and xpu.map. Each is one kernel, in which an element means what it means in Lua.
local checks = require("xpu.array.checks")
local loops = require("xpu.array.loops")
local types = require("xpu.array.types")

local operands = require("xpu.core").intrinsics.operands
local kinds_of, kinds = operands.kinds, types.kinds

local elementwise = {}

-- ---- xpu.map ----

-- A sum cannot take a boolean, so that shows as two results.
local PROBE = "local value = %s if type(value) == 'boolean' then return 0, 0 end return value"

-- Whether the numeric arrays among these kinds promote to single precision.
local function are_single(so_far, kind, ...)
  if not kind then return so_far == "f32" or so_far == "c64" end
  if kinds[kind] and not kinds[kind].scalar then so_far = so_far and types.promote(so_far, kind) or kind end
  return are_single(so_far, ...)
end

local SINGLE = { f64 = "f32", c128 = "c64" }

-- The compiler knows the type without calling the function, and for all elements at once. The second result
-- says whether it holds whatever numbers and booleans the function captures.
local function returned_type(operation, probe, f, ...)
  local ok, is_general, element, is_boolean = pcall(probe, f, ...)
  local failure = not ok and tostring(is_general)
  if failure and not (failure:find('op "sum"') or failure:find("cannot reduce")) then
    error(is_general, 0)
  elseif not (ok and element) then
    checks.fail("%s cannot tell the element type of strings, tables, structs with booleans, or booleans mixed with "
      .. "numbers; return one kind of element, or give xpu.map { type = ... }", operation)
  end
  if is_boolean then return "bool", is_general end
  return SINGLE[element] and are_single(nil, kinds_of(...)) and SINGLE[element] or element, is_general
end

local function memoised(make)
  return setmetatable({}, {
    __index = function(made, key)
      made[key] = make(key)
      return made[key]
    end,
  })
end

-- The loops that map `count` operands. `store` first takes the type of the result, or an array to fill.
local function new_loops(operation, count)
  local arguments = {}
  for k = 1, count do arguments[k] = "$" .. 1 + k end
  local call = ("$1(%s)"):format(table.concat(arguments, ", "))
  return {
    probe = loops.new("map", PROBE:format(call), { operation = operation, launch = "result_types" }),
    store = loops.storing(operation, "map", ("$0 = (%s)"):format(call)),
    -- These twins are compiled only for a type that the probe gives in general. So a plan that fits confirms a guess.
    probed = memoised(function(element)
      return loops.new("map", ("local value = %s $0 = value"):format(call),
        { operation = operation, launch = "parallel_for", type = element })
    end),
  }
end

-- What a mapper (see src/lua/mappers.c) does when no loop that it knows fits.
local function map_afresh(operation, own, f, ...)
  local element, is_general = returned_type(operation, own.probe, f, ...)
  if not (is_general and kinds[element]) then return nil, own.store(element, f, ...) end
  return own.probed[element], own.probed[element](f, ...)
end

local function result_in(options)
  for key in pairs(options) do
    if key ~= "type" and key ~= "into" then
      checks.fail("unknown option %s: a table that ends the arguments of xpu.map takes type or into",
        operands.describe(key))
    end
  end
  if options.into == nil then return options.type end
  local element = operands.measure("the option 'into' of xpu.map", options.into)
  if options.type and options.type ~= element then
    checks.fail("xpu.map cannot put a result of type %s into %s", tostring(options.type), options.into)
  end
  return options.into
end

local by_count = memoised(function(count) return new_loops("xpu.map", count) end)

--- The array of `f(a[i], b[i], ...)`. Arrays are broadcast, and other operands are passed as they are.
--- A plain table at the end holds the options `type` and `into`.
---@type fun(f: function, ...: any): xpu.Array
elementwise.map = operands.new_mapper(function(f, ...)
  if type(f) ~= "function" then checks.callable("xpu.map", f) end
  local count = select("#", ...)
  local last = count > 0 and select(count, ...)
  if type(last) ~= "table" or getmetatable(last) then return map_afresh("xpu.map", by_count[count], f, ...) end
  local result, given = result_in(last), { ... }
  local own = by_count[count - 1]
  if not result then return nil, select(2, map_afresh("xpu.map", own, f, table.unpack(given, 1, count - 1))) end
  return own.store, own.store(result, f, table.unpack(given, 1, count - 1))
end, true)

-- ---- Operators ----

---@class xpu.Operator
---@field symbol string
---@field highest integer the highest level of operand that it takes
---@field result fun(promoted: string): string
---@field logical? string what it is on booleans
---@field unary? boolean
---@field rounds_once? boolean it is one operation of the processor

local function counted(promoted) return promoted == "bool" and "i64" or promoted end

local INTEGER, FLOAT, COMPLEX = types.INTEGER, types.FLOAT, types.COMPLEX

---@type table<string, xpu.Operator>
local OPERATORS = {
  add = { symbol = "+", highest = COMPLEX, result = counted, rounds_once = true },
  sub = { symbol = "-", highest = COMPLEX, result = counted, rounds_once = true },
  mul = { symbol = "*", highest = COMPLEX, result = counted, rounds_once = true },
  div = { symbol = "/", highest = COMPLEX, result = types.fraction, rounds_once = true },
  pow = { symbol = "^", highest = COMPLEX, result = types.fraction },
  unm = { symbol = "-", highest = COMPLEX, result = counted, unary = true },
  idiv = { symbol = "//", highest = FLOAT, result = counted },
  mod = { symbol = "%", highest = FLOAT, result = counted },
  band = { symbol = "&", highest = INTEGER, result = counted, logical = "a and b" },
  bor = { symbol = "|", highest = INTEGER, result = counted, logical = "a or b" },
  bxor = { symbol = "~", highest = INTEGER, result = counted, logical = "a ~= b" },
  bnot = { symbol = "~", highest = INTEGER, result = counted, logical = "not a", unary = true },
  shl = { symbol = "<<", highest = INTEGER, result = counted },
  shr = { symbol = ">>", highest = INTEGER, result = counted },
}

local function apply(operator, left, right)
  return operator.unary and operator.symbol .. left or ("%s %s %s"):format(left, operator.symbol, right)
end

local function as_number(kind, operand)
  return kinds[kind].level == types.BOOLEAN and ("(%s and 1 or 0)"):format(operand) or operand
end

-- The type of the result, and the expression in `a` and `b` for an element. Nothing if the operator does not apply.
local function define(operator, left, right)
  if not (kinds[left] and kinds[right]) or math.max(kinds[left].level, kinds[right].level) > operator.highest then
    return
  end
  local promoted = types.promote(left, right)
  if promoted == "bool" and operator.logical then return promoted, operator.logical end
  local element = operator.result(promoted)
  local expression = apply(operator, as_number(left, "a"), as_number(right, "b"))
  if operator == OPERATORS.pow and element == "f32" then
    -- In doubles this is good to 44 bits, which is ample for a single, and faster than a power that is good to 53.
    local base = as_number(left, "a")
    local logarithm = ("%s * log(%s)"):format(as_number(right, "b"), base)
    expression = ("%s > 0 and abs(%s) < 200 and exp(%s) or %s"):format(base, logarithm, logarithm, expression)
  end
  if operator == OPERATORS.pow and kinds[left].level < FLOAT and kinds[right].level < COMPLEX then
    -- Lanes would leave each power of 0 to the C library, and integers are often 0.
    local base, exponent = as_number(left, "a"), as_number(right, "b")
    expression = ("%s == 0 and (%s > 0 and 0.0 or %s == 0 and 1.0) or %s"):format(base, exponent, exponent, expression)
  end
  if operator == OPERATORS.bnot and not kinds[element].signed then
    expression = ("a ~ %d"):format((1 << kinds[element].digits) - 1)
  end
  return element, expression
end

-- The compiler needs no `pow` for these exponents, if it sees them as constants.
local SIMPLE_EXPONENTS = { -2, -1, -0.5, 0.5, 1, 1.5, 2, 3, 4 }

local IS_NUMBER = { integer = true, float = true }

local function by_exponent(general, new_loop, base)
  local special = { otherwise = general }
  for _, exponent in ipairs(SIMPLE_EXPONENTS) do
    special[exponent] = new_loop(("$0 = %s ^ %q"):format(base, exponent), true)
  end
  return special
end

-- What applies an operator to these kinds of operand: a routine, a function, or a table of loops by exponent.
local function specialise(name, operator, left, right)
  local operation = ("the operator %s"):format(operator.symbol)
  if left == "struct" or right == "struct" then
    local f = loops.compile(name, ("return function(a, b) return %s end"):format(apply(operator, "a", "b")))
    local own = new_loops(operation, 2)
    local map = operands.new_mapper(function(...) return map_afresh(operation, own, ...) end)
    return function(a, b) return map(f, a, b) end
  end
  local element, expression = define(operator, left, right)
  if not element then
    return function(a, b)
      if operator.unary then checks.fail("%s does not apply to %s", operation, a) end
      checks.fail("%s does not apply to %s and %s", operation, operands.describe(a), operands.describe(b))
    end
  end
  -- A double holds the product of two singles exactly, so fusing it with a sum changes no bit.
  local options = operator == OPERATORS.mul and left == "c64" and right == "c64" and { math = "fused" } or nil
  local function new_loop(statement, unary)
    return loops.new(name, (unary and "local a = $1 " or "local a, b = $1, $2 ") .. statement,
      { operation = operation, launch = "parallel_for", type = element, unary = unary, is_operator = true,
        options = options })
  end
  local general = new_loop("$0 = " .. expression, operator.unary)
  if operator == OPERATORS.pow and kinds[right].scalar then
    return by_exponent(general, new_loop, as_number(left, "a"))
  end
  local number = IS_NUMBER[left] and "a" or IS_NUMBER[right] and "b"
  if number and operator.rounds_once and (element == "f32" or element == "c64") then
    -- The compiler works in single precision, with the same results, if it sees that both operands are singles.
    return operands.by_digits(new_loop(("%s = Single(%s).value $0 = %s"):format(number, number, expression)), general)
  end
  return general
end

for name, operator in pairs(OPERATORS) do
  elementwise["__" .. name] = operands.new_overload(function(...) return specialise(name, operator, ...) end)
end

return elementwise
