-- xpu.dot, norm and axpy, which take an array of any shape as one vector.
local checks = require("xpu.array.checks")
local loops = require("xpu.array.loops")
local types = require("xpu.array.types")

local operands = require("xpu.core").intrinsics.operands
local as_numbers, check_numbers, kinds = loops.as_numbers, checks.numbers, types.kinds
local huge, sqrt = math.huge, math.sqrt

local linear = {}

local sum_products = loops.reducing("xpu.dot", "dot", "return $1 * $2")
local sum_conjugate_products = loops.reducing("xpu.dot", "dot", "return $1:conj() * $2")

-- A double holds the product of two singles exactly, so fusing it with the sum changes no bit.
local function of_singles(statement)
  return loops.new("dot", statement,
    { operation = "xpu.dot", launch = "parallel_reduce", options = { math = "fused" }, same_shape = true })
end
local sum_exact_products = { f32 = of_singles("return $1 * $2"), c64 = of_singles("return $1:conj() * $2") }

-- The sum of the products of the elements, in which those of a complex `x` are conjugated.
linear.dot = loops.by_element("xpu.dot", function(first, second)
  if first == second and sum_exact_products[first] then return sum_exact_products[first] end
  local loop = kinds[first].level == types.COMPLEX and sum_conjugate_products or sum_products
  if kinds[second] and not kinds[second].scalar then return loop end
  return function(_, y) check_numbers("xpu.dot", y) end
end)

local sum_squares = loops.reducing("xpu.norm", "norm", "local x = $1 * $2 return x * x")
local sum_complex_squares = loops.reducing("xpu.norm", "norm", "return ($1 * $2):abs2()")

-- A sum this large has lost nothing that matters to underflow. Scaling by a power of two is exact, and these bring
-- every square of the other sums into range.
local LEAST_SAFE_SUM, UP, DOWN = 2.0 ^ -900, 2.0 ^ 600, 2.0 ^ -600

--- The square root of the sum of the squares, free of overflow and underflow on the way.
---@param x xpu.Array
---@return number
function linear.norm(x, ...)
  local element = check_numbers("xpu.norm", x)
  if ... ~= nil then checks.fail("xpu.norm is the Euclidean norm, and takes one argument") end
  local loop = kinds[element].level == types.COMPLEX and sum_complex_squares or sum_squares
  local sum = loop(x, 1.0)
  local scale = sum == huge and DOWN or sum < LEAST_SAFE_SUM and UP
  if not scale then return sqrt(sum) end
  return sqrt(loop(x, scale)) / scale
end

local add_scaled = loops.storing("xpu.axpy", "axpy", "$0 = $1 * $2 + $0")

--- Adds `alpha * x` to `y`, and returns `y`.
---@param alpha number|xpu.Complex
---@param x xpu.Array
---@param y xpu.Array
---@return xpu.Array
function linear.axpy(alpha, x, y)
  local factor = operands.kinds(alpha)
  if factor ~= "float" and factor ~= "integer" and factor ~= "complex" then
    checks.fail("xpu.axpy needs a number first, but got %s", operands.describe(alpha))
  end
  local first, second = check_numbers("xpu.axpy", x), check_numbers("xpu.axpy", y)
  if not operands.same_shape(x, y) then checks.fail("xpu.axpy needs arrays of one shape, but got %s and %s", x, y) end
  if math.max(kinds[factor].level, kinds[first].level) > kinds[second].level then
    checks.fail("xpu.axpy cannot add %s times %s to %s: the types differ, and astype converts", tostring(alpha), x, y)
  end
  return add_scaled(y, alpha, as_numbers(x, first))
end

return linear
