local lfs = require("lfs")
local support = require("tests.support")

--- Runs the first example in a folder, with nothing but what is installed under a prefix there.
local function run_example(example, prefix)
  local output = support.command({ support.lua, example }, {
    directory = prefix,
    env = {
      LUA_PATH = prefix .. "/share/lua/5.4/?.lua;" .. prefix .. "/share/lua/5.4/?/init.lua",
      LUA_CPATH = prefix .. "/lib/lua/5.4/?.so",
    },
  })
  support.matches(output, "^x . y = 35000000.0 on ")
end

describe("the package #once", function()
  it("exports only its opener", function()
    support.matches(support.command({ "nm", "--dynamic", "--defined-only", "build/xpu/core.so" }),
      "^%x+ T luaopen_xpu_core\n$")
  end)

  it("installs under DESTDIR and PREFIX", function()
    local root <close> = support.temp_dir()
    support.command({ "make", "install", "DESTDIR=" .. root.path .. "/staging area", "PREFIX=/opt/xpu" })
    run_example(lfs.currentdir() .. "/examples/axpy.lua", root.path .. "/staging area/opt/xpu")
  end)

  it("installs as a rock that outlives its checkout", function()
    if not support.installed("luarocks") then
      pending("luarocks is not installed")
    end
    local tree <close> = support.temp_dir()
    do
      local checkout <close> = support.temp_dir()
      support.command({ "cp", "-R", "Makefile", "src", "lua", "rockspec", "examples", checkout.path })
      support.command({ "luarocks", "--lua-version=5.4", "--tree=" .. tree.path, "make", "CFLAGS=-O0" },
        { directory = checkout.path, seconds = 600, env = { LUA_PATH = false, LUA_CPATH = false, MAKEFLAGS = false } })
    end
    run_example(support.command({ "find", tree.path, "-name", "axpy.lua" }):match("[^\n]+"), tree.path)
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
