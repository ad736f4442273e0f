-- A survey of all that an interpreted kernel can reach from outside its iteration: upvalues, globals and
-- tables. It names the arrays, notices assignments, swaps one function for another, and undoes both.
-- Of a module or the globals, only the fields that some reachable code or string mentions are followed.
local watch = require("xpu.core").intrinsics.watch

local LIBRARY = debug.getinfo(1, "S").source:gsub("interpreter[/\\]captured%.lua$", "")

---@class xpu.Slot a variable or a field, with the value that it should have
---@field owner function|table
---@field key any
---@field name string
---@field value any

---@class xpu.Captured
---@field slots xpu.Slot[]
---@field sizes { owner: table, name: string, keys: table }[] the tables that are surveyed whole
---@field objects { value: userdata, name: string }[] arrays, structs and the like, nearest first
---@field replaced table<xpu.Slot, function>
local Captured = {}
Captured.__index = Captured

local function read(slot)
  if type(slot.owner) == "table" then return rawget(slot.owner, slot.key) end
  return (select(2, debug.getupvalue(slot.owner, slot.key)))
end

local function write(slot, value)
  if type(slot.owner) == "table" then return rawset(slot.owner, slot.key, value) end
  debug.setupvalue(slot.owner, slot.key, value)
end

local LONGEST_NAME = 200 -- along a chain of links, names would take quadratic room

local function field_name(parent, key)
  if #parent > LONGEST_NAME then parent = "..." .. parent:sub(-LONGEST_NAME // 2) end
  return (type(key) == "string" and "%s.%s" or "%s[%s]"):format(parent, type(key) == "table" and "?" or key)
end

-- The code that runs the launch must keep the true math.random and print.
local function is_machinery(source)
  return source == LIBRARY .. "random.lua" or source:find(LIBRARY .. "interpreter", 1, true) == 1
end

-- In bytecode, a short string constant is the tag 4, its length + 0x81, and its bytes.
local NAME_CONSTANT = "\4[\x82-\xa9]([%a_][%w_]*)"

--- Surveys a loop's kernel, its extra arguments and its reduction.
---@param loop xpu.InterpretedLoop
---@return xpu.Captured
function Captured.survey(loop, arguments)
  local self = setmetatable({ slots = {}, sizes = {}, objects = {}, replaced = {} }, Captured)
  local queue, seen, mentioned, modules, is_module, is_globals = {}, {}, {}, {}, {}, { [_G] = true }
  for _, module in pairs(package.loaded) do is_module[module] = true end
  is_module[package.loaded] = true -- which grows when a kernel's call loads a part of xpu

  local function reach(value, name)
    local kind = type(value)
    if kind == "nil" or kind == "number" or kind == "boolean" or seen[value] then return end
    seen[value], queue[#queue + 1] = true, { value = value, name = name }
  end

  local function add_slot(owner, key, name)
    local slot = { owner = owner, key = key, name = name }
    slot.value, self.slots[#self.slots + 1] = read(slot), slot
    if name == "_ENV" and type(slot.value) == "table" then is_globals[slot.value] = true end
    reach(slot.value, name)
  end

  local function look_up(module, key)
    if is_globals[module.value] then
      add_slot(module.value, key, key)
    elseif rawget(module.value, key) ~= nil then -- a missing part may load on first use
      add_slot(module.value, key, field_name(module.name, key))
    end
  end

  local visit = {}

  function visit.string(entry)
    mentioned[#mentioned + 1] = entry.value
    for _, module in ipairs(modules) do look_up(module, entry.value) end
  end

  visit["function"] = function(entry)
    local info = debug.getinfo(entry.value, "Su")
    if info.what == "C" or is_machinery(info.source) then return end
    for index = 1, info.nups do add_slot(entry.value, index, (debug.getupvalue(entry.value, index))) end
    for name in string.dump(entry.value, true):gmatch(NAME_CONSTANT) do reach(name) end
  end

  function visit.table(entry)
    reach(debug.getmetatable(entry.value), entry.name)
    if is_module[entry.value] or is_globals[entry.value] then
      modules[#modules + 1] = entry
      for _, key in ipairs(mentioned) do look_up(entry, key) end
      return
    end
    local keys = {}
    for key in next, entry.value do
      keys[key] = true
      add_slot(entry.value, key, field_name(entry.name, key))
    end
    self.sizes[#self.sizes + 1] = { owner = entry.value, name = entry.name, keys = keys }
  end

  function visit.userdata(entry)
    self.objects[#self.objects + 1] = entry
    for _, methods in ipairs(watch.methods(entry.value)) do reach(methods, entry.name) end
  end

  local kernel, before = loop.kernel, #loop.axes + (loop.team and 1 or 0)
  for position = 1, arguments.n do
    add_slot(arguments, position, type(kernel) == "function" and debug.getlocal(kernel, before + position) or "...")
  end
  reach(kernel, "the kernel")
  reach(loop.options.op, "op")
  reach(loop.reduction and loop.reduction.out, "out")
  for _, entry in ipairs(queue) do
    if visit[type(entry.value)] then visit[type(entry.value)](entry) end
  end
  return self
end

--- Puts the function `new` wherever `old` is, until `restore`.
function Captured:replace(old, new)
  for _, slot in ipairs(self.slots) do
    if rawequal(slot.value, old) then
      self.replaced[slot], slot.value = old, new
      write(slot, new)
    end
  end
end

--- Whether the slot has been assigned another value.
---@param slot xpu.Slot
function Captured.differs(slot)
  local value = read(slot)
  return not rawequal(value, slot.value) and (value == value or slot.value == slot.value)
end

--- Undoes all assignments, and returns the slot of one of them, if there was any.
---@return xpu.Slot?
function Captured:undo_assignments()
  local found
  local function undo(slot)
    found = found or slot
    write(slot, slot.value)
  end
  for _, slot in ipairs(self.slots) do
    if Captured.differs(slot) then undo(slot) end
  end
  for _, whole in ipairs(self.sizes) do
    for key in next, whole.owner do
      if not whole.keys[key] then undo({ owner = whole.owner, key = key, name = field_name(whole.name, key) }) end
    end
  end
  return found
end

--- Takes out the replacements.
function Captured:__close()
  for slot, old in pairs(self.replaced) do write(slot, old) end
end

return Captured
