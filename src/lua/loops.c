/* Makes the loops of the array library, and launches them as Lua code would. */
#include "lua/loops.h"

static const xpu_class loop_class = {"xpu.loop", "a loop"};

/* ---- Launches ---- */

bool xpu_start_job(lua_State *L, int index, xpu_job *job) {
  job->loop = xpu_to_object(L, index, &loop_class);
  job->index = index;
  job->if_known = job->quiet = job->any_shape = false;
  job->digest = job->special = 0;
  job->state = xpu_state_of(L);
  if (job->state->assigning) xpu_forget_overwritten(job->state);
  return job->loop;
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

/* A signature has a digit for the rank of the range, and one for that of each argument; or "S" for a single
 * element, and "T" for a turned matrix. */
static void push_kernel(lua_State *L, const xpu_job *job) {
  if (lua_getiuservalue(L, job->index, XPU_LOOP_KERNELS) == LUA_TFUNCTION) return;
  char signature[2 + XPU_MOST_OPERANDS] = {(char)('0' + job->rank)};
  for (int k = 0; k < job->count; k++)
    signature[1 + k] = (char)('0' + (job->arguments[k].array ? job->arguments[k].rank : 0));
  for (int k = 0; job->special >> k; k++)
    if (job->special >> k & 1) signature[1 + k] = job->arguments[k].rank == 1 ? 'S' : 'T';
  lua_pushlstring(L, signature, 1 + (size_t)job->count);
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
  if (!argument->array || (earliest == argument && is_whole(L, argument))) {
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
  int results = xpu_take_shortcut(L, job);
  if (results >= 0) return results;
  if (job->if_known)
    xpu_push_known_launch(L);
  else
    lua_getiuservalue(L, job->index, XPU_LOOP_LAUNCH);
  return xpu_launch_job(L, job);
}

/* ---- Loops ---- */

static int call_loop(lua_State *L) {
  xpu_job job;
  luaL_argexpected(L, xpu_start_job(L, 1, &job), 1, "loop");
  int given = xpu_stores(job.loop) && !job.loop->type ? 2 : 0;
  return xpu_broadcast(L, &job, given, given ? 3 : 2, lua_gettop(L) + 1);
}

/* The upvalues of a mapper, after the state. */
enum { OTHERWISE = 2, KNOWN };

static bool is_plain_table(lua_State *L, int index) {
  if (!lua_istable(L, index)) return false;
  if (!lua_getmetatable(L, index)) return true;
  lua_pop(L, 1);
  return false;
}

/* Puts the value of the options in their place, if they have just `into` or just `type`. */
static bool take_only_option(lua_State *L, int options) {
  lua_pushnil(L);
  if (!lua_next(L, options)) return false;
  bool fits = xpu_is_name(L, -2, "into") ? xpu_to_array(L, -1) != NULL
                                         : xpu_is_name(L, -2, "type") && lua_isstring(L, -1);
  lua_rotate(L, -2, 1);
  if (!fits || lua_next(L, options)) return false;
  lua_replace(L, options);
  return true;
}

/* The same for closures of one code with the same types of array. */
static lua_Integer key_of(lua_State *L, int count, uint64_t digest) {
  enum { KEY_BITS = 10 };
  for (int index = count; index > 1; index--) {
    const xpu_array *array = xpu_to_array(L, index);
    digest = (digest + (uintptr_t)(array ? array->type : NULL)) * 0x9e3779b97f4a7c15U;
  }
  return (lua_Integer)(digest >> (64 - KEY_BITS) | (uint64_t)count << KEY_BITS);
}

static int map(lua_State *L) {
  enum { FUNCTION = 1 };
  const int count = lua_gettop(L);
  lua_Integer key = 0;
  xpu_job job;
  if (lua_type(L, FUNCTION) == LUA_TFUNCTION) {
    const bool has_options = is_plain_table(L, count);
    const uint64_t digest = xpu_digest_of(L, FUNCTION);
    key = has_options ? -count : key_of(L, count, digest);
    lua_rawgeti(L, lua_upvalueindex(KNOWN), key);
    if (xpu_start_job(L, count + 1, &job) && (!has_options || take_only_option(L, count))) {
      job.if_known = !has_options;
      job.digest = digest;
      if (xpu_broadcast(L, &job, has_options ? count : 0, FUNCTION, count + !has_options)) return 1;
    }
    lua_settop(L, count);
  }
  lua_pushvalue(L, lua_upvalueindex(OTHERWISE));
  lua_pushinteger(L, key);
  lua_rotate(L, 1, 2);
  lua_call(L, count + 1, 1);
  return 1;
}

/* new_mapper(otherwise, known): a function of `f`, its operands and perhaps options. It calls the loop that
 * `known` has for such arguments, or else `otherwise` with their key there and themselves. With options the
 * key is negative, and the loop takes a type or an array to fill. Otherwise the loop's type is a guess, so it
 * runs only if that takes no compiling. */
static int new_mapper(lua_State *L) {
  luaL_checktype(L, 2, LUA_TTABLE);
  lua_settop(L, 2);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  lua_pushcclosure(L, map, KNOWN);
  return 1;
}

/* run(loop, count, cost, ...): launches a loop over 1 to `count` with the other arguments as they are, and
 * gives the results of a reduction. The first of them is an array. For `cost`, see xpu_launch. */
static int run(lua_State *L) {
  enum { LOOP = 1, COUNT, COST, FIRST };
  xpu_job job;
  luaL_argexpected(L, xpu_start_job(L, LOOP, &job), LOOP, "loop");
  job.rank = 1;
  job.extents[0] = luaL_checkinteger(L, COUNT);
  job.cost = luaL_checkinteger(L, COST);
  job.count = lua_gettop(L) - COST;
  luaL_argcheck(L, job.count <= XPU_MOST_OPERANDS && xpu_to_array(L, FIRST), FIRST,
                "an array and a few more");
  for (int k = 0; k < job.count; k++) {
    xpu_argument *argument = &job.arguments[k];
    const xpu_array *array = argument->array = xpu_to_array(L, argument->index = FIRST + k);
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

void xpu_open_loops(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__call", call_loop}, {NULL, NULL}},
                        functions[] = {
                            {"new_mapper", new_mapper}, {"new_loop", new_loop}, {"run", run}, {NULL, NULL}};
  xpu_define_class(L, &loop_class, metamethods);
  lua_pop(L, 1);
  lua_pushvalue(L, XPU_OPEN_STATE);
  lua_pushvalue(L, XPU_OPEN_MODULE);
  luaL_setfuncs(L, functions, 2);
  lua_pushinteger(L, XPU_BAND);
  lua_setfield(L, -2, "BAND");
}
