local lfs = require("lfs")
local support = require("tests.support")

local NO_PATHS = { LUA_PATH = false, LUA_CPATH = false, MAKEFLAGS = false }

--- Runs the first example and the help in a folder, with nothing but what is installed under a prefix there.
local function use_module(example, prefix)
  local options = {
    directory = prefix,
    env = { LUA_PATH = prefix .. "/share/lua/5.4/?.lua", LUA_CPATH = prefix .. "/lib/lua/5.4/?.so" },
  }
  support.matches(support.command({ support.lua, example }, options), "^x . y = 35000000.0 on ")
  support.matches(support.output("xpu.help('zeros')", options), "^xpu.zeros%(")
end

--- The command must find its module with no help from the environment.
local function use_command(prefix)
  assert.equal("6.0\n", support.command({ prefix .. "/bin/xpu" },
    { directory = "/", env = NO_PATHS, input = "local a = xpu.ones(3)\n(2 * a):sum()\n" }))
end

local function luarocks(tree, directory, ...)
  support.command({ "luarocks", "--lua-version=5.4", "--tree=" .. tree, ... },
    { directory = directory, seconds = 900, env = NO_PATHS })
end

local function use_rock(tree)
  use_module(support.command({ "find", tree, "-name", "axpy.lua" }):match("[^\n]+"), tree)
  use_command(tree)
end

--- Makes a repository of what the rock is built from, and returns a rockspec that has its URL.
local function publish(folder)
  support.command({ "cp", "-R", "Makefile", "src", "lua", "rockspec", "examples", "docs", "LICENSE", folder })
  support.command({ "sh", "-c", "git init -q && git add . && git -c user.name=test -c user.email= commit -qm xpu" },
    { directory = folder, env = { GIT_CONFIG_GLOBAL = "/dev/null", GIT_DIR = false, GIT_INDEX_FILE = false } })
  local rockspec = ("%s/rockspec/xpu-%s-1.rockspec"):format(folder, require("xpu").version)
  support.write(rockspec, (support.read(rockspec):gsub("git%+file://%.", "git+file://" .. folder:gsub("%%", "%%%%"))))
  return rockspec
end

describe("the package #once", function()
  it("exports only its opener", function()
    support.matches(support.command({ "nm", "--dynamic", "--defined-only", "build/xpu/core.so" }),
      "^%x+ T luaopen_xpu_core\n$")
  end)

  it("installs under DESTDIR and PREFIX", function()
    local root <close> = support.temp_dir()
    local stage, prefix = root.path .. "/staging area", root.path .. "/my xpu"
    support.command({ "make", "install", "DESTDIR=" .. stage, "PREFIX=" .. prefix })
    assert.is_nil(lfs.attributes(prefix))
    assert(os.rename(stage .. prefix, prefix))
    use_module(lfs.currentdir() .. "/examples/axpy.lua", prefix)
    use_command(prefix)
  end)

  it("installs from a git URL and then as a packed rock, and both outlive the checkout", function()
    if not (support.installed("luarocks") and support.installed("git") and support.installed("zip")) then
      assert.is_nil(os.getenv("CI"))
      return pending("luarocks, git or zip is not installed")
    end
    local second <close> = support.temp_dir()
    do
      local first <close> = support.temp_dir()
      do
        local checkout <close> = support.temp_dir()
        luarocks(first.path, first.path, "install", publish(checkout.path), "CFLAGS=-O0")
      end
      use_rock(first.path)
      luarocks(first.path, second.path, "pack", "xpu")
    end
    luarocks(second.path, "/", "install", support.command({ "find", second.path, "-name", "*.rock" }):match("[^\n]+"))
    use_rock(second.path)
  end)
end)

describe("the set-up #once", function()
  it("says what it installs, and prints the command when that fails", function()
    local tools <close> = support.temp_dir()
    support.write_script(tools.path .. "/apt-get", "exit 100")
    support.write_script(tools.path .. "/sudo", "exit 1")
    local env = { PATH = tools.path .. ":" .. os.getenv("PATH"), LUA = "no-such-lua" }
    local output, status = support.start({ "sh", "tests/setup.sh", "build" }, { env = env })()
    assert.equal(1, status)
    support.matches(output, "installing lua5.4\n", "sudo sh %-c 'apt%-get update .* install .* lua5.4'")
  end)
end)
