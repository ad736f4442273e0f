/* A Lua module that plays another user of the CUDA driver and NVRTC in the same process.
 *
 *   status, ... = caller(symbol, ...)
 *
 * passes integers as they are and strings as pointers. For each `true` it passes the address of a word, and
 * returns that word after the status. A list becomes an array of pointers, to its strings or
 * to its integers. */
#include <dlfcn.h>
#include <lauxlib.h>
#include <lua.h>
#include <stdint.h>

enum { MAX_ARGUMENTS = 11 };
typedef uintptr_t word;
typedef unsigned driver_function(word, word, word, word, word, word, word, word, word, word, word);

static int call(lua_State *L) {
  const char *symbol = luaL_checkstring(L, 1);
  void *library = dlopen(symbol[0] == 'c' ? "libcuda.so.1" : "libnvrtc.so.13", RTLD_NOW);
  driver_function *function = library ? (driver_function *)dlsym(library, symbol) : NULL;
  int count = lua_gettop(L) - 1, results = 0;
  if (!function || count > MAX_ARGUMENTS) return luaL_error(L, "cannot call %s", symbol);

  word a[MAX_ARGUMENTS] = {0}, out[MAX_ARGUMENTS] = {0}, values[MAX_ARGUMENTS];
  const void *parameters[MAX_ARGUMENTS];
  for (int k = 0; k < count; k++) {
    switch (lua_type(L, k + 2)) {
    case LUA_TBOOLEAN: a[k] = (word)&out[results++]; break;
    case LUA_TSTRING: a[k] = (word)lua_tostring(L, k + 2); break;
    case LUA_TTABLE:
      for (int n = 0; n < MAX_ARGUMENTS; n++) {
        lua_geti(L, k + 2, n + 1);
        values[n] = (word)lua_tointeger(L, -1);
        parameters[n] = lua_type(L, -1) == LUA_TSTRING ? (const void *)lua_tostring(L, -1) : &values[n];
        lua_pop(L, 1);
      }
      a[k] = (word)parameters;
      break;
    default: a[k] = (word)luaL_checkinteger(L, k + 2);
    }
  }
  lua_pushinteger(L, function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10]));
  for (int k = 0; k < results; k++) lua_pushinteger(L, (lua_Integer)out[k]);
  return 1 + results;
}

int luaopen_standin_caller(lua_State *L) {
  lua_pushcfunction(L, call);
  return 1;
}
