-- Complex numbers: the methods of the element type "c128", for the host and for kernels.
-- Values are immutable. Either operand of an operator may be a real number. Branch cuts follow C's.
local core = require("xpu.core")

local abs, atan, cos, exp, log, sin, sqrt = math.abs, math.atan, math.cos, math.exp, math.log, math.sin, math.sqrt
local copysign, cosh, hypot, sinh = core.math.copysign, core.math.cosh, core.math.hypot, core.math.sinh
local fail = core.intrinsics.fail

---@class xpu.Complex
local Complex = {}
Complex.__number = true -- to reductions

local c128

---@return xpu.Complex
local function new(re, im) return c128({ re = re, im = im }) end

-- Whether an operand is a real number and not a complex one, which are all that it may be.
local function is_real(z)
  local kind = type(z)
  if kind == "number" then return true end
  if kind ~= "userdata" and not (kind == "table" and z.re and z.im) then
    fail(("cannot combine a complex number with a %s value"):format(kind))
  end
  return false
end

-- A real operand has no imaginary part to compute with: 0 * inf would be NaN, and 0 + -0 loses a sign.

function Complex.__add(a, b)
  if is_real(a) then return new(a + b.re, b.im) end
  if is_real(b) then return new(a.re + b, a.im) end
  return new(a.re + b.re, a.im + b.im)
end

function Complex.__sub(a, b)
  if is_real(a) then return new(a - b.re, -b.im) end
  if is_real(b) then return new(a.re - b, a.im) end
  return new(a.re - b.re, a.im - b.im)
end

function Complex.__mul(a, b)
  if is_real(a) then return new(a * b.re, a * b.im) end
  if is_real(b) then return new(a.re * b, a.im * b) end
  return new(a.re * b.re - a.im * b.im, a.re * b.im + a.im * b.re)
end

-- Smith's method, which never squares the divisor.
local function divide(re, im, by)
  if abs(by.re) >= abs(by.im) then
    local ratio = by.im / by.re
    local scale = by.re + by.im * ratio
    if by.re == 0 then return new(re / by.re, im / by.re) end
    return new((re + im * ratio) / scale, (im - re * ratio) / scale)
  end
  local ratio = by.re / by.im
  local scale = by.re * ratio + by.im
  return new((re * ratio + im) / scale, (im * ratio - re) / scale)
end

function Complex.__div(a, b)
  if is_real(a) then return divide(a, 0.0, b) end
  if is_real(b) then return new(a.re / b, a.im / b) end
  return divide(a.re, a.im, b)
end

function Complex.__unm(z) return new(-z.re, -z.im) end

-- By repeated squaring, so that small powers of small integers are exact.
local function whole_power(z, exponent)
  local power, left = new(1.0, 0.0), math.floor(abs(exponent))
  while left > 0 do
    if left & 1 == 1 then power = power * z end
    z, left = z * z, left >> 1
  end
  if exponent < 0 then return 1.0 / power end
  return power
end

function Complex.__pow(base, exponent)
  local z = is_real(base) and new(base, 0.0) or base
  if exponent == 2 then return z * z end
  local w = is_real(exponent) and new(exponent, 0.0) or exponent
  if w.im == 0 and abs(w.re) <= 100 and w.re % 1 == 0 then return whole_power(z, w.re) end
  if z.re == 0 and z.im == 0 and w.re > 0 then return new(0.0, 0.0) end
  return (exponent * z:log()):exp()
end

-- Lua asks only when both sides are objects: `z == 1` is always false.
function Complex.__eq(a, b) return a.re == b.re and a.im == b.im end

function Complex.__tostring(z) return ("%s%s%si"):format(z.re, copysign(1, z.im) < 0 and "" or "+", z.im) end

--- The modulus, free of overflow and underflow on the way.
---@return number
function Complex:abs() return hypot(self.re, self.im) end

--- The square of the modulus.
---@return number
function Complex:abs2() return self.re * self.re + self.im * self.im end

--- The angle, from -pi to pi.
---@return number
function Complex:arg() return atan(self.im, self.re) end

---@return number modulus, number angle
function Complex:polar() return self:abs(), self:arg() end

---@return xpu.Complex
function Complex:conj() return new(self.re, -self.im) end

---@return xpu.Complex
function Complex:exp()
  local modulus = exp(self.re)
  return new(modulus * cos(self.im), self.im == 0 and self.im or modulus * sin(self.im))
end

---@return xpu.Complex
function Complex:log() return new(log(self:abs()), self:arg()) end

--- The root with a real part that is not negative.
---@return xpu.Complex
function Complex:sqrt()
  local re, im = self.re, self.im
  if re == 0 and im == 0 then return new(0.0, im) end
  -- Scaling by an even power of two is exact, and keeps the sum clear of both ends of the range.
  local scale = math.max(abs(re), abs(im)) > 1 and 0.5 or 2.0 ^ 30
  local x, y = re * scale * scale, im * scale * scale
  local larger = sqrt(0.5 * (abs(x) + hypot(x, y))) / scale
  local smaller = abs(im) / (2 * larger)
  if re >= 0 then return new(larger, copysign(smaller, im)) end
  return new(smaller, copysign(larger, im))
end

---@return xpu.Complex
function Complex:sin() return new(sin(self.re) * cosh(self.im), cos(self.re) * sinh(self.im)) end

---@return xpu.Complex
function Complex:cos() return new(cos(self.re) * cosh(self.im), -sin(self.re) * sinh(self.im)) end

c128 = core.intrinsics.complex(Complex)

local complex = { i = new(0.0, 1.0) }

---@param modulus number
---@param angle number
---@return xpu.Complex
function complex.polar(modulus, angle)
  if type(modulus) ~= "number" or type(angle) ~= "number" then fail("xpu.complex.polar takes two real numbers") end
  return new(modulus * cos(angle), modulus * sin(angle))
end

return setmetatable(complex --[[@as table]], {
  __call = function(_, re, im)
    if type(re) ~= "number" or im ~= nil and type(im) ~= "number" then
      fail("xpu.complex takes one or two real numbers")
    end
    return new(re, im or 0.0)
  end,
})
