-- Jobs of one to four ranks. The longer programs are in tests/mpi/.
local jobs = require("tests.mpi.jobs")
local support = require("tests.support")
local xpu = require("xpu")

local built = package.searchpath("xpu.mpi.core", package.cpath) and support.installed("mpirun")

local function output_of(ranks, words, env) return jobs.output(ranks, { support.lua, table.unpack(words) }, env) end

local function script(source) return { "-e", 'local xpu, mpi = require("xpu"), require("xpu.mpi") ' .. source } end

local function fails(ranks, source, ...)
  local output, status = jobs.run(ranks, { support.lua, table.unpack(script(source)) }, { XPU_MPI_PATIENCE = "1" })
  assert(status ~= 0 and status ~= 124, ("the job ended with status %d:\n%s"):format(status, output))
  support.matches(output, ...)
  return status
end

local function with_mpi(name, test)
  it(name, function()
    if not built then return pending("MPI is not installed") end
    test()
  end)
end

describe("xpu.mpi", function()
  it("says what to install if it was not built #once", function()
    local output, status = support.run('package.cpath = "" require("xpu.mpi")')
    assert.equal(1, status)
    support.matches(output, "built without MPI", "libopenmpi%-dev")
  end)

  for ranks = 1, 4 do
    -- Two ranks run on every device.
    local tag = (" on %d ranks%s"):format(ranks, ranks == 2 and "" or " #once")

    with_mpi("sends and combines values" .. tag, function()
      assert.equal("passed\n", output_of(ranks, { "tests/mpi/messages.lua" }))
    end)

    with_mpi("gives one process's results with distributed arrays" .. tag, function()
      local folder <close> = support.temp_dir()
      assert.equal("passed\n", output_of(ranks, { "tests/mpi/arrays.lua", folder.path }))
    end)
  end

  with_mpi("gives each rank of a node a GPU of its own #hip", function()
    local source = [[
      local all = mpi.gather(tostring(xpu.device()))
      if all then print(table.concat(all, " ")) end]]
    assert.equal("hip:0 hip:1 hip:0\n", output_of(3, script(source), { XPU_DEVICE = "hip" }))
    assert.equal("hip:1 hip:1\n", output_of(2, script(source), { XPU_DEVICE = "hip:1" }))
  end)
end)

describe("a job #once", function()
  with_mpi("restarts the heat example on other numbers of ranks, and ends with the bits of one process", function()
    local folder <close> = support.temp_dir()
    local alone, restarted = folder.path .. "/alone.npy", folder.path .. "/restarted.npy"
    local expected = output_of(nil, { "examples/mpi_heat.lua", 37, 30, alone })
    output_of(4, { "examples/mpi_heat.lua", 37, 10, restarted })
    assert.equal(expected, output_of(3, { "examples/mpi_heat.lua", 37, 20, restarted }))
    assert.is_true(support.read(alone) == support.read(restarted))
    assert.is_true(xpu.load(alone):max() > 0.1)
  end)

  with_mpi("solves the conjugate-gradient example as one process does", function()
    local pattern = "peak (%S+), error (%S+)"
    local peak, worst = output_of(4, { "examples/mpi_cg.lua", 21 }):match(pattern)
    assert.equal("0.0625000000", peak)
    assert.is_true(tonumber(worst) < 1e-12)
    assert.equal(peak, (output_of(nil, { "examples/mpi_cg.lua", 21 }):match(pattern)))
  end)

  with_mpi("integrates with the samples of one process", function()
    output_of(3, script([[
      local function f(x) return math.exp(-30 * ((x[1] - 0.5) ^ 2 + (x[2] - 0.5) ^ 2)) end
      local limits, options = { { 0, 1 }, { 0, 1 } }, { calls = 5000, iterations = 4 }
      math.randomseed(3 + mpi.rank)
      local shared = mpi.vegas(f, limits, options)
      assert(shared.value == mpi.broadcast(shared.value))
      assert(math.abs(shared.value - math.pi / 30) < 5 * shared.error + 3e-5 and shared.error < 1e-3)
      math.randomseed(3)
      assert(mpi.rank > 0 or math.abs(xpu.vegas(f, limits, options).value - shared.value) < 1e-9)]]))
  end)

  with_mpi("moves more than 2^31 bytes", function()
    if xpu.device("cpu").memory < 12e9 then return pending("it needs 12 GB of memory") end
    output_of(2, script([[
      local n = (1 << 28) + 5
      local a = xpu.zeros(n, "i64")
      local probes = { 1, 1 << 23, (1 << 23) + 1, 1 << 28, n }
      for _, i in ipairs(mpi.rank == 0 and probes or {}) do a[i] = i end
      mpi.broadcast(a)
      for _, i in ipairs(probes) do assert(a[i] == i) end]]))
  end)

  with_mpi("shares the cores", function()
    local source = [[
      xpu.parallel_reduce(1e7, function(i) return math.sin(i) end)
      xpu.zeros(1e7)
      local status = assert(io.open("/proc/self/status")):read("a")
      if mpi.rank == 0 then print(status:match("Threads:%s*(%d+)")) end]]
    local cores = tonumber(support.command({ "nproc" }, { env = { OMP_NUM_THREADS = false } }))
    local function threads(setting) return tonumber(output_of(2, script(source), { OMP_NUM_THREADS = setting })) end
    assert.equal(threads(math.max(cores // 2, 1)), threads(false))
  end)

  with_mpi("ends with the message of an uncaught error on one rank", function()
    fails(3, 'if mpi.rank == 1 then error("no such planet") end mpi.barrier()', "no such planet", "rank 1 of 3 failed")
    fails(2, [[
      local a = mpi.zeros(8)
      mpi.parallel_reduce(8, function(i) return a[i] + 1 // (8 - i) end)]], "attempt to .* in iteration 8")
    assert.equal(7, fails(2, "if mpi.rank == 0 then os.exit(7) end mpi.receive(0)"))
  end)

  with_mpi("ends when ranks wait for each other in vain", function()
    fails(3, "local a = mpi.zeros(9) if mpi.rank == 0 then a:gather() end", "deadlock: rank 0 waits in a:gather")
    fails(2, "if mpi.rank == 0 then mpi.barrier() else mpi.allreduce(1) end", "deadlock", "%(command line%):1")
    fails(2, "mpi.receive(1 - mpi.rank)", "waits in mpi.receive")
  end)

  with_mpi("waits for a rank that is merely slow", function()
    local source = 'if mpi.rank == 1 then os.execute("sleep 2.5") end assert(mpi.allreduce(1) == 3)'
    output_of(3, script(source), { XPU_MPI_PATIENCE = "1" })
  end)
end)
