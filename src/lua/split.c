/* What xpu.mpi needs of the core: distributed arrays, and launches that run a share of their range. */
#include "lua/split.h"

#include "base/threads.h"
#include "lua/launch.h"
#include "lua/watch.h"

/* The last user value of a distributed array: a table of its further methods and properties. */
enum { MEMBERS = XPU_OWNER + XPU_KEPT_PARTS + 1 };

/* ---- Arrays ---- */

static bool has_row(const xpu_array *array, lua_Integer index) {
  return (lua_Unsigned)index - (lua_Unsigned)array->dims->lower < (lua_Unsigned)array->dims->extent;
}

const xpu_array *xpu_reach_row(lua_State *L, const xpu_array *array, lua_Integer index) {
  const xpu_array *rows = xpu_rows_in_reach(L, array);
  if (has_row(rows, index) || !has_row(xpu_whole_of(array), index)) return rows;
  xpu_watch_outside(L);
  xpu_raisef(L,
             "row %lld of a distributed array is another rank's (this one owns %lld..%lld): ask a:owns(i), "
             "or use mpi.parallel_for or a:gather()",
             index, array->dims->lower, xpu_upper_bound(array->dims));
}

bool xpu_push_split_member(lua_State *L) {
  const xpu_array *array = xpu_to_array(L, 1);
  if (!array || !array->split) return false;
  lua_getiuservalue(L, 1, MEMBERS);
  lua_pushvalue(L, 2);
  return lua_gettable(L, -2) != LUA_TNIL;
}

void xpu_refuse_ghost(lua_State *L, const xpu_record *place) {
  const xpu_memory *memory = place->memory;
  if (memory &&
      (place->offset < memory->ghost_bytes[0] || place->offset >= memory->size - memory->ghost_bytes[1]))
    xpu_raisef(L, "cannot write to a row of a distributed array which is a ghost");
}

static void set_rows(lua_State *L, int index, xpu_array *view) {
  xpu_axis rows = xpu_check_axis(L, index, "the rows");
  view->offset += (size_t)((rows.first - view->dims->lower) * view->dims->stride);
  view->dims->lower = rows.first;
  view->dims->extent = rows.count;
}

/* make(held, own rows, all rows, number, members). `held` is a new array or a view of one of its fields. */
static int make(lua_State *L) {
  xpu_array held = *xpu_check_array(L, 1);
  held.split = true;
  xpu_split_array split = {held, held, held, luaL_checkinteger(L, 4)};
  set_rows(L, 2, &split.own);
  set_rows(L, 3, &split.whole);
  const xpu_dim *own = split.own.dims;
  held.memory->ghost_bytes[0] = (size_t)((own->lower - held.dims->lower) * own->stride);
  held.memory->ghost_bytes[1] = (size_t)((xpu_upper_bound(held.dims) - xpu_upper_bound(own)) * own->stride);
  memcpy(xpu_new_object(L, &xpu_array_class, sizeof split, MEMBERS), &split, sizeof split);
  lua_getiuservalue(L, 1, XPU_OWNER);
  lua_setiuservalue(L, -2, XPU_OWNER);
  lua_pushvalue(L, 5);
  lua_setiuservalue(L, -2, MEMBERS);
  return 1;
}

/* parts(value): if it is a distributed array, its number and plain views without and with the ghosts. */
static int parts(lua_State *L) {
  const xpu_array *array = xpu_to_array(L, 1);
  if (!array || !array->split) return 0;
  xpu_split_array split = *(const xpu_split_array *)xpu_check_any_array(L, 1);
  lua_pushinteger(L, split.number);
  xpu_push_view(L, 1, &split.own);
  xpu_push_view(L, 1, &split.held);
  return 3;
}

static int is_array(lua_State *L) {
  lua_pushboolean(L, xpu_to_array(L, 1) != NULL);
  return 1;
}

/* bytes(array): if it lies packed in the host's memory, its address and size, and the address of the flag
 * that freeing it sets. The first two hold until it is next used. */
static int bytes(lua_State *L) {
  xpu_watch_refuse(L, "talk to other ranks");
  const xpu_array *array = xpu_check_array(L, 1);
  if (!array->memory->on_host || xpu_array_spacing(array) != (int64_t)array->type->size) return 0;
  xpu_error error;
  if (!xpu_array_await(array, true, &error)) xpu_raise(L, &error);
  lua_pushlightuserdata(L, xpu_address(array->memory, array->offset));
  lua_pushinteger(L, xpu_array_count(array) * (lua_Integer)array->type->size);
  lua_pushlightuserdata(L, &array->memory->freed);
  return 3;
}

/* ---- Launches ---- */

/* The registry holds xpu.mpi's scheduler under its address. */
static const char scheduler;

static void add_word(luaL_Buffer *text, lua_Integer word) {
  luaL_addlstring(text, (char *)&word, sizeof word);
}

/* Pushes a string of integers, by which equal launches can be looked up: twice the pattern, plus 1 if the
 * kernel draws random numbers, and the first index, step and count of the first axis. Then each distributed
 * array has four times its number, plus 2 if it is written and 1 if it is read at other rows than the
 * iteration's. Those arrays are made ready for an exchange of their ghosts. */
static void push_survey(const xpu_call *call, const xpu_compiled *compiled) {
  lua_State *L = call->L;
  luaL_Buffer text;
  luaL_buffinit(L, &text);
  add_word(&text, 2 * (lua_Integer)call->request.pattern + (compiled && compiled->capture.random_key));
  add_word(&text, call->axes->first);
  add_word(&text, call->axes->step);
  add_word(&text, call->axes->count);
  for (int k = 0; compiled && k < compiled->kernel->arrays.count; k++) {
    const ir_array *use = &compiled->kernel->arrays.at[k];
    if (!use->split) continue;
    const xpu_array *held = xpu_captured_arrays(call)[k];
    xpu_error error;
    if (held->memory->freed) xpu_raisef(L, "the array '%s' was freed", use->name);
    if (held->memory->ledger && !xpu_memory_await(held->memory, 0, held->memory->size, true, &error))
      xpu_raise(L, &error);
    const xpu_split_array *split = (const void *)((const char *)held - offsetof(xpu_split_array, held));
    add_word(&text, 4 * split->number + 2 * (lua_Integer)use->written + use->reaches);
  }
  luaL_pushresult(&text);
}

static xpu_plan *read_share(lua_State *L, xpu_call *call) {
  xpu_pattern pattern = (xpu_pattern)luaL_checkinteger(L, 1);
  lua_remove(L, 1);
  xpu_read_launch(L, pattern, call);
  xpu_push_slots(call);
  if (call->queued) xpu_raisef(L, "a launch over all ranks cannot be given a queue");
  call->request.share = true;
  lua_pushnil(L);
  lua_replace(L, call->base + XPU_AT_INTO);
  if (call->iterations == 0 && pattern != XPU_PATTERN_REDUCE) return NULL;
  xpu_device *named = call->device;
  call->device = xpu_host_device(); /* so that there is a plan for arrays on "lua" too */
  xpu_plan *plan = xpu_push_plan(call);
  call->device = named;
  return plan;
}

static void keep_rows(xpu_call *call, lua_Integer skipped, lua_Integer count) {
  int64_t per_row = call->iterations ? call->iterations / call->axes->count : 0;
  call->axes->first = xpu_last_index((xpu_axis){call->axes->first, call->axes->step, skipped + 1});
  call->axes->count = count;
  call->iterations = count * per_row;
  call->first_iteration = skipped * per_row;
}

/* Takes the number of a pattern, and then what that launch takes. It compiles, and gives the scheduler the
 * survey. That returns how many indices of the first axis to skip and to run, the random key, and whether
 * later ranks run earlier iterations. A reduction returns that and the range's rank before its results. */
static int launch(lua_State *L) {
  xpu_call call;
  xpu_plan *plan = read_share(L, &call);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  lua_rawgetp(L, LUA_REGISTRYINDEX, &scheduler);
  push_survey(&call, plan ? plan->compiled : NULL);
  lua_call(L, 1, 4);
  keep_rows(&call, lua_tointeger(L, -4), lua_tointeger(L, -3));
  if (plan) *(xpu_axis *)call.block = *call.axes;
  call.random_key = lua_tointeger(L, -2);
  bool reversed = lua_toboolean(L, -1);
  lua_pop(L, 4);
  int results = xpu_run_call(&call, plan);
  if (call.request.pattern != XPU_PATTERN_REDUCE) return 0;
  luaL_checkstack(L, 2, NULL);
  lua_pushboolean(L, reversed);
  lua_pushinteger(L, call.request.rank);
  lua_rotate(L, -results - 2, 2);
  return results + 2;
}

static int set_scheduler(lua_State *L) {
  luaL_checktype(L, 1, LUA_TFUNCTION);
  lua_settop(L, 1);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &scheduler);
  return 0;
}

/* ---- The process ---- */

/* What the key of a launch that this rank runs alone is changed by. */
static int salt(lua_State *L) {
  lua_pushinteger(L, (lua_Integer)xpu_state_of(L)->random_salt);
  return 1;
}

/* join(rank [, most threads]). The odd factor gives each rank a salt of its own, and rank 0 none. */
static int join(lua_State *L) {
  xpu_state_of(L)->random_salt = (uint64_t)luaL_checkinteger(L, 1) * 0x9e3779b97f4a7c15U;
  if (!lua_isnoneornil(L, 2)) xpu_limit_threads((int)luaL_checkinteger(L, 2));
  return 0;
}

const luaL_Reg xpu_split_functions[] = {{"make", make},
                                        {"parts", parts},
                                        {"is_array", is_array},
                                        {"bytes", bytes},
                                        {"set_scheduler", set_scheduler},
                                        {"launch", launch},
                                        {"salt", salt},
                                        {"join", join},
                                        {NULL, NULL}};
