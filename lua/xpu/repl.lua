-- The REPL of the `xpu` command: reads entries until the input ends, runs each, and shows its value.
-- Nothing that an entry does, short of `os.exit`, ends it or loses a variable.
local _ENV = require("xpu.globals")
local xpu = require("xpu")
local Scope = require("xpu.repl.scope")
local complete = require("xpu.repl.complete")
local entry = require("xpu.repl.entry")
local manual = require("xpu.manual")
local open_input = require("xpu.repl.input")
local pretty = require("xpu.pretty")
local protect = require("xpu.command.protect")
local timing = require("xpu.repl.timing")

---@class xpu.repl.Session
---@field scope xpu.repl.Scope
---@field input xpu.repl.Input
---@field entries integer so far
---@field lines integer so far
---@field over? boolean
---@field interrupted? boolean whether Ctrl-C ended the wait for a pipe
local Session = {}
Session.__index = Session

local function show(...)
  local texts = table.pack(...)
  if texts.n == 0 then return end
  if ... ~= nil then rawset(_G, "_", (...)) end
  for k = 1, texts.n do texts[k] = pretty.value(texts[k]) end
  print(table.concat(texts, table.concat(texts):find("\n") and "\n" or "\t"))
end

--- A function that runs the statements. It compiles each at its first turn, when the locals before it exist.
function Session:runner(statements, name, first_line)
  local compiled = {}
  local function step(k)
    if not compiled[k] then
      local f, message = self.scope:compile(statements[k].source, name, first_line + statements[k].line - 1)
      compiled[k] = f or error(message, 0)
    end
    return compiled[k]()
  end
  return function()
    for k = 1, #statements - 1 do step(k) end
    return step(#statements)
  end
end

--- Help on a name. A variable stands for its value, and one that holds nothing of xpu's is described.
function Session:explain(topic)
  local variable, member = topic:match("^([%w_]*)[.:]?(.*)")
  local value = self.scope:get(variable)
  local name = manual.name_of(value)
  if name then return xpu.help(member == "" and name or name .. "." .. member) end
  if value == nil or member ~= "" or manual.topics["xpu." .. variable] then return xpu.help(topic) end
  local source = type(value) == "function" and debug.getinfo(value, "S")
  if not source then return print(("%s is a %s: %s"):format(variable, type(value), pretty.value(value))) end
  print(("%s is a function, defined %s"):format(variable,
    source.what == "C" and "in C" or ("at %s:%d"):format(source.short_src, source.linedefined)))
end

--- The action for `?name`, `name?`, `help` or `exit`, if the text is one of those.
function Session:shorthand(text)
  local word = text:match("^%s*(%a+)%s*$") or text:match("^%s*(%a+)%(%)%s*$")
  if word and self.scope:get(word) ~= nil then return nil end
  if word == "exit" or word == "quit" then return function() self.over = true end end
  if word == "help" or text:find("^%s*%?%s*$") then return xpu.help end
  local topic = text:match("^%s*%?%s*([%w_.:]+)%s*$") or text:match("^%s*([%w_.:]+)%?%s*$")
  if not topic then return nil end
  return function() self:explain(topic) end
end

--- What to do for an entry, or nil if it needs more lines and there may be some.
---@return function?
function Session:prepare(text, first_line, may_continue)
  local shorthand = self:shorthand(text)
  if shorthand then return shorthand end
  local command, code = text:match("^%s*%%(%w*)(.*)")
  if command and not timing[command] then
    return function() error(("there is no %%%s: the commands are %%time and %%timeit"):format(command), 0) end
  end
  if may_continue and command and not code:find("%S") then return nil end
  local name = self.input.interactive and ("=xpu[%d]"):format(self.entries) or "=stdin"
  local statements, message, unfinished = entry.parse(code or text, name, first_line)
  if not statements then return not (unfinished and may_continue) and function() error(message, 0) end or nil end

  local run = self:runner(statements, name, first_line)
  local function finish(report, ...)
    if not statements.quiet then show(...) end
    if report then print(report) end
  end
  if command then return function() finish(timing[command](run)) end end
  return function() finish(nil, run()) end
end

--- Reads the next entry. Returns its action, or nil if there is none or the user gave it up.
---@return function?
function Session:read()
  local prompt = ("xpu[%d]> "):format(self.entries)
  local text, action
  local first_line = self.input.interactive and 1 or self.lines + 1
  repeat
    local line = self.input.read(text and ("%" .. #prompt .. "s"):format("...> ") or prompt)
    if not line then
      if self.input.interactive and not (line == false and self.input.edits) then print() end
      self.over = not self.input.interactive or line == nil and not text
      self.interrupted = line == false and not self.input.interactive
      return line == nil and text and self:prepare(text, first_line, false) or nil
    end
    self.lines = self.lines + 1
    text = text and text .. "\n" .. line or line
    if not text:find("%S") then return nil end
    action = self:prepare(text, first_line, true)
  until action
  self.input.remember(text)
  self.entries = self.entries + 1
  return action
end

local function greet(input)
  local found, device = pcall(xpu.device)
  print(("xpu %s on %s"):format(xpu.version, found and ("%s (%s)"):format(device, device.name) or "no device"))
  if not found then print(device) end
  print("Type ? or ?name for help, %time before a line to time it, and exit or Ctrl-D to leave.")
  if not input.edits then print("For line editing and history, install GNU readline (on Debian: libreadline8).") end
end

--- Returns the status for the process. It is 0 on a terminal, and for a pipe that of the last entry to fail.
---@return integer
return function()
  local scope, status = Scope.new(), 0
  local input = open_input(function(text) return complete(scope, text) end)
  local session = setmetatable({ scope = scope, input = input, entries = 1, lines = 0 }, Session)
  if input.interactive then greet(input) end
  while not session.over do
    local action = session:read()
    local outcome = session.interrupted and 130 or action and protect.run(action) or 0
    if outcome ~= 0 and not input.interactive then status = outcome end
  end
  return status
end
