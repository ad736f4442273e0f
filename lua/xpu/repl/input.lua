-- Where a REPL's lines come from: readline on a terminal that has it, and otherwise plain reads of standard input.
local _ENV = require("xpu.globals")
local intrinsics = require("xpu.core").intrinsics
local breaks, terminal = intrinsics.breaks, intrinsics.terminal

---@class xpu.repl.Input
---@field interactive boolean
---@field edits boolean whether readline serves
---@field read fun(prompt: string): string|false|nil a line; false after Ctrl-C; nil at the end
---@field remember fun(text: string) adds an entry to the history

local function history_path()
  local home = os.getenv("HOME")
  local path = os.getenv("XPU_HISTORY") or home and home .. "/.xpu_history"
  return path ~= "" and path or nil
end

local function read_plainly()
  local before = breaks.count()
  local line = io.stdin:read("l")
  return breaks.count() == before and line
end

---@param complete fun(text: string): string[]|string|nil
---@return xpu.repl.Input
return function(complete)
  local interactive = terminal.size(io.stdin) ~= nil
  local edits = interactive and terminal.load_readline() ~= nil
  local path, newest = history_path(), nil
  if edits and path then terminal.load_history(path) end
  return {
    interactive = interactive,
    edits = edits,
    read = function(prompt)
      if interactive and not edits then io.stdout:write(prompt) end
      io.stdout:flush()
      if edits then return terminal.read_line(prompt, complete) end
      return read_plainly()
    end,
    remember = function(text)
      if edits and text ~= newest then terminal.remember(text, path) end
      newest = text
    end,
  }
end
