-- Loops over broadcast operands, and the checks that every part of the array library shares.
--
-- A loop is one Lua statement in which `$0` stands for an element of the result, and `$1`, `$2`, ... for those of
-- the operands. It becomes a kernel for each signature (see src/lua/broadcast.c) with which it is run.
local core = require("xpu.core")
local types = require("xpu.array.types")

local operands, parallel_for, parallel_reduce = core.intrinsics.operands, core.parallel_for, core.parallel_reduce
local align, measure, kinds = operands.align, operands.measure, types.kinds

local loops = {}

-- Chunks whose names start so count as xpu's own, so that no error or warning points into them.
local FOLDER = debug.getinfo(1, "S").source:gsub("loops%.lua$", "")
local OWN_LINE = "[^\n]-/array/[%w_]+:%d+"

local function write_kernel(statement, signature)
  local rank = tonumber(signature:sub(1, 1)) --[[@as integer]]
  local parameters, subscripts, elements = {}, {}, {}
  for axis = 1, rank do parameters[axis], subscripts[axis] = "i" .. axis, ("[i%d]"):format(axis) end
  local depths = { a = rank, c = rank - 1, s = 0 }
  for k = 0, #signature - 2 do
    local name = k == 0 and "result" or "operand" .. k
    parameters[#parameters + 1] = name
    elements[tostring(k)] = name .. table.concat(subscripts, "", 1, depths[signature:sub(k + 2, k + 2)])
  end
  return ("return function(%s) %s end"):format(table.concat(parameters, ", "), (statement:gsub("%$(%d+)", elements)))
end

---@param name string a word that labels the function
---@param source string a chunk that returns it
---@return function
function loops.compile(name, source) return assert(load(source, FOLDER .. name, "t", {}))() end

---@alias xpu.Loop table<string, function> a kernel for each signature

---@param name string a word that labels its kernels
---@param statement string
---@return xpu.Loop
function loops.new(name, statement)
  return setmetatable({}, {
    __index = function(loop, signature)
      loop[signature] = loops.compile(name, write_kernel(statement, signature))
      return loop[signature]
    end,
  })
end

--- Raises an error at the user's line. Arrays and other values that are not strings or numbers are described.
---@param format string
---@param ... any
function loops.fail(format, ...)
  local values = table.pack(...)
  for k = 1, values.n do
    if type(values[k]) ~= "string" then values[k] = operands.describe(values[k]) end
  end
  operands.raise(format:format(table.unpack(values, 1, values.n)))
end

--- Raises a launch's error again, at the user's line if it named none of theirs.
---@param operation string
---@param message any
function loops.pass_on(operation, message)
  if type(message) ~= "string" then error(message, 0) end
  message = message:gsub("\n\tin '[^\n]*', called at " .. OWN_LINE, "")
  local cause = message:match("^" .. OWN_LINE .. ": (.*)")
  if cause then loops.fail("%s: %s", operation, cause) end
  error(message, 0)
end

--- Runs a loop that stores, and returns its result. `operation` names it in errors, `result` is an array or the
--- type of a new one, and the operands follow.
---@type fun(operation: string, loop: xpu.Loop, result: any, ...: any): xpu.Array
loops.run = operands.new_runner(parallel_for, loops.pass_on)

local function combine(loop, op, _, signature, range, ...)
  return parallel_reduce(op and { range, op = op } or range, loop[signature], ...)
end

--- Combines what a loop returns.
---@param operation string names it in errors
---@param loop xpu.Loop
---@param op? string by default the sum
---@param ... any the operands
---@return any
function loops.reduce(operation, loop, op, ...) return combine(loop, op, align(operation, nil, ...)) end

local COPY = loops.new("copy", "$0 = $1")

--- Copies on the device, whatever the strides.
---@param to any an array, or the type of a new one
---@param from xpu.Array
---@return xpu.Array
function loops.copy(to, from) return loops.run("a copy", COPY, to, from) end

--- The elements in row-major order as a vector that starts at 1, which may or may not be a view.
---@param a xpu.Array
---@return xpu.Array
function loops.flatten(a) return operands.as_vector(a) or operands.as_vector(loops.copy(a.type, a)) end

--- An array, or a view of its booleans as 0 and 1.
---@param a xpu.Array
---@param element any its type
---@return xpu.Array
function loops.as_numbers(a, element) return element == "bool" and operands.bits(a) or a end

--- Checks for an array of numbers or booleans.
---@param operation string
---@param a any
---@param highest? integer the highest level of element that will do
---@return string type, integer rank, integer size
function loops.check_numbers(operation, a, highest)
  local element, rank, size = measure(operation, a)
  local kind = kinds[element]
  if not kind then loops.fail("%s needs numbers, but got %s; pick a field with :field(name)", operation, a) end
  if highest and kind.level > highest then
    loops.fail("%s needs real numbers, but got %s; use xpu.map or :field(\"re\") first", operation, a)
  end
  return element, rank, size
end

---@param operation string
---@param f any
function loops.check_function(operation, f)
  local kind = operands.kinds(f)
  if kind ~= "function" and kind ~= "table" and kind ~= "userdata" then
    loops.fail("%s needs a function, but got %s", operation, operands.describe(f))
  end
end

--- Whether an array's launches run on a few fast threads, as against thousands of slow ones.
---@param a xpu.Array
---@return boolean
function loops.is_on_host(a)
  local backend = a.device.backend
  return backend == "cpu" or backend == "lua"
end

return loops
