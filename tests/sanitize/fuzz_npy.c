/* A libFuzzer target: any bytes as a .npy file. Its header is read by Lua code, whose lines are the coverage.
 */
#include "base/file.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdint.h>
#include <stdlib.h>

int luaopen_xpu_core(lua_State *L);

enum { COUNTERS = 1 << 16 };
__attribute__((section("__libfuzzer_extra_counters"), used,
               no_sanitize_address)) static uint8_t counters[COUNTERS];

static void count_line(lua_State *L, lua_Debug *frame) {
  (void)L;
  static unsigned previous;
  counters[(previous * 509 + (unsigned)frame->currentline) % COUNTERS]++;
  previous = (unsigned)frame->currentline;
}

/* A refusal must be the reader's own, and not an accident of Lua's. */
static const char loader[] = "local load = require('xpu').load\n"
                             "return function(file)\n"
                             "  local done, result = pcall(load, '/proc/self/fd/' .. file)\n"
                             "  if done then return result:free() end\n"
                             "  assert(not result:find('xpu/npy[%w/]*%.lua:'), result)\n"
                             "end";

static void check(lua_State *L, int status) {
  if (status == LUA_OK) return;
  fprintf(stderr, "%s\n", lua_tostring(L, -1));
  abort();
}

int LLVMFuzzerTestOneInput(const char *bytes, size_t size) {
  static lua_State *L;
  if (!L) {
    L = luaL_newstate();
    luaL_openlibs(L);
    luaL_requiref(L, "xpu.core", luaopen_xpu_core, 0);
    check(L, luaL_dostring(L, loader));
    lua_sethook(L, count_line, LUA_MASKLINE, 0);
  }
  int file = xpu_file_in_memory(bytes, size);
  lua_pushvalue(L, -1);
  lua_pushinteger(L, file);
  check(L, lua_pcall(L, 1, 0, 0));
  xpu_file_close(file);
  return 0;
}
