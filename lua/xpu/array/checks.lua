-- The checks of arguments that all parts of the library share, and errors that name the user's line.
local types = require("xpu.array.types")

local operands = require("xpu.core").intrinsics.operands
local measure, kinds = operands.measure, types.kinds

local checks = {}

--- Raises an error at the user's line. Values that are not strings are described.
---@param format string
---@param ... any
function checks.fail(format, ...)
  local values = table.pack(...)
  for k = 1, values.n do
    if type(values[k]) ~= "string" then values[k] = operands.describe(values[k]) end
  end
  operands.raise(format:format(table.unpack(values, 1, values.n)))
end

local ROOT = debug.getinfo(1, "S").source:match("^@?(.-)array/checks%.lua$") or ""

-- Whether a file that a message names is the library's. Lua puts dots for the start of a long name.
local function is_own(file)
  local within, shown = file:match("/(array/[%w_.]+)$") or file:match("/(vegas[%w_/]*%.lua)$"), file:gsub("^%.%.%.", "")
  return within and (ROOT .. within):sub(-#shown) == shown
end

local function drop_if_own(file) return is_own(file) and "" end

--- Raises a launch's error again, without the library's lines, and at the user's if it named none of theirs.
--- It leaves out the option `independent`, which the library does not take.
---@param operation string
---@param message any
function checks.pass_on(operation, message)
  if type(message) ~= "string" then error(message, 0) end
  message = message:gsub("\n\tin '[^\n]*', called at ([^\n]*):%d+", drop_if_own)
    :gsub(", called from ([^\n]-):%d+", drop_if_own):gsub(" %(([^\n()]-):%d+%)", drop_if_own)
    :gsub("use xpu%.atomic, or set independent = true[^\n]*", "or use xpu.atomic")
    :gsub("(or use xpu%.atomic); independent = true[^\n]- right", "%1")
  local file, cause = message:match("^([^\n]-):%d+: (.*)")
  if not (file and is_own(file)) then error(message, 0) end
  -- The report of a race gives bare numbers for other lines of the same file.
  if cause:find("^possible race: ") then cause = cause:gsub(" %(line %d+%)", ""):gsub(", called from line %d+", "") end
  checks.fail("%s: %s", operation, cause)
end

local function results_of(operation, ok, ...)
  if not ok then checks.pass_on(operation, ...) end
  return ...
end

--- Calls a function that runs the user's code, and passes any error on.
---@param operation string
---@param f any
---@param ... any
---@return any ...
function checks.call(operation, f, ...) return results_of(operation, pcall(f, ...)) end

--- Checks for an array of numbers or booleans.
---@param operation string
---@param a any
---@param highest? integer the highest level of element that will do
---@return string type, integer rank, integer size, integer first
function checks.numbers(operation, a, highest)
  local element, rank, size, first = measure(operation, a)
  local kind = kinds[element]
  if not kind then checks.fail("%s needs numbers, but got %s; pick a field with :field(name)", operation, a) end
  if highest and kind.level > highest then
    checks.fail("%s needs real numbers, but got %s; use xpu.map or :field(\"re\") first", operation, a)
  end
  return element, rank, size, first
end

---@param operation string
---@param f any
function checks.callable(operation, f)
  local kind = type(f)
  if kind ~= "function" and kind ~= "table" and (kind ~= "userdata" or operands.kinds(f) ~= "other") then
    checks.fail("%s needs a function, but got %s", operation, operands.describe(f))
  end
end

return checks
