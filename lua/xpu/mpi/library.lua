-- xpu's library for distributed arrays: src/lua/library.c calls these instead of the usual functions when an
-- argument is one. Each applies the usual function to this rank's rows. What is not here is refused.
local xpu = require("xpu")
local intrinsics = require("xpu.core").intrinsics
local array = require("xpu.mpi.array")
local elementwise = require("xpu.array.elementwise")
local allreduce = require("xpu.mpi.reduce").all

local operands = intrinsics.operands

local library = { save = require("xpu.mpi.files").save }

local function refuse(name)
  operands.raise(("%s cannot take a distributed array: use a:part() for this rank's rows, or a:gather()"):format(name))
end

-- The storage of the first distributed operand, and the operands with each such one replaced by this rank's rows.
-- An array that is broadcast must lack the distributed axis, which no other operand can stand in for.
local function localize(...)
  local list, storage, rank = table.pack(...), nil, nil
  for k = 1, list.n do
    if not storage and array.open(list[k]) then storage, rank = array.open(list[k]), #list[k].shape end
  end
  ---@cast storage xpu.mpi.Storage
  for k = 1, list.n do
    local operand, part = list[k], array.aligned_part(storage, list[k])
    if part and #part.shape ~= rank or not part and intrinsics.split.is_array(operand) and #operand.shape >= rank then
      operands.raise(("%s does not match the rows of a distributed array with %d dimensions"):format(
        operands.describe(operand), rank))
    end
    list[k] = part or operand
  end
  return storage, table.unpack(list, 1, list.n)
end

local function apply(f, storage, ...)
  local part <close> = f(...)
  return array.holding(storage, part)
end

for name, f in pairs(elementwise) do
  library[name] = function(...) return apply(f, localize(...)) end
end

function library.map(f, ...)
  local list = table.pack(...)
  local options = list[list.n]
  if type(options) ~= "table" or getmetatable(options) or options.into == nil then
    return apply(elementwise.map, localize(f, ...))
  end
  local parts, own_options = table.pack(localize(options.into, table.unpack(list, 1, list.n - 1))), {}
  for name, value in pairs(options) do own_options[name] = value end
  own_options.into = parts[2]
  parts[parts.n + 1] = own_options
  elementwise.map(f, table.unpack(parts, 3, parts.n + 1))
  return options.into
end

for _, name in ipairs({ "sum", "prod", "min", "max" }) do
  ---@param whole any
  library[name] = function(whole, axis)
    if axis ~= nil then refuse(name .. " along an axis") end
    local part = whole:part()
    if part.size == 0 and whole.size > 0 then return allreduce(nil, name) end
    return allreduce(part[name](part), name)
  end
end

function library.mean(whole, axis)
  if axis ~= nil then refuse("mean along an axis") end
  local part = whole:part()
  return allreduce(part.size > 0 and part:mean() * part.size or nil) / whole.size
end

function library.dot(x, y)
  local _, own_x, own_y = localize(x, y)
  return allreduce(xpu.dot(own_x, own_y))
end

function library.norm(...) return allreduce(xpu.norm(select(2, localize(...))), xpu.math.hypot) end

function library.axpy(alpha, x, y)
  local _, own_alpha, own_x, own_y = localize(alpha, x, y)
  xpu.axpy(own_alpha, own_x, own_y)
  return y
end

return setmetatable(library, { __index = function(_, name) return function() refuse(name) end end })
