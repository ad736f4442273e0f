local xpu = require("xpu")
local support = require("tests.support")
local fails = support.fails

describe("devices", function()
  it("are listed once each, with the default among them", function()
    local seen = {}
    for _, device in ipairs(xpu.devices()) do
      assert.is_nil(seen[device])
      seen[device] = true
      assert.equal(device, xpu.device(tostring(device)))
      assert.equal(device.backend, tostring(device):match("^%a+"))
      assert.is_true(#device.name > 0 and device.memory > 0)
    end
    assert.is_true(seen[xpu.device()] and seen[xpu.device("cpu")] and seen[xpu.device("lua")])
  end)

  it("say what was looked for when one is missing", function()
    for _, spec in ipairs({ "tpu", "cuda:99", "cpu:1", "cuda:", "cuda:-1", "cpu:0x", "lua:0", "" }) do
      local message = fails(function() xpu.device(spec) end, "device_spec.lua:%d+: ")
      assert.truthy(message:find('"' .. spec .. '"', 1, true), message)
    end
    fails(function() xpu.device("cpu\0") end, "unknown device")
    fails(function() xpu.use(1) end, "expected a device, but got 1")
  end)

  it("take new arrays after xpu.use", function()
    local before = xpu.device()
    finally(function() xpu.use(before) end)
    xpu.use("lua")
    assert.equal(xpu.device("lua"), xpu.zeros(1).device)
    assert.equal(before, xpu.zeros(1, { device = before }).device)
  end)

  it("exchange arrays", function()
    local a = xpu.array({ 1, 2, 3 })
    assert.is_true(rawequal(a, a:to(a.device)))
    for _, device in ipairs(xpu.devices()) do
      local moved = a:to(device)
      assert.equal(device, moved.device)
      assert.same({ 1, 2, 3 }, xpu.zeros(3):copy_from(moved):totable())
    end
  end)

  it('share memory between "cpu" and "lua" #once', function()
    local a = xpu.zeros(1, { device = "cpu" })
    a:to("lua")[1] = 5
    assert.equal(5, a[1])
  end)

  it("start from XPU_DEVICE #once", function()
    assert.equal("lua", support.output("print(xpu.device())", { env = { XPU_DEVICE = "lua" } }))
    local output = support.output("print(select(2, pcall(xpu.zeros, 1))) print(xpu.use('cpu'))",
      { env = { XPU_DEVICE = "abacus" } })
    support.matches(output, 'XPU_DEVICE: unknown device "abacus"', "\ncpu$")
  end)

  it("start from the first one listed without XPU_DEVICE", function()
    assert.equal("true", support.output("print(xpu.device() == xpu.devices()[1])", { env = { XPU_DEVICE = false } }))
  end)

  it("have a clock that counts seconds", function()
    xpu.sync()
    local start = xpu.clock()
    os.execute("sleep 0.05")
    assert.is_true(xpu.clock() - start >= 0.05)
  end)
end)

describe("the module #once", function()
  it("loads its Lua parts on first use", function()
    assert.equal("nil\ntrue\tnil", support.output([[
      print(package.loaded["xpu.vec"])
      print(xpu.vec == rawget(xpu, "vec") and xpu.vec == package.loaded["xpu.vec"], xpu.no_such_part)]]))
  end)

  it("keeps one state when it is loaded again", function()
    assert.equal("lua\t80", support.output([[
      local kept = xpu.zeros(10, { device = xpu.use("lua") })
      package.loaded["xpu"], package.loaded["xpu.core"] = nil, nil
      print(require("xpu").device(), require("xpu").stats().bytes_in_use)]]))
  end)

  it("blames the user's line for an error inside one of its Lua parts", function()
    local i = xpu.complex(0, 1)
    local point = xpu.struct({ { x = "f64" } })()
    local line = debug.getinfo(1, "l").currentline + 1
    fails(function() return i + point end, "device_spec.lua:" .. line .. ': .*no field "re"')
  end)
end)
