/* Launches of hand-written GPU kernels. lua/xpu/native.lua checks the description and the options; this file
 * checks the arguments, packs them into a block and launches. An array that is passed counts as written. */
#include "lua/interop.h"
#include "lua/launch.h"
#include "lua/queues.h"
#include "lua/watch.h"

enum { MAX_PARAMETERS = 32 }; /* as many as a C function has */
enum { KERNEL = 1, SOURCE, DEVICE, QUEUE, GEOMETRY, FIRST_ARGUMENT };

/* Its user value is the C function that gives its name and parameters. */
typedef struct native {
  xpu_plan plan;
  const ir_extern *signature;
  struct xpu_parameter parameters[MAX_PARAMETERS];
  size_t block_size;
  bool collected; /* and perhaps brought back by a finalizer, though nothing would free its plan again */
} native;

static const xpu_class native_class = {"xpu.native", "a native kernel"};

static int new_native(lua_State *L) {
  const ir_extern *signature = xpu_to_extern(L, 1);
  luaL_argexpected(L, signature && signature->argument_count <= MAX_PARAMETERS, 1, "a C function");
  native *kernel = xpu_new_object(L, &native_class, sizeof *kernel, 1);
  *kernel = (native){.signature = signature};
  for (int k = 0; k < signature->argument_count; k++) {
    const ir_extern_argument *argument = &signature->arguments[k];
    size_t size = argument->pointer ? sizeof(void *) : argument->type->size;
    kernel->parameters[k] = (struct xpu_parameter){kernel->block_size, size, argument->pointer};
    kernel->block_size += (size + sizeof(xpu_slot) - 1) / sizeof(xpu_slot) * sizeof(xpu_slot);
  }
  lua_pushvalue(L, 1);
  lua_setiuservalue(L, -2, 1);
  return 1;
}

static int finalize(lua_State *L) {
  native *kernel = xpu_check_object(L, 1, &native_class);
  xpu_plan_free(&kernel->plan);
  kernel->collected = true;
  return 0;
}

static const xpu_array *check_array(lua_State *L, const native *kernel, int k, const xpu_device *device) {
  const xpu_array *array = xpu_to_array(L, FIRST_ARGUMENT + k);
  const xpu_type *type = kernel->signature->arguments[k].type;
  const char *name = kernel->signature->name;
  if (!array || array->type != type)
    xpu_raisef(L, "argument %d of '%s' must be an array of %s, but is %s%s", k + 1, name, type->name,
               array ? "one of " : "", array ? array->type->name : xpu_describe(L, FIRST_ARGUMENT + k));
  xpu_check_array(L, FIRST_ARGUMENT + k);
  if (array->memory->device != device)
    xpu_raisef(L, "argument %d of '%s' is on %s, but the launch runs on %s; move it with :to(device)", k + 1,
               name, array->device->spec, device->spec);
  if (xpu_array_spacing(array) != (int64_t)type->size)
    xpu_raisef(L, "argument %d of '%s' is a view with gaps or in another order: clone it first", k + 1, name);
  return array;
}

/* No Lua code may run from here until the launch is over, since it could free an array. */
static void pack(lua_State *L, const native *kernel, const xpu_device *device, char *block,
                 xpu_claims *claims) {
  for (int k = 0; k < kernel->signature->argument_count; k++)
    if (!kernel->parameters[k].is_address)
      xpu_encode(L, FIRST_ARGUMENT + k, kernel->signature->arguments[k].type,
                 block + kernel->parameters[k].offset);
  for (int k = 0; k < kernel->signature->argument_count; k++) {
    if (!kernel->parameters[k].is_address) continue;
    const xpu_array *array = check_array(L, kernel, k, device);
    *(char **)(block + kernel->parameters[k].offset) = xpu_address(array->memory, array->offset);
    claims->at[claims->count++] = (xpu_claim){array->memory, xpu_array_span(array), true};
  }
}

/* A list of the grid's three extents, the block's three, and the bytes of shared memory. */
static unsigned geometry_at(lua_State *L, int position) {
  lua_geti(L, GEOMETRY, position);
  unsigned value = (unsigned)lua_tointeger(L, -1);
  lua_pop(L, 1);
  return value;
}

/* It always waits, since only the driver can tell whether a hand-written kernel has gone wrong. */
static bool run_unqueued(const xpu_plan *plan, xpu_device *device, xpu_module *module, xpu_launch *launch,
                         xpu_claims claims, xpu_error *error) {
  for (const xpu_claim *claim = claims.at; claim < claims.at + claims.count; claim++)
    if (!xpu_memory_await(claim->memory, claim->span.from, claim->span.to, true, error) ||
        !xpu_memory_before_launch(claim->memory, true, error))
      return false;
  return xpu_plan_run(plan, device, module, launch, error) && device->backend->synchronize(device, error);
}

static int try_launch(lua_State *L, bool may_retry) {
  xpu_watch_refuse(L, "launch another");
  xpu_end_assignments(L);
  native *kernel = xpu_check_object(L, KERNEL, &native_class);
  const char *source = luaL_checkstring(L, SOURCE);
  xpu_device *device = xpu_check_device(L, DEVICE);
  bool queued = !lua_isnil(L, QUEUE);
  int given = lua_gettop(L) - FIRST_ARGUMENT + 1, wanted = kernel->signature->argument_count;
  if (given != wanted)
    xpu_raisef(L, "'%s' takes %d argument%s, but got %d", kernel->signature->name, wanted,
               wanted == 1 ? "" : "s", given);

  xpu_native_launch geometry = {
      .shared_bytes = geometry_at(L, 7), .parameter_count = wanted, .parameters = kernel->parameters};
  bool empty = false;
  for (int axis = 0; axis < 3; axis++) {
    geometry.grid[axis] = geometry_at(L, 1 + axis);
    geometry.block[axis] = geometry_at(L, 4 + axis);
    empty |= geometry.grid[axis] == 0;
  }
  char *block = memset(lua_newuserdatauv(L, kernel->block_size, 0), 0, kernel->block_size);
  xpu_ticket ticket = queued ? xpu_new_event(L, QUEUE) : (xpu_ticket){0};
  if (kernel->collected) xpu_raisef(L, "the native kernel '%s' was collected", kernel->signature->name);
  xpu_claim each_claim[MAX_PARAMETERS];
  xpu_claims claims = {each_claim, 0};
  pack(L, kernel, device, block, &claims);
  if (empty) return queued ? xpu_push_mark(L, QUEUE) : 0;

  xpu_launch launch = {.native = &geometry, .block = block, .block_size = kernel->block_size};
  xpu_program program = {.source = source, .symbol = kernel->signature->name};
  xpu_code_source origin;
  xpu_error error;
  xpu_module *module = xpu_plan_prepare(&kernel->plan, device, &program, &launch, &origin, &error);
  xpu_count_launch(xpu_state_of(L), &launch, origin);
  if (!module || (!queued && !run_unqueued(&kernel->plan, device, module, &launch, claims, &error))) {
    if (!may_retry || !xpu_was_starved(&launch, &error)) xpu_raise(L, &error);
    lua_settop(L, FIRST_ARGUMENT - 1 + given);
    xpu_reclaim(L);
    return try_launch(L, false);
  }
  if (queued)
    xpu_set_event(L, ticket, xpu_queue_launch(ticket.queue, &kernel->plan, module, &launch, claims, &error),
                  &error);
  return queued;
}

static int launch_native(lua_State *L) { return try_launch(L, true); }

void xpu_open_native(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"new_native", new_native}, {"launch_native", launch_native}, {NULL, NULL}};
  static const luaL_Reg metamethods[] = {{"__gc", finalize}, {NULL, NULL}};
  xpu_add_intrinsics(L, NULL, functions);
  xpu_define_class(L, &native_class, metamethods);
}
