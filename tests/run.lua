-- Runs the specs once in each configuration that this machine has, two at a time, and adds up the results.
--
-- Arguments are spec files, which by default run in the first configuration alone. ON chooses configurations
-- by words of their names: "clang", "avx2", "lua", "standin", "gcc-portable,nvidia" or "all".
-- Tags keep a spec to some configurations: see `runs` below, and docs/testing.md.
local configurations = require("tests.configurations")
local support = require("tests.support")

local SECONDS = 1800
local specs = { ... }
local selection = os.getenv("ON") or ""

local function is_chosen(configuration)
  if selection == "" then
    return #specs == 0 or configuration.first
  end
  return configurations.is_named(configuration, selection)
end

local function command_for(configuration)
  local words = { support.lua, "tests/busted.lua", "--output=TAP", "--verbose", table.unpack(specs) }
  local device = configuration.env.XPU_DEVICE
  local runs = {
    once = configuration.first or false,
    compiled = device ~= "lua",
    gpu = device ~= "cpu" and device ~= "lua",
    addresses = device ~= "opencl",
    opencl = device == "opencl",
    cuda = device == "cuda",
    hip = configuration.name == "hip64",
    standin = configuration.name == "standin",
  }
  for tag, wanted in pairs(runs) do
    words[#words + 1] = not wanted and "--exclude-tags=" .. tag or nil
  end
  return support.command_line(words, { env = configuration.env, seconds = SECONDS })
end

local totals = { passed = 0, failed = 0, skipped = 0 }

local function summary(counts)
  return ("%d passed, %d failed, %d skipped"):format(counts.passed, counts.failed, counts.skipped)
end

--- Prints what failed or was skipped, from a finished job's log in the Test Anything Protocol.
local function report(configuration, status, seconds)
  local counts = { passed = 0, failed = 0, skipped = 0 }
  local planned, failing, test = false, false, nil
  local unexplained = {}
  for line in io.lines(configuration.log) do
    local started = line:match("^# %S+ @ %d+: (.*)")
    local result, text = line:match("^(.-)ok %d+ %- (.*)")
    local reason = text and text:match("^# SKIP (.*)")
    if started then
      test, failing, unexplained = started, false, {}
    elseif reason then
      counts.skipped = counts.skipped + 1
      print(("[%s] skipped: %s (%s)"):format(configuration.name, test, reason:gsub("^%S+:%d+: ", "")))
    elseif result then
      failing = result:find("not $") ~= nil
      local kind = failing and "failed" or "passed"
      counts[kind] = counts[kind] + 1
      if failing then
        print(("[%s] FAILED: %s"):format(configuration.name, text))
      end
    elseif line:find("^1%.%.%d+$") then
      planned = true
    elseif failing then
      print((line:gsub("^#", "   ")))
    else
      unexplained[#unexplained + 1] = line
    end
  end
  if not planned or status ~= 0 and counts.failed == 0 then
    counts.failed = counts.failed + 1
    print(("[%s] FAILED: ended with status %d at: %s"):format(configuration.name, status, test or "the start"))
    print(table.concat(unexplained, "\n"))
  end
  print(("[%s] %s in %d s"):format(configuration.name, summary(counts), seconds))
  for kind, count in pairs(counts) do
    totals[kind] = totals[kind] + count
  end
end

io.stdout:setvbuf("line")
local jobs, names = {}, {}
for _, configuration in ipairs(configurations.list()) do
  if is_chosen(configuration) and configuration.skip then
    local kind = configuration.required and "failed" or "skipped"
    totals[kind] = totals[kind] + 1
    print(("[%s] %s: %s"):format(configuration.name, kind, configuration.skip))
  elseif is_chosen(configuration) then
    jobs[#jobs + 1], names[#names + 1] = configuration, configuration.name
  end
end
if #jobs > 0 then
  print("Testing " .. table.concat(names, ", ") .. "; the logs are in build/tests/")
  configurations.run(jobs, command_for, report)
end
print(summary(totals))
os.exit(totals.failed == 0 and totals.passed > 0)
