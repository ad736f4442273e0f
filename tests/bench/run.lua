-- Times the loops of loops.lua on the CPU against those of peer.c, and checks that their results agree.
-- Usage: lua5.4 tests/bench/run.lua [row ...], from the top of the checkout.
-- The two sides take turns, and each keeps its best time. Only results that disagree make it fail.
local xpu = require("xpu")
local loops = require("tests.bench.loops")

xpu.use("cpu")

local ROUNDS, LEAST_SECONDS = 7, 1
local LUA = os.getenv("LUA") or "lua5.4"

local ROWS = {
  { name = "mandelbrot", n = 1024, computes = true, tolerance = 1e-4 }, -- C fuses, and the edge is chaotic
  { name = "kepler", n = 1 << 20, computes = true },
  { name = "black_scholes", n = 1 << 22, computes = true },
  { name = "lorenz", n = 1 << 16, computes = true },
  { name = "triad", n = 1 << 25, target = 0.95 },
  { name = "dot", n = 1 << 25, target = 0.95 },
  { name = "heat", n = 4096, target = 0.95 },
  { name = "n_body", n = 4096, target = 0.95 },
  { name = "histogram", n = 1 << 24, target = 0.95 },
  { name = "matmul", n = 512, target = 0.95 },
  { name = "transpose", n = 4000, target = 0.95 },
  { name = "scan", n = 1 << 24, target = 0.95 },
  { name = "serial_scan", loop = "scan", n = 1 << 24, target = 0.95 },
}

local chosen = {}
for _, name in ipairs(arg) do
  chosen[name] = true
end

local function is_chosen(name)
  return #arg == 0 or chosen[name]
end

local function execute(command)
  assert(os.execute(command), "this failed: " .. command)
end

local function build_peer()
  local flags = "-O3 -march=native -fopenmp -fno-math-errno"
  local machine <close> = assert(io.popen("uname -m"))
  if machine:read() == "x86_64" then
    flags = flags .. " -mprefer-vector-width=512"
  end
  execute(('mkdir -p build/bench && ${CC:-cc} %s -shared -fPIC -Wl,-z,nodelete -I"${LUA_INCDIR:-%s}" %s'):format(
    flags, "/usr/include/lua5.4", "tests/bench/peer.c -o build/bench/peer.so -lm"))
  return assert(package.loadlib("build/bench/peer.so", "luaopen_peer"))(), flags
end

--- The least seconds that each function took.
local function race(...)
  local runners, best = { ... }, {}
  local round, start = 0, xpu.clock()
  while round < ROUNDS or xpu.clock() - start < LEAST_SECONDS do
    for k, run in ipairs(runners) do
      local before = xpu.clock()
      run()
      best[k] = math.min(best[k] or math.huge, xpu.clock() - before)
    end
    round = round + 1
  end
  return table.unpack(best)
end

local function verdict(ratio, target)
  return target and ("  target %.2fx: %s"):format(target, ratio >= target and "met" or "MISSED") or ""
end

local function show(name, size, ours, theirs, unit, target)
  local scale = ({ ms = 1e3, us = 1e6 })[unit]
  print(("%-14s %9d %9.3f %s %9.3f %s %7.2fx%s"):format(name, size, ours * scale, unit, theirs * scale, unit,
    theirs / ours, verdict(theirs / ours, target)))
end

local function assert_agreement(name, ours, theirs, tolerance)
  assert(math.abs(ours - theirs) <= (tolerance or 1e-9) * math.abs(theirs),
    ("%s: xpu's checksum is %.17g, but C's is %.17g"):format(name, ours, theirs))
end

local peer, flags = build_peer()
print(("%s, against C with %s"):format(xpu.device().name, flags))
print(("%-14s %9s %12s %12s %8s"):format("loop", "size", "xpu", "OpenMP C", "ratio"))

local product, computing = 1, 0
for _, row in ipairs(ROWS) do
  if is_chosen(row.name) then
    local run, checksum = loops[row.loop or row.name](row.n)
    local run_peer, peer_checksum = peer[row.name](row.n)
    local ours, theirs = race(run, run_peer)
    assert_agreement(row.name, checksum(), peer_checksum(), row.tolerance)
    show(row.name, row.n, ours, theirs, "ms", row.target)
    if row.computes then
      product, computing = product * theirs / ours, computing + 1
    end
  end
  collectgarbage()
end
if computing == 4 then
  print(("%-50s %7.2fx%s"):format("geometric mean of the first four", product ^ 0.25, verdict(product ^ 0.25, 3)))
end

if is_chosen("launch") then
  local n, times = 16, 10000
  local run, checksum = loops.triad(n)
  local run_peer, peer_checksum = peer.triad(n)
  local ours, theirs = race(function()
    for _ = 1, times do
      run()
    end
  end, function() run_peer(times) end)
  assert_agreement("launch", checksum(), peer_checksum())
  show("launch", n, ours / times, theirs / times, "us", 1)
end

if is_chosen("process") then
  local program = 'local xpu = require("xpu") local y = xpu.zeros(16) '
    .. "xpu.parallel_for(16, function(i) y[i] = 2 * i end) assert(y[16] == 32)"
  local function start(cache)
    execute(("XPU_DEVICE=cpu XPU_CACHE_DIR=build/bench/cache/%s exec '%s' -e '%s'"):format(cache, LUA, program))
  end
  local fresh = 0
  execute("rm -rf build/bench/cache")
  local cold, warm = race(function()
    fresh = fresh + 1
    start(fresh)
  end, function() start(1) end)
  print(("a whole process with one kernel: %.0f ms cold (target 130), %.1f ms warm (target 10)"):format(
    cold * 1e3, warm * 1e3))
end
