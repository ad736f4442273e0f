-- Runs the user's code for the `xpu` command: Ctrl-C stops it, and a failure is reported on standard error with
-- the user's own calls and none of xpu's.
local _ENV = require("xpu.globals")
local intrinsics = require("xpu.core").intrinsics
local pretty = require("xpu.pretty")

local LIBRARY <const> = debug.getinfo(1, "S").source:match("^(.*/)command/")
local CALLS_SHOWN <const> = 12

local function is_users(frame) return frame.currentline > 0 and frame.source:sub(1, #LIBRARY) ~= LIBRARY end

local protect = {}

local function describe(failure)
  local printable, text = pcall(pretty.value, failure)
  local lines = { printable and text or "an error that cannot be shown" }
  for level = 2, math.maxinteger do
    local frame = debug.getinfo(level, "Slnf")
    if not frame or frame.func == protect.run then break end
    if is_users(frame) then
      if #lines > CALLS_SHOWN then
        table.insert(lines, "\t...")
        break
      end
      local place = ("%s:%d"):format(frame.short_src, frame.currentline)
      local name = frame.what ~= "main" and frame.name
      table.insert(lines, name and ("\tat %s, in '%s'"):format(place, name) or "\tat " .. place)
    end
  end
  -- One call says nothing that the message does not.
  local place = #lines == 2 and lines[2]:match("^\tat (.*:%d+)")
  if place and lines[1]:sub(1, #place + 1) == place .. ":" then lines[2] = nil end
  return table.concat(lines, "\n")
end

--- An error's message without the file and line at its start, for errors in the command's own calls.
---@param message any
---@return string
function protect.without_place(message) return (tostring(message):gsub("^[^\n]-:%d+: ", "")) end

---@param f fun()
---@return integer status 0, or 1 after an error, or 130 after Ctrl-C
function protect.run(f)
  local succeeded, message = intrinsics.breaks.run(f, describe)
  if succeeded then return 0 end
  local first_line = message:match("[^\n]*")
  local interrupted = first_line:find("interrupted$") or first_line:find("interrupted!")
  io.stdout:flush()
  local echoed = interrupted and intrinsics.terminal.size(io.stderr)
  io.stderr:write(echoed and "\n" or "", interrupted and message:gsub("^[^\n]*", "interrupted") or message, "\n")
  return interrupted and 130 or 1
end

return protect
