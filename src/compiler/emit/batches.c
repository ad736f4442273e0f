/* Keeps the lanes busy in a loop that iterations leave at different times, as in a random walk or a search.
 *
 * The loop becomes a helper that can pause. The body then runs twice over a batch of iterations: first only
 * up to the loop, where it leaves its values in the batch; and at last in full, taking the loop's outcome
 * from there. In between, cpu_batches.h runs the loop. So nothing before the loop may have an effect, or read
 * what may change meanwhile. */
#include "compiler/emit/cost.h"
#include "compiler/passes.h"

enum {
  BATCH = 1024,     /* iterations */
  MOST_VALUES = 32, /* that go into the loop, or on from one of its passes */
  FEWEST_PASSES = 16,
  MOVE_COST = 3,  /* of one value, in and out of a batch */
  ROUND_COST = 30 /* besides that */
};

static const char prelude[] = {
#include "prelude/cpu_batches.h.inc"
};

typedef struct search {
  emitter *e;
  const ir_inst *loop; /* at hand */
  bool fits, ragged;
  ir_list inputs; /* that differ between lanes */
  const ir_inst *best;
  double best_cost;
} search;

static bool is_outside(search *s, const ir_inst *inst) {
  if (inst->op == IR_PHI) inst = inst->target;
  return inst != s->loop && !emit_contains(s->e, s->loop, inst);
}

static void note_input(search *s, ir_inst *value) {
  if (!is_outside(s, value) || emit_spread_of(s->e, value) == EMIT_UNIFORM) return;
  for (int k = 0; k < s->inputs.count; k++)
    if (s->inputs.at[k] == value) return;
  XPU_PUSH(s->e->arena, s->inputs, value);
  s->fits &= s->inputs.count <= MOST_VALUES;
}

static void look_inside(void *context, ir_inst *inst) {
  search *s = context;
  emitter *e = s->e;
  /* Lanes that move through memory side by side would no longer be neighbours. */
  emit_pattern pattern = inst->access ? emit_pattern_of(e, inst) : EMIT_ONE_PLACE;
  s->fits &= pattern != EMIT_CONTIGUOUS && pattern != EMIT_STRIDED && !ir_calls(inst) &&
             inst->op != IR_PRINT && inst->op != IR_LOCAL_LOAD && inst->op != IR_LOCAL_STORE;
  for (int k = 0; k < inst->args.count && s->fits; k++) note_input(s, inst->args.at[k]);
  if (inst->op != IR_JUMP || !is_outside(s, inst->target)) return;
  s->fits &= inst->args.count <= MOST_VALUES;
  for (const ir_inst *at = inst; at != s->loop;)
    s->ragged |= emit_is_divergent(e, at = emit_facts_of(e, at)->parent);
}

static void consider(void *context, ir_inst *inst) {
  search *s = context;
  emitter *e = s->e;
  const emit_facts *facts = emit_facts_of(e, inst);
  if (inst->op != IR_LOOP || facts->loop || (facts->passes && facts->passes < FEWEST_PASSES)) return;
  s->loop = inst;
  s->fits = inst->phis.count <= MOST_VALUES, s->ragged = false, s->inputs.count = 0;
  ir_walk(inst->body, look_inside, s);
  if (!s->fits || !s->ragged || facts->follows_effect || !emit_reads_same_up_to(e, inst, false)) return;
  double cost = emit_region_cost(e, inst->body).lanes;
  bool matters = cost * (double)(facts->passes ? facts->passes : XPU_GUESSED_PASSES) >
                 e->plan->cost * e->plan->lanes / 4;
  if (matters && cost > s->best_cost) s->best = inst, s->best_cost = cost;
}

void emit_plan_batches(emitter *e) {
  emit_plan *plan = e->plan;
  if (plan->lanes < 4 || plan->packing || plan->has_interior_copy || plan->loop->store) return;
  search s = {.e = e};
  ir_walk(plan->loop->body->body, consider, &s);
  if (!s.best) return;
  ir_inst *parent = emit_facts_of(e, s.best)->parent;
  plan->batched = ir_make_pausable(e->kernel, &parent->body);
  plan->pass_cost = s.best_cost;
  plan->small = plan->has_whole_copy = plan->has_joined_copy = false;
  plan->scalar_rows = 0;
  e->program.batch = BATCH;
  emit_prepare(e);
  emit_find_helpers(e);
  const ir_site *site = plan->batched.loop->site;
  xpu_text_printf(e->notes, "%s:%d: lanes that finish this loop early get other iterations\n", site->file,
                  site->line);
}

/* ---- Writing it ---- */

static bool is_vector(emitter *e, const ir_inst *value) { return emit_spread_of(e, value) == EMIT_VARYING; }

/* Each argument of the helper but its limit has a column of the batch, or a slot if all iterations share it.
 */
static const char *each_argument(emitter *e, bool vectors, int from, int to) {
  ir_list arguments = e->plan->batched.call->callee->arguments;
  xpu_text list = {.arena = e->arena};
  xpu_text_add(&list, "", 0);
  for (int k = from; k < to; k++)
    if (is_vector(e, arguments.at[k]) == vectors)
      xpu_text_printf(&list, " X(%d, %s, v%d)", k, emit_suffix(arguments.at[k]->type, false), 1 + k);
  return list.data;
}

static const char *each_outcome(emitter *e) {
  const ir_pausable *batched = &e->plan->batched;
  const ir_function *helper = batched->call->callee;
  xpu_text list = {.arena = e->arena};
  xpu_text_add(&list, "", 0);
  for (int k = 1 + batched->states; k < helper->results.count; k++)
    xpu_text_printf(&list, " X(%d, %s, v%d)", k - 1 - batched->states,
                    emit_suffix(helper->results.at[k], false), k);
  return list.data;
}

static const char *resumed_arguments(emitter *e) {
  ir_list arguments = e->plan->batched.call->callee->arguments;
  xpu_text list = {.arena = e->arena};
  for (int k = 0; k < arguments.count; k++) {
    const char *suffix = emit_suffix(arguments.at[k]->type, false);
    const char *value = k == e->plan->batched.states ? "passes"
                        : is_vector(e, arguments.at[k])
                            ? EMIT_FORMAT(e, "XPU_WAITING(%d, %s, " PART_NUMBER ")", k, suffix)
                            : EMIT_FORMAT(e, "xpu_unslot_%s(batch->shared[%d])", suffix, k);
    xpu_text_printf(&list, ", %s", emit_parts(e, value, ", "));
  }
  return list.data;
}

void emit_define_batches(emitter *e) {
  const emit_plan *plan = e->plan;
  const ir_function *helper = plan->batched.call->callee;
  int states = plan->batched.states, arguments = helper->arguments.count,
      outcomes = helper->results.count - 1 - states, moved = 1 + outcomes;
  for (int k = 0; k < arguments; k++) moved += is_vector(e, helper->arguments.at[k]);
  double round_cost = (ROUND_COST + MOVE_COST * moved) / plan->pass_cost; /* in passes */
  xpu_text_printf(&e->source,
                  "\n#define XPU_HELPER %s\n#define XPU_HELPER_RESULTS %s_results\n#define XPU_RESUMED %s\n"
                  "#define XPU_EACH_STATE(X)%s\n#define XPU_EACH_SHARED_STATE(X)%s\n"
                  "#define XPU_EACH_CONSTANT(X)%s\n#define XPU_EACH_OUTCOME(X)%s\n"
                  "enum { XPU_BATCH = %d, XPU_ARGUMENTS = %d, XPU_OUTCOMES = %d, XPU_ROUND_COST = %d };\n%s",
                  emit_helper_name(e, helper), emit_helper_name(e, helper), resumed_arguments(e),
                  each_argument(e, true, 0, states), each_argument(e, false, 0, states),
                  each_argument(e, true, states + 1, arguments), each_outcome(e), BATCH, arguments, outcomes,
                  (int)(16 * round_cost) + 1, prelude);
}

void emit_use_batch(emitter *e, const ir_inst *call) {
  xpu_text values = {.arena = e->arena};
  emit_line(e, "if (entering) {");
  for (int k = 0; k < call->args.count; k++) {
    const ir_inst *argument = call->callee->arguments.at[k];
    const char *slot = EMIT_FORMAT(e, "xpu_slot_%s(%s)", emit_suffix(argument->type, is_vector(e, argument)),
                                   emit_value_like(e, call->args.at[k], argument));
    if (is_vector(e, argument))
      xpu_text_printf(&values, ", [%d] = %s", k, slot);
    else
      emit_line(e, "batch->shared[%d] = %s;", k, slot);
  }
  emit_line(e, "xpu_join_batch(batch, " LIVE ", iteration, " PART_NUMBER ", (xpu_vi[XPU_ARGUMENTS]){%s});",
            values.length ? values.data + 2 : "0");
  emit_line(e, "return 1;");
  emit_line(e, "} else if (batch) {");
  emit_line(e, "xpu_read_outcome(batch, iteration, " PART_NUMBER ", results_%d);", call->id);
  emit_line(e, "} else {");
}
