rockspec_format = "3.0"
package = "xpu"
version = "0.1.0-1"

-- The checkout itself: install with `luarocks --lua-version 5.4 make`.
source = { url = "git+file://." }

description = {
  summary = "Plain Lua loops on CPU threads, SIMD lanes and GPUs",
  detailed = [[
xpu compiles the body of a parallel loop, written as an ordinary Lua function, when it is first launched.
It needs a C compiler at run time, and loads the CUDA driver and NVRTC where they are present.]],
  license = "MIT",
  labels = { "parallel", "gpu", "science" },
}

supported_platforms = { "linux" }
dependencies = { "lua >= 5.4, < 5.5" }

build = {
  type = "make",
  variables = { CFLAGS = "$(CFLAGS)", LUA_INCDIR = "$(LUA_INCDIR)" },
  install_target = "install-modules",
  install = { bin = { xpu = "lua/bin/xpu" } },
  install_variables = { INST_LUADIR = "$(LUADIR)", INST_LIBDIR = "$(LIBDIR)" },
  copy_directories = { "docs", "examples" },
}
