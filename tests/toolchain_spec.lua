local lfs = require("lfs")
local support = require("tests.support")

local LAUNCH = "xpu.parallel_reduce(10, function(i) return i end)"

describe("the C compiler #once", function()
  local scratch

  --- Runs a program on a cache that starts empty in each test.
  local function run(source, env)
    env.XPU_CACHE_DIR = scratch.path .. "/cache"
    return support.output(source, { env = env })
  end

  local function compiler(script)
    local path = scratch.path .. "/it's a \"c\u{E7}\" $(compiler)"
    support.write_script(path, script)
    return path
  end

  --- The error of a launch, after which the state must still work.
  local function launch_error(env, preamble)
    local output = run((preamble or "") .. ([[
      print(pcall(function() local sum = %s return sum end))
      print(xpu.ones(3)[3])]]):format(LAUNCH), env)
    support.matches(output, "^false\t%(command line%):1: ", "\n1.0$")
    return output
  end

  before_each(function()
    scratch = support.temp_dir()
  end)

  after_each(function()
    local _ <close> = scratch
  end)

  it("may have any path, and does not run on a warm start", function()
    local env = { XPU_CC = compiler('echo run >> "$LOG"; exec "$CC" "$@"'), LOG = scratch.path .. "/log" }
    for _ = 1, 2 do
      assert.equal("55", run("print(" .. LAUNCH .. ")", env))
      assert.equal("run\n", support.read(env.LOG))
    end
  end)

  it("is named when it is missing", function()
    support.matches(launch_error({ XPU_CC = "nowhere" }), "'nowhere' that XPU_CC names was not found")
    local source = ("print(pcall(function() return %s end))"):format(LAUNCH)
    support.matches(support.command({ support.installed(support.lua), "-l", "xpu", "-e", source },
      { env = { XPU_CC = false, PATH = scratch.path } }), "need a C compiler", "apt%-get install gcc")
  end)

  it("has its messages passed on when it fails", function()
    local failing = { XPU_CC = compiler("echo 'no space left' >&2; exit 3") }
    support.matches(launch_error(failing), "failed:\nno space left")
    support.matches(launch_error(failing, 'require("tests.host").ignore_children() '), "failed:\nno space left")
    support.matches(launch_error({ XPU_CC = compiler("exit 3") }), "failed with status 3")
  end)

  it("is not believed when it makes no kernel", function()
    support.matches(launch_error({ XPU_CC = compiler("exit 0") }), "left no library")
    support.matches(launch_error({ XPU_CC = compiler('for last; do :; done; echo nonsense > "$last"') }),
      "cannot load the kernel")
    assert.is_nil(lfs.attributes(scratch.path .. "/cache"))
  end)

  it("leaves nothing behind when it is killed", function()
    local temporary = scratch.path .. "/temporary files"
    assert(lfs.mkdir(temporary))
    local env = { XPU_CC = compiler('touch "$TMPDIR/half.o"; kill -KILL $$'), TMPDIR = temporary }
    support.matches(launch_error(env), "was killed by signal 9")
    assert.is_true(lfs.rmdir(temporary))
  end)

  it("runs where TMPDIR does not exist, SIGCHLD is ignored and the standard streams are closed", function()
    local source = ('require("tests.host").ignore_children() os.exit(%s)'):format(LAUNCH)
    local env = { TMPDIR = scratch.path .. "/gone", XPU_CACHE_DIR = scratch.path }
    local words = { "sh", "-c", 'exec "$0" -l xpu -e "$1" <&- >&- 2>&-', support.lua, source }
    local _, status = support.start(words, { env = env })()
    assert.equal(55, status)
  end)

  it("uses no wider registers than XPU_SIMD allows", function()
    local processor = support.read("/proc/cpuinfo")
    if not processor:find(" avx512vl") then
      pending("this processor has no AVX-512")
    end
    local env = { XPU_CC = compiler('"$CC" "$@" && for last; do :; done && objdump -d "$last" > "$LOG"') }
    env.LOG = scratch.path .. "/code"
    for width, widest in pairs({ avx512 = "zmm", avx2 = "ymm", portable = "xmm", none = "xmm" }) do
      env.XPU_SIMD = width
      run("local x = xpu.ones(99) xpu.parallel_for(99, function(i) x[i] = x[i] * x[i] + 1 end)", env)
      local code = support.read(env.LOG)
      assert.equal(widest, code:match("%%(zmm)") or code:match("%%(ymm)") or code:match("%%(xmm)"))
      assert.equal(width ~= "none", code:find("mulpd") ~= nil)
    end
  end)

  it("is not given a width that does not exist", function()
    support.matches(launch_error({ XPU_SIMD = "sse9" }), "XPU_SIMD is 'sse9', but must be avx512, avx2, portable")
  end)
end)

describe("the preludes of the CPU #once", function()
  it("redefine no macro of each other's by accident, which the compiler would pass over", function()
    local listing = support.command({ "sh", "-c", "ls src/prelude/*.h | grep -Ev '/(gpu|opencl)_'" })
    local owners = {}
    for path in listing:gmatch("%S+") do
      local text, owner = support.read(path), path:gsub("avx512", "narrow") -- a kernel has one of those two
      for name in text:gmatch("#define ([%w_]+)") do
        if not text:find("#undef " .. name .. "\n", 1, true) then
          assert.equal(owners[name] or owner, owner, name)
          owners[name] = owner
        end
      end
    end
    assert.equal("src/prelude/lanes_tiles.h", owners.XPU_TILES)
  end)
end)

describe("exact arithmetic #compiled", function()
  it("rounds both products of a*b - c and a*b + c, a pair that GCC 12.2 likes to fuse", function()
    local xpu = require("xpu")
    local pair = xpu.cfunction({
      name = "pair", args = { "f64*" },
      source = "void pair(XPU_GLOBAL double *x) { x[0] = x[2] * x[4] - x[6]; x[1] = x[3] * x[5] + x[7]; }",
    })
    local rows = xpu.array({ { 1, 1, 0.1, 0.1, 0.3, 0.3, 0.1 * 0.3, -0.1 * 0.3 } })
    xpu.parallel_for(1, function(i) pair(rows[i]) end)
    assert.same({ 0, 0 }, { rows[1][1], rows[1][2] })
  end)
end)
