-- Values as text for people: tables with their contents, and matrices in columns. Whatever is large is abridged,
-- so the text is short for any value. It is not meant to be read back.
local _ENV = require("xpu.globals")
local pretty = {}

local WIDTH <const> = 80
local DEPTH <const> = 4
local BUDGET <const> = 400 -- members of all the tables in one value
local LIST_END <const> = 10 -- elements at each end of a long list
local FIELDS <const> = 80
local MATRIX_END <const> = 4 -- rows and columns at each end of a large matrix
local STRING_BYTES <const> = 60 -- of a string inside a table
local PASSAGE_BYTES <const> = 2000 -- of a field of the outermost table that has several lines

--- The positions from 1 to `count`, with `false` in place of the middle ones if there are many.
---@return (integer|false)[]
local function abridged(count, at_each_end)
  local positions, gap = {}, count > 2 * at_each_end + 1
  for position = 1, gap and at_each_end or count do positions[position] = position end
  if not gap then return positions end
  table.insert(positions, false)
  for position = count - at_each_end + 1, count do table.insert(positions, position) end
  return positions
end

local function quoted(text)
  local start = ("%q"):format(text:sub(1, STRING_BYTES)):gsub("\\\n", "\\n")
  if not utf8.len(start) then start = start:gsub("[\128-\255]", function(byte) return "\\" .. byte:byte() end) end
  return #text > STRING_BYTES and ("%s... (%d bytes)"):format(start, #text) or start
end

local function is_passage(value)
  return type(value) == "string" and #value <= PASSAGE_BYTES and value:find("\n.") and not value:find("[^\n -~]")
end

local function key_order(a, b)
  if type(a) ~= type(b) then return type(a) < type(b) end
  if type(a) == "number" or type(a) == "string" then return a < b end
  return ("%p"):format(a) < ("%p"):format(b)
end

local function has_tostring(value)
  local metatable = debug.getmetatable(value)
  return metatable and rawget(metatable, "__tostring")
end

--- On one line if that fits, else filled like prose if the items are short, else an item to a line.
local function braced(items, indent)
  local line = "{" .. table.concat(items, ", ") .. "}"
  if #indent + #line <= WIDTH and not line:find("\n") then return line end
  local lines, short = {}, true
  for _, item in ipairs(items) do short = short and #item <= WIDTH // 3 and not item:find("[=\n]") end
  for _, item in ipairs(items) do
    local joins = short and #lines > 0 and #lines[#lines] + #item + 2 <= WIDTH
    lines[joins and #lines or #lines + 1] = (joins and lines[#lines] or indent .. " ") .. " " .. item .. ","
  end
  return "{\n" .. table.concat(lines, "\n") .. "\n" .. indent .. "}"
end

local contents

local function member(value, walk, depth)
  walk.budget = walk.budget - 1
  if type(value) == "string" then return quoted(value) end
  if type(value) ~= "table" or has_tostring(value) then return tostring(value) end
  if walk.open[value] then return "<cycle>" end
  if next(value) ~= nil and (depth >= DEPTH or walk.budget < 0) then return "{...}" end
  return contents(value, walk, depth)
end

function contents(value, walk, depth)
  local length, keys, items = 0, {}, {}
  while rawget(value, length + 1) ~= nil do length = length + 1 end
  for key in next, value do
    if math.type(key) ~= "integer" or key < 1 or key > length then table.insert(keys, key) end
  end
  table.sort(keys, key_order)

  walk.open[value] = true
  for _, position in ipairs(abridged(length, LIST_END)) do
    table.insert(items, position and member(value[position], walk, depth + 1)
      or ("... %d more ..."):format(length - 2 * LIST_END))
  end
  for k = 1, math.min(#keys, FIELDS) do
    local key = keys[k]
    local label = type(key) == "string" and key:match("^[%a_][%w_]*$") or "[" .. member(key, walk, DEPTH) .. "]"
    local field = value[key]
    local shown = depth == 0 and is_passage(field) and "[[\n" .. field .. "]]" or member(field, walk, depth + 1)
    table.insert(items, label .. " = " .. shown)
  end
  if #keys > FIELDS then table.insert(items, ("... %d more"):format(#keys - FIELDS)) end
  walk.open[value] = nil
  return braced(items, ("  "):rep(depth))
end

--- The members of a table, even if it has a `__tostring`.
---@param value table
---@return string
function pretty.contents(value) return contents(value, { open = {}, budget = BUDGET }, 0) end

--- Rows of cells as lines, with each column as wide as its widest cell.
---@param rows string[][]
---@param right? boolean whether cells keep to the right
---@return string
function pretty.columns(rows, right)
  local widths, lines = {}, {}
  for _, row in ipairs(rows) do
    for k, cell in ipairs(row) do widths[k] = math.max(widths[k] or 0, #cell) end
  end
  for i, row in ipairs(rows) do
    local cells = {}
    for k, cell in ipairs(row) do
      local padding = (" "):rep(widths[k] - #cell)
      cells[k] = right and padding .. cell or cell .. padding
    end
    lines[i] = ("  " .. table.concat(cells, "  ")):match("^(.*%S)") or ""
  end
  return table.concat(lines, "\n")
end

--- The rows of a matrix of numbers or booleans, with floats cut to six digits.
local function matrix_text(matrix)
  local shape, bounds, rows = matrix.shape, matrix.bounds, {}
  for i, row in ipairs(abridged(shape[1], MATRIX_END)) do
    rows[i] = {}
    for j, column in ipairs(abridged(shape[2], shape[2] > 7 and MATRIX_END - 1 or MATRIX_END)) do
      local element = "..."
      if row and column then element = matrix[bounds[1].first + row - 1][bounds[2].first + column - 1] end
      rows[i][j] = math.type(element) == "float" and ("%.6g"):format(element) or tostring(element)
    end
  end
  return pretty.columns(rows, true)
end

--- What the REPL shows for a value.
---@param value any
---@return string
function pretty.value(value)
  if type(value) == "table" and not has_tostring(value) then return pretty.contents(value) end
  local text = tostring(value)
  local heading = type(value) == "userdata" and text:match("^(xpu%.array %S+ on %S+) {{[^{]")
  if not heading or value.size == 0 or type(value.type) ~= "string" or value.type:find("^c") then return text end
  return heading .. "\n" .. matrix_text(value)
end

--- A count of bytes in the unit that suits it.
---@param bytes integer
---@return string
function pretty.bytes(bytes)
  if bytes < 1024 then return bytes .. " bytes" end
  local power = math.min(math.floor(math.log(bytes, 1024)), 4)
  return ("%.1f %siB"):format(bytes / 1024 ^ power, ("KMGT"):sub(power, power))
end

--- A time to three digits, in the unit that suits it.
---@param seconds number
---@return string
function pretty.seconds(seconds)
  for power, unit in ipairs({ "ns", "us", "ms" }) do
    local count = seconds * 1000 ^ (4 - power)
    if count < 999.5 then return ("%.3g %s"):format(count, unit) end
  end
  return (seconds < 100 and "%.3g s" or "%.0f s"):format(seconds)
end

return pretty
