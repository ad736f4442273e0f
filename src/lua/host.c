/* Answers the compiler's questions about a launch's live values. Handles are positions in a table. */
#include "lua/gather.h"

#include <lualib.h>
#include <pthread.h>

typedef struct live_host {
  xpu_host host;
  xpu_call *call;
  int handles, handle_count; /* the table's stack position and length */
  int anchors;               /* the stack position of a set of what the plan must keep alive */
  bool met_interpreter;
} live_host;

static lua_State *state_of(xpu_host *host) { return ((live_host *)host)->call->L; }

/* Returns its stack position. */
static int push_handle(xpu_host *host, int handle) {
  lua_rawgeti(state_of(host), ((live_host *)host)->handles, handle);
  return lua_gettop(state_of(host));
}

/* Samples the value on top of the stack, and pops it. */
static xpu_sample take_sample(live_host *live) {
  lua_State *L = live->call->L;
  xpu_sample sample;
  xpu_sample_value(live->call, -1, lua_type(L, -1), &sample);
  if (sample.sort >= XPU_IS_ARRAY && sample.sort <= XPU_IS_EXTERN) {
    const xpu_type *type = sample.sort == XPU_IS_EXTERN ? NULL : sample.which;
    if (type && !xpu_is_scalar(type))
      xpu_push_struct_type(L, type);
    else
      lua_pushvalue(L, type ? live->anchors : -1);
    lua_pushboolean(L, true);
    lua_rawset(L, live->anchors);
  }
  if (sample.sort == XPU_IS_ARRAY) live->met_interpreter |= xpu_is_interpreter(xpu_to_array(L, -1)->device);
  if (sample.sort < XPU_IS_STRING)
    lua_pop(L, 1);
  else
    lua_rawseti(L, live->handles, sample.handle = ++live->handle_count);
  return sample;
}

/* Parts of xpu load when they are first used, and that may be in a kernel. */
static void load_if_missing(lua_State *L, int index, xpu_asking asking, const xpu_sample *key) {
  if (asking == XPU_ASK_LIBRARY) {
    xpu_require(L, key->which);
    lua_pop(L, 1);
  } else if (asking == XPU_ASK_FIELD && key->sort == XPU_IS_STRING) {
    lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    lua_getfield(L, -1, "xpu");
    if (lua_rawequal(L, -1, index)) lua_getfield(L, index, key->which);
    lua_settop(L, index);
  }
}

static xpu_sample ask(xpu_host *host, int handle, xpu_asking asking, const xpu_sample *key) {
  live_host *live = (live_host *)host;
  int index = push_handle(host, handle);
  if (xpu_push_answer(live->call, index, asking, key) == LUA_TNIL) {
    lua_pop(state_of(host), 1);
    load_if_missing(state_of(host), index, asking, key);
    xpu_push_answer(live->call, index, asking, key);
  }
  xpu_sample answer = take_sample(live);
  lua_pop(state_of(host), 1);
  return answer;
}

static xpu_list_header bounds(xpu_host *host, int handle) {
  xpu_list_header header = xpu_list_bounds(state_of(host), push_handle(host, handle));
  lua_pop(state_of(host), 1);
  return header;
}

static bool is_dense(xpu_host *host, int handle) {
  bool dense = xpu_is_dense(state_of(host), push_handle(host, handle));
  lua_pop(state_of(host), 1);
  return dense;
}

static void keys(xpu_host *host, int handle, xpu_arena *arena, xpu_samples *found) {
  lua_State *L = state_of(host);
  int table = push_handle(host, handle);
  for (lua_pushnil(L); lua_next(L, table);) {
    lua_copy(L, -2, -1);
    XPU_PUSH(arena, *found, take_sample((live_host *)host));
  }
  lua_pop(L, 1);
}

static int add_piece(lua_State *L, const void *piece, size_t size, void *text) {
  (void)L;
  xpu_text_add(text, piece, size);
  return 0;
}

static void dump(xpu_host *host, int handle, xpu_text *bytecode) {
  push_handle(host, handle);
  lua_dump(state_of(host), add_piece, bytecode, 0);
  lua_pop(state_of(host), 1);
}

static const void *remember(xpu_host *host, int handle) {
  const void *address = lua_topointer(state_of(host), push_handle(host, handle));
  lua_rawsetp(state_of(host), XPU_CLOSURES, address);
  return address;
}

static uint32_t label(xpu_host *host, int handle, uint32_t bits) {
  lua_State *L = state_of(host);
  const int handles = ((live_host *)host)->handles;
  const void *address = lua_topointer(L, push_handle(host, handle));
  lua_rawgetp(L, handles, address);
  const uint32_t before = (uint32_t)lua_tointeger(L, -1);
  lua_pop(L, 2);
  if (!(bits & ~before)) return before;
  lua_pushinteger(L, before | bits);
  lua_rawsetp(L, handles, address);
  return before;
}

static const xpu_type *type_named(xpu_host *host, const char *name) {
  lua_pushstring(state_of(host), name);
  const xpu_type *type = xpu_check_type(state_of(host), lua_gettop(state_of(host)));
  lua_pop(state_of(host), 1);
  return type;
}

/* ---- Builtins ---- */

enum { MAX_BUILTINS = 128 };
static lua_CFunction builtins[MAX_BUILTINS];

static void add_library(lua_State *L, const char *name, const luaL_Reg *functions) {
  lua_newtable(L);
  luaL_setfuncs(L, functions, 0);
  lua_setglobal(L, name);
}

static int look_up_builtins(lua_State *L) {
  luaL_openlibs(L);
  add_library(L, "xpu", xpu_range_functions);
  add_library(L, "xpu.math", xpu_math_functions);
  add_library(L, "xpu.atomic", xpu_atomic_functions);
  add_library(L, "xpu.intrinsics", xpu_intrinsic_functions);
  for (int k = 0; k < MAX_BUILTINS && xpu_builtin(k); k++, lua_settop(L, 0)) {
    if (!xpu_builtin(k)->library) continue;
    lua_getglobal(L, xpu_builtin(k)->library);
    lua_getfield(L, -1, xpu_builtin(k)->name);
    builtins[k] = lua_tocfunction(L, -1);
  }
  return 0;
}

/* A fresh Lua state has the true functions under their names, whatever the program did to its own. */
static void find_builtins(void) {
  lua_State *L = luaL_newstate();
  if (!L) return;
  lua_pushcfunction(L, look_up_builtins);
  lua_pcall(L, 0, 0, 0);
  lua_close(L);
}

static int builtin(xpu_host *host, const xpu_sample *function) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  (void)host;
  pthread_once(&once, find_builtins);
  for (int k = 0; k < MAX_BUILTINS; k++)
    if ((uintptr_t)builtins[k] == function->detail[0]) return k;
  return -1;
}

static const char *gather(xpu_host *host, const xpu_capture *capture) {
  xpu_call *call = ((live_host *)host)->call;
  int top = lua_gettop(call->L);
  xpu_gather_arguments(call, capture, top);
  lua_settop(call->L, top);
  return call->block;
}

static bool is_library(xpu_host *host, const char *source) { return xpu_is_library(state_of(host), source); }

bool xpu_compile_call(xpu_call *call, xpu_plan *plan) {
  lua_State *L = call->L;
  int top = lua_gettop(L);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  live_host live = {
      .host = {ask, bounds, is_dense, keys, dump, remember, label, type_named, builtin, gather, is_library},
      .call = call,
      .anchors = top + 1,
      .handles = top + 2};
  lua_newtable(L);
  lua_newtable(L);
  xpu_error error;
  bool compiled = xpu_plan_compile(plan, &live.host, &call->request, &error);
  if (!compiled) xpu_plan_free(plan); /* the collector cannot see its size, and would be in no hurry */
  if (!compiled && (!live.met_interpreter || call->device || call->inspects)) xpu_raise(L, &error);
  lua_pop(L, 1);
  lua_setiuservalue(L, top, 1);
  return compiled;
}
