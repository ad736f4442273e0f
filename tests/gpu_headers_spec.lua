-- What xpu declares by hand of CUDA and HIP, against each release of their headers that make has found.
local support = require("tests.support")

local function has(folder, header)
  local file <close> = io.open(folder .. "/" .. header)
  return file ~= nil
end

local function check(folder, ...)
  if not support.installed("c++") then return pending("c++ is not installed") end
  support.command({ "c++", "-std=c++17", "-fsyntax-only", "-w", "-Isrc", "-idirafter", folder,
    "tests/gpu_declarations.cpp", ... })
end

local function missing(reason)
  assert(not os.getenv("CI"), reason)
  pending(reason)
end

describe("the GPU back end #once", function()
  local cuda, releases = os.getenv("CUDA_INCLUDE") or "", {}
  for folder in (os.getenv("HIP_INCLUDES") or ""):gmatch("%S+") do releases[#releases + 1] = folder end

  it("declares the CUDA driver and NVRTC as their headers do", function()
    if not has(cuda, "cuda.h") then return missing("cuda.h is not installed (set CUDA_HOME if it is)") end
    check(cuda)
  end)

  it("declares cuBLAS as its header does", function()
    if not has(cuda, "cublas_v2.h") then return pending("cublas_v2.h is not installed") end
    check(cuda, "-DWITH_BLAS")
  end)

  it("declares HIP and hipRTC as their headers do", function()
    if #releases == 0 then return missing("hiprtc.h is not installed (set ROCM_PATH if it is)") end
    for _, folder in ipairs(releases) do check(folder, "-D__HIP_PLATFORM_AMD__") end
  end)

  it("declares hipBLAS as its header does", function()
    local checked = false
    for _, folder in ipairs(releases) do
      if has(folder, "hipblas/hipblas.h") then
        check(folder, "-D__HIP_PLATFORM_AMD__", "-DWITH_BLAS")
        checked = true
      end
    end
    if not checked then missing("hipblas.h is not installed (set ROCM_PATH if it is)") end
  end)
end)
