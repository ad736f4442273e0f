-- Loops over broadcast operands, and the views and copies that suit arrays to kernels.
--
-- A loop is one Lua statement in which `$0` stands for an element of the result, and `$1`, `$2`, ... for those of
-- the operands. It becomes a kernel for each signature (see src/lua/loops.c) with which it is called.
local operands = require("xpu.core").intrinsics.operands

local loops = {}

-- Chunks whose names start so count as xpu's own, so that no error or warning points into them.
local FOLDER = debug.getinfo(1, "S").source:gsub("loops%.lua$", "")

local function write_kernel(statement, signature, first)
  local parameters, subscripts, elements = {}, {}, {}
  local function rank_at(position) return signature:byte(position) - ("0"):byte() end
  for axis = 1, rank_at(1) do parameters[axis], subscripts[axis] = "i" .. axis, ("[i%d]"):format(axis) end
  for k = 2, #signature do
    local number = first + k - 2
    local name = number == 0 and "result" or "operand" .. number
    parameters[#parameters + 1] = name
    elements[tostring(number)] = name .. table.concat(subscripts, "", 1, rank_at(k))
  end
  return ("return function(%s) %s end"):format(table.concat(parameters, ", "), (statement:gsub("%$(%d+)", elements)))
end

---@param name string a word that labels the function
---@param source string a chunk that returns it
---@return function
function loops.compile(name, source) return assert(load(source, FOLDER .. name, "t", { type = type }))() end

local function kernels_of(name, statement, first)
  return setmetatable({}, {
    __index = function(kernels, signature)
      kernels[signature] = loops.compile(name, write_kernel(statement, signature, first))
      return kernels[signature]
    end,
  })
end

--- A loop that returns its result. It takes the operands, after an array to fill or the type of a new one unless
--- `element` gives that.
---@param operation string names it in errors
---@param name string a word that labels its kernels
---@param statement string
---@param element? string
---@return fun(...: any): xpu.Array
function loops.storing(operation, name, statement, element)
  return operands.new_loop(operation, "parallel_for", kernels_of(name, statement, 0), nil, element)
end

--- A loop that takes the operands and combines what the statement returns. "minloc" and "maxloc" give just indices.
---@param operation string
---@param name string
---@param statement string
---@param op? string by default the sum
---@return fun(...: any): any
function loops.reducing(operation, name, statement, op)
  return operands.new_loop(operation, "parallel_reduce", kernels_of(name, statement, 1), op and { op = op })
end

--- A loop that does not run, but gives the element types of what the statement returns.
---@param operation string
---@param name string
---@param statement string
---@return fun(...: any): ...
function loops.probing(operation, name, statement)
  return operands.new_loop(operation, "result_types", kernels_of(name, statement, 1))
end

--- Copies on the device, whatever the strides, to an array or to a new one of a type.
---@type fun(to: any, from: xpu.Array): xpu.Array
loops.copy = loops.storing("a copy", "copy", "$0 = $1")

--- The elements in row-major order as a vector that starts at 1, which may or may not be a view.
---@param a xpu.Array
---@return xpu.Array
function loops.flatten(a) return operands.as_vector(a) or operands.as_vector(loops.copy(a.type, a)) end

--- An array, or a view of its booleans as 0 and 1.
---@param a xpu.Array
---@param element any its type
---@return xpu.Array
function loops.as_numbers(a, element) return element == "bool" and operands.bits(a) or a end

--- Whether an array's launches run on a few fast threads, as against thousands of slow ones.
---@param a xpu.Array
---@return boolean
function loops.is_on_host(a)
  local backend = a.device.backend
  return backend == "cpu" or backend == "lua"
end

return loops
