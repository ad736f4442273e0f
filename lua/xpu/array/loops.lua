-- Loops over broadcast operands, and the views and copies that suit arrays to kernels.
--
-- A loop is one Lua statement in which `$0` stands for an element of the result, and `$1`, `$2`, ... for those of
-- the operands. It becomes a kernel for each signature (see src/lua/loops.c) with which it is called. A loop that
-- reduces or scans gets booleans as 0 and 1, unless its first operand is no array.
local core = require("xpu.core")
local checks = require("xpu.array.checks")
local types = require("xpu.array.types")

local operands = core.intrinsics.operands

local loops = {}

-- Chunks whose names start so count as xpu's own, so that no error or warning points into them.
local FOLDER = debug.getinfo(1, "S").source:gsub("loops%.lua$", "")
local GLOBALS = { type = type, abs = math.abs, exp = math.exp, log = math.log, min = math.min,
  Single = core.struct({ { value = "f32" } }) }

local SPECIAL_SUBSCRIPTS = { S = "[1]", T = "[i2][i1]" }

local ORDINALS = { "first", "second", "third" }

-- Errors show these names. A loop that calls its first operand has the user's function there.
local function name_of(statement, number)
  if number == 0 then return "result" end
  if statement:find("$1(", 1, true) then number = number - 1 end
  return number == 0 and "f" or ORDINALS[number] and ORDINALS[number] .. "_operand" or "operand_" .. number
end

-- `first` is the number of the argument that the signature starts with, and `taken` that of the first parameter.
local function write_kernel(statement, signature, first, taken)
  local forms, band = signature:match("^%d(%S*) ?(%d*)$")
  local parameters, subscripts, elements = {}, {}, {}
  for axis = 1, tonumber(signature:sub(1, 1)) do
    parameters[axis], subscripts[axis] = "i" .. axis, ("[i%d]"):format(axis)
  end
  for number = taken, #forms - 1 + first do
    local name, form = name_of(statement, number), forms:sub(1 + number - first):sub(1, 1)
    parameters[#parameters + 1] = name
    elements[tostring(number)] = name .. (SPECIAL_SUBSCRIPTS[form] or table.concat(subscripts, "", 1, tonumber(form)))
  end
  local body = statement:gsub("%$(%d+)", elements)
  if band ~= "" then
    parameters[1] = "band"
    body = ("for i1 = (band - 1) * %s + 1, min(band * %s, #result) do %s end"):format(band, band, body)
  end
  return ("return function(%s) %s end"):format(table.concat(parameters, ", "), body)
end

---@param name string a word that labels the function
---@param source string a chunk that returns it
---@return function
function loops.compile(name, source) return assert(load(source, FOLDER .. name, "t", GLOBALS))() end

--- Neither the kernels nor what they capture may ever change, since src/lua/shortcut.c looks at them only once.
---@class xpu.LoopDescription
---@field operation string names it in errors
---@field launch string a function of the core; "result_types" only compiles
---@field options? table of the launch. With the op "minloc" or "maxloc", the loop gives just the indices
---@field kernels? function|table<string, function> one, or one for each signature
---@field type? string of the result. A loop that stores or scans without it first takes a type, or an array to fill
---@field same_shape? boolean its arrays are not broadcast
---@field sought? boolean it finds an extreme of booleans, which this one decides. Its result is a boolean, or indices
---@field unary? boolean it ignores all operands but the first
---@field is_operator? boolean it has a type, and runs none of the user's code

--- A function of the operands, which returns the array that it has filled or what it has combined.
---@param name string a word that labels its kernels
---@param statement string
---@param description xpu.LoopDescription
---@return fun(...: any): any, ...
function loops.new(name, statement, description)
  local taken = description.launch == "parallel_for" and 0 or 1
  local first = description.launch == "parallel_scan" and 0 or taken
  description.kernels = setmetatable({}, {
    __index = function(kernels, signature)
      kernels[signature] = loops.compile(name, write_kernel(statement, signature, first, taken))
      return kernels[signature]
    end,
  })
  return operands.new_loop(description)
end

--- A loop for `operands.run` or `operands.over_lines`, whose kernel is unchecked.
---@param operation string
---@param kernel function
---@param launch? string by default "parallel_for"
---@param op? string|string[] of a reduction
---@return any
function loops.of_kernel(operation, kernel, launch, op)
  return operands.new_loop({ operation = operation, launch = launch or "parallel_for", kernels = kernel,
    options = { unchecked = true, name = operation, op = op } })
end

---@param operation string
---@param name string
---@param statement string
---@return fun(...: any): xpu.Array
function loops.storing(operation, name, statement)
  return loops.new(name, statement, { operation = operation, launch = "parallel_for" })
end

--- Its arrays have one shape.
---@param operation string
---@param name string
---@param statement string
---@param op? string by default the sum
---@return fun(...: any): any, ...
function loops.reducing(operation, name, statement, op)
  return loops.new(name, statement,
    { operation = operation, launch = "parallel_reduce", options = op and { op = op }, same_shape = true })
end

--- A function of up to two arguments, the first of which is an array of numbers or booleans. For each element type
--- and kind of second argument, `define` gives the function or loop to call.
---@param operation string
---@param define fun(element: string, second: string): function
---@param highest? integer the highest level of element that will do
---@return function
function loops.by_element(operation, define, highest)
  return operands.new_overload(function(element, second)
    local kind = types.kinds[element]
    if kind and not kind.scalar and kind.level <= (highest or kind.level) then return define(element, second) end
    return function(a) checks.numbers(operation, a, highest) end
  end)
end

--- Copies on the device, whatever the strides, to an array or to a new one of a type.
---@type fun(to: any, from: xpu.Array): xpu.Array
loops.copy = loops.storing("a copy", "copy", "$0 = $1")

--- Running sums through all elements in row-major order, in an array or in a new one of a type.
---@type fun(to: any, from: xpu.Array): xpu.Array
loops.add_up = loops.new("cumsum", "return $1", { operation = "cumsum", launch = "parallel_scan" })

--- The elements in row-major order as a vector that starts at 1, which may or may not be a view.
---@param a xpu.Array
---@return xpu.Array
function loops.flatten(a) return operands.as_vector(a) or operands.as_vector(loops.copy(a.type, a)) end

--- An array, or a view of its booleans as 0 and 1.
---@param a xpu.Array
---@param element any its type
---@return xpu.Array
function loops.as_numbers(a, element) return element == "bool" and operands.bits(a) or a end

return loops
