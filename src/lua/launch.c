/* The launches, and xpu.inspect. */
#include "lua/launch.h"

#include "lua/queues.h"
#include "lua/watch.h"

enum { FEW_RESULTS = 32, FEW_ARRAYS = 32 };

static XPU_OUTLINED int interpret(const xpu_call *call) {
  lua_State *L = call->L;
  static const char *const names[] = {"parallel_for", "parallel_reduce", "parallel_scan", "parallel_teams"};
  bool scans = call->request.pattern == XPU_PATTERN_SCAN;
  lua_copy(L, call->base + XPU_AT_OUT, call->base);
  lua_copy(L, call->base + XPU_AT_QUEUE, call->base + scans);
  lua_settop(L, call->base + scans);
  lua_insert(L, 1); /* the queue, which stays alive there, and then the range */
  if (scans) lua_insert(L, 3);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  xpu_require(L, "xpu.interpreter");
  lua_getfield(L, -1, names[call->request.pattern]);
  if (lua_istable(L, 2))
    lua_pushvalue(L, 2);
  else
    lua_newtable(L);
  lua_createtable(L, call->request.rank, 0);
  for (int k = 0; k < call->request.rank; k++) {
    const xpu_int members[] = {call->axes[k].first, call->axes[k].step, call->axes[k].count};
    lua_createtable(L, 3, 0);
    for (int j = 0; j < 3; j++) {
      lua_pushinteger(L, members[j]);
      lua_rawseti(L, -2, j + 1);
    }
    lua_rawseti(L, -2, k + 1);
  }
  call->state->shares = call->request.share;
  if (call->request.share) {
    lua_pushinteger(L, call->random_key);
    lua_setfield(L, -2, "key");
    lua_pushinteger(L, call->first_iteration);
    lua_setfield(L, -2, "offset");
  }
  lua_rotate(L, 3, 3); /* the function, the options and the axes go before the kernel */
  lua_pop(L, 1);
  call->state->launches++;
  /* An error that ended a coroutine would leave the interpreter's variables unclosed, and the kernel watched.
   */
  if (call->queued)
    xpu_call_as_queued(L, 1, lua_gettop(L) - 3);
  else if (lua_pcall(L, lua_gettop(L) - 3, LUA_MULTRET, 0) != LUA_OK)
    lua_error(L);
  return lua_gettop(L) - 2;
}

/* Where the launch runs: on the named device, else where its arrays are, else on the default. */
static XPU_OUTLINED xpu_device *settle_device(const xpu_call *call, const ir_kernel *kernel) {
  xpu_array *const *arrays = xpu_captured_arrays(call);
  int first = 0;
  while (first < kernel->arrays.count && kernel->arrays.at[first].shared) first++;
  xpu_device *device = call->device                   ? call->device
                       : first < kernel->arrays.count ? arrays[first]->device
                                                      : xpu_default_device(call->L);
  for (int k = first; k < kernel->arrays.count; k++) {
    if (kernel->arrays.at[k].shared) continue;
    const xpu_device *home = arrays[k]->device;
    if (home == device) continue;
    if (xpu_memory_device(arrays[k]->device) == xpu_memory_device(device)) {
      if (!call->device) device = xpu_interpreter();
    } else if (call->device) {
      xpu_raisef(call->L, "the array '%s' is on %s, but the launch runs on %s; move it with :to(device)",
                 kernel->arrays.at[k].name, home->spec, device->spec);
    } else {
      xpu_raisef(call->L, "the array '%s' is on %s, but '%s' is on %s; move one with :to(device)",
                 kernel->arrays.at[k].name, home->spec, kernel->arrays.at[first].name, device->spec);
    }
  }
  return device;
}

/* The same, and quick where there is nothing to settle. */
static XPU_HOT xpu_device *choose_device(const xpu_call *call, const ir_kernel *kernel) {
  xpu_array *const *arrays = xpu_captured_arrays(call);
  xpu_device *device = call->device;
  for (int k = 0; k < kernel->arrays.count; k++) {
    if (kernel->arrays.at[k].shared) continue;
    if (device && arrays[k]->device != device) return settle_device(call, kernel);
    device = arrays[k]->device;
  }
  return device ? device : xpu_default_device(call->L);
}

static xpu_int draw_random_key(lua_State *L) {
  lua_getfield(L, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
  lua_getfield(L, -1, "math");
  lua_getfield(L, -1, "random");
  lua_pushinteger(L, 0);
  lua_call(L, 1, 1);
  uint64_t key = (uint64_t)lua_tointeger(L, -1) ^ xpu_state_of(L)->random_salt;
  lua_pop(L, 3);
  return (xpu_int)key;
}

static XPU_OUTLINED void start_streams(const xpu_call *call, int64_t offset) {
  xpu_int *slots = (xpu_int *)(call->block + offset);
  slots[0] = call->request.share ? call->random_key : draw_random_key(call->L);
  slots[1] = call->request.share ? call->first_iteration : 0;
}

/* No Lua code may run from here until the launch is over, since it could free an array. Returns whether any
 * array has a ledger or a mirror. */
static XPU_HOT bool bind_arrays(const xpu_call *call, const ir_kernel *kernel, xpu_launch *launch) {
  xpu_array *const *arrays = xpu_captured_arrays(call);
  char *block = call->block;
  bool is_tracked = false;
  for (const ir_array *use = kernel->arrays.at, *end = use + kernel->arrays.count; use < end;
       use++, arrays++) {
    if (use->shared) continue;
    const xpu_memory *memory = (*arrays)->memory;
    if (memory->freed) xpu_raisef(call->L, "the array '%s' was freed", use->name);
    is_tracked |= memory->ledger || memory->mirror;
    *(char **)(block + use->offset) = memory->data + (*arrays)->offset;
  }
  xpu_start_launch(launch, block, call->size, call->iterations);
  return is_tracked;
}

/* Makes the arrays ready for a launch without a queue. Returns whether other libraries may use any. */
static XPU_OUTLINED bool claim_arrays(const xpu_call *call, const ir_kernel *kernel) {
  bool exposed = false;
  for (int k = 0; k < kernel->arrays.count; k++) {
    const ir_array *use = &kernel->arrays.at[k];
    const xpu_array *array = xpu_captured_arrays(call)[k];
    if (use->shared || (!array->memory->ledger && !array->memory->mirror)) continue;
    xpu_error error;
    if (!xpu_array_await(array, use->written, &error) ||
        !xpu_memory_before_launch(array->memory, use->written, &error))
      xpu_raise(call->L, &error);
    exposed |= array->memory->exposed;
  }
  return exposed;
}

static XPU_HOT void run_now(const xpu_call *call, xpu_plan *plan, xpu_device *device, xpu_slot *results) {
  for (bool may_retry = true;; may_retry = false, xpu_reclaim(call->L)) {
    xpu_launch running;
    const ir_kernel *kernel = plan->compiled->kernel;
    bool exposed = bind_arrays(call, kernel, &running) && claim_arrays(call, kernel);
    running.results = results;
    xpu_code_source source;
    xpu_error error;
    bool done = xpu_plan_launch(plan, device, &running, &source, &error);
    xpu_count_launch(call->state, &running, source);
    /* Other libraries could not wait for a launch that is still under way. */
    if (done && (!exposed || device->backend->synchronize(device, &error))) return;
    if (done || !may_retry || !xpu_was_starved(&running, &error)) xpu_raise(call->L, &error);
  }
}

static XPU_OUTLINED int enqueue(const xpu_call *call, xpu_plan *plan, bool may_retry) {
  lua_State *L = call->L;
  const ir_kernel *kernel = plan->compiled->kernel;
  xpu_claim few[FEW_ARRAYS];
  xpu_claims claims = {few, 0};
  if (kernel->arrays.count > FEW_ARRAYS)
    claims.at = lua_newuserdatauv(L, (size_t)kernel->arrays.count * sizeof *few, 0);
  xpu_ticket ticket = xpu_new_event(L, call->base + XPU_AT_QUEUE);
  xpu_launch queued;
  bind_arrays(call, kernel, &queued);
  for (int k = 0; k < kernel->arrays.count; k++) {
    if (kernel->arrays.at[k].shared) continue;
    const xpu_array *array = xpu_captured_arrays(call)[k];
    claims.at[claims.count++] =
        (xpu_claim){array->memory, xpu_array_span(array), kernel->arrays.at[k].written};
  }
  xpu_code_source source;
  xpu_error error;
  xpu_module *module = xpu_plan_prepare(plan, call->device, NULL, &queued, &source, &error);
  xpu_count_launch(call->state, &queued, source);
  if (!module && may_retry && error.out_of_memory) {
    xpu_reclaim(L);
    return enqueue(call, plan, false);
  }
  xpu_set_event(L, ticket,
                module ? xpu_queue_launch(ticket.queue, plan, module, &queued, claims, &error) : NULL,
                &error);
  return 1;
}

/* While the default device is "lua", every launch that names no other is interpreted. */
static bool asks_for_interpreter(const xpu_call *call) {
  const xpu_device *device = call->device ? call->device : call->state->device;
  return xpu_is_interpreter(device ? device : xpu_default_device(call->L));
}

static XPU_HOT int run_plan(xpu_call *call, xpu_plan *plan) {
  lua_State *L = call->L;
  const xpu_compiled *compiled = plan->compiled;
  xpu_device *device = choose_device(call, compiled->kernel);
  if (xpu_is_interpreter(device)) return interpret(call);
  if (compiled->capture.random_key) start_streams(call, compiled->capture.random_key);
  if (call->queued) return enqueue(call, plan, true);

  xpu_slot few[FEW_RESULTS], *results = few;
  int result_count = compiled->kernel->loop.finish ? compiled->kernel->loop.finish->results.count : 0;
  if (result_count > FEW_RESULTS) results = lua_newuserdatauv(L, (size_t)result_count * sizeof *results, 0);
  run_now(call, plan, device, results);
  return xpu_push_outcome(call, compiled, results);
}

int xpu_run_call(xpu_call *call, xpu_plan *plan) {
  const xpu_pattern pattern = call->request.pattern;
  if (asks_for_interpreter(call)) return interpret(call);
  if (call->iterations == 0 && (pattern == XPU_PATTERN_FOR || pattern == XPU_PATTERN_TEAMS))
    return call->queued ? xpu_push_mark(call->L, call->base + XPU_AT_QUEUE) : 0;
  if (!plan) plan = xpu_push_plan(call);
  return plan ? run_plan(call, plan) : interpret(call);
}

static int launch(lua_State *L, xpu_pattern pattern) {
  xpu_call call;
  xpu_read_launch(L, pattern, &call);
  const bool may_replay = call.iterations && !call.queued && !asks_for_interpreter(&call);
  const int results = may_replay ? xpu_try_replay(&call) : -1;
  if (results >= 0) return results;
  xpu_push_slots(&call);
  return xpu_run_call(&call, NULL);
}

static int parallel_for(lua_State *L) { return launch(L, XPU_PATTERN_FOR); }

static int parallel_reduce(lua_State *L) { return launch(L, XPU_PATTERN_REDUCE); }

static int parallel_scan(lua_State *L) { return launch(L, XPU_PATTERN_SCAN); }

static int parallel_teams(lua_State *L) { return launch(L, XPU_PATTERN_TEAMS); }

static int inspect(lua_State *L) {
  xpu_call call;
  xpu_read_call(L, XPU_PATTERN_ANY, &call);
  xpu_plan *plan = xpu_push_plan(&call);
  const ir_kernel *kernel = plan->compiled->kernel;
  xpu_device *device = xpu_memory_device(choose_device(&call, kernel));
  xpu_launch would_run;
  bind_arrays(&call, kernel, &would_run);
  xpu_inspection found;
  xpu_error error;
  if (!xpu_plan_inspect(plan, device, call.target, &would_run, &found, &error)) xpu_raise(L, &error);
  lua_createtable(L, 0, 3);
  xpu_make_printable(L);
  lua_pushstring(L, found.source);
  lua_setfield(L, -2, "source");
  lua_pushstring(L, found.notes);
  lua_setfield(L, -2, "notes");
  if (call.target) {
    lua_pushlstring(L, found.binary.data, found.binary.size);
    lua_setfield(L, -2, "binary");
  }
  xpu_plan_free(plan);
  return 1;
}

static const xpu_compiled *study_reduction(lua_State *L, xpu_call *call) {
  xpu_read_call(L, XPU_PATTERN_REDUCE, call);
  call->device = xpu_host_device(); /* so that there is a plan for arrays on "lua" too */
  return xpu_push_plan(call)->compiled;
}

/* Without running a reduction: values like its results, with zeros in them. */
static int result_models(lua_State *L) {
  xpu_call call;
  return xpu_push_results(&call, &study_reduction(L, &call)->results, NULL);
}

/* Without running a reduction: whether it was specialised on no captured value, and then the element type
 * that would hold each of its results, or false. */
static int result_types(lua_State *L) {
  xpu_call call;
  const xpu_compiled *compiled = study_reduction(L, &call);
  const xpu_shape *results = &compiled->results;
  luaL_checkstack(L, results->members.count + LUA_MINSTACK, NULL);
  lua_pushboolean(L, !xpu_fixes_values(&compiled->capture));
  for (int k = 0; k < results->members.count; k++) {
    const xpu_shape *shape = results->members.at[k];
    if (shape->type || shape->scalar)
      xpu_push_type(L, shape->type ? shape->type : &xpu_scalars[shape->scalar == IR_INT ? XPU_I64 : XPU_F64]);
    else
      lua_pushboolean(L, false);
  }
  return 1 + results->members.count;
}

static void add_table(lua_State *L, const char *name, const luaL_Reg *functions) {
  lua_newtable(L);
  xpu_add_functions(L, functions);
  lua_setfield(L, XPU_OPEN_MODULE, name);
}

void xpu_open_launches(lua_State *L) {
  static const luaL_Reg functions[] = {{"parallel_for", parallel_for},
                                       {"parallel_reduce", parallel_reduce},
                                       {"parallel_scan", parallel_scan},
                                       {"parallel_teams", parallel_teams},
                                       {"inspect", inspect},
                                       {"result_models", result_models},
                                       {"result_types", result_types},
                                       {NULL, NULL}};
  xpu_state *state = lua_touserdata(L, XPU_OPEN_STATE);
  state->launcher = memset(lua_newuserdatauv(L, sizeof(xpu_launcher), 0), 0, sizeof(xpu_launcher));
  lua_rawsetp(L, LUA_REGISTRYINDEX, state->launcher);
  state->launcher->sees_prototypes = xpu_can_see_prototypes(L);

  lua_pushvalue(L, XPU_OPEN_STATE);
  lua_createtable(L, XPU_REMEMBERED, 0);
  xpu_make_weak(L, "v");
  xpu_add_intrinsics(L, NULL, xpu_intrinsic_functions);
  luaL_getsubtable(L, -1, "split");
  lua_pushvalue(L, -4);
  lua_pushvalue(L, -4);
  luaL_setfuncs(L, xpu_split_functions, 2);
  lua_pop(L, 2);
  luaL_setfuncs(L, functions, 2);
  add_table(L, "math", xpu_math_functions);
  add_table(L, "atomic", xpu_atomic_functions);
  xpu_open_plans(L);
  lua_settop(L, XPU_OPEN_MODULE);
  xpu_open_cfunctions(L);
}
