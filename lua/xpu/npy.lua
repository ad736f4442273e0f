-- xpu.save and xpu.load: NumPy's .npy files, versions 1 to 3. The header is checked against the size of the file
-- before any array is made. src/lua/files.c moves the elements.
local core = require("xpu.core")
local dtype = require("xpu.npy.dtype")
local literal = require("xpu.npy.literal")

local intrinsics, operands = core.intrinsics, core.intrinsics.operands

local MAGIC <const> = "\x93NUMPY"
local ALIGNMENT <const>, LONGEST_HEADER <const>, MOST_DIMENSIONS <const> = 64, 1 << 20, 8
--- By version, how the length of the header is packed. Only version 3 is in UTF-8; the others are in Latin-1.
local LENGTHS = { "<I2", "<I4", "<I4" }

local function fail(format, ...) error(format:format(...), 0) end

-- Raises any error of `action` at the user's line, with the path.
local function attempt(verb, action, path, ...)
  if type(path) ~= "string" or path:find("\0", 1, true) then
    operands.raise(("xpu.%s takes a path first, as a string without zero bytes, but got %s"):format(verb,
      operands.describe(path)))
  end
  local ok, outcome = pcall(action, path, ...)
  if ok then return outcome end
  -- The core's errors start with the user's line already, and that belongs in front.
  local _, position = pcall(operands.raise, "")
  outcome = tostring(outcome)
  local cause = outcome:sub(1, #position) == position and outcome:sub(#position + 1) or outcome
  operands.raise(("cannot %s '%s': %s"):format(verb, path, cause))
end

-- ---- Saving ----

local function frame(text, version)
  local start = MAGIC .. string.char(version, 0)
  local padding = -(#start + string.packsize(LENGTHS[version]) + #text + 1) % ALIGNMENT
  return start .. string.pack(LENGTHS[version], #text + padding + 1) .. text .. (" "):rep(padding) .. "\n"
end

local function save(path, array, shape, more)
  local description = dtype.describe((operands.measure("xpu.save", array)))
  local text = literal.format({ bracket = "{", "descr", description, "fortran_order", false,
    "shape", { bracket = "(", table.unpack(shape or array.shape) } })
  if not utf8.len(text) then fail("the name of a field is not UTF-8") end
  if #text + ALIGNMENT > LONGEST_HEADER then fail("the struct has too many fields") end
  local version = text:find("[\128-\255]") and 3 or #text + ALIGNMENT > 0xffff and 2 or 1
  local layout = dtype.layout(dtype.parse(description))
  local failure = intrinsics.write_elements(array, layout, path, frame(text, version), more)
  if failure then fail("%s", failure) end
end

-- ---- Loading ----

local function read(file, count)
  local bytes, failure = file:read(count)
  if failure then fail("%s", failure) end
  return bytes or ""
end

local function read_whole(file, count)
  local bytes = read(file, count)
  if #bytes < count then fail("the file is truncated within its header") end
  return bytes
end

local function read_header_text(file)
  local magic = read(file, #MAGIC)
  if magic == "" then fail("the file is empty") end
  if magic:sub(1, 2) == "PK" then fail("it is a zip archive, such as .npz; unzip it and load the .npy files inside") end
  if magic ~= MAGIC:sub(1, #magic) then fail("it is not a .npy file") end
  local version, minor = read_whole(file, 2):byte(1, 2)
  if not LENGTHS[version] or minor ~= 0 then
    fail("its format version is %d.%d, but xpu reads 1.0 to 3.0", version, minor)
  end
  local length = string.unpack(LENGTHS[version], read_whole(file, string.packsize(LENGTHS[version])))
  if length > LONGEST_HEADER then fail("its header claims %d bytes, but the limit is %d", length, LONGEST_HEADER) end
  local text = read_whole(file, length)
  return version == 3 and text or text:gsub("[\128-\255]", function(byte) return utf8.char(byte:byte()) end)
end

local function read_header(file)
  local entries, header = literal.parse((read_header_text(file))), {}
  if not literal.is(entries, "{") then fail("its header is not a dictionary") end
  for k = 1, #entries, 2 do header[entries[k]] = entries[k + 1] end
  for _, key in ipairs({ "descr", "fortran_order", "shape" }) do
    if header[key] == nil then fail("its header has no '%s'", key) end
  end
  if type(header.fortran_order) ~= "boolean" then fail("its 'fortran_order' is neither True nor False") end
  return header
end

local function check_size(file, shape, stored)
  local needed, start, size = dtype.bytes(shape, stored.size), file:seek(), file:seek("end")
  if #shape > MOST_DIMENSIONS then fail("it has %d dimensions, but the limit is %d", #shape, MOST_DIMENSIONS) end
  if not size then fail("it is not a regular file") end
  if needed > size - start then
    fail("the file is truncated: the shape %s needs %.0f bytes of data, but it has %d", literal.format(shape), needed,
      size - start)
  end
  file:seek("set", start)
end

local function choose_element(stored, wanted)
  if wanted == nil then return dtype.element(stored) end
  local ours, theirs = dtype.signature(dtype.parse(dtype.describe(wanted))), dtype.signature(stored)
  if ours == theirs then return wanted end
  if not (stored.scalar and type(wanted) == "string") then fail("it holds %s, but %s was asked for", theirs, ours) end
  return stored.scalar
end

local function load(path, wanted, options, choose_rows)
  if type(wanted) == "table" and options == nil then wanted, options = nil, wanted end
  local file <close>, failure = io.open(path, "rb")
  if not file then fail("%s", tostring(failure):sub(#path + 3)) end
  local header = read_header(file)
  local stored, shape = dtype.parse(header.descr), header.shape
  check_size(file, shape, stored)

  -- A file in Fortran order holds the transpose, row by row.
  local transposed, extents = header.fortran_order and #shape > 1, { 1 }
  for axis, extent in ipairs(shape) do extents[transposed and #shape + 1 - axis or axis] = extent end
  local element = choose_element(stored, wanted)
  local rows = choose_rows and choose_rows(shape[1] or 1)
  if rows and not transposed then
    local row_bytes = math.floor(dtype.bytes(shape, stored.size)) // math.max(extents[1], 1)
    assert(file):seek("cur", (rows.first - 1) * row_bytes)
    extents[1] = #rows
  end
  local array = core.zeros(extents, element, options)
  failure = intrinsics.read_elements(array, dtype.layout(stored), file)
  if failure then fail("%s", failure) end
  if not transposed and (wanted or element) == element then return array end
  local as_stored <close> = array
  return (transposed and as_stored:transpose():slice(rows) or as_stored):astype(wanted or element)
end

local npy = {}

--- Writes an array to a .npy file. If that fails, what was at `path` stays as it was.
---@param path string
---@param array any
function npy.save(path, array) attempt("save", save, path, array) end

--- Reads a .npy file.
---@param path string
---@param element? any a type to convert numbers to, or a struct type with the file's fields
---@param options? { device: any }
---@return any array
function npy.load(path, element, options) return attempt("load", load, path, element, options) end

--- As `save`, for an array of `shape` whose rows are `first` and then what `more` returns, until that is nil.
---@param path string
---@param first any
---@param shape integer[]
---@param more fun(): any
function npy.save_parts(path, first, shape, more) attempt("save", save, path, first, shape, more) end

--- As `load`, for the range of rows that `choose` returns when it is told how many there are.
---@param path string
---@param element any
---@param options? table
---@param choose fun(count: integer): any
---@return any array
function npy.load_rows(path, element, options, choose) return attempt("load", load, path, element, options, choose) end

return npy
