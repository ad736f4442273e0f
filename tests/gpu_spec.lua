-- What is particular to GPUs. The language itself is tested by running every other spec on them.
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

  with_nvrtc("gets the benchmarks' kernels without spills or local memory", function()
    if not support.installed("ptxas") then return pending("ptxas is not installed") end
    support.matches(support.command({ support.lua, "tests/bench/gpu/resources.lua" }, { seconds = 600 }),
      "| triad | %d+ | 0 | 0 | 0 |", "| scan |", "| team_matmul |")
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

describe("a GPU launch #gpu", function()
  it("sees its own arguments, by value or through a buffer, while earlier launches are queued", function()
    local launches = 40
    local ways = {}
    for _, length in ipairs({ 100, 470, 490, 4050, 4080, 5120 }) do
      local value = xpu.struct({ { numbers = { "i64", length } } })({})
      local out = xpu.zeros(launches, "i64")
      local function kernel(i)
        out[i] = value.numbers[1] + value.numbers[i] + value.numbers[length]
      end
      local expected = {}
      for k = 1, launches do
        value.numbers[k], value.numbers[length] = 1000 * k, k
        xpu.parallel_for(xpu.range(k, k), kernel)
        expected[k] = 1000 + 1000 * k + k
      end
      assert.same(expected, out:totable())
      ways[length] = xpu.inspect(1, kernel).notes
    end
    support.matches(ways[100], "by value")
    support.matches(ways[5120], "through a device buffer")
  end)

  it("gives each iteration of an awkward range its own indices", function()
    local function misplaced(a, b, c)
      local seen = xpu.zeros(a, b, c, "i32")
      xpu.parallel_for({ a, b, c }, function(i, j, k)
        seen[i][j][k] = seen[i][j][k] + ((i - 1) * b + j - 1) * c + k
      end)
      local flat = seen:reshape(a * b * c)
      return xpu.parallel_reduce(#flat, function(i)
        return flat[i] == i and 0 or 1
      end)
    end
    for _, shape in ipairs({ { 1, 1, 1 }, { 1021, 1, 3 }, { 3, 257, 641 }, { 5, 64, 1024 }, { 1, 1025, 1 },
      { 3, 43, 510 } }) do
      assert.equal(0, misplaced(table.unpack(shape)))
    end
  end)

  it("finds the indices of iterations beyond 2^31", function()
    local n, m = 46349, 46351
    assert.equal(n * (n + 1) // 2 * (m * (m + 1) // 2), xpu.parallel_reduce({ n, m }, function(i, j)
      return i * j
    end))
  end)

  it("stops a huge range at its lowest fault", function()
    support.fails(function()
      xpu.parallel_for({ 1000003, 999983, 7 }, function(_, j, k)
        if j >= 100 and k == 5 then
          error("far enough")
        end
      end)
    end, "far enough", "%(1, 100, 5%)")
  end)

  it("reduces patches of rows, each block several, and finds their lowest fault", function()
    local n, m = 1203, 1021
    local function term(i, j, bad)
      if i > bad and j >= (i == bad + 1 and 900 or 1) then error("too far") end
      return i * j
    end
    assert.equal(n * (n + 1) // 2 * (m * (m + 1) // 2), xpu.parallel_reduce({ n, m }, term, n))
    support.fails(function() xpu.parallel_reduce({ n, m }, term, 801) end, "too far", "%(802, 900%)")
  end)

  it("reads zeros from a shared array that nothing writes", function()
    local sums = xpu.ones(2)
    xpu.parallel_teams(2, function(team, t)
      local zeros = team:shared(300)
      sums[t] = team:parallel_reduce(300, function(i) return zeros[i] end) + zeros[t]
    end)
    assert.same({ 0, 0 }, sums:totable())
  end)

  it("multiplies complex matrices that are not aligned as the maker's BLAS wants", function()
    local Row = xpu.struct({ { before = "f64" }, { z = "c128" }, { after = "f64" } })
    local column = xpu.full(Row({ z = xpu.complex(0, 2) }), 3, 1, Row):field("z")
    assert.is_true(xpu.matmul(column:transpose(), column)[1][1] == xpu.complex(-12, 0))
  end)

  it("combines in index order across threads, warps and blocks", function()
    local function join(a, b)
      return { first = a.first, last = b.last, gaps = a.gaps + b.gaps + (b.first == a.last + 1 and 0 or 1) }
    end
    for _, n in ipairs({ 1, 33, 1025, 700001 }) do
      local init = { first = 0, last = 0, gaps = 0 }
      assert.same({ first = 0, last = n, gaps = 0 }, xpu.parallel_reduce({ n, op = join, init = init }, function(i)
        return { first = i, last = i, gaps = 0 }
      end))
    end
  end)

  it("scans in index order through every level of its tree of tiles", function()
    -- Maps x -> a * x + b do not commute, and wrap round exactly.
    local Map = xpu.struct({ { a = "i64" }, { b = "i64" } })
    local function compose(f, g)
      return Map({ a = g.a * f.a, b = g.a * f.b + g.b })
    end
    local n = 1024 * 32 * 33 + 5
    local out = xpu.zeros(n, Map)
    local total = xpu.parallel_scan({ n, op = compose, init = Map({ a = 1 }), exclusive = true }, out, function(i)
      return Map({ a = 2 * i + 1, b = i })
    end)
    assert.same({ 1, 0 }, { out[1].a, out[1].b })
    assert.equal(0, xpu.parallel_reduce(n - 1, function(i)
      return out[i + 1].b == (2 * i + 1) * out[i].b + i and 0 or 1
    end))
    assert.equal((2 * n + 1) * out[n].b + n, total.b)
  end)

  it("ends a scan of floats with the bits of its total", function()
    for _, n in ipairs({ 5, 2048, 70001 }) do
      local out = xpu.zeros(n)
      local total = xpu.parallel_scan(n, out, function(i)
        return 1 / i
      end)
      assert.equal(total, out[n])
    end
  end)

  it("gives a team more shared memory than a kernel has by default", function()
    local sums = xpu.zeros(2, "i64")
    xpu.parallel_teams({ 2, threads = 1000 }, function(team, t)
      local numbers = team:shared(7000, "i64")
      team:parallel_for(7000, function(i)
        numbers[i] = i * t
      end)
      sums[t] = team:parallel_reduce(7000, function(i)
        return numbers[7001 - i]
      end)
    end)
    assert.same({ 24503500, 49007000 }, sums:totable())
  end)

  it("combines results too large for all warps to share at once", function()
    local Wide = xpu.struct({ { numbers = { "i64", 129 } } })
    local total = xpu.parallel_reduce(1000, function(i)
      local wide = Wide({})
      wide.numbers[1], wide.numbers[129] = 1, i
      return wide
    end)
    assert.same({ 1000, 500500 }, { total.numbers[1], total.numbers[129] })
  end)

  it("updates narrow elements atomically, leaving their neighbours alone", function()
    local Cell = xpu.struct({ { a = "u8" }, { b = "i8" }, { c = "i16" }, { d = "f32" }, { e = "u32" }, { f = "f64" } })
    local cells = xpu.zeros(3, Cell)
    xpu.parallel_for(100, function(i)
      local cell = cells[2]
      xpu.atomic.add(cell, "a", 2)
      xpu.atomic.min(cell, "b", -i)
      xpu.atomic.add(cell, "c", -i)
      xpu.atomic.add(cell, "d", 2.0 ^ -140)
      xpu.atomic.max(cell, "e", 4000000000 - i)
      xpu.atomic.min(cell, "f", -i / 4)
    end)
    local zero = { a = 0, b = 0, c = 0, d = 0, e = 0, f = 0 }
    local updated = { a = 200, b = -100, c = -5050, d = 100 * 2.0 ^ -140, e = 3999999999, f = -25 }
    assert.same({ zero, updated, zero }, cells:totable())
  end)

  it("accumulates 64-bit sums of either sign, in shared memory or without it", function()
    for _, length in ipairs({ 3, 4000 }) do
      local sums, expected = xpu.zeros(length, "i64"), xpu.zeros(length, "i64"):totable()
      local function add(i, into)
        local k = i % length + 1
        into[k] = into[k] + i * 0x9e3779b97f4a7c15
      end
      xpu.parallel_for(20000, add, sums)
      for i = 1, 20000 do
        add(i, expected)
      end
      assert.same(expected, sums:totable())
    end
  end)

  it("reports one whole fault when many threads fail while combining", function()
    local function refuse(a, b)
      if a > 0 and b > 0 then
        error(a * 0x0101010101)
      end
      return a + b
    end
    local message = support.fails(function()
      xpu.parallel_reduce({ 200, op = refuse, init = 0 }, function(i)
        return i
      end)
    end)
    assert.equal(0, message:match("%d%d%d%d%d%d%d%d%d%d+") % 0x0101010101)
  end)

  it("keeps the first prints that fit, and counts the others", function()
    local output = support.output("xpu.parallel_for(65536 + 7, function() print(1) end)")
    assert.equal(65536, select(2, output:gsub("%f[^\n%z]1\n", "")))
    support.matches(output, "%f[%d]7%f[%D]")
  end)

  it("gets its own results and faults while other threads use the device", function()
    assert.is_true(require("tests.host").in_threads([[
      local xpu = require("xpu")
      local mine = tonumber(tostring({}):match("0x%x+"))
      local x = xpu.full(mine, 2000, "i64")
      local function element(i) return x[i] end
      for round = 1, 30 do
        assert(xpu.parallel_reduce(2000 - round, element) == (2000 - round) * mine)
        local _, message = pcall(xpu.parallel_reduce, xpu.range(mine + round, mine + 99), element)
        assert(message:find("index " .. mine + round, 1, true))
      end]]))
  end)

  it("is stopped by Ctrl-C, and the next one works", function()
    support.matches(support.output([[
      local function spin(n)
        return xpu.parallel_reduce(5000, function(i)
          local x = i + 0.5
          while x ~= n do x = x * 0.5 end
          return 1
        end)
      end
      spin(0.0)
      local signal <close> = io.popen("sleep 1; kill -INT $PPID")
      print(pcall(spin, -1.0))
      print(spin(0.0))
    ]]), "^false\t.*interrupted.*\n5000$")
  end)
end)

describe("a GPU's memory #gpu", function()
  it("is filled with patterns of any size, to the last byte", function()
    local Odd = xpu.struct({ { bytes = { "u8", 3 } } })
    for _, n in ipairs({ 1, 5461, 5462, 100003 }) do
      local odd = xpu.zeros(n + 1, Odd)
      odd:slice(xpu.range(1, n)):fill(Odd({ bytes = { 1, 2, 3 } }))
      assert.equal(321 * n, xpu.parallel_reduce(n + 1, function(i)
        return odd[i].bytes[1] + 10 * odd[i].bytes[2] + 100 * odd[i].bytes[3]
      end))
    end
  end)

  it("keeps each upload, though the host changes its source at once", function()
    local gpu = xpu.device()
    for _, n in ipairs({ 1000, 200000, 700001 }) do
      local source, copies = xpu.zeros(n, { device = "cpu" }), {}
      for k = 1, 8 do
        source:fill(k)
        copies[k] = source:to(gpu)
      end
      for k, copy in ipairs(copies) do
        assert.same({ k, k }, { copy[1], copy[n] })
      end
      local ramp = xpu.linspace(1, n, n):to("cpu"):to(gpu):to("cpu")
      for i = 1, n, 997 do
        assert.equal(i, ramp[i])
      end
    end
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
