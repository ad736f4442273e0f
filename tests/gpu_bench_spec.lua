-- The GPU benchmarks, as far as they run without a GPU.
local support = require("tests.support")

describe("the kernels of the GPU benchmark #once", function()
  it("neither spill nor use local memory", function()
    if (os.getenv("NVRTC") or "") == "" or not support.installed("ptxas") then
      return pending("NVRTC or ptxas is not installed")
    end
    support.matches(support.command({ support.lua, "tests/bench/gpu/resources.lua" }, { seconds = 600 }),
      "| triad | %d+ | 0 | 0 | 0 |", "| scan |", "| team_matmul |")
  end)
end)

describe("the GPU benchmark #gpu #addresses", function()
  it("reports the rows that it is asked for", function()
    support.matches(support.command({ support.lua, "tests/bench/gpu.lua", "tiny", "triad", "dot", "overlap" },
      { env = { GPU_PEERS = "," } }), "\n| triad | 257 | .*%%", "\n| dot ", "both at once")
  end)

  it("has a peer in CUDA C that compiles #standin", function()
    if not support.installed("nvcc") then return pending("nvcc is not installed") end
    support.command({ "nvcc", "-std=c++17", "--extended-lambda", "-ptx", "-o", "/dev/null", "tests/bench/gpu/peer.cu" },
      { seconds = 600 })
  end)

  it("says why it is skipped without a GPU", function()
    local env = { CUDA_VISIBLE_DEVICES = "", HIP_VISIBLE_DEVICES = "-1" }
    local output = support.command({ support.lua, "tests/bench/gpu.lua" }, { env = env })
    support.matches(output, "^The GPU benchmarks are skipped:.*0 GPUs")
  end)
end)
