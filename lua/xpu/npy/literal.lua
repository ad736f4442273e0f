-- The Python literals of a .npy header, both ways. Nothing is evaluated, and all text is UTF-8.
local literal = {}

local DEEPEST <const> = 100
local CLOSERS = { ["("] = ")", ["["] = "]", ["{"] = "}" }
local WORDS = { True = true, False = false }
local ESCAPES = { n = "\n", r = "\r", t = "\t", ["\\"] = "\\", ["'"] = "'", ['"'] = '"' }
local HEX_DIGITS = { x = 2, u = 4, U = 8 }

local function refuse(at) error(("its header is not a valid Python literal, at byte %d"):format(at), 0) end

local function skip_space(text, at) return text:find("%S", at) or #text + 1 end

local function parse_string(text, at)
  local stops, parts = "[\\" .. text:sub(at, at) .. "]", {}
  while true do
    local stop = text:find(stops, at + 1) or refuse(at)
    parts[#parts + 1] = text:sub(at + 1, stop - 1)
    if text:sub(stop, stop) ~= "\\" then return table.concat(parts), stop + 1 end
    local letter = text:sub(stop + 1, stop + 1)
    at = stop + 1 + (HEX_DIGITS[letter] or 0)
    local code = tonumber(text:sub(stop + 2, at):match("^%x+$") or "", 16)
    parts[#parts + 1] = ESCAPES[letter] or code and code <= 0x10ffff and utf8.char(code) or refuse(stop)
  end
end

local function parse_value(text, at, depth)
  at = skip_space(text, at)
  local quote = text:match("^u?()['\"]", at) -- Python 2 wrote the u, and the L after integers
  if quote then return parse_string(text, quote) end
  local digits, after = text:match("^(%-?%d+)L?()", at)
  if digits then return tonumber(digits), after end
  local word = text:match("^%a+", at)
  if WORDS[word] ~= nil then return WORDS[word], at + #word end

  local opener = text:sub(at, at)
  if not CLOSERS[opener] then refuse(at) end
  if depth == DEEPEST then error("its header is nested too deeply", 0) end
  local collection = { bracket = opener }
  at = skip_space(text, at + 1)
  while text:sub(at, at) ~= CLOSERS[opener] do
    collection[#collection + 1], at = parse_value(text, at, depth + 1)
    if opener == "{" then
      collection[#collection + 1], at = parse_value(text, text:match("^%s*:()", at) or refuse(at), depth + 1)
    end
    at = text:match("^%s*,%s*()", at) or text:match("^%s*()%" .. CLOSERS[opener], at) or refuse(at)
  end
  return collection, at + 1
end

--- A string, a number, a boolean, or a list whose `bracket` is the one that opened it. A dictionary lists keys
--- and values in turn.
---@param text string
---@return any
function literal.parse(text)
  local value, after = parse_value(text, 1, 0)
  if text:find("%S", after) then refuse(after) end
  return value
end

---@param value any
---@param bracket string
---@return boolean
function literal.is(value, bracket) return type(value) == "table" and value.bracket == bracket end

--- The reverse of `parse`.
---@param value any
---@return string
function literal.format(value)
  if type(value) == "boolean" then return value and "True" or "False" end
  if type(value) == "number" then return tostring(value) end
  if type(value) == "string" then
    return "'" .. value:gsub("[\0-\31\127\\']", function(byte) return ("\\x%02x"):format(byte:byte()) end) .. "'"
  end
  local parts = { value.bracket }
  for k, item in ipairs(value) do
    local separator = value.bracket == "{" and k % 2 == 0 and ": " or ", "
    parts[k + 1] = (k > 1 and separator or "") .. literal.format(item)
  end
  return table.concat(parts) .. (#value == 1 and value.bracket == "(" and "," or "") .. CLOSERS[value.bracket]
end

return literal
