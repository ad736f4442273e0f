-- Makes the named folder into a copy of the project with this machine's Lua, its headers and busted under
-- runtime/. There `make`, `make test` and `make bench` need only make, a C compiler and a glibc as new as this one.
local lfs = require("lfs")
local support = require("tests.support")

local bundle = assert(..., "usage: bundle.lua FOLDER")
local runtime = bundle .. "/runtime"

--- busted and what it loads.
local MODULES = { "busted", "cliargs", "dkjson", "lfs", "luassert", "mediator", "pl", "say", "system", "term" }

local function copy(from, folder)
  support.command({ "mkdir", "-p", folder })
  support.command({ "cp", "-RL", from, folder })
end

--- Copies a module's file and its folder of submodules, from wherever a search path has them.
local function copy_module(name, search_path, folder)
  local found = false
  for root, extension in search_path:gmatch("([^;?]*)%?(%.%a+)") do
    for _, path in ipairs({ root .. name .. extension, root .. name }) do
      if lfs.attributes(path) then
        copy(path, folder)
        found = true
      end
    end
    if found then
      break
    end
  end
  return found
end

local function copy_interpreter()
  local interpreter = assert(support.installed(support.lua))
  support.command({ "install", "-D", interpreter, runtime .. "/libexec/lua" })
  for name, path in support.command({ "ldd", interpreter }):gmatch("(%S+) => (/[^\n]*) %(") do
    -- glibc's own libraries work only with the loader that came with them.
    if not ({ libc = true, libm = true, libdl = true })[name:match("^[^.]*")] then
      copy(path, runtime .. "/lib")
    end
  end
end

--- Distributions keep parts of the configuration in other folders, so the compiler says what is read.
local function copy_headers()
  local rule = support.command({ "sh", "-c", '$CC -I"$LUA_INCDIR" -M -x c -' },
    { input = "#include <lauxlib.h>\n#include <lualib.h>\n" })
  for path in rule:gmatch("%S*/l[au][au][^/%s]*%.h") do
    copy(path, runtime .. "/include")
  end
end

support.command({ "rm", "-rf", bundle })
for _, part in ipairs({ "src", "lua", "rockspec", "tests", "examples", "docs", "Makefile", "README.md",
  "CHANGELOG.md", "LICENSE", ".busted" }) do
  copy(part, bundle)
end
copy_interpreter()
copy_headers()
for _, name in ipairs(MODULES) do
  local in_lua = copy_module(name, package.path, runtime .. "/share")
  assert(copy_module(name, package.cpath, runtime .. "/lib") or in_lua, name .. " is not installed")
end

support.write_script(runtime .. "/lua5.4", [[
# The bundle's Lua, which finds xpu and busted from any folder.
runtime=$(CDPATH= cd -- "${0%/*}" && pwd)
export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$runtime/lib"
export LUA_PATH="${LUA_PATH:-$runtime/../lua/?.lua;$runtime/../lua/?/init.lua;./?.lua}"
export LUA_PATH="$runtime/share/?.lua;$runtime/share/?/init.lua;$LUA_PATH"
export LUA_CPATH="$runtime/lib/?.so;${LUA_CPATH:-$runtime/../build/?.so}"
exec "$runtime/libexec/lua" "$@"]])
support.write(runtime .. "/bundle.mk", [[
LUA := $(CURDIR)/runtime/lua5.4
LUA_INCDIR := $(CURDIR)/runtime/include
SETUP := true
]])
print(("Copy %s/ to the other machine and run `make test` in it. Its Lua is runtime/lua5.4."):format(bundle))
