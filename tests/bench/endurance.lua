-- What a job that runs for a week does, in a few minutes: memory, mappings and descriptors must level off.
-- Usage: lua5.4 tests/bench/endurance.lua [SCALE], where 1 is the full length. It exits with 1 if any grows.
local lfs = require("lfs")
local xpu = require("xpu")

local scale = tonumber(arg[1]) or 1
--- What the second half of a trial may add to the first: what plans hold between two collections.
local SLACK = { megabytes = 64, mappings = 3000, descriptors = 0 }
--- More steps than a Lua state keeps plans, with those that await collection.
local SETTLED = 2000

local function count(...)
  local total = 0
  for _ in ... do total = total + 1 end
  return total
end

local function usage()
  local status <close> = assert(io.open("/proc/self/status"))
  return {
    megabytes = status:read("a"):match("VmRSS:%s*(%d+)") // 1024,
    mappings = count(io.lines("/proc/self/maps")),
    descriptors = count(lfs.dir("/proc/self/fd")),
  }
end

local bounded = true

local function trial(name, times, step)
  local half, start = math.max(math.ceil(times * scale / 2), SETTLED), xpu.clock()
  for k = 1, half do step(k) end
  local before = usage()
  for k = half + 1, 2 * half do step(k) end
  local after, line = usage(), ("%-28s %9d in %6.1f s"):format(name, 2 * half, xpu.clock() - start)
  for _, what in ipairs({ "megabytes", "mappings", "descriptors" }) do
    local grows = after[what] - before[what] > SLACK[what]
    line = line .. ("   %s %d -> %d%s"):format(what, before[what], after[what], grows and " GROWS" or "")
    bounded = bounded and not grows
  end
  print(line)
end

local a, queue = xpu.zeros(16), xpu.queue()
local function bump(i, by) a[i] = a[i] + by end
local function fails(...) assert(not pcall(...)) end

trial("launches", 1e7, function() xpu.parallel_for(16, bump, 1) end)
trial("fresh closures", 1e6, function(k) xpu.parallel_reduce(16, function(i) return a[i] * k end) end)
trial("fresh arrays and sizes", 1e5, function(k)
  local b = xpu.zeros(k % 4999 + 1)
  xpu.parallel_for(#b, function(i) b[i] = i end)
end)
trial("array arithmetic", 1e6, function(k) assert((a * 0 + k):max() == k) end)
trial("interpreted launches", 1e5, function() xpu.parallel_for({ 2, device = "lua" }, bump, 1) end)
trial("queued launches", 1e6, function(k)
  xpu.parallel_for({ 16, queue = queue }, bump, 1)
  if k % 1000 == 0 then queue:wait() end
end)
trial("faults", 1e5, function(k) fails(xpu.parallel_for, 17 + k % 99, bump, 1) end)
trial("queued faults", 1e5, function()
  xpu.parallel_for({ 17, queue = queue }, bump, 1)
  fails(queue.wait, queue)
end)
trial("races", 1e5, function() fails(xpu.parallel_for, 15, function(i) a[i] = a[i + 1] end) end)
trial("refused kernels", 1e5, function() fails(xpu.parallel_for, 16, function(i) io.write(i) end) end)

--- Functions that differ in `unused` alone have a plan each, but share their machine code.
local function distinct(result, unused)
  local source = ("local a = ... return function(i) local _ = %d return a[i] * 0 + %d end"):format(unused, result)
  return load(source, "=kernel")(a)
end
trial("distinct functions", 1e5, function(k) assert(xpu.parallel_reduce(1, distinct(1, k)) == 1) end)
trial("distinct kernels", 1e4, function(k) assert(xpu.parallel_reduce(1, distinct(k, 0)) == k) end)

if scale >= 1 then
  local n = (1 << 32) + 5
  local bytes <close> = xpu.zeros(n, "u8")
  xpu.parallel_for(n, function(i) bytes[i] = i >> 26 end)
  assert(bytes[n] == 64 and bytes:sum() == (63 * 64 // 2 << 26) + 6 * 64 and bytes:argmax() == 1 << 32)
  print(("an array of %d bytes is right to its end"):format(n))
end
os.exit(bounded)
