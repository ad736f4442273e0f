-- What the specs share: `local support = require("tests.support")`. Specs run from the top of the checkout.
local assert = require("luassert")

local support = {}

--- The interpreter that child processes run.
support.lua = os.getenv("LUA") or "lua5.4"

--- One word for the shell, whatever the text holds.
function support.quote(text)
  return "'" .. tostring(text):gsub("'", [['\'']]) .. "'"
end

function support.read(path)
  local file <close> = assert(io.open(path, "rb"))
  return file:read("a")
end

function support.write(path, text)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(text))
end

--- A shell command for a list of words, with the options `env` (false unsets a variable) and `seconds`.
function support.command_line(words, options)
  local line = { "timeout", "--foreground", "--kill-after=5", options.seconds or 120, "env" }
  for name, value in pairs(options.env or {}) do
    if value then
      table.insert(line, name .. "=" .. value)
    else
      table.insert(line, 6, "--unset=" .. name)
    end
  end
  table.move(words, 1, #words, #line + 1, line)
  for i, word in ipairs(line) do
    line[i] = support.quote(word)
  end
  return table.concat(line, " ")
end

--- Starts a command. Returns a function that waits for it and returns its output (both streams) and its
--- status, which is 124 if it hung and 128 + n after signal n. It also has the options `input` and `directory`.
function support.start(words, options)
  options = options or {}
  local pipe = assert(io.popen(("cd %s && printf %%s %s | %s 2>&1"):format(support.quote(options.directory or "."),
    support.quote(options.input or ""), support.command_line(words, options))))
  return function()
    local output = pipe:read("a")
    local _, how, status = pipe:close()
    return output, how == "signal" and 128 + status or status
  end
end

--- Runs a command that must succeed, and returns its output.
function support.command(words, options)
  local output, status = support.start(words, options)()
  assert(status == 0, ("%s ended with status %d:\n%s"):format(words[1], status, output))
  return output
end

--- Writes a shell script that can be run.
function support.write_script(path, text)
  support.write(path, "#!/bin/sh\n" .. text .. "\n")
  support.command({ "chmod", "+x", path })
end

--- The path of a program on PATH, or nil.
function support.installed(program)
  local path, status = support.start({ "sh", "-c", 'command -v "$0"', program })()
  return status == 0 and path:match("[^\n]*") or nil
end

--- Starts Lua source in a new interpreter in which `xpu` is loaded; otherwise as `start`.
function support.start_lua(source, options)
  return support.start({ support.lua, "-e", 'local xpu = require("xpu") ' .. source }, options)
end

--- Runs Lua source in a new interpreter in which `xpu` is loaded. Returns its output and its status.
function support.run(source, options)
  return support.start_lua(source, options)()
end

--- As `run`, for a program that must succeed. Returns its output without the last newline.
function support.output(source, options)
  local output, status = support.run(source, options)
  assert(status == 0, ("the program ended with status %d:\n%s"):format(status, output))
  return (output:gsub("\n$", ""))
end

--- A new private folder: `local folder <close> = support.temp_dir()`. Its name is `folder.path`.
function support.temp_dir()
  local path = support.command({ "mktemp", "-d", "-t", "xpu-test.XXXXXX" }):gsub("\n$", "")
  return setmetatable({ path = path }, {
    __close = function()
      support.command({ "rm", "-rf", path })
    end,
  })
end

--- Asserts that `text` matches each Lua pattern.
function support.matches(text, ...)
  for _, pattern in ipairs({ ... }) do
    assert(text:find(pattern), ("expected to find %q in:\n%s"):format(pattern, text))
  end
end

--- Asserts that `f` raises an error that matches each Lua pattern. Returns the message.
function support.fails(f, ...)
  local ok, message = pcall(f)
  assert(not ok, "expected an error, but there was none")
  support.matches(tostring(message), ...)
  return message
end

return support
