-- A program on a pseudo-terminal, which `script` provides: `local terminal <close> = require("tests.terminal")(words)`.
local support = require("tests.support")
local system = require("system")

local PATIENCE_SECONDS = 60

local Terminal = {}
Terminal.__index = Terminal

--- What it has shown so far, without control sequences.
function Terminal:screen()
  return (support.read(self.folder.path .. "/screen"):gsub("\27%[[%d;?]*%a", ""):gsub("[\r\a]", ""))
end

--- Waits for a pattern to appear after the last one that was awaited, and returns the text up to its end.
function Terminal:expect(pattern)
  local deadline = os.time() + PATIENCE_SECONDS
  repeat
    local screen = self:screen()
    local from, _, to = self.seen + 1, screen:find(pattern, self.seen + 1)
    if to then
      self.seen = to
      return screen:sub(from, to)
    end
    system.sleep(0.02)
  until os.time() > deadline
  error(("expected to see %q in:\n%s"):format(pattern, self:screen():sub(self.seen + 1)), 2)
end

function Terminal:press(keys) assert(self.keyboard:write(keys)):flush() end

--- Presses Ctrl-D, and returns the status with which the program ends.
function Terminal:finish()
  self:press("\4")
  return select(3, self.keyboard:close())
end

function Terminal:__close()
  local _ <close> = self.folder
  if io.type(self.keyboard) == "file" then self.keyboard:close() end
end

---@param words string[]
---@param env? table
return function(words, env)
  local folder, quoted = support.temp_dir(), {}
  for k, word in ipairs(words) do quoted[k] = support.quote(word) end
  env = env or {}
  env.TERM, env.SHELL, env.INPUTRC = "xterm", "/bin/sh", "/dev/null"
  env.XPU_HISTORY = env.XPU_HISTORY or ""
  support.write(folder.path .. "/screen", "")
  local command = support.command_line(
    { "script", "-qefc", "stty cols 200 rows 50; exec " .. table.concat(quoted, " "), "/dev/null" }, { env = env })
  local keyboard = assert(io.popen(("%s > %s"):format(command, support.quote(folder.path .. "/screen")), "w"))
  return setmetatable({ folder = folder, keyboard = keyboard, seen = 0 }, Terminal)
end
