-- `%time` and `%timeit`. Each takes a function, and returns a report and then what the function returned.
local _ENV = require("xpu.globals")
local xpu = require("xpu")
local pretty = require("xpu.pretty")

local timing = {}

local SAMPLE_SECONDS <const> = 0.02
local TOTAL_SECONDS <const> = 1

local function counted(count, one, many) return ("%d %s"):format(count, count == 1 and one or many) end

--- Once.
---@param f function
---@return string report, any ...
function timing.time(f)
  local before, start = xpu.stats(), xpu.clock()
  local results = table.pack(f())
  local parts, after = { pretty.seconds(xpu.clock() - start) }, xpu.stats()
  local launches, compiles = after.launches - before.launches, after.compiles - before.compiles
  if launches > 0 then table.insert(parts, counted(launches, "launch", "launches")) end
  if compiles > 0 then table.insert(parts, counted(compiles, "kernel compiled", "kernels compiled")) end
  return "time: " .. table.concat(parts, ", "), table.unpack(results, 1, results.n)
end

local function seconds_for(runs, f)
  local start = xpu.clock()
  for _ = 1, runs do f() end
  return xpu.clock() - start
end

--- Again and again, in batches that are long enough for the clock. The first run, which may compile, does not count.
---@param f function
---@return string report
function timing.timeit(f)
  f()
  local batch, spent = 1, seconds_for(1, f)
  while spent < SAMPLE_SECONDS do
    batch = 4 * batch
    spent = seconds_for(batch, f)
  end
  local samples = { spent / batch }
  while spent < TOTAL_SECONDS do
    local seconds = seconds_for(batch, f)
    table.insert(samples, seconds / batch)
    spent = spent + seconds
  end
  table.sort(samples)
  return ("time: median %s, best %s, of %s"):format(pretty.seconds(samples[(#samples + 1) // 2]),
    pretty.seconds(samples[1]), counted(batch * #samples, "run", "runs"))
end

return timing
