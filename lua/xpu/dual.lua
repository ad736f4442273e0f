-- Dual numbers, for the host and for kernels: `f(xpu.dual(x, 1)).slope` is the derivative of f at x.
-- Either operand of an operator may be a plain number. `<` and `<=` compare values alone, so that
-- code which branches on its argument, `math.min` and `math.max` included, is differentiated piecewise.
local core = require("xpu.core")

local special, fail = core.math, core.intrinsics.fail

---@class xpu.Dual
local Dual = {}
Dual.__index = Dual
Dual.__number = true -- to reductions

---@return xpu.Dual
local function new(value, slope) return setmetatable({ value = value, slope = slope }, Dual) end

-- Whether an operand is a number and not a dual one, which are all that it may be.
local function is_constant(x)
  if type(x) == "number" then return true end
  if type(x) ~= "table" or not x.slope then fail(("cannot combine a dual number with a %s value"):format(type(x))) end
  return false
end

local function value_of(x) return is_constant(x) and x or x.value end

function Dual.__add(a, b)
  if is_constant(a) then return new(a + b.value, b.slope) end
  if is_constant(b) then return new(a.value + b, a.slope) end
  return new(a.value + b.value, a.slope + b.slope)
end

function Dual.__sub(a, b) return a + (is_constant(b) and -b or new(-b.value, -b.slope)) end

function Dual.__unm(x) return new(-x.value, -x.slope) end

function Dual.__mul(a, b)
  if is_constant(a) then return new(a * b.value, a * b.slope) end
  if type(b) == "table" and (getmetatable(b) or Dual) ~= Dual then return b * a end -- a vector, which scales itself
  if is_constant(b) then return new(a.value * b, a.slope * b) end
  return new(a.value * b.value, a.slope * b.value + a.value * b.slope)
end

function Dual.__div(a, b)
  if is_constant(b) then return new(a.value / b, a.slope / b) end
  local quotient = value_of(a) / b.value
  return new(quotient, ((is_constant(a) and 0.0 or a.slope) - quotient * b.slope) / b.value)
end

-- Each term is left out where it is zero, since its formula may be NaN there, as for 0^0 or (-1)^dual(2).
function Dual.__pow(a, b)
  local base, exponent = value_of(a), value_of(b)
  local power, slope = base ^ exponent, 0.0
  if not is_constant(a) and exponent ~= 0 and a.slope ~= 0 then slope = exponent * base ^ (exponent - 1) * a.slope end
  if not is_constant(b) and power ~= 0 and b.slope ~= 0 then slope = slope + power * math.log(base) * b.slope end
  return new(power, slope)
end

function Dual.__eq(a, b) return a.value == b.value and a.slope == b.slope end
function Dual.__lt(a, b) return value_of(a) < value_of(b) end
function Dual.__le(a, b) return value_of(a) <= value_of(b) end

function Dual.__tostring(x) return ("dual(%s, %s)"):format(x.value, x.slope) end

--- The method that applies `f`, whose derivative at x is `derivative(x, f(x))`.
---@return fun(self: xpu.Dual): xpu.Dual
local function chain(f, derivative)
  return function(self)
    local value = f(self.value)
    return new(value, derivative(self.value, value) * self.slope)
  end
end

Dual.abs = chain(math.abs, function(x) return x < 0 and -1.0 or 1.0 end)
Dual.sqrt = chain(math.sqrt, function(_, y) return 0.5 / y end)
Dual.cbrt = chain(special.cbrt, function(_, y) return 1 / (3 * y * y) end)
Dual.exp = chain(math.exp, function(_, y) return y end)
Dual.expm1 = chain(special.expm1, function(x) return math.exp(x) end)
Dual.log = chain(math.log, function(x) return 1 / x end)
Dual.log1p = chain(special.log1p, function(x) return 1 / (1 + x) end)
Dual.sin = chain(math.sin, function(x) return math.cos(x) end)
Dual.cos = chain(math.cos, function(x) return -math.sin(x) end)
Dual.tan = chain(math.tan, function(_, y) return 1 + y * y end)
Dual.asin = chain(math.asin, function(x) return 1 / math.sqrt((1 - x) * (1 + x)) end)
Dual.acos = chain(math.acos, function(x) return -1 / math.sqrt((1 - x) * (1 + x)) end)
Dual.atan = chain(math.atan, function(x) return 1 / (1 + x * x) end)
Dual.sinh = chain(special.sinh, function(x) return special.cosh(x) end)
Dual.cosh = chain(special.cosh, function(x) return special.sinh(x) end)
Dual.tanh = chain(special.tanh, function(x) return 1 / special.cosh(x) ^ 2 end)
Dual.erf = chain(special.erf, function(x) return 2 / math.sqrt(math.pi) * math.exp(-x * x) end)

--- A value with its derivative, which is 0 by default.
---@param value number
---@param slope? number
---@return xpu.Dual
return function(value, slope)
  if type(value) ~= "number" or slope ~= nil and type(slope) ~= "number" then
    fail("xpu.dual takes one or two numbers")
  end
  return new(value + 0.0, (slope or 0) + 0.0)
end
