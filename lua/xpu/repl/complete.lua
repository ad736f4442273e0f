-- Completion at the prompt: the names that may finish the word before the cursor. It follows a chain such as
-- `state.bodies[1].pos` through live values, and never calls a function that the line names.
local _ENV = require("xpu.globals")
local core = require("xpu.core")
local manual = require("xpu.manual")

local KEYWORDS <const> = "and break do else elseif end false for function goto if in local nil not or repeat "
  .. "return then true until while"
local INDENT <const> = "  "
local INHERITANCE_LIMIT <const> = 20

--- The text up to the string that is still open at its end, if there is one.
local function before_open_string(text)
  local at, quote = text:match("()([\"'])")
  if not at then return nil end
  local rest = text:sub(at + 1):gsub("\\.", ""):match(quote .. "(.*)")
  return not rest and text:sub(1, at - 1) or before_open_string(rest or "")
end

--- The value of the chain of names and constant indices with which the text ends.
local function follow(scope, text)
  local container, key = text:match("^(.*)%[(%d+)%]$")
  if container then return follow(scope, container)[tonumber(key)] end
  container, key = text:match("^(.*)%f[%w_]([%a_][%w_]*)$")
  if container:find("[^.][.:]$") then return follow(scope, container:sub(1, -2))[key] end
  return scope:get(key)
end

local function add_keys(names, container)
  for _ = 1, INHERITANCE_LIMIT do
    if type(container) == "table" then
      for key in next, container do names[key] = true end
    end
    container = rawget(debug.getmetatable(container) or {}, "__index")
  end
end

local function members(value, only_methods)
  local names = {}
  add_keys(names, value)
  for _, member in ipairs(manual.members_of(value)) do names[member.key] = true end
  local is_struct, fields = pcall(function()
    return core.intrinsics.fields((select(2, core.intrinsics.watch.layout(value))))
  end)
  if is_struct and fields and not manual.class_of(value) then
    for _, field in ipairs(fields) do names[field.name] = true end
    add_keys(names, getmetatable(value))
  end
  for name in pairs(only_methods and names or {}) do
    local found, member = pcall(function() return value[name] end)
    if not found or type(member) ~= "function" then names[name] = nil end
  end
  return names
end

local function variables(scope, before)
  local names = {}
  if before:find("^%s*%%$") then return { time = true, timeit = true } end
  if before:find("^%s*%?%s*$") then names = members(require("xpu")) end
  add_keys(names, _G)
  add_keys(names, scope.locals)
  for keyword in KEYWORDS:gmatch("%a+") do names[keyword] = true end
  return names
end

---@param scope xpu.repl.Scope
---@param text string the line up to the cursor
---@return string[]|string|nil # whole words; or text to insert; or nil for the names of files
return function(scope, text)
  if text:find("^%s*$") or text:find("\n%s*$") then return INDENT end
  if before_open_string(text) then return nil end
  local before, start = text:match("^(.-)([%w_]*)$")
  local names
  if before:find("[^.][.:]$") then
    local found, value = pcall(follow, scope, before:sub(1, -2))
    names = found and members(value, before:sub(-1) == ":") or {}
  else
    names = variables(scope, before)
  end
  local words = {}
  for name in pairs(names) do
    local fits = type(name) == "string" and name:find("^[%a_][%w_]*$") and name:sub(1, #start) == start
    if fits and (start ~= "" or name:sub(1, 1) ~= "_") then table.insert(words, name) end
  end
  table.sort(words)
  return words
end
