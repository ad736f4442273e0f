-- xpu.matmul goes to the device's BLAS where it has one that takes the type, and else to a kernel.
local core = require("xpu.core")
local checks = require("xpu.array.checks")
local loops = require("xpu.array.loops")
local types = require("xpu.array.types")

local operands = core.intrinsics.operands
local as_numbers, check_numbers, multiply_by_blas, min = loops.as_numbers, checks.numbers, operands.multiply, math.min

local sum_products = loops.reducing("xpu.matmul", "dot", "return $1 * $2")

-- On a CPU, tiles gain nothing where an extent is less than this, unless they serve to turn a transpose.
local THIN <const> = 8

-- Three tiles fit in 32 KiB, the least shared memory that a GPU has.
local function tile_for(element) return element == "c128" and 16 or 32 end

-- A team keeps a tile of the result, and brings in a tile of each factor at a time. Tiles at the edges are cut short.
local function multiply_tile(team, row, column, result, a, b, element)
  local tile = tile_for(element)
  local function new_tile() return team:shared(tile, tile, element) end
  local left, right, sums = new_tile(), new_tile(), new_tile()
  local top, side = (row - 1) * tile, (column - 1) * tile
  local height, width = min(tile, #a - top), min(tile, #b[1] - side)
  for start = 0, #b - 1, tile do
    local depth = min(tile, #b - start)
    team:parallel_for({ height, depth }, function(i, k) left[i][k] = a[top + i][start + k] end)
    team:parallel_for({ depth, width }, function(k, j) right[k][j] = b[start + k][side + j] end)
    team:parallel_for({ height, width }, function(i, j)
      local sum = sums[i][j]
      for k = 1, depth do sum = sum + left[i][k] * right[k][j] end
      sums[i][j] = sum
    end)
  end
  team:parallel_for({ height, width }, function(i, j) result[top + i][side + j] = sums[i][j] end)
end

-- A view that starts at 1, in which a vector is a row.
local function as_matrix(a)
  local shape = a.shape
  return #shape == 1 and a:reshape(1, shape[1]) or a:slice()
end

local function multiply_element(i, j, result, a, b, sum)
  local row = a[i]
  for k = 1, #b do sum = sum + row[k] * b[k][j] end
  result[i][j] = sum
end

local function multiply_row(i, result, a, b, sum)
  local row = a[i]
  for k = 1, #b do sum = sum + row[k] * b[k] end
  result[i] = sum
end

local function multiply_by_kernel(result, a, b)
  local element, is_on_host = types.accumulator(result.type), operands.is_on_host(result)
  local zero = element == "c128" and require("xpu.complex")(0, 0) or element == "f64" and 0.0 or 0
  a, b = as_numbers(a, a.type):slice(), as_numbers(b, b.type):slice()
  if #b.shape == 1 and is_on_host and not operands.is_transposed(a) then
    return core.parallel_for({ #a, unchecked = true, name = "matmul" }, multiply_row, result:slice(), a, b, zero)
  elseif #b.shape == 1 then
    a, b = b, a:transpose()
  end
  result, a = as_matrix(result), as_matrix(a)
  local rows, columns, tile = #result, #result[1], tile_for(element)
  local is_thin = columns < THIN or min(rows, #b) < THIN and not operands.is_transposed(b)
  if is_on_host and is_thin then
    core.parallel_for({ rows, columns, unchecked = true, name = "matmul" }, multiply_element, result, a, b, zero)
  else
    core.parallel_teams({ (rows - 1) // tile + 1, (columns - 1) // tile + 1, unchecked = true, name = "matmul" },
      multiply_tile, result, a, b, element)
  end
end

local function as_factor(a, own, element)
  if own == element and operands.suits_blas(a) then return a end
  return loops.copy(element, as_numbers(a, own))
end

local function new_product(a, b, element, a_rank, b_rank)
  if a_rank == 1 then return operands.empty(a, element, b.bounds[2]) end
  if b_rank == 1 then return operands.empty(a, element, a.bounds[1]) end
  return operands.empty(a, element, a.bounds[1], b.bounds[2])
end

local function check_factors(a, b)
  local a_type, a_rank, a_size = check_numbers("xpu.matmul", a)
  local b_type, b_rank, b_size = check_numbers("xpu.matmul", b)
  operands.together("xpu.matmul", a, b)
  if a_rank > 2 or b_rank > 2 then checks.fail("xpu.matmul needs matrices or vectors, but got %s and %s", a, b) end
  local depth = a.shape[a_rank]
  if depth ~= #b then
    checks.fail("xpu.matmul cannot multiply %s by %s: the inner extents %s and %s differ", a, b, depth, #b)
  end
  return a_type, a_rank, b_type, b_rank, a_size == 0 or b_size == 0
end

local function multiply(a, b)
  local a_type, a_rank, b_type, b_rank, is_empty = check_factors(a, b)
  if a_rank == 1 and b_rank == 1 then return sum_products(as_numbers(a, a_type), as_numbers(b, b_type)) end
  local element = types.total(types.promote(a_type, b_type))
  local result = element ~= "i64" and multiply_by_blas(as_factor(a, a_type, element), as_factor(b, b_type, element))
  if result then return result end
  result = new_product(a, b, element, a_rank, b_rank)
  if is_empty then return result:fill(0) end
  multiply_by_kernel(result, a, b)
  return result
end

--- The matrix product. A vector counts as a row on the left and as a column on the right; two give a number.
---@param a xpu.Array
---@param b xpu.Array
---@param into? nil
---@return any
local function matmul(a, b, into)
  if into ~= nil then checks.fail("xpu.matmul takes two arrays, and returns a new one") end
  return multiply_by_blas(a, b) or multiply(a, b)
end

return { matmul = matmul }
