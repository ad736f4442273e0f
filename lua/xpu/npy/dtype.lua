-- Translates between element types and NumPy's descriptions of them: a code such as '<f8', or a list of fields.
local core = require("xpu.core")
local literal = require("xpu.npy.literal")

local fields_of = core.intrinsics.fields

local dtype = {}

local NATIVE = string.pack("=I2", 1) == "\1\0" and "<" or ">"
local LARGEST <const> = 1 << 30 -- as for a struct

local CODES = { f64 = "f8", f32 = "f4", i64 = "i8", i32 = "i4", i16 = "i2", i8 = "i1", u32 = "u4", u16 = "u2",
  u8 = "u1", bool = "b1", c128 = "c16", c64 = "c8" }
local NAMES = {}
for name, code in pairs(CODES) do NAMES[code] = name end

local KINDS = { O = "Python objects", U = "text", S = "byte strings", V = "raw bytes", M = "dates",
  m = "time spans", f = "floats of this size", c = "complex numbers of this size", u = "integers of this size" }

--- The description of an element type, in the host's byte order and without padding.
---@param element any
---@return any
function dtype.describe(element)
  local fields, name = fields_of(element)
  if not fields then return (CODES[name]:sub(2) == "1" and "|" or NATIVE) .. CODES[name] end
  local description = { bracket = "[" }
  for k, field in ipairs(fields) do
    local shape = #field > 0 and { bracket = "(", table.unpack(field) } or nil
    description[k] = { bracket = "(", field.name, dtype.describe(field.type), shape }
  end
  return description
end

--- The product of `size` and the extents of a shape, as a float, which cannot wrap round.
---@param shape any
---@param size number
---@return number
function dtype.bytes(shape, size)
  if not literal.is(shape, "(") then error(("the shape %.80s is not a tuple"):format(literal.format(shape)), 0) end
  local bytes = size + 0.0
  for _, extent in ipairs(shape) do
    if math.type(extent) ~= "integer" or extent < 0 then
      error(("the shape %.80s has an impossible extent"):format(literal.format(shape)), 0)
    end
    bytes = extent == 0 and 0.0 or bytes * extent
  end
  return bytes
end

---@class xpu.npy.Stored how a file stores an element or a field
---@field size integer
---@field offset integer
---@field swapped? boolean
---@field scalar? string its type, unless it has fields, which are its items
---@field name? string of a field
---@field shape? integer[] of a field

local function parse_code(code)
  local order, rest = code:match("^([<>|=]?)(.*)")
  if not NAMES[rest] then
    error(("its element type %.40s (%s) is not supported; convert the array in NumPy with astype"):format(
      literal.format(code), KINDS[rest:sub(1, 1)] or "unknown"), 0)
  end
  local swapped = (order == "<" or order == ">") and order ~= NATIVE
  return { scalar = NAMES[rest], size = tonumber(rest:sub(2)), offset = 0, swapped = swapped }
end

local function refuse(description)
  error(("its header describes an element type wrongly: %.80s"):format(literal.format(description)), 0)
end

-- A field's type may be a pair of a type and a shape, whose extents follow the field's own.
local function type_and_shape(entry)
  local type_, shape = entry[2], entry[3] or { bracket = "(" }
  while literal.is(type_, "(") and #type_ == 2 and literal.is(type_[2], "(") and literal.is(shape, "(") do
    table.move(type_[2], 1, #type_[2], #shape + 1, shape)
    type_ = type_[1]
  end
  return type_, shape
end

--- How a file with this description stores its elements.
---@param description any
---@return xpu.npy.Stored
function dtype.parse(description)
  if type(description) == "string" then return parse_code(description) end
  if not literal.is(description, "[") then refuse(description) end
  local struct = { size = 0, offset = 0 }
  for _, entry in ipairs(description) do
    if not literal.is(entry, "(") or #entry < 2 or #entry > 3 then refuse(entry) end
    local name = literal.is(entry[1], "(") and entry[1][2] or entry[1] -- which may come after a title
    if type(name) ~= "string" then refuse(entry) end
    local stored, shape = type_and_shape(entry)
    local padding = name == "" and type(stored) == "string" and stored:match("^|?V(%d+)$")
    local field = padding and { size = tonumber(padding) } or dtype.parse(stored)
    field.name, field.offset, field.shape = name, struct.size, shape
    local size = dtype.bytes(field.shape, field.size)
    if struct.size + size > LARGEST then error("its elements are larger than 1 GiB, which no struct is", 0) end
    if #field.shape > 8 then error(("its field '%s' has more than 8 dimensions"):format(name), 0) end
    field.size = math.floor(size)
    struct.size = struct.size + field.size
    if not padding then struct[#struct + 1] = field end
  end
  if #struct == 0 then error("its structured type has no fields", 0) end
  return struct
end

--- The name of a type, or a new struct type, that holds what the file does.
---@param stored xpu.npy.Stored
---@return any
function dtype.element(stored)
  if stored.scalar then return stored.scalar end
  local fields = {}
  for k, field in ipairs(stored) do
    local element = dtype.element(field)
    fields[k] = { [field.name] = #field.shape > 0 and { element, table.unpack(field.shape) } or element }
  end
  return core.struct(fields)
end

--- All that two types must share to hold the same values, as text for people.
---@param stored xpu.npy.Stored
---@return string
function dtype.signature(stored)
  if stored.scalar then return stored.scalar end
  local fields = {}
  for k, field in ipairs(stored) do
    local extents = #field.shape > 0 and "[" .. table.concat(field.shape, "][") .. "]" or ""
    fields[k] = ("%s = %s%s"):format(literal.format(field.name), dtype.signature(field), extents)
  end
  return "{ " .. table.concat(fields, ", ") .. " }"
end

--- The layout that src/core/stream.h describes.
---@param stored xpu.npy.Stored
---@return string
function dtype.layout(stored)
  local entries = { string.pack("i8i8i8", stored.offset, stored.size, stored.swapped and 1 or 0) }
  for k, field in ipairs(stored) do entries[k + 1] = dtype.layout(field) end
  return table.concat(entries)
end

return dtype
