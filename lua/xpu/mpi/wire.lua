-- Turns a value into text for another rank, and back. The text only describes arrays; their elements go apart.
local xpu = require("xpu")
local intrinsics = require("xpu.core").intrinsics
local dtype = require("xpu.npy.dtype")
local literal = require("xpu.npy.literal")

local is_array, layout, operands = intrinsics.split.is_array, intrinsics.watch.layout, intrinsics.operands
local pack, unpack = string.pack, string.unpack

local DEEPEST <const> = 64
--- The metatables that every rank knows, by number.
local CLASSES = { getmetatable(xpu.vec(0)), getmetatable(xpu.dual(0, 0)) }

local wire = {}

-- ---- Element types: a label that says what they hold, and for a struct its number among those of the sender ----

local codes = setmetatable({}, { __mode = "k" })

local function label_of(element)
  if not intrinsics.fields(element) then return tostring(element) end
  return ("%s\0%s"):format(element, literal.format(dtype.describe(element)))
end

--- Text that is the same on all ranks for the same element type.
wire.label = label_of

local function code_of(element)
  if not codes[element] then
    local number = 0
    for k, struct in pairs(intrinsics.structs) do
      if struct == element then number = k end
    end
    codes[element] = pack("sj", label_of(element), number)
  end
  return codes[element]
end

-- The type that this rank made at the same turn, or else another like it, or else a new one without methods.
local function element_of(label, number)
  local name, description = label:match("([^\0]*)\0(.*)")
  if not name then return label end
  local same = intrinsics.structs[number]
  if same and unpack("s", code_of(same)) == label then return same end
  for _, struct in pairs(intrinsics.structs) do
    if unpack("s", code_of(struct)) == label then return struct end
  end
  local made = dtype.element(dtype.parse(literal.parse(description)))
  codes[made] = pack("sj", label, number)
  return made
end

-- ---- Encoding ----

local encode

local function encode_members(out, value, keys, depth)
  if depth > DEEPEST then operands.raise("a table that contains itself cannot go to another rank") end
  for key, member in next, keys or value do
    if keys then key, member = member, value[member] end
    encode(out, key, depth + 1)
    encode(out, member, depth + 1)
  end
  out[#out + 1] = "n"
end

local function encode_array(out, array)
  local element, rank = operands.measure("xpu.mpi", array)
  out[#out + 1] = "a" .. code_of(element) .. pack("sB", array.device.backend, rank)
  for _, range in ipairs(array.bounds) do out[#out + 1] = pack("jj", range.first, range.last) end
  table.insert(out.arrays, array)
end

function encode(out, value, depth)
  local kind = math.type(value) or type(value)
  if kind == "float" then
    out[#out + 1] = pack("c1n", "d", value)
  elseif kind == "integer" then
    out[#out + 1] = pack("c1j", "j", value)
  elseif kind == "string" then
    out[#out + 1] = pack("c1s", "s", value)
  elseif kind == "nil" or kind == "boolean" then
    out[#out + 1] = value and "t" or value == false and "f" or "n"
  elseif kind == "table" then
    local class = getmetatable(value)
    out[#out + 1] = class == CLASSES[1] and "T\1" or class == CLASSES[2] and "T\2" or class and "T\3" or "T\0"
    encode_members(out, value, nil, depth)
  elseif is_array(value) then
    encode_array(out, value)
  else
    local keys, struct = layout(value)
    if not keys then operands.raise(operands.describe(value) .. " cannot go to another rank") end
    out[#out + 1] = struct and "r" .. code_of(struct) or "T\0"
    encode_members(out, value, keys, depth)
  end
end

--- The text, and the arrays whose elements must follow it.
---@param value any
---@return string, any[]
function wire.encode(value)
  local out = { arrays = {} }
  encode(out, value, 0)
  return table.concat(out), out.arrays
end

-- ---- Decoding ----

local function read(input, format)
  local value
  value, input.at = unpack(format, input.text, input.at)
  return value
end

local readers = {}

local function decode(input, model) return readers[read(input, "c1")](input, model) end

local function read_members(input, model)
  local members = {}
  for key in decode, input do members[key] = decode(input, model and rawget(model, key)) end
  return members
end

function readers.d(input) return read(input, "n") end
function readers.j(input) return read(input, "j") end
function readers.s(input) return read(input, "s") end
function readers.t() return true end
function readers.f() return false end
function readers.n() return nil end

function readers.T(input, model)
  local class = read(input, "B")
  if type(model) ~= "table" then model = nil end
  return setmetatable(read_members(input, model), CLASSES[class] or class > 0 and model and getmetatable(model) or nil)
end

function readers.r(input)
  local struct, fields = element_of(read(input, "s"), read(input, "j")), read_members(input)
  return type(struct) == "string" and xpu.complex(fields.re, fields.im) or struct(fields)
end

local function device_like(backend)
  local usual = xpu.device()
  return usual.backend ~= backend and (backend == "cpu" or backend == "lua") and backend or usual
end

local function fits(array, element, bounds)
  local shape = array.shape
  for axis, range in ipairs(bounds) do
    if shape[axis] ~= #range then return false end
  end
  return #shape == #bounds and array.type == element
end

function readers.a(input, model)
  local element, backend, bounds = element_of(read(input, "s"), read(input, "j")), read(input, "s"), {}
  for axis = 1, read(input, "B") do bounds[axis] = xpu.range(read(input, "j"), read(input, "j")) end
  local array = is_array(model) and model
  if not (array and input.fills and fits(array, element, bounds)) then
    array = xpu.zeros(bounds, element, { device = array and array.device or device_like(backend) })
  end
  table.insert(input.arrays, array)
  return array
end

--- The value, and its arrays, whose elements are still to come.
---@param text string
---@param model? any a value like it, which lends its metatables and devices
---@param fills? boolean whether arrays of the model are used themselves, where they fit
---@return any, any[]
function wire.decode(text, model, fills)
  local input = { text = text, at = 1, arrays = {}, fills = fills }
  return decode(input, model), input.arrays
end

return wire
