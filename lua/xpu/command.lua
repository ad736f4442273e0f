-- The `xpu` command: takes the interpreter's `arg`, does what it asks, and returns the status for the process.
local xpu = require("xpu")
local breaks = require("xpu.core").intrinsics.breaks
local protect = require("xpu.command.protect")

local USAGE <const> = [[
Usage: xpu [options]                     start the REPL, or read it from a pipe
       xpu [options] script.lua [args]   run a script; "-" is standard input
       xpu info                          list devices, compilers and libraries
       xpu cache [clear]                 show the kernel cache, or empty it
       xpu help [name]                   describe a part of the interface

Options:
  --device SPEC      the default device: cpu, cuda, cuda:1, hip, opencl, lua
  --profile[=FILE]   print a profile at the end, and write its trace to FILE
  -e CODE            run CODE first, and start no REPL
  -i                 start the REPL after the script or CODE
  -v, --version      print the version
  -h, --help         print this text]]

---@class xpu.command.Options
---@field code string[]
---@field first integer the position of the first word that is no option
---@field device? string
---@field profile? string|true
---@field interactive? boolean
---@field answer? string all that there is to print

local function misuse(format, ...) error(format:format(...) .. "; see xpu --help", 0) end

---@return xpu.command.Options
local function parse(words)
  local options = { code = {}, first = 1 }
  local function take()
    options.first = options.first + 1
    return words[options.first - 1]
  end
  while (words[options.first] or ""):find("^%-.") do
    local word = take()
    local name, value = word:match("^([^=]*)=(.+)")
    if word == "--" then
      break
    elseif word == "--device" or name == "--device" then
      options.device = value or take() or misuse("--device needs a device")
    elseif word == "--profile" or name == "--profile" then
      options.profile = value or true
    elseif word == "-e" then
      table.insert(options.code, take() or misuse("-e needs code"))
    elseif word == "-i" then
      options.interactive = true
    elseif word == "-v" or word == "--version" then
      options.answer = "xpu " .. xpu.version
    elseif word == "-h" or word == "--help" then
      options.answer = USAGE
    else
      misuse("unknown option '%s'", word)
    end
  end
  return options
end

--- Each takes the words after its own, and returns a function that does its job and gives a status.
---@type table<string, fun(...: string): fun(): integer>
local subcommands = {
  info = function(extra)
    if extra then misuse("info takes no arguments") end
    return require("xpu.command.info").info
  end,
  cache = function(action, extra)
    if extra or action and action ~= "clear" then misuse("cache takes nothing or 'clear'") end
    return function() return require("xpu.command.info").cache(action == "clear") end
  end,
  help = function(topic, extra)
    if extra then misuse("help takes one name") end
    return function() return protect.run(function() xpu.help(topic) end) end
  end,
}

local function run_chunk(chunk, message, ...)
  local arguments = table.pack(...)
  return protect.run(function()
    if not chunk then error("xpu: " .. message, 0) end
    chunk(table.unpack(arguments, 1, arguments.n))
    xpu.sync()
  end)
end

---@param options xpu.command.Options
local function run_programs(options, words)
  local script, status = words[options.first], 0
  rawset(_G, "xpu", xpu)
  rawset(_G, "arg", table.move(words, 0, #words, script and -options.first or 0, {}))
  breaks.start(coroutine)
  for _, code in ipairs(options.code) do
    if status == 0 then status = run_chunk(load(code, "=(command line)", "t")) end
  end
  if script and status == 0 then
    local chunk, message = loadfile(script ~= "-" and script or nil)
    status = run_chunk(chunk, message, table.unpack(words, options.first + 1))
  end
  if options.interactive or not script and #options.code == 0 then return require("xpu.repl")() end
  return status
end

--- Runs a job under the profiler. The report goes to standard error however the job ends, by `os.exit` too.
local function profiled(job, trace_path)
  local exit = os.exit
  local function report()
    rawset(os, "exit", exit)
    return protect.run(function()
      local profile = xpu.profile.stop()
      io.stdout:flush()
      io.stderr:write(tostring(profile), "\n")
      if trace_path ~= true then profile:save(trace_path) end
    end)
  end
  rawset(os, "exit", function(...)
    report()
    exit(...)
  end)
  xpu.profile.start()
  local status, reported = job(), report()
  return status ~= 0 and status or reported
end

--- Checks the command line, and returns a function that does the job and gives a status.
local function plan(words)
  local options = parse(words)
  if options.answer then
    print(options.answer)
    return function() return 0 end
  end
  if options.device then xpu.use(options.device) end
  local subcommand = words[options.first - 1] ~= "--" and subcommands[words[options.first]]
  if subcommand then return subcommand(table.unpack(words, options.first + 1)) end
  local function job() return run_programs(options, words) end
  return options.profile and function() return profiled(job, options.profile) end or job
end

---@param words string[] with the command's own name at 0
---@return integer status
return function(words)
  local understood, job = pcall(plan, words)
  if understood then return job() end
  io.stderr:write("xpu: ", protect.without_place(job), "\n")
  return 2
end
