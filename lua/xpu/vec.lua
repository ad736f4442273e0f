-- Small vectors of any dimension, for the host and for kernels. A vector is a list with a metatable, so
-- `v[k]`, `#v` and `ipairs` work, and `x`, `y`, `z` and `w` name the first four components.
-- Operators work component by component and give new vectors; a scalar on either side is repeated.
local fail = require("xpu.core").intrinsics.fail

---@class xpu.Vec
local Vec = {}

local meta = {}

-- Not a table, because a kernel reads a table's numbers at each launch and would pick components at run time.
local function position_of(key)
  return key == "x" and 1 or key == "y" and 2 or key == "z" and 3 or key == "w" and 4
end

-- Numbers, and objects that may behave like them.
local function check_scalar(value, role)
  local kind = type(value)
  if kind ~= "number" and kind ~= "userdata" and not (kind == "table" and getmetatable(value)) then
    fail(("a %s value cannot %s a vector"):format(kind, role))
  end
end

--- A vector of the given components.
---@param ... number
---@return xpu.Vec
local function vec(...)
  if select("#", ...) == 0 then fail("a vector needs at least one component") end
  for k = 1, select("#", ...) do check_scalar((select(k, ...)), "be a component of") end
  return setmetatable({ ... }, meta)
end

function meta.__index(v, key)
  if type(key) ~= "string" then return nil end
  local position = position_of(key)
  if position then return v[position] end
  return Vec[key]
end

function meta.__newindex(v, key, value)
  local position = type(key) == "string" and position_of(key)
  if not position or position > #v then return fail("the vector has no such component") end
  v[position] = value
end

local function is_vec(value) return type(value) == "table" and getmetatable(value) == meta end

local function is_list(value) return type(value) == "table" or type(value) == "userdata" end

local function check_dimensions(a, b)
  if not is_list(a) or not is_list(b) then fail(("expected vectors, got a %s and a %s"):format(type(a), type(b))) end
  if #a ~= #b then fail(("the vectors have different dimensions, %d and %d"):format(#a, #b)) end
end

--- The components, as separate values.
---@return number ...
function Vec:unpack() return table.unpack(self) end

---@return xpu.Vec
function Vec:clone() return setmetatable({ table.unpack(self) }, meta) end

--- The vector of `f(component)`.
---@param f fun(component: number): number
---@return xpu.Vec
function Vec:map(f)
  local result = self:clone()
  for k = 1, #result do result[k] = f(self[k]) end
  return result
end

local function operator(f)
  return function(a, b)
    check_scalar(a, "be combined with")
    check_scalar(b, "be combined with")
    if not is_vec(b) then return a:map(function(component) return f(component, b) end) end
    if not is_vec(a) then return b:map(function(component) return f(a, component) end) end
    check_dimensions(a, b)
    local result = a:clone()
    for k = 1, #result do result[k] = f(a[k], b[k]) end
    return result
  end
end

meta.__add = operator(function(a, b) return a + b end)
meta.__sub = operator(function(a, b) return a - b end)
meta.__mul = operator(function(a, b) return a * b end)
meta.__div = operator(function(a, b) return a / b end)
meta.__idiv = operator(function(a, b) return a // b end)
meta.__mod = operator(function(a, b) return a % b end)
meta.__pow = operator(function(a, b) return a ^ b end)

function meta.__unm(v)
  return v:map(function(component) return -component end)
end

function meta.__eq(a, b)
  if not (is_vec(a) and is_vec(b)) or #a ~= #b then return false end
  for k = 1, #a do
    if a[k] ~= b[k] then return false end
  end
  return true
end

function meta.__tostring(v) return ("vec(%s)"):format(table.concat(v:map(tostring), ", ")) end

---@return number
function Vec:sum()
  local sum = self[1]
  for k = 2, #self do sum = sum + self[k] end
  return sum
end

---@param other xpu.Vec
---@return number
function Vec:dot(other)
  check_dimensions(self, other)
  local sum = self[1] * other[1]
  for k = 2, #self do sum = sum + self[k] * other[k] end
  return sum
end

--- The cross product in three dimensions.
---@param other xpu.Vec
---@return xpu.Vec
function Vec:cross(other)
  if not is_list(other) or #self ~= 3 or #other ~= 3 then
    fail("a cross product needs two vectors of three dimensions")
  end
  return vec(
    self[2] * other[3] - self[3] * other[2],
    self[3] * other[1] - self[1] * other[3],
    self[1] * other[2] - self[2] * other[1]
  )
end

--- The square of the length.
---@return number
function Vec:norm2() return self:dot(self) end

--- The Euclidean length.
---@return number
function Vec:norm()
  local square = self:norm2() --[[@as number|xpu.Dual]]
  if type(square) == "number" then return math.sqrt(square) end
  return square:sqrt() --[[@as number]]
end

--- The vector of length 1 in the same direction.
---@return xpu.Vec
function Vec:unit() return self / self:norm() end

return vec
