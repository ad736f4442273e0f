/* A Lua module that knows nothing of xpu, for interop.lua. It owns a tape of bytes and appends to it: in host
 * memory, or, when it is given a CUDA context, in that GPU's memory and in the caller's stream.
 *
 *   cc -shared -fPIC -I/usr/include/lua5.4 -o recorder.so examples/recorder.c -ldl */
#include <dlfcn.h>
#include <lauxlib.h>
#include <stdlib.h>
#include <string.h>

/* The driver is loaded at run time, so that this builds without CUDA's toolkit. */
typedef struct tape {
  char *bytes;
  size_t size, used;
  void *context;
  int (*push)(void *), (*pop)(void **);
  int (*allocate)(char **, size_t), (*release)(char *), (*copy)(char *, const void *, size_t, void *);
} tape;

static void leave_context(lua_State *L, const tape *t, int status) {
  void *popped;
  t->pop(&popped);
  if (status) luaL_error(L, "CUDA failed with status %d", status);
}

static void *find(lua_State *L, const char *name) {
  void *driver = dlopen("libcuda.so.1", RTLD_NOW), *function = driver ? dlsym(driver, name) : NULL;
  if (!function) luaL_error(L, "%s", dlerror());
  return function;
}

/* recorder.tape(bytes [, context]) */
static int new_tape(lua_State *L) {
  tape fresh = {.size = (size_t)luaL_checkinteger(L, 1), .context = lua_touserdata(L, 2)};
  tape *t = memcpy(lua_newuserdatauv(L, sizeof fresh, 0), &fresh, sizeof fresh);
  luaL_setmetatable(L, "tape");
  if (!t->context) return (t->bytes = malloc(t->size)) ? 1 : luaL_error(L, "out of memory");
  t->push = find(L, "cuCtxPushCurrent_v2");
  t->pop = find(L, "cuCtxPopCurrent_v2");
  t->allocate = find(L, "cuMemAlloc_v2");
  t->release = find(L, "cuMemFree_v2");
  t->copy = find(L, "cuMemcpyDtoDAsync_v2");
  t->push(t->context);
  leave_context(L, t, t->allocate(&t->bytes, t->size));
  return 1;
}

/* tape:append(pointer, bytes [, stream]) */
static int append(lua_State *L) {
  tape *t = luaL_checkudata(L, 1, "tape");
  luaL_checktype(L, 2, LUA_TLIGHTUSERDATA);
  size_t size = (size_t)luaL_checkinteger(L, 3);
  luaL_argcheck(L, size <= t->size - t->used, 3, "the tape is full");
  if (t->context) {
    t->push(t->context);
    leave_context(L, t, t->copy(t->bytes + t->used, lua_touserdata(L, 2), size, lua_touserdata(L, 4)));
  } else {
    memcpy(t->bytes + t->used, lua_touserdata(L, 2), size);
  }
  t->used += size;
  return 0;
}

static int pointer(lua_State *L) {
  lua_pushlightuserdata(L, ((tape *)luaL_checkudata(L, 1, "tape"))->bytes);
  return 1;
}

static int finalize(lua_State *L) {
  tape *t = luaL_checkudata(L, 1, "tape");
  if (!t->context) {
    free(t->bytes);
  } else if (t->bytes) {
    t->push(t->context);
    leave_context(L, t, t->release(t->bytes));
  }
  return 0;
}

int luaopen_recorder(lua_State *L) {
  static const luaL_Reg functions[] = {{"tape", new_tape}, {NULL, NULL}};
  static const luaL_Reg methods[] = {{"append", append}, {"pointer", pointer}, {NULL, NULL}};
  luaL_newmetatable(L, "tape");
  luaL_newlib(L, methods);
  lua_setfield(L, -2, "__index");
  lua_pushcfunction(L, finalize);
  lua_setfield(L, -2, "__gc");
  luaL_newlib(L, functions);
  return 1;
}
