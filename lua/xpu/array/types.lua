-- Type promotion: the type of a result is the first in one list that holds every operand.
local types = {}

local BOOLEAN, INTEGER, FLOAT, COMPLEX = 1, 2, 3, 4

---@class xpu.Kind
---@field name string
---@field level integer
---@field digits integer the binary digits that it holds
---@field signed? boolean
---@field scalar? boolean

--- "i64" counts as 53 digits so that "f64" may stand in for it, as floats do for integers in Lua.
---@type xpu.Kind[]
local ORDER = {
  { name = "bool", level = BOOLEAN, digits = 1 },
  { name = "u8", level = INTEGER, digits = 8 },
  { name = "i8", level = INTEGER, digits = 7, signed = true },
  { name = "u16", level = INTEGER, digits = 16 },
  { name = "i16", level = INTEGER, digits = 15, signed = true },
  { name = "u32", level = INTEGER, digits = 32 },
  { name = "i32", level = INTEGER, digits = 31, signed = true },
  { name = "i64", level = INTEGER, digits = 53, signed = true },
  { name = "f32", level = FLOAT, digits = 24, signed = true },
  { name = "f64", level = FLOAT, digits = 53, signed = true },
  { name = "c64", level = COMPLEX, digits = 24, signed = true },
  { name = "c128", level = COMPLEX, digits = 53, signed = true },
}

--- The numeric element types and Lua's own numbers, by the names that `operands.kinds` gives them.
---@type table<any, xpu.Kind>
types.kinds = {
  boolean = { name = "boolean", level = BOOLEAN, digits = 0, scalar = true },
  integer = { name = "integer", level = INTEGER, digits = 0, scalar = true },
  float = { name = "float", level = FLOAT, digits = 0, scalar = true },
  complex = { name = "complex", level = COMPLEX, digits = 0, scalar = true },
}
for _, kind in ipairs(ORDER) do types.kinds[kind.name] = kind end

types.BOOLEAN, types.INTEGER, types.FLOAT, types.COMPLEX = BOOLEAN, INTEGER, FLOAT, COMPLEX

local WIDEST = { "bool", "i64", "f64", "c128" }

--- A scalar has no width of its own. One that lifts booleans or integers to a higher level gives its widest type.
---@param a string a kind
---@param b string a kind; one of the two is an element type
---@return string
function types.promote(a, b)
  if a == b then return a end
  local x, y = types.kinds[a], types.kinds[b]
  if x.scalar then x, y = y, x end
  if y.scalar and y.level > x.level and x.level < FLOAT then return WIDEST[y.level] end
  for _, kind in ipairs(ORDER) do
    if kind.level >= math.max(x.level, y.level) and kind.digits >= math.max(x.digits, y.digits)
      and (kind.signed or not (x.signed or y.signed)) then
      return kind.name
    end
  end
  error("no type holds " .. a .. " and " .. b)
end

--- The type in which values of this one are added and multiplied.
---@param name string
---@return string
function types.accumulator(name) return WIDEST[math.max(types.kinds[name].level, INTEGER)] end

--- The type of a sum or a product: integers widen, and floats keep their width.
---@param name string
---@return string
function types.total(name) return types.kinds[name].level < FLOAT and "i64" or name end

--- The type of a quotient or a mean.
---@param name string
---@return string
function types.fraction(name) return types.kinds[name].level < FLOAT and "f64" or name end

--- The type of a distance.
---@param name string
---@return string
function types.magnitude(name) return types.kinds[name].digits == types.kinds.f32.digits and "f32" or "f64" end

return types
