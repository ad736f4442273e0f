/* Reads a launch's range and options, or says what is wrong with them. */
#include "lua/launch.h"
#include "lua/queues.h"
#include "lua/watch.h"

enum { RANGE = 1, MAX_THREADS = 1024 };
/* Stack slots that are enough for most launches. */
enum { USUAL_STACK = XPU_AT_END + 3 * LUA_MINSTACK };

static XPU_HOT void add_axis(xpu_call *call, int index, int type) {
  if (call->request.rank == XPU_MAX_RANK)
    xpu_raisef(call->L, "a range has at most %d dimensions", XPU_MAX_RANK);
  const xpu_axis axis = xpu_check_axis_of(call->L, index, type, "a range's count");
  call->request.unit_steps |= (uint32_t)(axis.step == 1) << call->request.rank;
  call->axes[call->request.rank++] = axis;
}

/* A list among the dimensions, such as `a.shape`, stands for its members. */
static XPU_HOT void add_axes(xpu_call *call, int index, int type) {
  if (type != LUA_TTABLE) {
    add_axis(call, index, type);
    return;
  }
  index = lua_absindex(call->L, index);
  for (int k = 1; (type = lua_rawgeti(call->L, index, k)) != LUA_TNIL; k++, lua_pop(call->L, 1))
    add_axis(call, -1, type);
  lua_pop(call->L, 1);
}

/* The position of the string on top of the stack among `choices`. */
static int check_choice(lua_State *L, const char *option, const char *const *choices, const char *expected) {
  for (int k = 0; choices[k]; k++)
    if (xpu_is_name(L, -1, choices[k])) return k;
  xpu_raisef(L, "the option '%s' must be %s, but is %s", option, expected, xpu_describe(L, -1));
}

static void check_type(lua_State *L, const char *option, int type) {
  if (lua_type(L, -1) != type)
    xpu_raisef(L, "the option '%s' must be a %s, but is %s", option, lua_typename(L, type),
               xpu_describe(L, -1));
}

static bool check_flag(lua_State *L, const char *option) {
  check_type(L, option, LUA_TBOOLEAN);
  return lua_toboolean(L, -1);
}

static const char *keep_text(const xpu_call *call, const char *option, int at) {
  check_type(call->L, option, LUA_TSTRING);
  lua_copy(call->L, -1, call->base + at);
  return lua_tostring(call->L, -1);
}

static void keep_for_reduction(xpu_call *call, const char *option, int at) {
  if (call->request.pattern == XPU_PATTERN_FOR || call->request.pattern == XPU_PATTERN_TEAMS)
    xpu_raisef(call->L, "the option '%s' belongs to xpu.parallel_reduce and xpu.parallel_scan", option);
  if (at == XPU_AT_INTO) xpu_check_array(call->L, -1);
  lua_copy(call->L, -1, call->base + at);
}

static void keep_queue(xpu_call *call) {
  call->queued = true;
  lua_copy(call->L, -1, call->base + XPU_AT_QUEUE);
}

static void check_queued(xpu_call *call) {
  xpu_device *device = xpu_queue_device(xpu_check_queue(call->L, call->base + XPU_AT_QUEUE));
  if (call->device && call->device != device)
    xpu_raisef(call->L, "the queue is on %s, but the option 'device' is %s", device->spec,
               call->device->spec);
  if (call->request.pattern == XPU_PATTERN_REDUCE && lua_isnil(call->L, call->base + XPU_AT_INTO))
    xpu_raisef(call->L,
               "a reduction in a queue returns an event, so it needs 'into': an array for its results");
  call->device = device;
}

static int check_threads(lua_State *L) {
  lua_Integer threads = xpu_check_integer(L, -1, "the option 'threads'");
  if (threads < 1 || threads > MAX_THREADS)
    xpu_raisef(L, "the option 'threads' must be from 1 to %d, but is %lld", MAX_THREADS, threads);
  return (int)threads;
}

/* Its value is on top of the stack. */
static void read_option(xpu_call *call, const char *name) {
  static const char *const precisions[] = {"f64", "f32", NULL}, *const modes[] = {"exact", "fused", "fast",
                                                                                  NULL};
  lua_State *L = call->L;
  ir_options *options = &call->request.options;
  if (strcmp(name, "op") == 0)
    keep_for_reduction(call, name, XPU_AT_OP);
  else if (strcmp(name, "queue") == 0)
    keep_queue(call);
  else if (strcmp(name, "name") == 0)
    call->request.name = keep_text(call, name, XPU_AT_NAME);
  else if (strcmp(name, "init") == 0)
    keep_for_reduction(call, name, XPU_AT_INIT);
  else if (strcmp(name, "into") == 0)
    keep_for_reduction(call, name, XPU_AT_INTO);
  else if (strcmp(name, "device") == 0)
    call->device = xpu_check_device(L, lua_gettop(L));
  else if (strcmp(name, "precision") == 0)
    options->single_precision = check_choice(L, name, precisions, "\"f64\" or \"f32\"");
  else if (strcmp(name, "math") == 0)
    options->math = (xpu_math_mode)check_choice(L, name, modes, "\"exact\", \"fused\" or \"fast\"");
  else if (strcmp(name, "independent") == 0)
    options->independent = check_flag(L, name);
  else if (strcmp(name, "unchecked") == 0)
    options->unchecked = check_flag(L, name);
  else if (strcmp(name, "trap_nan") == 0)
    options->trap_nan = check_flag(L, name);
  else if (strcmp(name, "exclusive") == 0 && call->request.pattern == XPU_PATTERN_SCAN)
    call->request.exclusive = check_flag(L, name);
  else if (strcmp(name, "threads") == 0 && call->request.pattern >= XPU_PATTERN_TEAMS)
    call->request.team_threads = check_threads(L);
  else if (strcmp(name, "target") == 0 && call->inspects)
    call->target = keep_text(call, name, XPU_AT_TARGET);
  else
    xpu_raisef(
        L,
        "unknown option '%s': a launch takes device, queue, name, precision, math, independent, unchecked "
        "and trap_nan; a reduction also op, init and into; a scan these and exclusive; teams threads; "
        "xpu.inspect target",
        name);
}

/* Dimensions mostly come in order, and are then taken as they come. */
static void read_members(xpu_call *call) {
  lua_State *L = call->L;
  lua_Integer listed = 0, last = 0, taken = 0;
  for (lua_pushnil(L); lua_next(L, RANGE); lua_pop(L, 1)) {
    const int type = lua_type(L, -2);
    if (type == LUA_TSTRING) {
      read_option(call, lua_tostring(L, -2));
      continue;
    }
    const lua_Integer position = type == LUA_TNUMBER ? lua_tointeger(L, -2) : 0;
    if (position < 1) xpu_raisef(L, "unknown option %s", xpu_describe(L, -2));
    listed++;
    if (position > last) last = position;
    if (position == taken + 1) add_axes(call, -1, lua_type(L, -1)), taken++;
  }
  if (listed != last) xpu_raisef(L, "one of the range's dimensions is nil");
  for (; taken < listed; lua_pop(L, 1)) add_axes(call, -1, lua_rawgeti(L, RANGE, ++taken));
}

static int64_t count_iterations(const xpu_call *call) {
  int64_t count = 1;
  bool overflows = false;
  for (int k = 0; k < call->request.rank; k++) {
    if (call->axes[k].count == 0) return 0;
    overflows |= __builtin_mul_overflow(count, call->axes[k].count, &count);
  }
  if (overflows) xpu_raisef(call->L, "the range has more than 2^63 - 1 iterations");
  return count;
}

void xpu_push_slots(xpu_call *call) {
  if (call->has_slots) return;
  luaL_checkstack(call->L, USUAL_STACK, NULL);
  lua_settop(call->L, call->base - 1 + XPU_AT_END);
  call->stack_room = call->base - 1 + USUAL_STACK;
  call->has_slots = true;
}

static XPU_OUTLINED void read_table(xpu_call *call) {
  read_members(call);
  if (call->queued) check_queued(call);
  if (call->request.rank == 0) xpu_raisef(call->L, "the range has no dimension");
  call->iterations = count_iterations(call);
}

static XPU_HOT void read_call(lua_State *L, xpu_state *state, xpu_pattern pattern, bool inspects,
                              xpu_call *call) {
  const bool scans = pattern == XPU_PATTERN_SCAN;
  if (scans && !xpu_to_array(L, 2) && !lua_istable(L, 2))
    xpu_raisef(L,
               "a scan takes a range, an array for its results and a function, but the second argument is %s",
               xpu_describe(L, 2));
  if (scans) lua_rotate(L, 2, -1);
  const int top = lua_gettop(L) - scans, type = top < 2 ? LUA_TNIL : lua_type(L, 2);
  if (type != LUA_TFUNCTION && type != LUA_TTABLE && !xpu_to_extern(L, 2))
    xpu_raisef(L, "expected a function to launch, but got %s", top < 2 ? "none" : xpu_describe(L, 2));
  call->L = L;
  call->state = state;
  call->launcher = state->launcher;
  call->closures = XPU_CLOSURES;
  call->base = top + 1;
  call->request = (xpu_request){.pattern = pattern, .argument_count = top - 2};
  call->device = NULL;
  call->inspects = inspects;
  call->queued = false;
  call->target = NULL;
  call->buffer = (char *)call->small;
  call->capacity = sizeof call->small;
  call->kernel_type = type;
  call->has_slots = false;
  call->stack_room = top + LUA_MINSTACK;
  const int range_type = lua_type(L, RANGE);
  if (scans || range_type == LUA_TTABLE) xpu_push_slots(call);
  if (scans) lua_rotate(L, call->base, XPU_AT_OUT);
  if (range_type == LUA_TTABLE) {
    read_table(call);
  } else {
    add_axis(call, RANGE, range_type);
    call->iterations = call->axes->count;
  }
}

void xpu_read_call(lua_State *L, xpu_pattern pattern, xpu_call *call) {
  const bool inspects = pattern == XPU_PATTERN_ANY;
  read_call(L, xpu_state_of(L), inspects && xpu_to_array(L, 2) ? XPU_PATTERN_SCAN : pattern, inspects, call);
  xpu_push_slots(call);
}

void xpu_read_launch(lua_State *L, xpu_pattern pattern, xpu_call *call) {
  xpu_state *state = xpu_state_of(L);
  if (state->watcher) xpu_watch_refuse(L, "launch another");
  if (state->assigning) xpu_forget_overwritten(state);
  read_call(L, state, pattern, false, call);
}
