local lfs = require("lfs")
local support = require("tests.support")
local xpu = require("xpu")

local XPU = lfs.currentdir() .. "/build/bin/xpu"

local function run(options, ...) return support.start({ XPU, ... }, options)() end

describe("the xpu command #once", function()
  it("runs a script with its arguments, as lua does", function()
    local folder <close> = support.temp_dir()
    support.write(folder.path .. "/info", "#!/usr/bin/env xpu\nprint(arg[0], #arg, require('xpu').device(), ...)")
    assert.same({ "info\t2\tlua\t--help\ta b\n", 0 },
      { run({ directory = folder.path }, "--device", "lua", "--", "info", "--help", "a b") })
    assert.same({ "1\tx\n", 0 }, { run({ input = "local a = 1\n  * 1 print(a, ...)" }, "-", "x") })
    assert.same({ "1\n2\n", 0 }, { run({ input = "x + 1\n" }, "-e", "x = 1", "-e", "print(x)", "-i") })
  end)

  it("reports a failure with the user's calls, and by its status", function()
    local output, status = run({ input = "local function f()\n  xpu.zeros(-1)\nend\nf()" }, "-")
    support.matches(output, "^stdin:2: [^\n]*\n\tat stdin:2, in 'f'\n\tat stdin:4\n$")
    assert.equal(1, status)
    assert.same({ "", 3 }, { run({}, "-e", "os.exit(3)") })
    support.matches(run({}, "-e", "local function f() return 1 + f() end f()"), "stack overflow.*\n\t%.%.%.\n$")
  end)

  it("leaves coroutines as they are", function()
    local program = [[
      local next_of = coroutine.wrap(function(a) error(coroutine.yield(a + 1, nil)) end)
      print(next_of(1)) print(pcall(next_of, 7)) print(coroutine.resume(coroutine.create(math.max), 1, 2))]]
    assert.equal(support.command({ support.lua, "-e", program }), (run({}, "-e", program)))
  end)

  it("explains a wrong command line", function()
    for _, case in ipairs({
      { 2, "^xpu: unknown option '%-%-fast'", "--fast" }, { 2, "needs a device", "--device" },
      { 2, '^xpu: unknown device "tpu"', "--device=tpu" }, { 2, "'clear'", "cache", "purge" },
      { 1, "^xpu: cannot open nowhere.lua", "nowhere.lua" }, { 1, "^there is no help on 'zzz'", "help", "zzz" },
    }) do
      local output, status = run({}, table.unpack(case, 3))
      support.matches(output, case[2])
      assert.equal(case[1], status)
    end
  end)

  it("gives its usage, and the rock's version", function()
    support.matches(run({}, "--help"), "^Usage: xpu", "%-%-profile")
    assert.equal("xpu " .. xpu.version .. "\n", (run({}, "--version")))
    assert.truthy(lfs.attributes(("rockspec/xpu-%s-1.rockspec"):format(xpu.version)))
  end)

  it("profiles a script, however it ends", function()
    local folder <close> = support.temp_dir()
    local launch = "xpu.parallel_reduce({ 9, name = 'count' }, function(i) return i end) "
    for ending, expected in pairs({ [""] = 0, ["error('late')"] = 1, ["os.exit(4)"] = 4 }) do
      local trace = ("%s/%d.json"):format(folder.path, expected)
      local output, status = run({}, "--profile=" .. trace, "-e", launch .. ending)
      support.matches(output, "\ncount +cpu +1 ")
      support.matches(support.read(trace), '"name":"count"')
      assert.equal(expected, status)
    end
  end)

  it("lists what is there, and what to install", function()
    support.matches(run({}, "info"), "\n  cpu [^\n]*default, runs kernels\n", "C compiler +ok +/", 'For "cuda"')
    local env = { PATH = "/nowhere", XPU_CC = false, XPU_BLAS = "none", OCL_ICD_VENDORS = "/nowhere" }
    local output = support.command({ support.installed(support.lua), XPU, "info" }, { env = env })
    support.matches(output, "\n  cpu [^\n]*fails: ", "C compiler +missing", "BLAS +missing", "gnuplot +missing")
    for line in output:gmatch(" missing [^\n]*") do support.matches(line, "install") end
  end)

  it("shows and clears the cache, and touches nothing else in it", function()
    local folder <close> = support.temp_dir()
    local options = { env = { XPU_CACHE_DIR = folder.path } }
    support.write(folder.path .. "/notes", "mine")
    run(options, "-e", "xpu.parallel_reduce(3, function(i) return i end)")
    support.matches(run(options, "cache"), ": 1 kernel, [%d.]+ KiB\n$")
    assert.same({ ("Removed 1 of 1 kernels.\n%s: 0 kernels, 0 bytes\n"):format(folder.path), 0 },
      { run(options, "cache", "clear") })
    assert.equal("mine", support.read(folder.path .. "/notes"))
    support.command({ "chmod", "g+w", folder.path })
    support.matches(run(options, "cache"), "is not used")
  end)
end)
