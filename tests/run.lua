-- Runs the specs once in each configuration that this machine has, two at a time, and adds up the results.
--
-- Arguments are spec files, which by default run in the first configuration alone. ON chooses configurations
-- by words of their names: "clang", "avx2", "lua", "standin", "gcc-portable,nvidia" or "all".
-- Tags keep a spec to some configurations: see `runs` below, and docs/testing.md.
local lfs = require("lfs")
local support = require("tests.support")

local JOBS, SECONDS = 2, 1800
local build = lfs.currentdir() .. "/build"
local specs = { ... }
local selection = os.getenv("ON") or ""

--- `compiler` is the variable in which make passes the path of the vendor's compiler.
local STANDINS = {
  { name = "standin", device = "cuda", folder = "/standin", compiler = "NVRTC" },
  { name = "hip32", device = "hip:1", folder = "/standin/hip", compiler = "HIPRTC" },
  { name = "hip64", device = "hip:0", folder = "/standin/hip", compiler = "HIPRTC" },
}
local MISSING = {
  NVRTC = "NVRTC and its headers are not installed (set CUDA_HOME if they are)",
  HIPRTC = "it needs both hipRTC and NVRTC (set ROCM_PATH and CUDA_HOME if they are installed)",
}

local function lane_widths()
  local processor = support.read("/proc/cpuinfo")
  return {
    { name = "avx512", absent = not processor:find(" avx512vl") },
    { name = "avx2", absent = not processor:find(" avx2") },
    { name = "portable" },
  }
end

--- Each has a `name`, and either its `env` or a reason to `skip` it.
local function configurations()
  local list, first = {}, nil
  local function add(name, env, skip)
    list[#list + 1] = { name = name, env = env, skip = skip }
    return list[#list]
  end
  for _, compiler in ipairs({ "gcc", "clang" }) do
    local missing = not support.installed(compiler) and compiler .. " is not installed"
    for _, width in ipairs(lane_widths()) do
      local env = { XPU_DEVICE = "cpu", XPU_CC = compiler, XPU_SIMD = width.name }
      local skip = missing or width.absent and "this processor has no " .. width.name
      local added = add(compiler .. "-" .. width.name, env, skip)
      first = first or not skip and added
    end
  end
  assert(first, "the tests need gcc or clang").first = true
  add("scalar", { XPU_DEVICE = "cpu", XPU_SIMD = "none" })
  add("lua", { XPU_DEVICE = "lua" })

  local libraries = os.getenv("LD_LIBRARY_PATH")
  for _, standin in ipairs(STANDINS) do
    local env = { XPU_DEVICE = standin.device }
    env.LD_LIBRARY_PATH = build .. standin.folder .. (libraries and ":" .. libraries or "")
    local skip = (os.getenv(standin.compiler) or "") == "" and MISSING[standin.compiler]
      or not support.installed("c++") and "c++ is not installed"
    add(standin.name, env, skip).required = os.getenv("CI") == "true"
    -- The slowest start first, so that the others run beside them.
    table.insert(list, 1, table.remove(list))
  end
  local pocl = { XPU_DEVICE = "opencl", POCL_CACHE_DIR = build .. "/pocl" }
  local _, no_opencl = support.run('xpu.device("opencl")', { env = pocl })
  add("opencl", pocl, no_opencl ~= 0 and "there is no usable OpenCL device").required = os.getenv("CI") == "true"
  table.insert(list, 1, table.remove(list))
  for _, real in ipairs({ { name = "nvidia", device = "cuda" }, { name = "amd", device = "hip" } }) do
    local _, status = support.run(("xpu.device(%q)"):format(real.device))
    add(real.name, { XPU_DEVICE = real.device }, status ~= 0 and "there is no such GPU")
  end
  return list
end

local function is_chosen(configuration)
  if selection == "" then
    return #specs == 0 or configuration.first
  end
  for word in selection:gmatch("[^,%s]+") do
    if word == "all" or configuration.name:find(word, 1, true) then
      return true
    end
  end
  return false
end

local function log_of(configuration)
  return ("%s/tests/%s.log"):format(build, configuration.name)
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
  configuration.env.XPU_CACHE_DIR = build .. "/cache"
  -- Threads that spin while they wait would starve the other job.
  configuration.env.OMP_WAIT_POLICY = "passive"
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
  for line in io.lines(log_of(configuration)) do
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

local function run(jobs)
  local lines = {}
  for number, configuration in ipairs(jobs) do
    lines[number] = support.quote(("start=$(date +%%s); %s > %s 2>&1; echo %d $? $(($(date +%%s) - start))")
      :format(command_for(configuration), support.quote(log_of(configuration)), number))
  end
  local pool <close> = assert(io.popen(
    ("printf '%%s\\0' %s | xargs -0 -n 1 -P %d sh -c"):format(table.concat(lines, " "), JOBS)))
  local finished = 0
  for number, status, seconds in pool:lines("n", "n", "n") do
    report(jobs[number], status, seconds)
    finished = finished + 1
  end
  assert(finished == #jobs, "the tests were interrupted")
end

io.stdout:setvbuf("line")
local jobs, names = {}, {}
for _, configuration in ipairs(configurations()) do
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
  run(jobs)
end
print(summary(totals))
os.exit(totals.failed == 0 and totals.passed > 0)
