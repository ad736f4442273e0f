-- Times the loops of loops.lua on a GPU, in xpu and in its peers, and prints the ratios as Markdown.
-- Usage: lua5.4 tests/bench/gpu.lua [tiny] [loop, class or "overlap" ...], from the top of the checkout.
-- GPU_PEERS narrows the peers, as in GPU_PEERS=cuda,cupy, and PYTHON names a Python that has them.
-- Only results that disagree make it fail.
local xpu = require("xpu")
local peers = require("tests.bench.peers")
local report = require("tests.bench.report")

local duration, judged = report.duration, report.judged

local device, missing = nil, {}
for _, spec in ipairs({ "cuda", "hip" }) do
  local found, result = pcall(xpu.device, spec)
  device = device or found and result
  missing[#missing + 1] = tostring(result):gsub("^.-:%d+: ", "  ")
end
if not device then return print("The GPU benchmarks are skipped:\n" .. table.concat(missing, "\n")) end
xpu.use(device)

local words = " " .. table.concat(arg, " ") .. " "
local tiny = words:find(" tiny ")
local elements = tiny and 1000 or 1 << 26

local function least_seconds(work)
  local best = math.huge
  for _ = 1, 6 do
    local start = xpu.clock()
    for _ = 1, 4 do work() end
    best = math.min(best, (xpu.clock() - start) / 4)
  end
  return best
end

--- The bytes that the driver's own copy reads and writes in a second.
local function copy_bandwidth()
  local from <close>, to = xpu.ones(elements), xpu.zeros(elements)
  local seconds = least_seconds(function() to:copy_from(from) end)
  to:free()
  return 16 * elements / seconds
end

-- A copy to the host and a kernel that leaves memory alone, on two queues.
local function show_overlap()
  local from, on_host, out = xpu.ones(elements), xpu.zeros(elements, { device = "cpu" }), xpu.zeros(elements)
  local copying, computing = xpu.queue(), xpu.queue()
  local function download() on_host:copy_from(from, copying) end
  local function compute()
    xpu.parallel_for({ elements, queue = computing }, function(i)
      local x = i
      for _ = 1, 4000 do x = 0.5 * x + 1 end
      out[i] = x
    end)
  end
  print(("\nA copy takes %s, a kernel %s, and both at once %s."):format(duration(least_seconds(download)),
    duration(least_seconds(compute)), duration(least_seconds(function() download() compute() end))))
end

--- What a peer printed for the cases. One that fails should not cost the others their figures.
local function results_of(rival, cases)
  local ran, results = pcall(peers.measure, rival.command, cases)
  if not ran then print(("\n%s failed, and is left out."):format(rival.name)) end
  return ran and results or {}
end

local disagreements = {}

local function compared(case, ours, rival, theirs, target)
  if not theirs then return "" end
  local near = math.abs(theirs.checksum - ours.checksum) <= (case.row.tolerance or 1e-9) * math.abs(ours.checksum)
  if near then return judged(theirs.seconds / ours.seconds, target) end
  disagreements[#disagreements + 1] = ("%s: xpu's checksum is %.17g, but %s's is %.17g"):format(case.key, ours.checksum,
    rival.name, theirs.checksum)
  return "differs"
end

local function show_class(cases, rivals, bandwidth)
  local all_ours, all_theirs, names = peers.measure(("BENCH_GPU=%s %s"):format(device, peers.xpu.exact), cases), {}, {}
  for k, rival in ipairs(rivals) do all_theirs[k], names[k] = results_of(rival, cases), rival.name end
  report.print_head(cases.title, "Loop", "n", "xpu", "Of the copy", table.unpack(names))
  for _, case in ipairs(cases) do
    local ours, cells = all_ours[case.key][1], {}
    local share = cases.name == "memory" and case.row.bytes * case.cells / ours.seconds / bandwidth
    for k, rival in ipairs(rivals) do
      local target = rival.name == cases.against and not (share and share >= cases.target) and cases.target
      cells[k] = compared(case, ours, rival, (all_theirs[k][case.key] or {})[1], target or nil)
    end
    report.print_row(case.row[1], case.n, duration(ours.seconds), share and ("%.0f%%"):format(100 * share) or "",
      table.unpack(cells))
  end
end

local classes = require("tests.bench.gpu.rows")(arg)
local with_peers = classes[1] and device.backend == "cuda"
local rivals = with_peers and require("tests.bench.gpu.peers")(os.getenv("GPU_PEERS")) or {}
local bandwidth = copy_bandwidth()
print(("%s copies %.0f GB/s. A ratio is the peer's time over xpu's; bold ones miss their target."):format(device.name,
  bandwidth / 1e9))
for _, cases in ipairs(classes) do show_class(cases, rivals, bandwidth) end
if #arg == (tiny and 1 or 0) or words:find(" overlap ") then show_overlap() end
assert(#disagreements == 0, table.concat(disagreements, "\n"))
