/* Makes the loops of the array library, and launches them as Lua code would. */
#include "lua/loops.h"

/* ---- Launches ---- */

static int push_own(lua_State *L, const xpu_job *job, int user_value) {
  int type = xpu_push_from_routine(L, &job->loop->routine, user_value);
  lua_remove(L, -2);
  return type;
}

static void push_range(lua_State *L, const xpu_job *job) {
  bool has_options = push_own(L, job, XPU_LOOP_OPTIONS) != LUA_TNIL;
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

/* A signature has a digit for the rank of the range, and one for that of each argument; or "S" for a single
 * element, and "T" for a turned matrix. With one of those, a space and the rows of a band follow. */
static void push_kernel(lua_State *L, const xpu_job *job) {
  if (push_own(L, job, XPU_LOOP_KERNELS) == LUA_TFUNCTION) return;
  char signature[2 + XPU_MOST_OPERANDS] = {(char)('0' + job->rank)};
  for (int k = 0; k < job->count; k++)
    signature[1 + k] = (char)('0' + (job->arguments[k].array ? job->arguments[k].rank : 0));
  for (int k = 0; job->special >> k; k++)
    if (job->special >> k & 1) signature[1 + k] = job->arguments[k].rank == 1 ? 'S' : 'T';
  lua_pushfstring(L, job->band ? "%s %d" : "%s", signature, job->band);
  lua_gettable(L, -2);
  lua_remove(L, -2);
}

static bool is_whole(lua_State *L, const xpu_argument *argument) {
  const xpu_array *array = argument->array;
  return array == xpu_to_array(L, argument->index) && array->rank == argument->rank &&
         memcmp(array->dims, argument->dims, (size_t)array->rank * sizeof(xpu_dim)) == 0;
}

/* An array that comes twice gets a second object, or the kernel would be compiled for just that case. */
static void push_argument(lua_State *L, const xpu_job *job, const xpu_argument *argument) {
  const xpu_argument *earliest = job->arguments;
  while (earliest->array != argument->array) earliest++;
  if (!argument->array && argument->kind == XPU_OF_NIL) {
    lua_pushnil(L);
  } else if (!argument->array && argument->kind == XPU_OF_INTEGER) {
    lua_pushinteger(L, argument->value->i);
  } else if (!argument->array || (earliest == argument && is_whole(L, argument))) {
    lua_pushvalue(L, argument->index);
  } else {
    xpu_array view = *argument->array;
    view.rank = argument->rank;
    memcpy(view.dims, argument->dims, (size_t)view.rank * sizeof(xpu_dim));
    xpu_push_view(L, argument->index, &view);
  }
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
  int results = xpu_take_shortcut(L, job);
  if (results >= 0) return results;
  if (job->if_known)
    xpu_push_known_launch(L);
  else
    push_own(L, job, XPU_LOOP_LAUNCH);
  return xpu_launch_job(L, job);
}

/* ---- Loops ---- */

static int call_loop(lua_State *L, xpu_routine *routine, xpu_arguments *given) {
  const xpu_loop *loop = (xpu_loop *)routine;
  const bool makes = xpu_stores(loop) && loop->type;
  xpu_job job;
  xpu_start_job(&job, given->state, loop, given->room + !makes, given->count + makes);
  return xpu_broadcast(L, &job);
}

const xpu_loop *xpu_check_loop(lua_State *L, int index) {
  const xpu_routine *routine = xpu_to_routine(L, index);
  luaL_argexpected(L, routine && routine->call == call_loop, index, "loop");
  return (const xpu_loop *)routine;
}

/* run(loop, count, cost, ...): launches a loop over 1 to `count` with the other arguments as they are, and
 * gives the results of a reduction. The first of them is an array. For `cost`, see xpu_launch. */
static int run(lua_State *L) {
  enum { LOOP = 1, COUNT, COST, FIRST };
  xpu_arguments given;
  xpu_read_arguments(L, xpu_state_of(L), FIRST, lua_gettop(L) - COST, &given);
  xpu_job job;
  xpu_start_job(&job, given.state, xpu_check_loop(L, LOOP), given.room + 1, given.count);
  job.rank = 1;
  job.extents[0] = luaL_checkinteger(L, COUNT);
  job.cost = luaL_checkinteger(L, COST);
  luaL_argcheck(L, job.count > 0 && job.count <= XPU_MOST_OPERANDS && job.arguments->array, FIRST,
                "an array and a few more");
  for (xpu_argument *argument = job.arguments; argument < job.arguments + job.count; argument++) {
    const xpu_array *array = argument->array;
    argument->rank = array ? array->rank : 0;
    for (int axis = 0; axis < argument->rank; axis++) argument->dims[axis] = array->dims[axis];
  }
  return xpu_run_job(L, &job);
}

/* new_loop(description): see xpu.LoopDescription. Upvalue 2 is the core's table. */
static int new_loop(lua_State *L) {
  /* In the order of the patterns. */
  static const char *const launches[] = {"parallel_for",   "parallel_reduce", "parallel_scan",
                                         "parallel_teams", "result_types",    NULL};
  static const char *const fields[] = {"operation",  "launch", "kernels",     "options", "type",
                                       "same_shape", "unary",  "is_operator", NULL};
  enum { DESCRIPTION = 1, OPERATION, LAUNCH, KERNELS, OPTIONS, TYPE, SAME_SHAPE, UNARY, IS_OPERATOR, OP };
  lua_settop(L, DESCRIPTION);
  for (const char *const *field = fields; *field; field++) lua_getfield(L, DESCRIPTION, *field);
  lua_getfield(L, lua_isnil(L, OPTIONS) ? DESCRIPTION : OPTIONS, "op");
  xpu_loop loop = {.operation = luaL_checkstring(L, OPERATION),
                   .pattern = (xpu_pattern)luaL_checkoption(L, LAUNCH, NULL, launches),
                   .type = lua_isnil(L, TYPE) ? NULL : xpu_check_type(L, TYPE),
                   .same_shape = lua_toboolean(L, SAME_SHAPE),
                   .unary = lua_toboolean(L, UNARY),
                   .is_operator = lua_toboolean(L, IS_OPERATOR) && !lua_isnil(L, TYPE),
                   .locates = xpu_is_name(L, OP, "minloc") || xpu_is_name(L, OP, "maxloc")};
  luaL_argcheck(L, !loop.type || xpu_is_number_like(loop.type), DESCRIPTION, "a type that may be collected");
  loop.needs_element = loop.locates || xpu_is_name(L, OP, "min") || xpu_is_name(L, OP, "max");
  loop.sought = lua_getfield(L, DESCRIPTION, "sought") == LUA_TNIL ? -1 : lua_toboolean(L, -1);
  lua_getfield(L, lua_upvalueindex(2), launches[loop.pattern]);
  lua_replace(L, LAUNCH);
  lua_settop(L, OPTIONS);
  xpu_loop *made = xpu_new_routine(L, call_loop, sizeof loop, XPU_LOOP_OPTIONS);
  loop.routine = made->routine;
  *made = loop;
  lua_replace(L, DESCRIPTION);
  for (int value = XPU_LOOP_OPTIONS; value > 0; value--) lua_setiuservalue(L, DESCRIPTION, value);
  return 1;
}

void xpu_open_loops(lua_State *L) {
  static const luaL_Reg functions[] = {{"new_loop", new_loop}, {"run", run}, {NULL, NULL}};
  lua_pushvalue(L, XPU_OPEN_STATE);
  lua_pushvalue(L, XPU_OPEN_MODULE);
  luaL_setfuncs(L, functions, 2);
}
