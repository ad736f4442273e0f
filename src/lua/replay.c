/* Launches a kernel again at little more than the cost of looking at what it captures, as a time step needs.
 *
 * A replay keeps a plan's questions as a flat list of steps, and the argument block of its last launch. The
 * steps overwrite what differs in that block and note what sort of change it was, so that guards, the proof
 * and the choice of code are gone through only if they could come out otherwise. No step allocates, so no
 * finalizer runs and nothing needs anchoring. Whatever is unusual is left to the ordinary way, untouched. */
#include "core/variant.h"
#include "lua/gather.h"

enum { MOST_STEPS = 128, LARGEST_BLOCK = 4096, MOST_RESULTS = 8 };
/* Of the stack slots that any C function has, those that the last step and the results may need. */
enum { SPARE_STACK = MOST_RESULTS + 2 };

/* What a launch has changed. */
enum { SOME_VALUE = 1, AN_ADDRESS = 2, WHAT_IS_HEEDED = 4 };

/* It pushes one answer, and after a Lua function one more value. */
typedef struct step {
  const xpu_question *question;
  const xpu_case *answer;
  xpu_recognition recognition;
  int subject; /* how many values had been pushed once the one that it asks about was; 0 for the kernel */
  /* Of the array that last fitted. */
  const xpu_device *device;
  bool is_borrowed;
} step;

struct xpu_replay {
  xpu_plan *plan;
  int count, pushes;
  int option_count; /* the first steps are about options, and push nothing */
  bool needs_options;
  step *steps;
  xpu_slot block[];
};

/* ---- Making one ---- */

static bool allocates(const xpu_question *q) {
  const xpu_case *c = q->cases.at[0];
  return q->asking == XPU_ASK_LIBRARY ||
         (q->asking == XPU_ASK_FIELD && q->key.sort == XPU_IS_STRING && !q->kept_name) ||
         (c->array >= 0 && (q->recognition != XPU_AS_ARRAY || c->like.detail[1] & XPU_SPLIT));
}

static bool add_steps(xpu_replay *d, const xpu_questions *questions, int subject);

static bool add_step(xpu_replay *d, const xpu_question *q, int subject) {
  if (d->count == MOST_STEPS || allocates(q)) return false;
  d->steps[d->count++] =
      (step){.question = q, .answer = q->cases.at[0], .recognition = q->recognition, .subject = subject};
  const int own = ++d->pushes;
  d->pushes += q->recognition == XPU_AS_FUNCTION;
  return add_steps(d, &q->cases.at[0]->questions, own);
}

static bool add_steps(xpu_replay *d, const xpu_questions *questions, int subject) {
  for (int k = 0; k < questions->count; k++)
    if (!add_step(d, questions->at[k], subject)) return false;
  return true;
}

static bool is_root(const xpu_question *q, int first, int last) {
  return q->asking == XPU_ASK_ROOT && q->key.scalar.i >= first && q->key.scalar.i <= last;
}

static bool is_absent_option(const xpu_question *q) {
  return is_root(q, XPU_ROOT_OP, XPU_ROOT_OUT) && q->recognition == XPU_AS_NIL;
}

static bool add_roots(xpu_replay *d, const xpu_questions *roots) {
  for (int k = 0; k < roots->count; k++)
    if (is_absent_option(roots->at[k])) d->steps[d->count++] = (step){.question = roots->at[k]};
  d->option_count = d->count;
  for (int k = 0; k < roots->count; k++) {
    const xpu_question *q = roots->at[k];
    if (is_absent_option(q)) continue;
    d->needs_options |= is_root(q, XPU_ROOT_OP, XPU_ROOT_OUT);
    const bool is_known = is_root(q, XPU_ROOT_KERNEL, XPU_ROOT_KERNEL) && q->recognition == XPU_AS_FUNCTION &&
                          q->cases.at[0]->identity < 0;
    if (!(is_known ? add_steps(d, &q->cases.at[0]->questions, 0) : add_step(d, q, 0))) return false;
  }
  return true;
}

static bool gives_few_scalars(const xpu_compiled *compiled) {
  const ir_function *finish = compiled->kernel->loop.finish;
  bool few = !finish || finish->results.count <= MOST_RESULTS;
  for (int k = 0; k < compiled->results.members.count; k++)
    few &= compiled->results.members.at[k]->scalar && !compiled->results.members.at[k]->type;
  return few;
}

xpu_replay *xpu_push_replay(lua_State *L, xpu_plan *plan) {
  const xpu_capture *capture = &plan->compiled->capture;
  step steps[MOST_STEPS];
  xpu_replay d = {.plan = plan, .steps = steps};
  if (!capture->is_flat || capture->random_key || capture->kept_count || capture->size > LARGEST_BLOCK ||
      !gives_few_scalars(plan->compiled) || !add_roots(&d, &capture->roots))
    return NULL;
  const size_t steps_at = sizeof(xpu_replay) + (size_t)capture->size, size = (size_t)d.count * sizeof(step);
  xpu_replay *replay = memset(lua_newuserdatauv(L, steps_at + size, 0), 0, steps_at);
  *replay = d;
  replay->steps = memcpy((char *)replay + steps_at, d.steps, size);
  return replay;
}

/* ---- Taking one ---- */

typedef struct walk {
  xpu_call *call;
  xpu_replay *replay;
  xpu_device *device;
  int changes;
} walk;

static XPU_HOT void renew(walk *w, int64_t offset, xpu_slot value, bool is_float) {
  xpu_slot *slot = (xpu_slot *)((char *)w->replay->block + offset);
  if (slot->i == value.i) return;
  *slot = value;
  const bool is_heeded = w->changes & WHAT_IS_HEEDED || xpu_plan_heeds(w->replay->plan, offset, is_float);
  w->changes |= SOME_VALUE | (is_heeded ? WHAT_IS_HEEDED : 0);
}

static XPU_HOT void renew_address(walk *w, int64_t offset, const void *address) {
  renew(w, offset, (xpu_slot){.i = (xpu_int)(uintptr_t)address}, false);
}

_Static_assert(sizeof(xpu_axis) == sizeof(xpu_dim), "both are three integers");

/* For an axis or a dimension. Returns whether it was the same. */
static XPU_HOT bool renew_shape(walk *w, void *kept, const void *now) {
  if (memcmp(kept, now, sizeof(xpu_dim)) == 0) return true;
  memcpy(kept, now, sizeof(xpu_dim));
  w->changes |= SOME_VALUE | WHAT_IS_HEEDED;
  return false;
}

static XPU_OUTLINED bool is_of_class(step *s, const xpu_array *array) {
  const xpu_sample class = xpu_sample_array(array);
  const bool fits = xpu_same_class(&class, &s->answer->like);
  s->device = fits ? array->device : NULL, s->is_borrowed = array->memory->borrowed;
  return fits;
}

static XPU_HOT bool take_array(walk *w, step *s, const xpu_array *array) {
  const xpu_case *c = s->answer;
  if (!array || array->type != c->like.which || array->rank != (int)c->like.detail[0]) return false;
  const xpu_memory *memory = array->memory;
  if (memory->freed || memory->ledger || memory->mirror || (array->device != w->device && w->device))
    return false;
  w->device = array->device;
  char **descriptor = (char **)((char *)w->replay->block + c->offset),
       *address = memory->data + array->offset;
  if (*descriptor != address) *descriptor = address, w->changes |= AN_ADDRESS;
  bool is_alike = array->device == s->device && memory->borrowed == s->is_borrowed && !array->split;
  for (int k = 0; k < array->rank; k++)
    is_alike &= renew_shape(w, (xpu_dim *)(descriptor + 1) + k, &array->dims[k]);
  if (c->memory >= 0) renew_address(w, c->memory, memory);
  return is_alike || is_of_class(s, array);
}

/* For the answer at `top`. */
static XPU_HOT bool take(walk *w, lua_State *L, step *s, int top) {
  const xpu_case *c = s->answer;
  switch (s->recognition) {
  case XPU_AS_ARRAY:
    if (!take_array(w, s, xpu_to_object(L, top, &xpu_array_class))) return false;
    break;
  case XPU_AS_INTEGER:
    if (!lua_isinteger(L, top)) return false;
    renew(w, c->offset, (xpu_slot){.i = lua_tointeger(L, top)}, false);
    return true;
  case XPU_AS_FLOAT:
    if (lua_type(L, top) != LUA_TNUMBER || lua_isinteger(L, top)) return false;
    renew(w, c->offset, (xpu_slot){.f = lua_tonumber(L, top)}, true);
    return true;
  case XPU_BY_SAMPLE:
    w->call->block = (char *)w->replay->block;
    if (c->offset >= 0 || c->identity >= 0 || c->length >= 0) w->changes |= SOME_VALUE | WHAT_IS_HEEDED;
    return xpu_gather_alone(w->call, s->question);
  default:
    if (!xpu_is_as_before(w->call, s->question, top)) return false;
  }
  if (c->identity >= 0) renew_address(w, c->identity, lua_topointer(L, top));
  return true;
}

static XPU_HOT bool take_steps(walk *w, int floor) {
  const xpu_replay *replay = w->replay;
  xpu_call *call = w->call;
  lua_State *L = call->L;
  if (!call->has_slots && replay->needs_options) return false;
  for (int k = 0; call->has_slots && k < replay->option_count; k++)
    if (!lua_isnil(L, xpu_root_position(call, (int)replay->steps[k].question->key.scalar.i))) return false;
  xpu_make_room(call, floor, replay->pushes + SPARE_STACK);
  int top = floor;
  for (step *s = replay->steps + replay->option_count, *end = replay->steps + replay->count; s < end; s++) {
    if (!xpu_push_asked(call, s->question, s->subject ? floor + s->subject : 2) || !take(w, L, s, ++top))
      return false;
    top += s->recognition == XPU_AS_FUNCTION;
  }
  for (int k = 0; k < call->request.rank; k++) renew_shape(w, (xpu_axis *)replay->block + k, &call->axes[k]);
  return true;
}

int xpu_take_replay(xpu_call *call, xpu_replay *replay, int top) {
  xpu_plan *plan = replay->plan;
  const xpu_compiled *compiled = plan->compiled;
  const char *block = (const char *)replay->block;
  walk w = {call, replay, call->device, plan->prepared == block ? 0 : SOME_VALUE | WHAT_IS_HEEDED};
  plan->prepared = NULL;
  if (!take_steps(&w, top)) return -1;
  if (w.changes & SOME_VALUE && compiled->capture.guards.count && !xpu_guards_hold(block, &compiled->capture))
    return -1;
  xpu_device *device = w.device ? w.device : call->state->device;
  if (xpu_is_interpreter(device)) return -1;

  xpu_slot results[MOST_RESULTS];
  xpu_launch launch;
  xpu_start_launch(&launch, block, (size_t)compiled->capture.size, call->iterations);
  launch.results = results;
  xpu_code_source source = XPU_FROM_PLAN;
  xpu_error error;
  const bool is_prepared = !(w.changes & WHAT_IS_HEEDED) && plan->prepared_variant->device == device &&
                           (!(w.changes & AN_ADDRESS) || xpu_prove_moved(plan->prover, block));
  const bool done = is_prepared ? xpu_plan_launch_again(plan, &launch, &error)
                                : xpu_plan_launch(plan, device, &launch, &source, &error);
  xpu_count_launch(call->state, &launch, source);
  if (!done && xpu_was_starved(&launch, &error)) return -1; /* the ordinary way makes room */
  if (!done) xpu_raise(call->L, &error);
  return xpu_push_outcome(call, compiled, results);
}
