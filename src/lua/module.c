/* Opens `xpu.core`: one state and one table for each Lua state, however often it is required. It looks for
 * no device, so that loading is quick. */
#include "lua/console.h"
#include "lua/interop.h"
#include "lua/library.h"
#include "lua/queues.h"
#include "lua/watch.h"

static const char module_key = 0;

static void set_count(lua_State *L, const char *name, int64_t count) {
  lua_pushinteger(L, count);
  lua_setfield(L, -2, name);
}

static int stats(lua_State *L) {
  const xpu_state *state = xpu_state_of(L);
  lua_createtable(L, 0, 4);
  xpu_make_printable(L);
  set_count(L, "launches", state->launches);
  set_count(L, "compiles", state->compiles);
  set_count(L, "cache_hits", state->cache_hits);
  set_count(L, "bytes_in_use", state->bytes_in_use);
  return 1;
}

/* Takes the source name of xpu.lua without its extension, by which errors tell xpu's frames from the user's.
 */
static int set_library(lua_State *L) {
  luaL_checkstring(L, 1);
  lua_settop(L, 1);
  lua_setfield(L, LUA_REGISTRYINDEX, XPU_LIBRARY_KEY);
  return 0;
}

static const luaL_Reg functions[] = {{"stats", stats}, {"set_library", set_library}, {NULL, NULL}};

static void open_console(lua_State *L) {
  xpu_add_intrinsics(L, "terminal", xpu_terminal_functions);
  xpu_add_intrinsics(L, "breaks", xpu_break_functions);
  xpu_add_intrinsics(L, "survey", xpu_survey_functions);
}

static void (*const parts[])(lua_State *) = {xpu_open_queues,       xpu_open_launches, xpu_open_interop,
                                             xpu_open_native,       xpu_open_devices,  xpu_open_ranges,
                                             xpu_open_timing,       xpu_open_arrays,   xpu_open_allocation,
                                             xpu_open_constructors, xpu_open_records,  xpu_open_structs,
                                             xpu_open_assignments,  xpu_open_library,  xpu_open_watch,
                                             xpu_open_files,        open_console,      NULL};

__attribute__((visibility("default"))) int luaopen_xpu_core(lua_State *L) {
  luaL_checkversion(L);
  if (lua_rawgetp(L, LUA_REGISTRYINDEX, &module_key) == LUA_TTABLE) return 1;
  lua_settop(L, 0);
  xpu_state *state = lua_newuserdatauv(L, sizeof *state, 0);
  *state = (xpu_state){0};
  lua_newtable(L);
  xpu_add_functions(L, functions);
  for (int part = 0; parts[part]; part++) {
    parts[part](L);
    lua_settop(L, XPU_OPEN_MODULE);
  }
  lua_pushvalue(L, XPU_OPEN_MODULE);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &module_key);
  return 1;
}
