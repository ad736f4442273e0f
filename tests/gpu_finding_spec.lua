-- Finding GPUs and their libraries, and compiling for a GPU that is not there.
local xpu = require("xpu")
local support = require("tests.support")

local nvrtc = os.getenv("NVRTC") or ""

local function triad_for(target)
  local x, y = xpu.ones(8), xpu.zeros(8)
  return xpu.inspect({ 8, target = target.name, math = target.math }, function(i)
    y[i] = 2.5 * x[i] + y[i]
  end)
end

describe("a GPU that is not there #once", function()
  local function with_nvrtc(name, test)
    it(name, function()
      if nvrtc == "" then
        pending("NVRTC is not installed")
      end
      test()
    end)
  end

  with_nvrtc("is compiled for", function()
    local report = triad_for({ name = "cuda:sm_90" })
    support.matches(report.source, "__global__")
    assert.equal("\127ELF", report.binary:sub(1, 4))
  end)

  with_nvrtc("fuses a multiplication and an addition only when asked to", function()
    support.matches(triad_for({ name = "cuda:compute_80" }).binary, "%.target sm_80", "mul%.rn%.f64", "add%.rn%.f64")
    support.matches(triad_for({ name = "cuda:compute_80", math = "fused" }).binary, "fma%.rn%.f64")
  end)

  with_nvrtc("must have an architecture that NVRTC knows", function()
    for _, name in ipairs({ "sm_11", "sm_90 -G", "gfx90a", ("sm_90"):rep(20) }) do
      support.fails(function()
        triad_for({ name = "cuda:" .. name })
      end, "unknown CUDA architecture", "sm_80, ")
    end
  end)
end)

describe("an AMD GPU that is not there #once", function()
  local function with_hiprtc(name, test)
    it(name, function()
      if (os.getenv("HIPRTC") or "") == "" then
        pending("hipRTC is not installed (set ROCM_PATH if it is)")
      end
      test()
    end)
  end

  with_hiprtc("is compiled for, with its width of wavefront", function()
    for architecture, width in pairs({ gfx90a = 64, gfx1030 = 32 }) do
      local binary = triad_for({ name = "hip:" .. architecture }).binary
      support.matches(binary, "^\127ELF", "amdhsa%-%-" .. architecture, "wavefront_size" .. string.char(width))
    end
  end)

  with_hiprtc("must have an architecture that xpu knows", function()
    for _, name in ipairs({ "gfx90", "gfx90a:bogus", "sm_90", "gfx9999" }) do
      support.fails(function()
        triad_for({ name = "hip:" .. name })
      end, "unknown HIP architecture", "gfx90a, ")
    end
  end)
end)

describe("a machine whose CUDA is incomplete #standin", function()
  -- Puts a libcuda.so.1 first on the library path, and returns why there is no GPU.
  local function refusal(make_driver, env)
    local folder <close> = support.temp_dir()
    make_driver(folder.path .. "/libcuda.so.1")
    env = env or {}
    env.XPU_DEVICE, env.LD_LIBRARY_PATH = false, folder.path .. ":" .. os.getenv("LD_LIBRARY_PATH")
    local output = support.output('print(xpu.device().backend, select(2, pcall(xpu.device, "cuda")))', { env = env })
    support.matches(output, "^cpu\t")
    return output
  end

  local function driver_of_version(version)
    return function(path)
      support.command({ "cc", "-shared", "-fPIC", "-o", path, "-Wl,--no-as-needed", "build/standin/libcuda.so.1",
        "-xc", "-" }, { input = ("int cuDriverGetVersion(int *v) { *v = %d; return 0; }"):format(version) })
    end
  end

  it("has no driver", function()
    support.matches(refusal(function(path)
      support.write(path, "")
    end), "NVIDIA driver was not found", "libcuda%.so%.1")
  end)

  it("has a driver that lacks a function", function()
    support.matches(refusal(function(path)
      support.command({ "cc", "-shared", "-o", path, "-xc", "-" }, { input = "int other;" })
    end), "driver is too old: it has no cuInit")
  end)

  it("has the toolkit's stub", function()
    local stub = nvrtc:gsub("[^/]*$", "stubs/libcuda.so")
    if not io.open(stub) then
      pending("this toolkit has no stub")
    end
    support.matches(refusal(function(path)
      support.command({ "ln", "-s", stub, path })
    end), "libcuda%.so%.1 is the toolkit's stub")
  end)

  it("has an old driver", function()
    support.matches(refusal(driver_of_version(11040)), "too old: its version is 11040, and NVRTC needs 12000")
  end)

  it("has no NVRTC that suits its driver", function()
    if nvrtc:find("12$") or package.loadlib("libnvrtc.so.12", "*") then
      pending("NVRTC 12 is installed")
    end
    support.matches(refusal(driver_of_version(12040)), "NVRTC was not found %(no usable libnvrtc%.so%.12 ", "CUDA_HOME")
  end)

  it("has no GPU", function()
    support.matches(refusal(function() end, { CUDA_VISIBLE_DEVICES = "" }), "sees 0 GPUs")
  end)
end)

describe("several GPUs #standin", function()
  it("are listed, and the first is the default", function()
    local script = "print(xpu.device().name, xpu.device('cuda:1').name, xpu.device('cuda:1').memory)"
    assert.equal("Stand-in GPU\tStand-in future GPU\t" .. (1 << 30),
      support.output(script, { env = { XPU_DEVICE = false } }))
    support.fails(function()
      xpu.device("cuda:2")
    end, "sees 2 GPUs")
  end)

  it("each run the same function, one that NVRTC does not know through PTX", function()
    for _, device in ipairs({ "cuda:0", "cuda:1" }) do
      local x = xpu.linspace(1, 5000, 5000):to("cuda:0"):to(device)
      assert.equal(5000 * 5001 / 2, xpu.parallel_reduce(#x, function(i)
        return x[i]
      end))
    end
  end)

  it("stay usable after running out of memory", function()
    support.fails(function()
      xpu.zeros(1 << 28, { device = "cuda:1" })
    end, "memory")
    assert.equal(1.0, xpu.ones(8, { device = "cuda:1" })[8])
  end)

  it("leave the caller's context as it was", function()
    assert.equal("true\ntrue", support.output([[
      local cu = require("standin.caller")
      local function leaves(expected)
        local x = xpu.ones(4)
        assert(not pcall(xpu.parallel_for, 5, function(i) x[i] = i end))
        assert(not pcall(xpu.zeros, 1 << 40))
        x:free()
        xpu.sync()
        print(select(2, cu("cuCtxGetCurrent", true)) == expected)
      end
      leaves(0)
      local _, other = cu("cuDevicePrimaryCtxRetain", true, 1)
      cu("cuCtxPushCurrent_v2", other)
      leaves(other)
    ]]))
  end)
end)
