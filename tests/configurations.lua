-- The compilers, lane widths and devices that tests run on, and a way to run a command in several at once.
local lfs = require("lfs")
local support = require("tests.support")

local JOBS = 2
local build = lfs.currentdir() .. "/build"
local configurations = {}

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
function configurations.list()
  local list, first = {}, nil
  local function add(name, env, skip)
    env.XPU_CACHE_DIR = build .. "/cache"
    env.OMP_WAIT_POLICY = "passive" -- threads that spin while they wait would starve the other job
    list[#list + 1] = { name = name, env = env, skip = skip, log = ("%s/tests/%s.log"):format(build, name) }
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

--- Whether one of the words, which commas part, is "all" or in the configuration's name.
function configurations.is_named(configuration, words)
  for word in words:gmatch("[^,%s]+") do
    if word == "all" or configuration.name:find(word, 1, true) then
      return true
    end
  end
  return false
end

--- Runs the shell command `command_for(configuration)` for each, two at a time and into its `log`. As each ends,
--- calls `report(configuration, status, seconds)`.
function configurations.run(jobs, command_for, report)
  local lines = {}
  for number, configuration in ipairs(jobs) do
    lines[number] = support.quote(("start=$(date +%%s); %s > %s 2>&1; echo %d $? $(($(date +%%s) - start))")
      :format(command_for(configuration), support.quote(configuration.log), number))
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

return configurations
