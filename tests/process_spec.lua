local support = require("tests.support")

-- Large enough for both the fill and the launch to use the threads.
local SUM = [[
  local function sum()
    local x = xpu.ones(1e6)
    assert(xpu.parallel_reduce(#x, function(i) return x[i] end) == 1e6)
  end
]]
local THREADED = { env = { OMP_NUM_THREADS = "3" } }

describe("a process #once", function()
  it("may launch and exit at once", function()
    for run = 1, 100 do
      local ending = ({ "", "os.exit(true)", "os.exit(true, true)" })[run % 3 + 1]
      assert.same({ "", 0 }, { support.run(SUM .. "sum() " .. ending, THREADED) })
    end
  end)

  it("may launch, fork, and launch on both sides #no_tsan", function()
    assert.equal("true", support.output(SUM .. [[
      sum()
      print(require("tests.host").in_child(sum))
      sum()]], THREADED))
  end)

  it("may fork after a fill, and compile in the child #no_tsan", function()
    local cache <close> = support.temp_dir()
    assert.equal("true", support.output(SUM .. [[
      xpu.ones(1e6)
      print(require("tests.host").in_child(sum))]], { env = { OMP_NUM_THREADS = "3", XPU_CACHE_DIR = cache.path } }))
  end)

  it("may run Lua states in several threads, on a cold cache", function()
    local cache <close> = support.temp_dir()
    local source = ('local xpu = require("xpu") %s for _ = 1, 20 do sum() end'):format(SUM)
    assert.equal("true\ttrue", support.output(([[
      local host, source = require("tests.host"), %q
      print(host.in_threads(source), host.in_threads(source))]]):format(source),
      { env = { XPU_CACHE_DIR = cache.path } }))
  end)

  it("runs on fewer threads if the system will not start them all #no_asan #no_tsan", function()
    local limited = 'ulimit -v 2000000; ulimit -s 8192; exec "$0" -e "$1"'
    local source = 'local xpu = require("xpu") ' .. SUM .. "sum() sum() print(1)"
    assert.equal("1\n", support.command({ "sh", "-c", limited, support.lua, source },
      { env = { OMP_NUM_THREADS = "1000" } }))
  end)

  it("does so if their stacks are too large to have, or too small to use #no_asan #no_tsan", function()
    for _, env in ipairs({ { OMP_STACKSIZE = "1000000G" }, { GOMP_STACKSIZE = " 1000000000 m" },
      { OMP_STACKSIZE = "16" } }) do
      env.OMP_NUM_THREADS = "3"
      assert.equal("5000050000.0", support.output([[
        local y = xpu.zeros(1e5)
        for _ = 1, 3 do
          xpu.parallel_for(#y, function(i)
            local t = {}
            for k = 1, 500 do t[k] = k / 2 end
            y[i] = i + t[i % 500 + 1] - (i % 500 + 1) / 2
          end)
        end
        print(y:sum())]], { env = env }))
    end
  end)

  it("outlives an allocation that the machine cannot meet", function()
    support.matches(support.output(SUM .. "print(pcall(xpu.zeros, 2^44)) sum()"), "^false\t.*out of memory")
  end)
end)

describe("host memory #once", function()
  it("is filled and copied to its last element, however the threads divide it", function()
    assert.equal("", support.output([[
      local Odd = xpu.struct({ { a = "u8" }, { b = "u8" }, { c = "u8" } })
      for _, n in ipairs({ 1, 2, 3, 2731, 87383, 699053 }) do
        local copy = xpu.full(Odd({ a = 1, b = 2, c = 3 }), n, Odd):clone()
        assert(xpu.parallel_reduce(n, function(i)
          return copy[i].a == 1 and copy[i].b == 2 and copy[i].c == 3 and 1 or 0
        end) == n, n)
      end]], { env = { OMP_NUM_THREADS = "7" } }))
  end)
end)
