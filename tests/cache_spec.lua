local lfs = require("lfs")
local support = require("tests.support")

-- The sum of 1 to 10 times a constant, and how many kernels had to be compiled for it.
local function program(factor)
  return ([[
    local sum = xpu.parallel_reduce({ 10, name = "sum" }, function(i) return i * %d end)
    io.write(sum, " ", xpu.stats().compiles)]]):format(factor or 1)
end
local COMPILED, FOUND = "55 1", "55 0"

local function entries(folder)
  local paths = {}
  for name in lfs.dir(folder) do
    paths[#paths + 1] = name:find("%.kernel") and folder .. "/" .. name or nil
  end
  return paths
end

describe("the disk cache #once", function()
  local scratch, cache

  local function run(env, source)
    env = env or {}
    env.XPU_CACHE_DIR = env.XPU_CACHE_DIR == nil and cache or env.XPU_CACHE_DIR
    return support.output(source or program(), { env = env })
  end

  --- Runs the program on the empty cache, and returns the entry that this makes.
  local function warm()
    assert.equal(COMPILED, run())
    local paths = entries(cache)
    assert.equal(1, #paths)
    return paths[1]
  end

  before_each(function()
    scratch = support.temp_dir()
    cache = scratch.path .. "/it's \"d\u{E9}j\u{E0}\" $(vu)/cache"
  end)

  after_each(function()
    local _ <close> = scratch
  end)

  it("serves the next process, and only its own user", function()
    local entry = warm()
    assert.equal(FOUND, run())
    assert.equal("rwx------", lfs.attributes(cache, "permissions"))
    assert.equal("rw-------", lfs.attributes(entry, "permissions"))
  end)

  it("is under XDG_CACHE_HOME, else under HOME", function()
    assert.equal(COMPILED, run({ XPU_CACHE_DIR = false, XDG_CACHE_HOME = scratch.path }))
    assert.equal(1, #entries(scratch.path .. "/xpu"))
    assert.equal(COMPILED, run({ XPU_CACHE_DIR = false, XDG_CACHE_HOME = "relative", HOME = scratch.path }))
    assert.equal(1, #entries(scratch.path .. "/.cache/xpu"))
  end)

  it("is done without when it has no place", function()
    support.write(scratch.path .. "/file", "")
    assert.equal(COMPILED, run({ XPU_CACHE_DIR = scratch.path .. "/file/cache" }))
    assert.equal(COMPILED, run({ XPU_CACHE_DIR = false, XDG_CACHE_HOME = false, HOME = false }))
  end)

  it("is done without on a full disk and in a read-only home", function()
    -- Each run mounts a file system of its own, which no other process sees.
    local function run_on(options, setting)
      local script = 'mount -t tmpfs -o "$1" none "$0" && env "$2=$0" "$3" -l xpu -e "$4"; ls -A "$0"'
      local words = { "unshare", "--map-root-user", "--mount", "sh", "-c", script, scratch.path, options, setting,
        support.lua, program() }
      return (support.start(words, { env = { XPU_CACHE_DIR = "", XDG_CACHE_HOME = false, HOME = false } })())
    end
    if select(2, support.start({ "unshare", "--map-root-user", "--mount", "true" })()) ~= 0 then
      pending("this user cannot mount a file system")
    end
    assert.matches("^55 1%x+%.kernel\n$", run_on("size=1m,mode=700", "XPU_CACHE_DIR"))
    assert.equal(COMPILED, run_on("size=4k,mode=700", "XPU_CACHE_DIR"))
    assert.equal(COMPILED, run_on("ro", "HOME"))
    support.matches(run_on("size=4k", "TMPDIR"), ":1: the C compiler .*No space left on device", "%[C%]: in %?\n$")
  end)

  it("runs the new helper after an edit", function()
    local source = [[
      local function helper(i) return i %s 2 end
      io.write(xpu.parallel_reduce(10, function(i) return helper(i) end))]]
    assert.equal("75", run(nil, source:format("+")))
    assert.equal("110", run(nil, source:format("*")))
  end)

  it("does not outlast a header or a library that a C function uses", function()
    local header, library = scratch.path .. "/answer.h", scratch.path .. "/libanswer.a"
    local function answer(source, link)
      return run({ LIBRARY_PATH = scratch.path }, ([[
        local answer = xpu.cfunction({ name = "answer", args = {}, returns = "i64", source = %q, link = { %s } })
        io.write(xpu.parallel_reduce(1, function() return answer() end))]]):format(source, link or ""))
    end
    for value = 1, 2 do
      support.write(header, ("long long stored(void) { return %d; }"):format(value))
      support.command({ os.getenv("CC"), "-c", "-fPIC", "-x", "c", header, "-o", library })
      local body = "long long answer(void) { return stored(); }"
      assert.equal(tostring(value), answer(('#include "%s"\n%s'):format(header, body)))
      assert.equal(tostring(value), answer("long long stored(void);" .. body, '"answer"'))
    end
  end)

  it("keeps apart what other flags or another compiler made", function()
    local compiler = scratch.path .. "/cc"
    support.write_script(compiler, 'exec "$CC" "$@"')
    assert.equal(COMPILED, run({ XPU_CC = compiler }))
    assert.equal(FOUND, run({ XPU_CC = compiler }))
    assert.equal(COMPILED, run({ XPU_CC = compiler, XPU_SIMD = "none" }))
    support.write_script(compiler, 'exec "$CC" -O1 "$@"')
    assert.equal(COMPILED, run({ XPU_CC = compiler }))
  end)

  it("rebuilds an entry that is cut short or changed", function()
    local entry = warm()
    local whole = support.read(entry)
    local changed = whole:sub(1, -101) .. string.char(whole:byte(-100) ~ 1) .. whole:sub(-99)
    for _, damaged in ipairs({ "", whole:sub(1, -1000), changed }) do
      support.write(entry, damaged)
      assert.equal(COMPILED, run())
      assert.equal(FOUND, run())
    end
  end)

  it("never takes another kernel's entry for the one whose name it has", function()
    local entry, other = warm(), scratch.path .. "/other"
    assert.equal("165 1", run({ XPU_CACHE_DIR = other }, program(3)))
    assert(os.rename(entries(other)[1], entry))
    assert.equal(COMPILED, run())
  end)

  it("loads nothing that others could have written", function()
    local entry = warm()
    for _, case in ipairs({ { cache, "o" }, { cache, "g" }, { entry, "o" } }) do
      support.command({ "chmod", case[2] .. "+w", case[1] })
      assert.equal(COMPILED, run())
      support.command({ "chmod", "go-w", case[1] })
      assert.equal(FOUND, run())
    end
  end)

  it("loads nothing from another user's folder", function()
    warm()
    if select(2, support.start({ "chown", "65534", cache })()) ~= 0 then
      pending("only root can give a folder away")
    end
    assert.equal(COMPILED, run())
  end)

  it("serves eight processes that start on it cold", function()
    local running = {}
    for i = 1, 8 do
      running[i] = support.start_lua(program(), { env = { XPU_CACHE_DIR = cache } })
    end
    for _, finish in ipairs(running) do
      assert.matches("^55 [01]$", (finish()))
    end
    assert.equal(1, #entries(cache))
    assert.equal(FOUND, run())
  end)

  it("makes room by removing its own oldest entries, and nothing else", function()
    local entry = warm()
    local group = cache .. "/" .. entry:match("(%x)%x*%.kernel$")
    local old, recent = group .. ("0"):rep(15) .. ".kernel", group .. ("1"):rep(15) .. ".kernel"
    local foreign = group .. ("0"):rep(15) .. ".dat"
    support.command({ "truncate", "--size=10M", old, recent, foreign })
    assert(lfs.touch(foreign, 1000) and lfs.touch(old, 2000) and lfs.touch(recent, 3000) and os.remove(entry))
    assert.equal(COMPILED, run())
    assert.is_nil(lfs.attributes(old))
    assert(lfs.attributes(recent) and lfs.attributes(foreign) and lfs.attributes(entry))
  end)

  it("counts an entry as recent once it is used", function()
    local entry = warm()
    assert(lfs.touch(entry, 1000))
    assert.equal(FOUND, run())
    assert.is_true(lfs.attributes(entry, "modification") > 1000)
  end)
end)

describe("loaded kernels #once", function()
  local NO_DISK = { env = { XPU_CACHE_DIR = "/dev/null/cache" } }

  it("are shared by functions that compile to the same code", function()
    assert.equal("55 55 1", support.output([[
      local f = load("local a = 1; return function(i) return i end", "=same")()
      local g = load("local b = 2; return function(i) return i end", "=same")()
      io.write(xpu.parallel_reduce(10, f), " ", xpu.parallel_reduce(10, g), " ", xpu.stats().compiles)]], NO_DISK))
  end)

  it("each run their own code, and hold no descriptor", function()
    assert.equal("1 2 3 4 0", support.output([[
      local function descriptors()
        local count = 0
        for _ in require("lfs").dir("/proc/self/fd") do count = count + 1 end
        return count
      end
      local before = descriptors()
      for k = 1, 4 do
        io.write(xpu.parallel_reduce(1, load("return " .. k)), " ")
      end
      io.write(descriptors() - before)]], NO_DISK))
  end)
end)
