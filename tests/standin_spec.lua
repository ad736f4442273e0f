-- The stand-in is worth something only while it is as strict as the real driver, so its refusals are tested.
local support = require("tests.support")

local INVALID_VALUE, NOT_INITIALIZED, INVALID_DEVICE = 1, 3, 101
local INVALID_IMAGE, INVALID_CONTEXT, NO_BINARY_FOR_GPU = 200, 201, 209
local INVALID_HANDLE, NOT_FOUND, ILLEGAL_ADDRESS = 400, 500, 700

local prologue = [[
  local cu = require("standin.caller")
  local function must(...)
    local status, result = cu(...)
    assert(status == 0, status)
    return result
  end
  local function start(device)
    must("cuInit", 0)
    must("cuCtxPushCurrent_v2", must("cuDevicePrimaryCtxRetain", true, device))
    return must("cuStreamCreate", true, 0)
  end
  local function compile(source, architecture)
    local program = must("nvrtcCreateProgram", true, source, "test", 0, 0, 0)
    must("nvrtcCompileProgram", program, 1, { "--gpu-architecture=" .. architecture })
    local binary = ("\0"):rep(must("nvrtcGetCUBINSize", program, true))
    must("nvrtcGetCUBIN", program, binary)
    return binary
  end
  local function kernel(body)
    local binary = compile('extern "C" __global__ void test(long long *p) { ' .. body .. ' }', "sm_90")
    local module = must("cuModuleLoadData", true, binary)
    return must("cuModuleGetFunction", true, module, "test"), module
  end
  local function launch(f, stream, address, blocks, threads, shared)
    return (cu("cuLaunchKernel", f, blocks or 1, 1, 1, threads or 1, 1, 1, shared or 0, stream, { address }, 0))
  end
  local function say(status) io.write(status, " ") end
]]

-- Runs a script in a process of its own, and returns the numbers that it said.
local function said(script)
  local numbers = {}
  for number in support.output(prologue .. script):gmatch("(%d+) ") do
    numbers[#numbers + 1] = tonumber(number)
  end
  return numbers
end

describe("the stand-in driver #standin", function()
  it("needs to be started, a device that exists and a current context", function()
    assert.same({ NOT_INITIALIZED, INVALID_DEVICE, INVALID_CONTEXT, INVALID_CONTEXT }, said([[
      say(cu("cuDeviceGetCount", true))
      must("cuInit", 0)
      say(cu("cuDeviceGet", true, 2))
      say(cu("cuMemAlloc_v2", true, 8))
      say(cu("cuCtxPushCurrent_v2", 64))
    ]]))
  end)

  it("rejects copies outside an allocation, and handles of another context", function()
    assert.same({ INVALID_VALUE, INVALID_VALUE, INVALID_VALUE, INVALID_VALUE, INVALID_HANDLE }, said([[
      local stream = start(0)
      local address = must("cuMemAlloc_v2", true, 16)
      say(cu("cuMemcpyHtoDAsync_v2", address + 9, "12345678", 8, stream))
      say(cu("cuMemcpyDtoDAsync_v2", address, address + 4, 8, stream))
      say(cu("cuMemFree_v2", address + 8))
      say(cu("cuMemAlloc_v2", true, 0))
      start(1)
      say(cu("cuStreamQuery", stream))
    ]]))
  end)

  it("rejects binaries for other devices, and launches of impossible sizes", function()
    local expected = { INVALID_IMAGE, NO_BINARY_FOR_GPU, NOT_FOUND, INVALID_VALUE, INVALID_VALUE, INVALID_VALUE,
      INVALID_VALUE, INVALID_HANDLE }
    assert.same(expected, said([[
      local stream = start(0)
      say(cu("cuModuleLoadData", true, "rubbish"))
      say(cu("cuModuleLoadData", true, compile("", "sm_80")))
      local f, module = kernel("")
      say(cu("cuModuleGetFunction", true, module, "other"))
      say(launch(f, stream, 0, 0))
      say(launch(f, stream, 0, 1 << 31))
      say(launch(f, stream, 0, 1, 1025))
      say(launch(f, stream, 0, 1, 1, 49 << 10))
      must("cuModuleUnload", module)
      say(launch(f, stream, 0))
    ]]))
  end)

  it("does nothing until something waits", function()
    assert.same({ 0, 6 * 40 }, said([[
      local stream = start(0)
      local address, host = must("cuMemAlloc_v2", true, 8), ("\0"):rep(64)
      must("cuMemsetD8Async", address, 0, 8, stream)
      launch(kernel("atomicAdd((unsigned *)p, 1u);"), stream, address, 6, 40)
      must("cuMemcpyDtoHAsync_v2", host, address, 8, stream)
      say(string.unpack("j", host))
      must("cuStreamSynchronize", stream)
      say(string.unpack("j", host))
    ]]))
  end)

  for what, case in pairs({
    ["writes past its memory"] = { "p[32] = 1;" },
    ["writes host memory"] = { "*p = 1;", 'address = ("x"):rep(64)' },
    ["writes memory that was freed meanwhile"] = { "*p = 1;", "", 'must("cuMemFree_v2", address)' },
    ["writes out of alignment"] = { "*p = 1;", "address = address + 4" },
    ["leaves threads at a barrier"] = { "if (threadIdx.x) __syncthreads();" },
    ["leaves lanes out of a shuffle"] = { "if (threadIdx.x) *p = __shfl_down_sync(~0u, *p, 1);" },
  }) do
    it("fails for good after a kernel that " .. what, function()
      assert.same({ 0, ILLEGAL_ADDRESS, ILLEGAL_ADDRESS }, said(([[
        local stream = start(0)
        local address = must("cuMemAlloc_v2", true, 256)
        %s
        say(launch(kernel(%q), stream, address, 1, 32))
        %s
        say(cu("cuStreamSynchronize", stream))
        say(cu("cuMemAlloc_v2", true, 8))
      ]]):format(case[2] or "", case[1], case[3] or "")))
    end)
  end

  it("gives addresses that the host cannot read", function()
    local output, status = support.start({ "sh", "-c", 'ulimit -c 0; exec "$0" -e "$1"', support.lua, prologue .. [[
      local stream = start(0)
      local address = must("cuMemAlloc_v2", true, 8)
      must("cuMemcpyHtoDAsync_v2", address, address, 8, stream)
      print("queued")
      cu("cuStreamSynchronize", stream)
    ]] })()
    support.matches(output, "^queued")
    assert.equal(128 + 11, status)
  end)
end)
