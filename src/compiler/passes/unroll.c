/* Writes out the passes of a short loop with constant bounds, as over the components of a vector. Its
 * accesses then have constant indices, which shows that they are neighbours.
 *
 * The loop stays as the last pass, so what is used after it still has its definition. */
#include "compiler/passes/steps.h"

enum { MOST_PASSES = 9, MOST_INSTRUCTIONS = 128 /* of all passes */ };

typedef struct unroller {
  ir_kernel *kernel;
  xpu_arena *scratch;
  ir_table copies; /* of the latest pass */
  bool changed;
} unroller;

static ir_inst **copy_of(unroller *u, const ir_inst *inst) { return ir_copy_of(&u->copies, inst); }

static bool look_up_phi(void *context, ir_inst *inst, xpu_slot *value) {
  const ir_inst *constant = inst->op == IR_PHI ? *copy_of(context, inst) : NULL;
  if (constant) value->i = constant->integer;
  return constant;
}

/* What a value is in a pass whose phis are the constants that `copies` has, or NULL. */
static ir_inst *constant_in_pass(unroller *u, ir_inst *inst) {
  xpu_slot value;
  return ir_work_out(inst, look_up_phi, u, &value) ? ir_floating(u->kernel, IR_CONST, inst->type, value.i, 0)
                                                   : NULL;
}

/* How often the test fails before it holds, or 0 unless that is known and seldom. */
static int count_repeats(unroller *u, const ir_inst *loop, const ir_inst *test) {
  ir_inst **values = XPU_NEW(u->scratch, ir_inst *, loop->phis.count), *ends = NULL;
  int repeats = 0;
  for (ir_list next = loop->args; repeats <= MOST_PASSES; repeats++, next = loop->body.last->args) {
    for (int k = 0; k < loop->phis.count; k++) values[k] = constant_in_pass(u, next.at[k]);
    for (int k = 0; k < loop->phis.count; k++) *copy_of(u, loop->phis.at[k]) = values[k];
    ends = constant_in_pass(u, test->args.at[0]);
    if (!ends || ends->integer) break;
  }
  for (int k = 0; k < loop->phis.count; k++) *copy_of(u, loop->phis.at[k]) = NULL;
  return ends && ends->integer ? repeats : 0;
}

/* The same for a counter, whose ends may move together, as those of a window do. */
static int count_steps(const unroller *u, const ir_inst *counter) {
  ir_inst *const *facts = counter->args.at;
  const ir_inst *distance =
      ir_binary(&(ir_builder){u->kernel, &(ir_region){0}, NULL}, IR_SUB, facts[2], facts[1]);
  const uint64_t steps = (uint64_t)distance->integer * (uint64_t)facts[3]->integer;
  return distance->op == IR_CONST && steps < MOST_PASSES ? (int)steps : 0;
}

/* Eight totals in one row are best updated as a vector, which spread.c does with a loop. */
static bool updates_long_row(const ir_inst *loop, const ir_inst *counter, int passes) {
  XPU_EACH_INST (inst, loop->body)
    if (passes >= 8 && inst->op == IR_ACCUMULATE && inst->args.count > 2 && inst->args.at[1] == counter &&
        !ir_is(inst->args.at[0], IR_FLOATING))
      return true;
  return false;
}

static void forget(void *context, ir_inst *inst) {
  *copy_of(context, inst) = NULL;
  for (int k = 0; k < inst->phis.count; k++) *copy_of(context, inst->phis.at[k]) = NULL;
}

static void unroll(void *context, ir_region *before, ir_inst *loop) {
  unroller *u = context;
  const ir_inst *repeat = loop->body.last;
  const ir_list next = repeat->args;
  ir_inst *test = ir_final_test(loop), *counter = ir_counted_loop(loop).counter;
  const int repeats = counter ? count_steps(u, counter) : test ? count_repeats(u, loop, test) : 0;
  /* A `for` over numbers has its test after the pass, and one over a list before it. */
  const int passes = repeats + (counter != NULL);
  if (!repeats || passes > MOST_PASSES || updates_long_row(loop, counter, passes) ||
      ir_size_of_pass(u->scratch, loop, test, MOST_INSTRUCTIONS) * passes > MOST_INSTRUCTIONS)
    return;
  for (int pass = 0; pass < repeats; pass++) {
    for (int k = 0; k < loop->phis.count; k++) *copy_of(u, loop->phis.at[k]) = loop->args.at[k];
    if (counter) *copy_of(u, counter) = counter->args.at[1];
    for (const ir_inst *inst = loop->body.first; inst != repeat; inst = inst->next)
      if (inst != test && inst != counter) ir_append(before, ir_copy_inst(u->kernel, &u->copies, inst));
    for (int k = 0; k < loop->phis.count; k++) loop->args.at[k] = ir_latest(&u->copies, next.at[k]);
    if (!counter) continue;
    ir_inst **facts = counter->args.at;
    loop->args.at[facts[0]->integer] = facts[1] =
        ir_binary(&(ir_builder){u->kernel, before, counter->site}, IR_ADD, facts[1], facts[3]);
  }
  test->args.at[0] = ir_bool(u->kernel, true);
  forget(u, loop);
  ir_walk(loop->body, forget, u);
  u->changed = true;
}

bool ir_unroll(ir_kernel *kernel, xpu_arena *scratch) {
  unroller u = {.kernel = kernel, .scratch = scratch, .copies = IR_TABLE(scratch, ir_inst *)};
  IR_EACH_FUNCTION (function, kernel) ir_visit_loops(&function->body, unroll, &u);
  return u.changed;
}
