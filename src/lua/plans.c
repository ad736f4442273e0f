/* The plans of one Lua state, found by the kernel's bytecode and then by trying their captures. Their number
 * and size are bounded: the one that was used longest ago goes first. */
#include "lua/gather.h"

#include <stdio.h>

enum {
  MAX_PLANS = 1024,
  MAX_PLANS_OF_FUNCTION = 64,
  SUSPICIOUS_PLANS = 20,      /* of one function */
  MAX_PLAN_BYTES = 256 << 20, /* once there are more plans than one function may have */
  MAX_EVICTED_BYTES = 32 << 20,
  HUGE_BLOCK = 256 << 10
};

typedef struct xpu_stored_plan {
  xpu_plan plan;
  xpu_replay *replay; /* or NULL */
  xpu_sample kernel;
  xpu_request request;
  int64_t last_used;
  size_t size; /* when it was compiled */
  bool warned;
  int reference;          /* in the registry, which keeps it alive */
  xpu_launcher *launcher; /* while it is in a bucket */
  struct xpu_stored_plan *next;
} stored_plan;

static const xpu_class plan_class = {"xpu.plan", "a plan"};

static stored_plan **bucket_of(xpu_launcher *launcher, const uint64_t detail[2]) {
  return &launcher->buckets[detail[1] % XPU_BUCKETS];
}

static void link_plan(xpu_launcher *launcher, stored_plan *stored) {
  stored_plan **bucket = bucket_of(launcher, stored->kernel.detail);
  stored->launcher = launcher;
  stored->next = *bucket;
  *bucket = stored;
  launcher->plan_count++;
  launcher->plan_bytes += stored->size;
}

static void unlink_plan(stored_plan *stored) {
  if (!stored->launcher) return;
  stored_plan **at = bucket_of(stored->launcher, stored->kernel.detail);
  while (*at != stored) at = &(*at)->next;
  *at = stored->next;
  stored->launcher->plan_count--;
  stored->launcher->plan_bytes -= stored->size;
  stored->launcher = NULL;
}

static int finalize(lua_State *L) {
  stored_plan *stored = xpu_check_object(L, 1, &plan_class);
  unlink_plan(stored);
  xpu_plan_free(&stored->plan);
  return 0;
}

/* A launch further up the stack may be using the plan, so it is the collector that frees it. */
static void evict(lua_State *L, stored_plan *stored) {
  stored->launcher->evicted_bytes += stored->size;
  unlink_plan(stored);
  luaL_unref(L, LUA_REGISTRYINDEX, stored->reference);
}

static stored_plan *oldest_plan(const xpu_launcher *launcher) {
  stored_plan *oldest = NULL;
  for (int k = 0; k < XPU_BUCKETS; k++)
    for (stored_plan *stored = launcher->buckets[k]; stored; stored = stored->next)
      if (!oldest || stored->last_used < oldest->last_used) oldest = stored;
  return oldest;
}

static bool is_full(const xpu_launcher *launcher) {
  return launcher->plan_count >= (launcher->plan_bytes > MAX_PLAN_BYTES ? MAX_PLANS_OF_FUNCTION : MAX_PLANS);
}

static void store(const xpu_call *call, stored_plan *fresh) {
  lua_State *L = call->L;
  stored_plan *last = NULL;
  int siblings = 0;
  for (stored_plan *stored = *bucket_of(call->launcher, call->kernel.detail); stored; stored = stored->next) {
    if (!xpu_same_class(&stored->kernel, &call->kernel)) continue;
    siblings++;
    fresh->warned |= stored->warned;
    last = stored;
  }
  const ir_kernel *kernel = fresh->plan.compiled->kernel;
  if (siblings >= SUSPICIOUS_PLANS && !fresh->warned && !fresh->plan.compiled->from_library) {
    fresh->warned = true;
    fprintf(stderr,
            "xpu: warning: the kernel '%s' keeps recompiling: the types, strings, functions or table sizes "
            "that it uses "
            "differ between launches (see the notes of xpu.inspect)\n",
            kernel->name);
  }
  if (call->size > HUGE_BLOCK && !call->launcher->warned_of_size) {
    call->launcher->warned_of_size = true;
    fprintf(stderr,
            "xpu: warning: the kernel '%s' captures a huge table, and copies %zu KiB at every launch; make "
            "it an xpu.array\n",
            kernel->name, call->size >> 10);
  }
  if (siblings >= MAX_PLANS_OF_FUNCTION) evict(L, last);
  while (is_full(call->launcher)) evict(L, oldest_plan(call->launcher));
  lua_pushvalue(L, call->plan_at);
  fresh->reference = luaL_ref(L, LUA_REGISTRYINDEX);
  link_plan(call->launcher, fresh);
}

/* The collector cannot see the memory and mappings of plans, and its generational steps never reach them. */
static void collect_evicted(lua_State *L, xpu_launcher *launcher) {
  if (launcher->evicted_bytes < MAX_EVICTED_BYTES || lua_gc(L, LUA_GCISRUNNING) != 1) return;
  launcher->evicted_bytes = 0;
  lua_gc(L, LUA_GCCOLLECT);
}

static void add_replay(const xpu_call *call, stored_plan *fresh) {
  lua_State *L = call->L;
  lua_getiuservalue(L, call->plan_at, 1); /* the set of what the plan keeps alive */
  fresh->replay = xpu_push_replay(L, &fresh->plan);
  if (fresh->replay) {
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
  }
  lua_pop(L, 1);
}

static XPU_OUTLINED xpu_plan *compile(xpu_call *call) {
  lua_State *L = call->L;
  collect_evicted(L, call->launcher);
  stored_plan *fresh = xpu_new_object(L, &plan_class, sizeof *fresh, 1);
  call->plan_at = lua_gettop(L);
  *fresh =
      (stored_plan){.kernel = call->kernel, .request = call->request, .last_used = call->state->launches};
  if (!xpu_compile_call(call, &fresh->plan)) return NULL;
  if (fresh->request.name) fresh->request.name = fresh->plan.compiled->kernel->name;
  fresh->size = fresh->plan.arena.total + fresh->plan.draft.total;
  xpu_study_capture(call, &fresh->plan.compiled->capture);
  if (!call->inspects) add_replay(call, fresh);
  if (!xpu_gather_arguments(call, &fresh->plan.compiled->capture, call->plan_at))
    xpu_raisef(L, "what the kernel captures changed while it was being compiled");
  if (!call->inspects) store(call, fresh);
  return &fresh->plan;
}

_Static_assert(sizeof(ir_options) == sizeof(int) + 4 * sizeof(bool) &&
                   sizeof(xpu_request) == sizeof(char *) + 8 * sizeof(int),
               "a request has no padding");

static XPU_HOT bool same_request(const xpu_request *a, const xpu_request *b) {
  return memcmp(&a->pattern, &b->pattern, sizeof *a - offsetof(xpu_request, pattern)) == 0 &&
         (a->name == b->name || (a->name && b->name && strcmp(a->name, b->name) == 0));
}

/* Pushes one value. */
static void sample_kernel(xpu_call *call) {
  const uint64_t *digest = call->kernel_type == LUA_TFUNCTION ? xpu_digest_function(call, 2) : NULL;
  if (digest) {
    call->kernel = (xpu_sample){.sort = XPU_IS_FUNCTION, .detail = {digest[0], digest[1]}};
    return;
  }
  xpu_sample_value(call, 2, call->kernel_type, &call->kernel);
  lua_settop(call->L, call->base + XPU_AT_END);
}

xpu_plan *xpu_push_known_plan(xpu_call *call) {
  lua_State *L = call->L;
  sample_kernel(call);
  call->plan_at = call->base + XPU_AT_END + 1;
  if (call->inspects) return NULL;
  stored_plan **bucket = bucket_of(call->launcher, call->kernel.detail);
  /* Gathering may run a finalizer, and that may launch: the stack keeps the plan at hand alive. */
  for (stored_plan *stored = *bucket; stored; stored = stored->launcher ? stored->next : NULL) {
    if (!xpu_same_class(&stored->kernel, &call->kernel) || !same_request(&stored->request, &call->request))
      continue;
    lua_rawgeti(L, LUA_REGISTRYINDEX, stored->reference);
    if (xpu_gather_arguments(call, &stored->plan.compiled->capture, call->plan_at)) {
      stored->last_used = call->state->launches;
      if (*bucket != stored && stored->launcher) {
        unlink_plan(stored);
        link_plan(call->launcher, stored);
      }
      return &stored->plan;
    }
    lua_pop(L, 1);
  }
  return NULL;
}

int xpu_try_replay(xpu_call *call) {
  if (call->kernel_type != LUA_TFUNCTION) return -1;
  const int top = call->base - 1 + (call->has_slots ? XPU_AT_END : 0);
  const uint64_t *digest = xpu_digest_function(call, 2);
  stored_plan *stored = digest ? *bucket_of(call->launcher, digest) : NULL;
  while (stored && (memcmp(stored->kernel.detail, digest, sizeof stored->kernel.detail) != 0 ||
                    !same_request(&stored->request, &call->request)))
    stored = stored->next;
  if (stored && stored->replay) {
    stored->last_used = call->state->launches;
    const int results = xpu_take_replay(call, stored->replay, top + 1);
    if (results >= 0) return results;
  }
  lua_settop(call->L, top);
  return -1;
}

xpu_plan *xpu_push_plan(xpu_call *call) {
  xpu_plan *known = xpu_push_known_plan(call);
  return known ? known : compile(call);
}

void xpu_open_plans(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__gc", finalize}, {NULL, NULL}};
  xpu_define_class(L, &plan_class, metamethods);
}
