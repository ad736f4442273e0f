/* What control flow tells at one launch: comparisons, guards, the phis of blocks and the counters of loops.
 * A variable of a loop stands for its value in the latest pass. */
#include "compiler/prove/launch.h"

#include <math.h>

/* A float counter stalls below 2^54 times its step, so with these steps it fits 64 bits even untested. */
enum { FLOAT_STEP_BITS = 7, STEP_BITS = 40, COUNTER_BITS = PROVE_SAFE_BITS - 1 };

typedef struct prove_guard_facts {
  const lin_fact *own, *all;
  bool has_own, has_all;
} guard_facts;

static const prove_place *place_of(const prove_launch *launch, const ir_inst *inst) {
  return prove_place_of(launch->study, inst);
}

static bool range_fits(lin_range range, int bits) {
  return lin_fits(range.least, bits) && lin_fits(range.greatest, bits);
}

/* A number's form, or a constant rounded to the next integer. Those beyond any form are all alike. */
static const lin_form *rounded(xpu_arena *arena, const prove_value *value, bool up) {
  if (value->form || !value->constant || isnan(value->slot.f)) return value->form;
  double number = fmax(-0x1.8p63, fmin(0x1.8p63, value->slot.f));
  return lin_constant(arena, (lin_wide)(up ? ceil(number) : floor(number)));
}

prove_value prove_comparison(prove_launch *launch, ir_op op, const prove_value *a, const prove_value *b) {
  xpu_arena *arena = launch->arena;
  if (!a->form && !b->form) return (prove_value){0};
  if (op == IR_EQ)
    return (prove_value){.yes = lin_equal(arena, a->form, b->form),
                         .no = lin_unequal(arena, a->form, b->form)};
  bool strict = op == IR_LT;
  const lin_form *x = rounded(arena, a, !strict), *y = rounded(arena, b, strict);
  return (prove_value){.yes = lin_below(arena, x, strict, y), .no = lin_below(arena, y, !strict, x)};
}

/* The number of passes that a loop has completed. */
static const lin_form *passes_of(prove_launch *launch, const ir_inst *loop) {
  prove_assign(launch, loop, (prove_value){.form = lin_unknown(launch->arena, (lin_range){0, INT64_MAX})});
  return prove_form_of(launch, loop);
}

/* start + passes * step, for a constant step. */
static const lin_form *after_passes(xpu_arena *arena, const lin_form *start, const lin_form *step,
                                    const lin_form *passes) {
  return step->count == 0 ? lin_sum(arena, start, step->constant, passes) : NULL;
}

static const lin_fact *induction_in_step(prove_launch *launch, const ir_inst *induction,
                                         const lin_form *index, const lin_form *passes) {
  const lin_form *start = prove_form_of(launch, induction->args.at[1]),
                 *step = prove_form_of(launch, induction->args.at[3]);
  return lin_equal(launch->arena, index, after_passes(launch->arena, start, step, passes));
}

const lin_form *prove_induction(prove_launch *launch, const ir_inst *induction) {
  xpu_arena *arena = launch->arena;
  if (induction->type != IR_INT) return NULL;
  const lin_form *ends[] = {prove_form_of(launch, induction->args.at[1]),
                            prove_form_of(launch, induction->args.at[2])};
  lin_range step = lin_range_of(prove_form_of(launch, induction->args.at[3]));
  if (step.least < 0 && step.greatest > 0) return NULL;
  const lin_form *low = ends[step.least < 0], *high = ends[step.least >= 0];
  if (!low || !high) return NULL;
  const lin_form *index =
      lin_unknown(arena, (lin_range){lin_range_of(low).least, lin_range_of(high).greatest});
  if (!index) return NULL;
  const lin_fact *definition =
      lin_both(arena, lin_below(arena, low, 0, index), lin_below(arena, index, 0, high));
  if (step.least > 1 || step.greatest < -1) {
    const lin_form *passes = lin_unknown(arena, (lin_range){INT64_MIN, INT64_MAX});
    definition = lin_both(arena, definition, induction_in_step(launch, induction, index, passes));
  }
  index->terms[0].variable->definition = definition;
  return index;
}

const lin_form *prove_team_index(prove_launch *launch, const ir_inst *index) {
  xpu_arena *arena = launch->arena;
  ir_inst *const *axis = index->target->args.at + 3 * index->integer;
  const lin_form *count = prove_form_of(launch, axis[2]);
  const lin_form *position = lin_unknown(arena, (lin_range){0, lin_max(lin_range_of(count).greatest - 1, 0)});
  position->terms[0].variable->definition = lin_below(arena, position, 1, count);
  const lin_form *exact =
      after_passes(arena, prove_form_of(launch, axis[0]), prove_form_of(launch, axis[1]), position);
  if (!exact || range_fits(lin_range_of(exact), PROVE_SAFE_BITS)) return exact;
  /* The index never wraps round, however wide the form's range is. */
  const lin_form *result = lin_unknown(arena, (lin_range){INT64_MIN, INT64_MAX});
  result->terms[0].variable->definition = lin_equal(arena, result, exact);
  return result;
}

static const lin_fact *own_fact(prove_launch *launch, const prove_guard *guard);

/* What was learnt on the way to a jump since `earlier`. */
static const lin_fact *learnt(prove_launch *launch, const ir_inst *jump, const prove_guard *earlier) {
  const lin_fact *facts = NULL;
  for (const prove_guard *guard = place_of(launch, jump)->guard; guard != earlier && facts != &lin_never;
       guard = prove_previous(guard))
    facts = lin_both(launch->arena, own_fact(launch, guard), facts);
  return facts;
}

static const lin_fact *find_own_fact(prove_launch *launch, const prove_guard *guard) {
  const ir_inst *inst = guard->inst;
  const prove_place *place = place_of(launch, inst);
  if (inst->op == IR_BLOCK) {
    const lin_fact *ways = &lin_never;
    for (int k = 0; k < place->jumps.count && ways; k++)
      ways = lin_either(launch->arena, learnt(launch, place->jumps.at[k], prove_previous(guard)), ways);
    return ways;
  }
  if (inst->op == IR_INDUCTION) {
    if (!place_of(launch, place->loop)->has_counter) return NULL;
    return induction_in_step(launch, inst, prove_form_of(launch, inst), passes_of(launch, place->loop));
  }
  if (place->provisional) return NULL;
  const prove_value *outcome = prove_value_of(launch, inst);
  return guard->holds ? outcome->yes : outcome->no;
}

static guard_facts *facts_of(prove_launch *launch, const prove_guard *guard) {
  if (!launch->guards) launch->guards = XPU_NEW(launch->arena, guard_facts, launch->study->guard_count);
  return &launch->guards[guard->number];
}

static const lin_fact *own_fact(prove_launch *launch, const prove_guard *guard) {
  guard_facts *facts = facts_of(launch, guard);
  if (!facts->has_own) facts->own = find_own_fact(launch, guard);
  facts->has_own = true;
  return facts->own;
}

const lin_fact *prove_reached(prove_launch *launch, const ir_inst *inst) {
  XPU_LIST(const prove_guard *) pending = {0};
  const prove_guard *guard = place_of(launch, inst)->guard;
  for (; guard && !facts_of(launch, guard)->has_all; guard = prove_previous(guard))
    XPU_PUSH(launch->arena, pending, guard);
  const lin_fact *all = guard ? facts_of(launch, guard)->all : NULL;
  while (pending.count) {
    guard = pending.at[--pending.count];
    if (all != &lin_never) all = lin_both(launch->arena, own_fact(launch, guard), all);
    facts_of(launch, guard)->all = all;
    facts_of(launch, guard)->has_all = true;
  }
  return all;
}

static bool cannot_happen_at(prove_launch *launch, const lin_fact *fact, const ir_inst *inst) {
  return fact == &lin_never || lin_impossible(lin_both(launch->arena, fact, prove_reached(launch, inst)));
}

bool prove_never_fails(prove_launch *launch, const prove_check *check) {
  const prove_value *outcome = prove_value_of(launch, check->inst);
  return cannot_happen_at(launch, check->passes ? outcome->no : outcome->yes, check->inst);
}

/* A block's phi is one of the values sent to it, along with what was learnt on that way. */
static prove_value merge(prove_launch *launch, const ir_inst *phi) {
  xpu_arena *arena = launch->arena;
  const prove_place *block = place_of(launch, phi->target);
  prove_value merged = {.yes = &lin_never, .no = &lin_never};
  const lin_fact *earlier_ways = &lin_never;
  for (int k = 0; k < block->jumps.count; k++) {
    const lin_fact *way = learnt(launch, block->jumps.at[k], block->guard);
    if (way == &lin_never) continue;
    const prove_value *sent = prove_value_of(launch, block->jumps.at[k]->args.at[phi->integer]);
    if (earlier_ways == &lin_never) {
      merged.constant = sent->constant;
      merged.slot = sent->slot;
    }
    merged.constant &= sent->constant && sent->slot.i == merged.slot.i;
    merged.yes = lin_either(arena, merged.yes, lin_both(arena, way, sent->yes));
    merged.no = lin_either(arena, merged.no, lin_both(arena, way, sent->no));
    merged.form = prove_choice(launch, earlier_ways, merged.form, way, sent->form);
    earlier_ways = lin_either(arena, earlier_ways, way);
  }
  return merged;
}

static bool is_invariant(const prove_launch *launch, const ir_inst *inst, const ir_inst *loop) {
  const prove_place *place = place_of(launch, inst);
  return !place->varies || place->position < place_of(launch, loop)->position;
}

/* What follows for `counter` if a test of `next` against something invariant had the outcome `holds`. */
static const lin_fact *passed_test(prove_launch *launch, const ir_inst *test, bool holds, const ir_inst *loop,
                                   const ir_inst *next, const lin_form *counter) {
  ir_inst *const *args = test->args.at;
  if (test->op == IR_NOT) return passed_test(launch, args[0], !holds, loop, next, counter);
  if (test->op == IR_SELECT && is_invariant(launch, args[0], loop)) {
    const prove_value *upward = prove_value_of(launch, args[0]);
    if (upward->yes != &lin_never && upward->no != &lin_never) return NULL;
    return passed_test(launch, args[upward->no == &lin_never ? 1 : 2], holds, loop, next, counter);
  }
  if (test->op != IR_LT && test->op != IR_LE) return NULL;
  bool first = args[0] == next;
  if (args[!first] != next || !is_invariant(launch, args[first], loop)) return NULL;
  const prove_value own = {.form = counter}, *limit = prove_value_of(launch, args[first]);
  prove_value outcome = prove_comparison(launch, test->op, first ? &own : limit, first ? limit : &own);
  return holds ? outcome.yes : outcome.no;
}

/* After its first pass, a counter has passed the tests that a loop makes at its end. */
static const lin_fact *passed_tests(prove_launch *launch, const ir_inst *phi, const lin_form *counter) {
  const prove_place *loop = place_of(launch, phi->target);
  const lin_fact *ways = &lin_never;
  for (int k = 0; k < loop->jumps.count; k++) {
    const ir_inst *jump = loop->jumps.at[k];
    const lin_fact *passed = NULL;
    for (const prove_guard *guard = place_of(launch, jump)->guard; guard != loop->guard;
         guard = prove_previous(guard))
      passed = lin_both(
          launch->arena, passed,
          passed_test(launch, guard->inst, guard->holds, phi->target, jump->args.at[phi->integer], counter));
    ways = lin_either(launch->arena, ways, passed);
  }
  return ways;
}

/* Whether a pass in which `past` holds is always the last. */
static bool stops_at(prove_launch *launch, const ir_inst *loop, const lin_fact *past) {
  ir_list jumps = place_of(launch, loop)->jumps;
  for (int k = 0; k < jumps.count; k++) {
    /* The loop's first test is tried alone, so that its body is evaluated with the counter known to be safe.
     */
    const prove_guard *first = NULL, *guard = place_of(launch, jumps.at[k])->guard;
    for (; guard != place_of(launch, loop)->guard; guard = prove_previous(guard)) first = guard;
    if (first && lin_impossible(lin_both(launch->arena, past, own_fact(launch, first)))) continue;
    if (!cannot_happen_at(launch, past, jumps.at[k])) return false;
  }
  return true;
}

/* Gives a counter its value, if it can have one. */
static void count(prove_launch *launch, const ir_inst *phi) {
  xpu_arena *arena = launch->arena;
  const prove_place *place = place_of(launch, phi);
  const ir_inst *loop = phi->target;
  const lin_form *step = lin_scale(arena, prove_form_of(launch, place->step), place->falls ? -1 : 1, 0);
  const lin_form *start = step ? prove_form_of(launch, loop->args.at[phi->integer]) : NULL;
  if (!start) return;
  lin_range steps = lin_range_of(step), starts = lin_range_of(start);
  bool rises = steps.least >= 0, is_float = phi->type != IR_INT;
  bool modest =
      range_fits(starts, COUNTER_BITS) && range_fits(steps, STEP_BITS) && (rises || steps.greatest <= 0);
  const lin_form *counter =
      lin_unknown(arena, (lin_range){INT64_MIN / (1 + is_float), INT64_MAX / (1 + is_float)});
  const lin_fact *passed = passed_tests(launch, phi, counter);
  lin_wide edge = (lin_wide)1 << COUNTER_BITS;
  const lin_form *advance = lin_scale(arena, counter, rises ? 1 : -1, 0);
  const lin_fact *far = lin_below(arena, lin_constant(arena, edge), 0, advance);
  if (is_float &&
      !(modest && (range_fits(steps, FLOAT_STEP_BITS) || lin_impossible(lin_both(arena, passed, far)))))
    return;
  if (launch->values[phi->id]) return;
  prove_assign(launch, phi, (prove_value){.form = counter});

  const lin_form *passes =
      place->skips ? lin_unknown(arena, (lin_range){0, INT64_MAX}) : passes_of(launch, loop);
  const lin_form *exact = after_passes(arena, start, step, passes);
  const lin_fact *tested = lin_either(arena, lin_equal(arena, counter, start), passed);
  lin_variable *variable = counter->terms[0].variable;
  variable->definition = lin_both(arena, tested, prove_equal_if_safe(arena, counter, exact));
  /* It stays safe if no pass takes it on once it is just past the edge. */
  if (!modest ||
      !stops_at(launch, loop, lin_within(arena, advance, edge + 1, edge + ((lin_wide)1 << STEP_BITS))))
    return;

  const lin_fact *onward = rises ? lin_below(arena, start, 0, counter) : lin_below(arena, counter, 0, start);
  variable->definition = lin_both(arena, tested, exact ? lin_equal(arena, counter, exact) : onward);
  variable->least = rises ? (int64_t)starts.least : -((int64_t)1 << PROVE_SAFE_BITS);
  variable->greatest = rises ? (int64_t)1 << PROVE_SAFE_BITS : (int64_t)starts.greatest;
}

/* A number that each pass only halves or only doubles, as the span of a tree does. */
static const lin_form *tree_span(prove_launch *launch, const ir_inst *phi) {
  const prove_place *loop = place_of(launch, phi->target);
  if (phi->type != IR_INT || loop->jumps.count != 1) return NULL;
  const ir_inst *next = loop->jumps.at[0]->args.at[phi->integer];
  if (next->args.count != 2 || next->args.at[0] != phi || next->args.at[1]->op != IR_CONST) return NULL;
  int64_t by = next->args.at[1]->integer;
  bool shrinks = (next->op == IR_IDIV || next->op == IR_SHR) && by > 0;
  if (!shrinks && !(next->op == IR_MUL && by == 2) && !(next->op == IR_SHL && by == 1)) return NULL;
  lin_range start = lin_range_of(prove_form_of(launch, phi->target->args.at[phi->integer]));
  if (start.least < 0 || !range_fits(start, STEP_BITS)) return NULL;
  if (shrinks) return lin_unknown(launch->arena, (lin_range){0, start.greatest});

  /* It stays below twice the edge if no pass doubles it from beyond the edge. */
  prove_assign(launch, phi, (prove_value){0});
  const lin_form *span = prove_form_of(launch, phi);
  lin_wide edge = (lin_wide)1 << STEP_BITS;
  if (!stops_at(launch, phi->target, lin_within(launch->arena, span, edge + 1, 2 * edge))) return span;
  span->terms[0].variable->least = (int64_t)start.least;
  span->terms[0].variable->greatest = (int64_t)(2 * edge);
  return span;
}

prove_value prove_phi(prove_launch *launch, const ir_inst *phi) {
  if (phi->target->op == IR_BLOCK) return merge(launch, phi);
  if (!place_of(launch, phi)->step) return (prove_value){.form = tree_span(launch, phi)};
  count(launch, phi);
  return launch->values[phi->id] ? *launch->values[phi->id] : (prove_value){0};
}
