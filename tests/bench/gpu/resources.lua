-- Compiles the kernels of the GPU benchmarks for sm_90, and prints what ptxas says that each needs. It fails if one
-- spills or uses local memory. It needs NVRTC and ptxas, and no GPU. The arguments choose rows, as those of gpu.lua do.
local xpu = require("xpu")
local loops = require("tests.bench.loops")
local peers = require("tests.bench.peers")
local report = require("tests.bench.report")

local FOLDER, ARCHITECTURE = "build/bench", 90
--- CUDA's own sine and cosine take up to this much for huge arguments, which they reduce with a table of 2 / pi.
local LIBRARY_STACK, LIBRARY_TABLE = 40, "cudart_i2opi"

-- The loops run on the CPU, and each launch is compiled for the GPU as well while `kernels` is there to take it.
local kernels
xpu.use("cpu")
for _, name in ipairs({ "parallel_for", "parallel_reduce", "parallel_scan", "parallel_teams" }) do
  local launch = xpu[name]
  xpu[name] = function(range, ...)
    if kernels then
      local elsewhere = { target = "cuda:compute_" .. ARCHITECTURE }
      for key, value in pairs(type(range) == "table" and range or { range }) do elsewhere[key] = value end
      local code = xpu.inspect(elsewhere, ...).binary:match("^[^\0]*")
      if not kernels[code] then kernels[code], kernels[#kernels + 1] = true, code end
    end
    return launch(range, ...)
  end
end

local function kernels_of(case)
  local run, found = loops[case.row[1]](case.n), {}
  kernels = found
  run()
  kernels = nil
  return found
end

--- Registers, bytes of shared memory, of spills, and of local memory.
local function needs(code)
  local file <close> = assert(io.open(FOLDER .. "/kernel.ptx", "w"))
  assert(file:write(code):flush())
  local said = peers.output_of(("ptxas -v -arch=sm_%d -o /dev/null %s/kernel.ptx 2>&1"):format(ARCHITECTURE, FOLDER))
  local spills, stack = 0, 0
  for frame, stores in said:gmatch("(%d+) bytes stack frame, (%d+) bytes spill stores") do
    spills, stack = spills + stores, stack + frame
  end
  return assert(said:match("Used (%d+) registers")), said:match("(%d+) bytes smem") or 0, spills, stack
end

peers.output_of("mkdir -p " .. FOLDER)
report.print_head("Resources on sm_" .. ARCHITECTURE, "Loop", "Registers", "Static shared bytes", "Spilled bytes",
  "Local bytes")
local seen, wasteful = {}, {}
for _, class in ipairs(require("tests.bench.gpu.rows")({ "tiny", table.unpack(arg) })) do
  for _, case in ipairs(class) do
    local name = case.row[1]
    for _, code in ipairs(seen[name] and {} or kernels_of(case)) do
      local registers, shared, spills, stack = needs(code)
      local excused = code:find(LIBRARY_TABLE) and LIBRARY_STACK or 0
      report.print_row(name, registers, shared, spills, stack .. (stack > 0 and excused > 0 and ", CUDA's sine" or ""))
      if spills > 0 or stack > excused then wasteful[#wasteful + 1] = name end
    end
    seen[name] = true
  end
end
assert(#wasteful == 0, "these spill or use local memory: " .. table.concat(wasteful, ", "))
