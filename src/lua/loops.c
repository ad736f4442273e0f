/* Makes the loops and overloads of the array library, and launches loops as Lua code would. */
#include "lua/loops.h"

static const xpu_class loop_class = {"xpu.loop", "a loop"}, overload_class = {"xpu.overload", "an overload"};

/* ---- Launches ---- */

void xpu_start_job(lua_State *L, int index, xpu_job *job) {
  job->loop = xpu_check_object(L, index, &loop_class);
  job->index = index;
  job->if_known = false;
}

static void push_range(lua_State *L, const xpu_job *job) {
  bool has_options = lua_getiuservalue(L, job->index, XPU_LOOP_OPTIONS) != LUA_TNIL;
  if (!has_options && job->rank == 1) {
    lua_pushinteger(L, job->extents[0]);
  } else {
    lua_createtable(L, job->rank, has_options);
    for (int axis = 0; axis < job->rank; axis++) {
      lua_pushinteger(L, job->extents[axis]);
      lua_rawseti(L, -2, axis + 1);
    }
  }
  if (has_options)
    for (lua_pushnil(L); lua_next(L, -3); lua_rawset(L, -4)) {
      lua_pushvalue(L, -2);
      lua_insert(L, -2);
    }
  lua_remove(L, -2);
}

/* A signature has a digit for the rank of the range, and one for that of each argument. */
static void push_kernel(lua_State *L, const xpu_job *job) {
  if (lua_getiuservalue(L, job->index, XPU_LOOP_KERNELS) == LUA_TFUNCTION) return;
  char signature[2 + XPU_MOST_OPERANDS] = {(char)('0' + job->rank)};
  for (int k = 0; k < job->count; k++)
    signature[1 + k] = (char)('0' + (job->arguments[k].array ? job->arguments[k].rank : 0));
  lua_pushlstring(L, signature, 1 + (size_t)job->count);
  lua_gettable(L, -2);
  lua_remove(L, -2);
}

static bool is_whole(const xpu_argument *argument) {
  const xpu_array *array = argument->array;
  return array->rank == argument->rank &&
         memcmp(array->dims, argument->dims, (size_t)array->rank * sizeof(xpu_dim)) == 0;
}

/* An array that comes twice gets a second object, or the kernel would be compiled for just that case. */
static void push_argument(lua_State *L, const xpu_job *job, const xpu_argument *argument) {
  const xpu_argument *earliest = job->arguments;
  while (earliest->array != argument->array) earliest++;
  if (!argument->array || (earliest == argument && is_whole(argument))) {
    lua_pushvalue(L, argument->index);
    return;
  }
  xpu_array view = *argument->array;
  view.rank = argument->rank;
  memcpy(view.dims, argument->dims, (size_t)view.rank * sizeof(xpu_dim));
  xpu_push_view(L, argument->index, &view);
}

void xpu_pass_on(lua_State *L, const xpu_job *job) {
  xpu_require(L, "xpu.array.checks");
  lua_getfield(L, -1, "pass_on");
  lua_pushstring(L, job->loop->operation);
  lua_pushvalue(L, -4);
  lua_call(L, 2, 0);
  __builtin_unreachable();
}

int xpu_launch_job(lua_State *L, const xpu_job *job) {
  int below = lua_gettop(L) - 1;
  luaL_checkstack(L, job->count + LUA_MINSTACK, NULL);
  push_range(L, job);
  push_kernel(L, job);
  for (int k = 0; k < job->count; k++) {
    push_argument(L, job, &job->arguments[k]);
    if (k == 0 && job->loop->pattern == XPU_PATTERN_SCAN) lua_insert(L, -2);
  }
  if (lua_pcall(L, 2 + job->count, LUA_MULTRET, 0) != LUA_OK) xpu_pass_on(L, job);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  return lua_gettop(L) - below;
}

int xpu_run_job(lua_State *L, const xpu_job *job) {
  if (job->if_known) {
    xpu_push_known_launch(L);
    return xpu_launch_job(L, job);
  }
  int results = xpu_take_shortcut(L, job);
  if (results >= 0) return results;
  lua_getiuservalue(L, job->index, XPU_LOOP_LAUNCH);
  return xpu_launch_job(L, job);
}

/* ---- Loops ---- */

static int call_loop(lua_State *L) {
  xpu_job job;
  xpu_start_job(L, 1, &job);
  return xpu_broadcast(L, &job, 2, lua_gettop(L) + 1);
}

/* call_if_known(loop, ...): calls a loop that stores, if that is quick and takes no compiling, and else
 * returns nothing.
 */
static int call_if_known(lua_State *L) {
  xpu_job job;
  xpu_start_job(L, 1, &job);
  job.if_known = true;
  return xpu_broadcast(L, &job, 2, lua_gettop(L) + 1);
}

/* new_loop(description): see xpu.LoopDescription. Upvalue 2 is the core's table. */
static int new_loop(lua_State *L) {
  /* In the order of the patterns. */
  static const char *const launches[] = {"parallel_for",   "parallel_reduce", "parallel_scan",
                                         "parallel_teams", "result_types",    NULL};
  static const char *const fields[] = {"operation", "launch",     "kernels", "options",
                                       "type",      "same_shape", NULL};
  enum { DESCRIPTION = 1, OPERATION, LAUNCH, KERNELS, OPTIONS, TYPE, SAME_SHAPE, OP };
  lua_settop(L, DESCRIPTION);
  for (const char *const *field = fields; *field; field++) lua_getfield(L, DESCRIPTION, *field);
  lua_getfield(L, lua_isnil(L, OPTIONS) ? DESCRIPTION : OPTIONS, "op");
  xpu_loop loop = {.operation = luaL_checkstring(L, OPERATION),
                   .pattern = (xpu_pattern)luaL_checkoption(L, LAUNCH, NULL, launches),
                   .type = lua_isnil(L, TYPE) ? NULL : xpu_check_type(L, TYPE),
                   .same_shape = lua_toboolean(L, SAME_SHAPE),
                   .locates = xpu_is_name(L, OP, "minloc") || xpu_is_name(L, OP, "maxloc")};
  luaL_argcheck(L, !loop.type || xpu_is_number_like(loop.type), DESCRIPTION, "a type that may be collected");
  loop.needs_element = loop.locates || xpu_is_name(L, OP, "min") || xpu_is_name(L, OP, "max");
  lua_getfield(L, lua_upvalueindex(2), launches[loop.pattern]);
  lua_replace(L, LAUNCH);
  lua_settop(L, OPTIONS);
  lua_newtable(L); /* of shortcuts */
  xpu_make_weak(L, "v");
  *(xpu_loop *)xpu_new_object(L, &loop_class, sizeof loop, XPU_LOOP_SHORTCUTS) = loop;
  lua_replace(L, DESCRIPTION);
  for (int value = XPU_LOOP_SHORTCUTS; value > 0; value--) lua_setiuservalue(L, DESCRIPTION, value);
  return 1;
}

/* ---- Overloads: what to do for each pair of kinds of operand ---- */

enum { DEFINE = 1, DEFINITIONS };

/* Pushes some values, of which the last is the definition for the operands at positions 1 and 2. */
static void push_definition(lua_State *L, int overload) {
  const char *left = xpu_kind_of(L, 1), *right = xpu_kind_of(L, 2);
  lua_getiuservalue(L, overload, DEFINITIONS);
  if (lua_rawgetp(L, -1, left) == LUA_TNIL) {
    lua_newtable(L);
    lua_copy(L, -1, -2);
    lua_rawsetp(L, -3, left);
  }
  if (lua_rawgetp(L, -1, right) != LUA_TNIL) return;
  lua_getiuservalue(L, overload, DEFINE);
  lua_pushstring(L, left);
  lua_pushstring(L, right);
  lua_call(L, 2, 1);
  lua_pushvalue(L, -1);
  lua_rawsetp(L, -4, right);
}

static int apply(lua_State *L, int overload, int count) {
  xpu_job job;
  push_definition(L, overload);
  job.index = lua_gettop(L);
  job.if_known = false;
  job.loop = xpu_to_object(L, job.index, &loop_class);
  if (job.loop) return xpu_broadcast(L, &job, 1, 1 + count);
  for (int index = 1; index <= count; index++) lua_pushvalue(L, index);
  lua_call(L, count, LUA_MULTRET);
  return lua_gettop(L) - job.index + 1;
}

bool xpu_try_overload(lua_State *L, int index, int *results) {
  if (!xpu_to_object(L, index, &overload_class)) return false;
  int count = lua_gettop(L);
  if (count != 2) lua_settop(L, 2);
  *results = apply(L, index, count < 2 ? count : 2);
  return true;
}

static int call_overload(lua_State *L) {
  lua_settop(L, 3);
  lua_rotate(L, 1, -1);
  return apply(L, 3, 2);
}

/* new_overload(define) makes what acts as a function of up to two operands. For each pair of their kinds,
 * define(left, right) gives the loop or the function to call. */
static int new_overload(lua_State *L) {
  lua_settop(L, DEFINE);
  lua_newtable(L);
  xpu_new_object(L, &overload_class, 1, DEFINITIONS);
  lua_insert(L, 1);
  lua_setiuservalue(L, 1, DEFINITIONS);
  lua_setiuservalue(L, 1, DEFINE);
  return 1;
}

void xpu_open_loops(lua_State *L) {
  static const luaL_Reg of_loops[] = {{"__call", call_loop}, {NULL, NULL}},
                        of_overloads[] = {{"__call", call_overload}, {NULL, NULL}},
                        functions[] = {{"call_if_known", call_if_known},
                                       {"new_loop", new_loop},
                                       {"new_overload", new_overload},
                                       {NULL, NULL}};
  xpu_define_class(L, &loop_class, of_loops);
  xpu_define_class(L, &overload_class, of_overloads);
  lua_pop(L, 2);
  lua_pushvalue(L, XPU_OPEN_STATE);
  lua_pushvalue(L, XPU_OPEN_MODULE);
  luaL_setfuncs(L, functions, 2);
}
