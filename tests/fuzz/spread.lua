-- Shares random kernels among the configurations that ON names, each with seeds of its own:
--
--   lua5.4 tests/fuzz/spread.lua [number of seeds [first seed [families]]]
--
-- By default those are every lane width under both compilers, scalar code and the CUDA stand-in.
local configurations = require("tests.configurations")
local support = require("tests.support")

local DAY = 24 * 3600
local count, first = math.tointeger(tonumber(arg[1] or 2000)), math.tointeger(tonumber(arg[2] or 1))
assert(count and first, "usage: spread.lua [number of seeds [first seed [families]]]")
local selection = (os.getenv("ON") or "") ~= "" and os.getenv("ON") or "gcc,clang,scalar,standin"

io.stdout:setvbuf("line")
local jobs = {}
for _, configuration in ipairs(configurations.list()) do
  if configurations.is_named(configuration, selection) and configuration.skip then
    print(("[%s] skipped: %s"):format(configuration.name, configuration.skip))
  elseif configurations.is_named(configuration, selection) then
    jobs[#jobs + 1] = configuration
  end
end
assert(#jobs > 0, "no configuration to run in")

local folder <close> = support.temp_dir() -- for kernels that would only crowd the tests' cache
for k, job in ipairs(jobs) do
  job.seed, job.count = first + count * (k - 1) // #jobs, count * k // #jobs - count * (k - 1) // #jobs
  job.log, job.env.XPU_CACHE_DIR = job.log:gsub("%.log$", "-fuzz.log"), folder.path
end

local failed = 0
configurations.run(jobs, function(job)
  local words = { support.lua, "tests/fuzz/run.lua", job.seed, job.count, arg[3] }
  return support.command_line(words, { env = job.env, seconds = DAY })
end, function(job, status, seconds)
  failed = failed + (status == 0 and 0 or 1)
  io.write(("[%s] from seed %d, status %d in %d s: "):format(job.name, job.seed, status, seconds))
  io.write(support.read(job.log))
end)
print(("%d seeds in %d configurations, of which %d failed"):format(count, #jobs, failed))
os.exit(failed == 0, true)
