/* What the parts of a launch share: reading its options, finding its plan, gathering its arguments. */
#ifndef XPU_LUA_LAUNCH_H
#define XPU_LUA_LAUNCH_H

#include "core/queue.h"
#include "lua/objects.h"

enum { XPU_REMEMBERED = 256, XPU_BUCKETS = 256 };

/* Upvalue 2 of the launching functions: a weak table of closures by number, and of keys by address. */
#define XPU_CLOSURES lua_upvalueindex(2)

typedef struct xpu_digest {
  const void *code;
  uint64_t halves[2];
} xpu_digest;

/* One for each Lua state. */
typedef struct xpu_launcher {
  /* The digests of the closures in XPU_CLOSURES, which were seen lately. */
  xpu_digest digests[XPU_REMEMBERED];
  struct xpu_stored_plan *buckets[XPU_BUCKETS];
  int closures, shortcuts; /* the registry's references to XPU_CLOSURES, and to the table of shortcut.c */
  int plan_count, name_count;
  size_t plan_bytes, evicted_bytes; /* the second since the last collection */
  bool sees_prototypes, warned_of_size;
} xpu_launcher;

/* One launch on its way. The stack holds its range, its kernel and the extra arguments, then these. */
enum {
  XPU_AT_OP,
  XPU_AT_INIT,
  XPU_AT_INTO,
  XPU_AT_OUT,
  XPU_AT_BUFFER,
  XPU_AT_KEPT,
  XPU_AT_NODES,
  XPU_AT_QUEUE,
  XPU_AT_NAME,
  XPU_AT_TARGET,
  XPU_AT_END
};

typedef struct xpu_call {
  lua_State *L;
  xpu_state *state;
  xpu_launcher *launcher;
  int closures;   /* the position of XPU_CLOSURES */
  int base;       /* the stack position of XPU_AT_OP */
  int stack_room; /* the position up to which the stack is known to reach */
  int plan_at;    /* the position of its plan, once that is pushed */
  xpu_request request;
  xpu_axis axes[XPU_MAX_RANK];
  int64_t iterations;
  xpu_int random_key, first_iteration; /* of a share, in the whole launch */
  xpu_device *device;                  /* NULL unless an option names one */
  bool inspects;                       /* so its plan is not kept */
  bool queued;
  bool has_slots; /* those up to XPU_AT_END are pushed */
  const char *target;
  int kernel_type; /* in Lua */
  xpu_sample kernel;
  /* A buffer holds a pointer to each captured array, then the argument block. */
  int arrays_found, anchors; /* how many; the stack position of the first, or 0 if they stay where they are */
  char *buffer, *block;
  size_t size, capacity; /* of the block; of the buffer */
  xpu_slot small[256];
} xpu_call;

/* Reads the range and its options, and pushes the values up to XPU_AT_END (options.c). */
void xpu_read_call(lua_State *L, xpu_pattern pattern, xpu_call *call);
/* The same for the user's own launch, which a kernel may not make. If those values are all nil, it may leave
 * them to the second. */
void xpu_read_launch(lua_State *L, xpu_pattern pattern, xpu_call *call);
void xpu_push_slots(xpu_call *call);

/* Runs the call and returns as a C function does (launch.c). `plan` is NULL unless it has been pushed. */
int xpu_run_call(xpu_call *call, xpu_plan *plan);
/* Pushes a reduction's results and returns how many. `slots` may be NULL for zeros (results.c). */
int xpu_push_results(const xpu_call *call, const xpu_shape *results, const xpu_slot *slots);
/* Pushes what a launch returns, given its results. */
static XPU_HOT int xpu_push_outcome(const xpu_call *call, const xpu_compiled *compiled,
                                    const xpu_slot *results) {
  if (!compiled->kernel->loop.finish && call->request.pattern != XPU_PATTERN_SCAN) return 0;
  if (!call->has_slots || lua_isnil(call->L, call->base + XPU_AT_INTO))
    return xpu_push_results(call, &compiled->results, results);
  lua_pushvalue(call->L, call->base + XPU_AT_INTO);
  return 1;
}
/* They take the upvalues of the launching functions (split.c). */
extern const luaL_Reg xpu_split_functions[];

static inline void xpu_count_launch(xpu_state *state, const xpu_launch *launch, xpu_code_source source) {
  state->launches += launch->program != NULL;
  if (source != XPU_FROM_PLAN) ++*(source == XPU_FROM_COMPILER ? &state->compiles : &state->cache_hits);
}

/* ---- Live values (sample.c) ---- */

/* Whether this Lua lays closures out as expected. If not, each closure is read afresh. */
bool xpu_can_see_prototypes(lua_State *L);
/* `type` is the Lua type of the value. The sample has no handle. */
void xpu_sample_value(const xpu_call *call, int index, int type, xpu_sample *sample);
/* The digest of the Lua function at an absolute index, or NULL for a C function. Pushes one value. */
const uint64_t *xpu_digest_function(const xpu_call *call, int index);
/* Without its address. */
static inline xpu_sample xpu_sample_array(const xpu_array *array) {
  const bool contiguous = array->dims[array->rank - 1].stride == (xpu_int)array->type->size;
  return (xpu_sample){
      .sort = XPU_IS_ARRAY,
      .which = array->type,
      .detail = {(uint64_t)array->rank, (contiguous ? XPU_CONTIGUOUS : 0U) | (array->split ? XPU_SPLIT : 0U) |
                                            (array->device->backend->opaque_memory ? XPU_OPAQUE : 0U) |
                                            (array->memory->borrowed ? XPU_BORROWED : 0U)}};
}
static inline int xpu_root_position(const xpu_call *call, int root) {
  return root < XPU_ROOT_KERNEL ? call->base + root : root - XPU_ROOT_KERNEL + 2;
}
/* Pushes the answer to a question about the value at an absolute index, and returns its Lua type. */
int xpu_push_answer(const xpu_call *call, int index, xpu_asking asking, const xpu_sample *key);
void xpu_push_constant(lua_State *L, const xpu_sample *constant);
/* These raise if the list is too long to capture. */
void xpu_check_list_length(lua_State *L, xpu_int length);
xpu_list_header xpu_list_bounds(lua_State *L, int index);
bool xpu_is_dense(lua_State *L, int index);

/* Whether it fits only some values of a captured number or boolean. */
static inline bool xpu_fixes_values(const xpu_capture *capture) {
  for (int k = 0; k < capture->guards.count; k++)
    if (!capture->guards.at[k].other) return true;
  return false;
}
static inline xpu_array **xpu_captured_arrays(const xpu_call *call) { return (xpu_array **)call->buffer; }

/* Compiles into the plan whose userdata is on top of the stack. Returns false, with nothing compiled, if it
 * met an array on the "lua" device and the launch may go there (host.c). */
bool xpu_compile_call(xpu_call *call, xpu_plan *plan);

/* ---- The plans of a Lua state (plans.c) ---- */

/* Pushes a plan that fits the call, and gathers its arguments; NULL if the interpreter should run. The stack
 * must be as reading the call left it. */
xpu_plan *xpu_push_plan(xpu_call *call);
/* The same, but NULL if that would take compiling. */
xpu_plan *xpu_push_known_plan(xpu_call *call);
/* Runs the call by the replay of the plan that its kernel last had, and returns as a C function does; or
 * returns -1, with the stack as it was. */
int xpu_try_replay(xpu_call *call);
void xpu_open_plans(lua_State *L);

/* ---- Replays (replay.c) ---- */

typedef struct xpu_replay xpu_replay;
/* NULL, with nothing pushed, if the plan can have none. */
xpu_replay *xpu_push_replay(lua_State *L, xpu_plan *plan);
/* Returns as a C function does, or -1 if the launch has not begun. It pushes above `top`, the stack's top. */
int xpu_take_replay(xpu_call *call, xpu_replay *replay, int top);

/* ---- Functions for kernels that work on the host too (intrinsics.c, cfunction.c) ---- */

extern const luaL_Reg xpu_math_functions[], xpu_atomic_functions[], xpu_intrinsic_functions[];
const ir_extern *xpu_to_extern(lua_State *L, int index);
void xpu_open_cfunctions(lua_State *L);

#endif
