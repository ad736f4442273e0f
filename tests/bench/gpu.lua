-- Times triad and dot on a GPU, against the bandwidth of a copy measured in the same run; whether a copy
-- overlaps a kernel; and, where nvcc is there, a reduction, a scan and teams against peer.cu.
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

-- A copy to the host and a kernel that leaves memory alone, on two queues.
local on_host, copying, computing = xpu.zeros(n, { device = "cpu" }), xpu.queue(), xpu.queue()
local function download() on_host:copy_from(b, copying) end
local function compute()
  xpu.parallel_for({ n, queue = computing }, function(i)
    local x = i
    for _ = 1, 1000 do x = 0.5 * x + 1 end
    a[i] = x
  end)
end
local alone, both = { time(download), time(compute) }, time(function() download(); compute() end)
print(("A copy takes %.1f ms, a kernel %.1f ms, and both at once %.1f ms"):format(alone[1] * 1e3, alone[2] * 1e3,
  both * 1e3))

local TILE <const> = 16
local side = math.min(2048, math.floor(math.sqrt(n))) // TILE * TILE
local matrix, product = b:slice(side * side):reshape(side, side), a:slice(side * side):reshape(side, side)
local total = xpu.zeros(1)

local function square(team, row, column)
  local left, right, sum = team:shared(TILE, TILE), team:shared(TILE, TILE), team:shared(TILE, TILE)
  local i0, j0 = (row - 1) * TILE, (column - 1) * TILE
  for k0 = 0, side - TILE, TILE do
    team:parallel_for({ TILE, TILE }, function(i, j)
      left[i][j], right[i][j] = matrix[i0 + i][k0 + j], matrix[k0 + i][j0 + j]
    end)
    team:parallel_for({ TILE, TILE }, function(i, j)
      for k = 1, TILE do sum[i][j] = sum[i][j] + left[i][k] * right[k][j] end
    end)
  end
  team:parallel_for({ TILE, TILE }, function(i, j) product[i0 + i][j0 + j] = sum[i][j] end)
end

local function element(i) return b[i] end
local ours = {
  reduce = { time(function() xpu.parallel_reduce({ n, into = total }, element) end), total[1] },
  scan = { time(function() xpu.parallel_scan({ n, into = total }, a, element) end), a[n] },
  teams = { time(function() xpu.parallel_teams({ side // TILE, side // TILE }, square) end), product[side][side] },
}

local peer = device.backend == "cuda" and os.execute("nvidia-smi >/dev/null 2>&1")
  and os.execute("nvcc -O3 -arch=native --fmad=false -o build/peer tests/bench/peer.cu")
if not peer then return print("The comparison with CUB and CUDA C is skipped: it needs an NVIDIA GPU and nvcc.") end
local output = assert(io.popen(("build/peer %d %d"):format(n, side)))
for name, seconds, result in output:read("a"):gmatch("(%a+) (%S+) (%S+)") do
  assert(ours[name][2] == tonumber(result), name .. " differs from its peer")
  print(("%-6s %9.3f ms %5.2fx its peer (target 0.95x)"):format(name, ours[name][1] * 1e3, seconds / ours[name][1]))
end
assert(output:close(), "the peer failed")
