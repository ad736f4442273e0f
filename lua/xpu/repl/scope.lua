-- The locals of a REPL, which last from one statement to the next. They are real ones: each statement is compiled
-- inside a function that declares those it mentions, and its upvalues are then joined to the variables themselves.
-- So closures share them, a new `local` hides the old one from later lines only, and kernels capture them as in a file.
local _ENV = require("xpu.globals")

local MARK <const> = "xpu_repl_mark"

---@class xpu.repl.Local
---@field read fun(): any its one upvalue is the variable
---@field constant boolean

---@class xpu.repl.Scope
---@field locals table<string, xpu.repl.Local>
local Scope = {}
Scope.__index = Scope

---@return xpu.repl.Scope
function Scope.new() return setmetatable({ locals = {} }, Scope) end

--- Every word that could be a variable's name. Those in strings and comments do no harm.
local function names_in(source)
  local names = {}
  for word in source:gmatch("%f[%w_][%a_][%w_]*") do
    if names[word] == nil then names[word] = load("local " .. word .. " = 1") ~= nil end
  end
  return names
end

--- Code that returns a mark and a reader for each name, which sees the locals that the statement before it leaves
--- in scope. The mark, which is the statement's argument, tells that from a `return` inside the statement.
local function readers(names)
  local fields = {}
  for name, valid in pairs(names) do
    if valid then table.insert(fields, ("%s = function() return %s end"):format(name, name)) end
  end
  return ("\n;return %s, {%s}"):format(MARK, table.concat(fields, ", "))
end

function Scope:keep(found, source)
  for name, read in pairs(found) do
    local upvalue, old = debug.getupvalue(read, 1), self.locals[name]
    if not upvalue then -- Lua has folded a constant away.
      local value = read()
      self.locals[name] = { read = function() return value end, constant = true }
    elseif upvalue == name and not (old and debug.upvalueid(old.read, 1) == debug.upvalueid(read, 1)) then
      self.locals[name] = { read = read, constant = not load(("%s\n;%s = nil"):format(source, name)) }
    end
  end
end

--- A function that runs the statement, keeps its new locals and returns its results.
---@param source string
---@param name string of the chunk
---@param line integer of the statement in that chunk
---@return function?
---@return string? message of a syntax error
function Scope:compile(source, name, line)
  local names, head = names_in(source), {}
  for word in pairs(names) do
    local known = self.locals[word]
    if known then table.insert(head, ("local %s %s = ...;"):format(word, known.constant and "<const>" or "")) end
  end
  local declares = names["local"] ~= nil and load(source .. "\n;;") ~= nil
  local make, message = load(("%s return function(%s, ...) %s%s%s\nend"):format(table.concat(head), MARK,
    ("\n"):rep(line - 1), source, declares and readers(names) or ""), name, "t")
  if not make then return nil, message end

  local statement = make()
  for k = 1, debug.getinfo(statement, "u").nups do
    local known = self.locals[debug.getupvalue(statement, k)]
    if known then debug.upvaluejoin(statement, k, known.read, 1) end
  end
  if not declares then return statement end
  local function finish(...)
    local mark, found = ...
    if not rawequal(mark, self) then return ... end
    self:keep(found, source)
  end
  return function() return finish(statement(self)) end
end

--- The value that a name has at the prompt.
---@param name string
---@return any
function Scope:get(name)
  local known = self.locals[name]
  if known then return known.read() end
  return rawget(_G, name)
end

return Scope
