/* Launches a loop of the array library without finding its plan or gathering its arguments again.
 *
 * A loop's kernels capture only constants, so launches whose arguments are of the same classes differ only in
 * the range and in those arguments. A shortcut keeps their plan and an argument block, and overwrites these.
 * It lasts as long as the Lua state keeps the plan. If the loop calls the user's function, what that captures
 * is gathered each time; one that captures a list, or writes to an array, has no shortcut. Such a loop can
 * also be run on condition that it has a plan. */
#include "lua/gather.h"
#include "lua/loops.h"

enum { MOST_RESULTS = 32, MOST_ARRAYS = 32 };

/* The one argument that may be the user's function, in a loop that stores. */
enum { FUNCTION = 1 };

typedef struct shortcut {
  xpu_plan *plan; /* or NULL if these launches must go the long way */
  struct {
    int64_t offset; /* in the block, or -1 if the kernel has no use for it */
    bool written;
  } places[XPU_MOST_IN_SHORTCUT];
  bool gathers;      /* the function captures something */
  uint32_t captured; /* a bit for each array of the kernel that the function brings */
  xpu_launch launch; /* what each starts as; a copy is made sooner than zeros are */
  xpu_slot block[];
} shortcut;

/* The registry's keys for `make` by pattern, and for `launch_if_known`. */
static const char makers_key = 0, known_key = 0;

/* Whether launches run as compiled code, unless an array is on the "lua" device. */
static bool compiles(const xpu_state *state) {
  return !state->watcher && state->device && !xpu_is_interpreter(state->device);
}

/* ---- Making one ---- */

/* Notes the arrays that a question leads to. False if xpu_gather_again would not do, or if one is written. */
static bool note_captured(const ir_kernel *kernel, const xpu_question *question, shortcut *way) {
  if (question->asking >= XPU_ASK_ELEMENTS) return false;
  const xpu_case *c = question->cases.at[0];
  if (c->like.sort == XPU_IS_RECORD && c->like.detail[0]) return false;
  if (c->array >= 0) {
    if (c->array >= MOST_ARRAYS || kernel->arrays.at[c->array].written || kernel->arrays.at[c->array].split)
      return false;
    way->captured |= 1U << c->array;
  }
  for (int k = 0; k < c->questions.count; k++)
    if (!note_captured(kernel, c->questions.at[k], way)) return false;
  return true;
}

/* False if the kernel depends on more than the class and the value of an argument. */
static bool find_places(const xpu_call *call, const xpu_compiled *compiled, shortcut *way) {
  bool scans = call->request.pattern == XPU_PATTERN_SCAN;
  bool has_function =
      call->request.argument_count > FUNCTION - scans && lua_isfunction(call->L, 3 + FUNCTION - scans);
  if (xpu_fixes_values(&compiled->capture) || compiled->capture.graphs.count ||
      compiled->capture.kept_count || compiled->capture.random_key || call->size > sizeof call->small)
    return false;
  for (int k = 0; k < XPU_MOST_IN_SHORTCUT; k++) way->places[k].offset = -1;
  for (int k = 0; k < compiled->capture.roots.count; k++) {
    const xpu_question *question = compiled->capture.roots.at[k];
    int64_t root = question->key.scalar.i,
            number = root == XPU_ROOT_OUT ? 0 : root - XPU_ROOT_ARGUMENTS + scans;
    if (has_function && (question->asking != XPU_ASK_ROOT || number == FUNCTION)) {
      if (!note_captured(compiled->kernel, question, way)) return false;
      way->gathers |= question->asking != XPU_ASK_ROOT || question->cases.at[0]->questions.count ||
                      compiled->capture.guards.count;
      continue;
    }
    if (question->asking != XPU_ASK_ROOT || (root < XPU_ROOT_ARGUMENTS && !(scans && root == XPU_ROOT_OUT)))
      continue;
    const xpu_case *c = question->cases.at[0];
    if (c->identity >= 0 || c->memory >= 0) return false;
    way->places[number].offset = c->offset;
    way->places[number].written = c->array >= 0 && compiled->kernel->arrays.at[c->array].written;
  }
  return !compiled->kernel->loop.finish || compiled->kernel->loop.finish->results.count <= MOST_RESULTS;
}

/* Takes the arguments of a launch, and has the upvalues of one, then a pattern. Gives a shortcut or nil. */
static int make(lua_State *L) {
  xpu_call call;
  xpu_read_call(L, (xpu_pattern)lua_tointeger(L, lua_upvalueindex(3)), &call);
  xpu_plan *plan = xpu_push_plan(&call);
  if (!plan) {
    lua_pushnil(L);
    return 1;
  }
  shortcut *way = lua_newuserdatauv(L, sizeof *way + call.size, 1);
  *way = (shortcut){.plan = plan, .launch = {.block_size = call.size}};
  memcpy(way->block, call.block, call.size);
  if (!find_places(&call, plan->compiled, way)) way->plan = NULL;
  lua_pushvalue(L, call.plan_at);
  lua_setiuservalue(L, -2, 1);
  lua_getiuservalue(L, call.plan_at, 1); /* the set of what the plan keeps alive */
  lua_pushvalue(L, -2);
  lua_pushboolean(L, true);
  lua_rawset(L, -3);
  lua_pop(L, 1);
  return 1;
}

static void push_new_shortcut(lua_State *L, const xpu_job *job) {
  lua_rawgetp(L, LUA_REGISTRYINDEX, &makers_key);
  lua_rawgeti(L, -1, job->loop->pattern);
  lua_remove(L, -2);
  xpu_launch_job(L, job);
}

/* ---- Plans that exist ---- */

/* parallel_for, but it gives false unless it has a plan already. */
static int launch_if_known(lua_State *L) {
  const xpu_state *state = xpu_state_of(L);
  xpu_call call;
  xpu_read_call(L, XPU_PATTERN_FOR, &call);
  xpu_plan *plan = compiles(state) && call.iterations ? xpu_push_known_plan(&call) : NULL;
  if (plan) return xpu_run_call(&call, plan);
  lua_pushboolean(L, false);
  return 1;
}

void xpu_push_known_launch(lua_State *L) { lua_rawgetp(L, LUA_REGISTRYINDEX, &known_key); }

static void push_launching(lua_State *L, lua_CFunction function, xpu_pattern pattern) {
  lua_getfield(L, XPU_OPEN_MODULE, "parallel_for");
  lua_getupvalue(L, -1, 1);
  lua_getupvalue(L, -2, 2);
  lua_pushinteger(L, pattern);
  lua_pushcclosure(L, function, 3);
  lua_remove(L, -2);
}

void xpu_open_shortcuts(lua_State *L) {
  lua_newtable(L);
  for (xpu_pattern pattern = XPU_PATTERN_FOR; pattern < XPU_PATTERN_ANY; pattern++) {
    push_launching(L, make, pattern);
    lua_rawseti(L, -2, pattern);
  }
  lua_rawsetp(L, LUA_REGISTRYINDEX, &makers_key);
  push_launching(L, launch_if_known, XPU_PATTERN_FOR);
  lua_getupvalue(L, -1, 2);
  xpu_launcher *launcher = ((xpu_state *)lua_touserdata(L, XPU_OPEN_STATE))->launcher;
  launcher->closures = luaL_ref(L, LUA_REGISTRYINDEX);
  lua_rawsetp(L, LUA_REGISTRYINDEX, &known_key);
  lua_newtable(L);
  xpu_make_weak(L, "v");
  launcher->shortcuts = luaL_ref(L, LUA_REGISTRYINDEX);
}

/* ---- Taking one ---- */

/* A number for its class, or -1 for what has no shortcut. */
static int classify(const xpu_argument *argument) {
  const xpu_array *array = argument->array;
  const int kind = array ? xpu_kind_of_array(array) : argument->kind;
  if (kind >= XPU_OF_FUNCTION || (array && xpu_is_interpreter(array->device))) return -1;
  if (!array) return kind << 1;
  return argument->rank << 6 | kind << 1 |
         (argument->dims[argument->rank - 1].stride == (xpu_int)array->type->size);
}

/* Fills the block, and readies the arrays. No Lua code may run from here until the launch is over. */
static bool bind(lua_State *L, const shortcut *way, xpu_slot *block, const xpu_job *job, xpu_error *error) {
  for (int axis = 0; axis < job->rank; axis++) ((xpu_axis *)block)[axis].count = job->extents[axis];
  for (int k = 0; k < job->count; k++) {
    if (way->places[k].offset < 0) continue;
    const xpu_argument *argument = &job->arguments[k];
    const xpu_array *array = argument->array;
    xpu_slot *slot = block + way->places[k].offset / (int64_t)sizeof *slot;
    if (!array) {
      slot[0] = argument->value[0];
      if (argument->kind == XPU_OF_COMPLEX) slot[1] = argument->value[1];
      continue;
    }
    xpu_check_live(L, array->memory);
    if ((array->memory->ledger || array->memory->mirror) &&
        !xpu_claim_operand(array, way->places[k].written, error))
      return false;
    slot->i = (xpu_int)(uintptr_t)(array->memory->data + array->offset);
    for (int axis = 0; axis < argument->rank; axis++) ((xpu_dim *)(slot + 1))[axis] = argument->dims[axis];
  }
  return true;
}

static int follow(lua_State *L, const shortcut *way, xpu_slot *block, const xpu_job *job,
                  int64_t iterations) {
  xpu_slot results[MOST_RESULTS];
  xpu_launch launch = way->launch;
  launch.block = (const char *)block;
  launch.iterations = iterations;
  launch.cost = job->cost;
  launch.any_shape = job->any_shape && !way->captured;
  launch.results = results;
  xpu_code_source source = XPU_FROM_PLAN;
  xpu_error error;
  bool bound = bind(L, way, block, job, &error);
  bool done = bound && xpu_plan_launch(way->plan, job->arguments->array->device, &launch, &source, &error);
  xpu_count_launch(job->state, &launch, source);
  if (!done && bound && xpu_was_starved(&launch, &error)) return -1; /* the long way makes room */
  for (int k = 0; done && k < job->count; k++)
    if (job->arguments[k].array && job->arguments[k].array->memory->exposed)
      done = xpu_memory_after_launch(job->arguments[k].array->memory, &error);
  if (!done) {
    if (!error.located) xpu_raise(L, &error);
    if (job->quiet) return -1;
    lua_pushstring(L, error.message);
    xpu_pass_on(L, job);
  }
  if (job->loop->pattern != XPU_PATTERN_REDUCE) return 0;
  xpu_call call; /* results without metatables need no more of it */
  call.L = L;
  return xpu_push_results(&call, &way->plan->compiled->results, results);
}

/* Readies a call for no more than looking at functions. */
static void begin_looking(lua_State *L, const xpu_state *state, xpu_call *call) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, state->launcher->closures);
  call->L = L;
  call->launcher = state->launcher;
  call->closures = lua_gettop(L);
  call->stack_room = 0;
  call->block = (char *)call->small;
}

uint64_t xpu_digest_of(lua_State *L, const xpu_state *state, int index) {
  xpu_call call;
  begin_looking(L, state, &call);
  xpu_sample function;
  xpu_sample_value(&call, index, LUA_TFUNCTION, &function);
  lua_pop(L, 1);
  return function.detail[0];
}

/* Fills the block with what the function captures. False unless its arrays are ready, and beside the others.
 */
static bool capture(xpu_call *call, const shortcut *way, const xpu_job *job) {
  const xpu_compiled *compiled = way->plan->compiled;
  if (!xpu_gather_again(call, &compiled->capture,
                        XPU_ROOT_ARGUMENTS + FUNCTION - (job->loop->pattern == XPU_PATTERN_SCAN),
                        job->arguments[FUNCTION].index))
    return false;
  for (uint32_t left = way->captured; left; left &= left - 1) {
    const xpu_array *array = xpu_captured_arrays(call)[__builtin_ctz(left)];
    const xpu_memory *memory = array->memory;
    if (array->device != job->arguments->array->device || memory->freed || memory->ledger || memory->mirror)
      return false;
    *(char **)(call->block + compiled->kernel->arrays.at[__builtin_ctz(left)].offset) =
        memory->data + array->offset;
  }
  return true;
}

/* A shortcut's key is a digest of its loop, ranks and classes, as a plan's is of its code. */
static uint64_t mix(uint64_t key, uint64_t word) { return key * 0x9e3779b97f4a7c15U + word; }

int xpu_take_shortcut(lua_State *L, const xpu_job *job) {
  if (job->count > XPU_MOST_IN_SHORTCUT || !job->arguments->array || !compiles(job->state)) return -1;
  uint64_t key =
      mix(mix((uintptr_t)job->loop, (uint64_t)job->rank), (uint64_t)job->band << 32 | job->special);
  bool has_function = false;
  for (int k = 0; k < job->count; k++) {
    int class = classify(&job->arguments[k]);
    if (class < 0) {
      has_function = k == FUNCTION && xpu_stores(job->loop) && job->arguments[k].kind == XPU_OF_FUNCTION;
      if (!has_function) return -1;
    }
    key = mix(key, (uint64_t) class);
  }
  int64_t iterations = 1;
  for (int axis = 0; axis < job->rank; axis++) iterations *= job->extents[axis];
  if (iterations == 0) return -1;
  if (has_function)
    key = mix(key, job->digest ? job->digest : xpu_digest_of(L, job->state, job->arguments[FUNCTION].index));
  lua_rawgeti(L, LUA_REGISTRYINDEX, job->state->launcher->shortcuts);
  if (lua_rawgeti(L, -1, (lua_Integer)key) == LUA_TNIL && !job->if_known) {
    push_new_shortcut(L, job);
    lua_pushvalue(L, -1);
    lua_rawseti(L, -4, (lua_Integer)key);
  }
  shortcut *way = lua_touserdata(L, -1);
  /* While a Lua state closes, a finalizer may come after that of the plan. */
  if (!way || !way->plan || !way->plan->compiled) return -1;
  if (!way->gathers) return follow(L, way, way->block, job, iterations);
  xpu_call call;
  begin_looking(L, job->state, &call);
  /* Gathering may run a finalizer that takes this shortcut too, so it fills a copy of the block. */
  memcpy(call.small, way->block, way->launch.block_size);
  xpu_array *arrays[MOST_ARRAYS];
  call.buffer = (char *)arrays;
  return capture(&call, way, job) ? follow(L, way, call.small, job, iterations) : -1;
}
