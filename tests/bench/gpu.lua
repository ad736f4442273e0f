-- Times triad and dot on a GPU, against the bandwidth of a copy measured in the same run.
-- Usage: lua5.4 tests/bench/gpu.lua [elements]
local xpu = require("xpu")

local TARGET, SAMPLES, CALLS = 0.9, 15, 10

local device, missing = nil, {}
for _, spec in ipairs({ "cuda", "hip" }) do
  local found, result = pcall(xpu.device, spec)
  if found then
    device = result
    break
  end
  missing[#missing + 1] = tostring(result):gsub("^.-:%d+: ", "  ")
end
if not device then
  print("The GPU benchmarks are skipped:\n" .. table.concat(missing, "\n"))
  return
end
xpu.use(device)

-- Far beyond the cache by default, and three arrays take under half of the memory.
local n = math.tointeger(arg[1] or math.min(1 << 27, device.memory // 64))
assert(n and n > 0, "the number of elements must be a positive integer")

-- The median seconds of one call.
local function time(work)
  work()
  local samples = {}
  for k = 1, SAMPLES do
    local start = xpu.clock()
    for _ = 1, CALLS do
      work()
    end
    samples[k] = (xpu.clock() - start) / CALLS
  end
  table.sort(samples)
  return samples[(SAMPLES + 1) // 2]
end

-- Small whole numbers keep every sum exact, whatever its order.
local a, b, c = xpu.zeros(n), xpu.zeros(n), xpu.zeros(n)
xpu.parallel_for(n, function(i)
  b[i], c[i] = i % 7 + 1, i % 11 + 1
end)

local function expected_sum(f)
  local sum = 0
  for i = 1, math.min(n, 77) do
    sum = sum + ((n - i) // 77 + 1) * f(i % 7 + 1, i % 11 + 1)
  end
  return sum
end

local function copy()
  a:copy_from(b)
end

local function triad()
  xpu.parallel_for(n, function(i)
    a[i] = b[i] + 3.0 * c[i]
  end)
end

local function dot(x, y)
  return xpu.parallel_reduce(n, function(i)
    return x[i] * y[i]
  end)
end

local copy_bandwidth = 16 * n / time(copy)
local rows = {
  { name = "triad", bytes = 24 * n, seconds = time(triad) },
  { name = "dot", bytes = 16 * n, seconds = time(function() dot(a, c) end) },
}
assert(dot(a, c) == expected_sum(function(x, y) return (x + 3 * y) * y end), "triad or dot is wrong")

print(("%s, %d doubles: a copy moves %.1f GB/s"):format(device.name, n, copy_bandwidth / 1e9))
for _, row in ipairs(rows) do
  local bandwidth = row.bytes / row.seconds
  print(("%-6s %9.3f ms %9.1f GB/s %4.0f%% of the copy (target %.0f%%)"):format(row.name, row.seconds * 1e3,
    bandwidth / 1e9, 100 * bandwidth / copy_bandwidth, 100 * TARGET))
end
