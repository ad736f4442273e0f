/* Writes out the passes of a short `for` with constant bounds, as over the components of a vector. Its
 * accesses then have constant indices, which shows that they are neighbours.
 *
 * The loop stays as the last pass, so what is used after it still has its definition. */
#include "compiler/passes/steps.h"

enum { MOST_PASSES = 9, MOST_INSTRUCTIONS = 128 /* of all passes */ };

typedef struct unroller {
  ir_kernel *kernel;
  ir_table copies;         /* of the latest pass; a construct that is open in a search stands for itself */
  ir_inst *counter, *test; /* the INDUCTION, and the IF that ends the loop */
  bool changed;
} unroller;

static ir_inst **copy_of(unroller *u, const ir_inst *inst) { return ir_copy_of(&u->copies, inst); }

/* Returns 0 unless the passes are known and few. */
static int count_passes(unroller *u, const ir_inst *loop) {
  ir_counted counted = ir_counted_loop(loop);
  u->counter = counted.counter, u->test = counted.test;
  if (!u->counter) return 0;
  ir_inst *const *facts = u->counter->args.at;
  if (facts[1]->op != IR_CONST || facts[2]->op != IR_CONST) return 0;
  uint64_t steps = ((uint64_t)facts[2]->integer - (uint64_t)facts[1]->integer) * (uint64_t)facts[3]->integer;
  return steps < MOST_PASSES ? (int)steps + 1 : 0;
}

/* The instructions of a pass up to `end`; too many if it loops, calls, or has another way out or round. */
static int measure(unroller *u, ir_region region, const ir_inst *end) {
  int size = 0;
  for (ir_inst *inst = region.first; inst && inst != end && size <= MOST_INSTRUCTIONS; inst = inst->next) {
    if (inst->op == IR_LOOP || ir_calls(inst) || (inst->op == IR_JUMP && !*copy_of(u, inst->target)))
      return MOST_INSTRUCTIONS + 1;
    if (inst == u->test) continue;
    *copy_of(u, inst) = inst;
    size += 1 + measure(u, inst->body, NULL);
    *copy_of(u, inst) = NULL;
  }
  return size;
}

static void forget(void *context, ir_inst *inst) {
  *copy_of(context, inst) = NULL;
  for (int k = 0; k < inst->phis.count; k++) *copy_of(context, inst->phis.at[k]) = NULL;
}

static void unroll(void *context, ir_region *before, ir_inst *loop) {
  unroller *u = context;
  const ir_inst *repeat = loop->body.last;
  const ir_list next = repeat->args;
  int passes = count_passes(u, loop);
  if (passes < 2 || measure(u, loop->body, repeat) * passes > MOST_INSTRUCTIONS) return;
  ir_inst **facts = u->counter->args.at;
  while (--passes) {
    for (int k = 0; k < loop->phis.count; k++) *copy_of(u, loop->phis.at[k]) = loop->args.at[k];
    *copy_of(u, u->counter) = facts[1];
    for (const ir_inst *inst = loop->body.first; inst != repeat; inst = inst->next)
      if (inst != u->test && inst != u->counter) ir_append(before, ir_copy_inst(u->kernel, &u->copies, inst));
    for (int k = 0; k < loop->phis.count; k++) loop->args.at[k] = ir_latest(&u->copies, next.at[k]);
    loop->args.at[facts[0]->integer] = facts[1] = ir_int(u->kernel, facts[1]->integer + facts[3]->integer);
  }
  u->test->args.at[0] = ir_bool(u->kernel, true);
  forget(u, loop);
  ir_walk(loop->body, forget, u);
  u->changed = true;
}

bool ir_unroll(ir_kernel *kernel, xpu_arena *scratch) {
  unroller u = {.kernel = kernel, .copies = IR_TABLE(scratch, ir_inst *)};
  IR_EACH_FUNCTION (function, kernel) ir_visit_loops(&function->body, unroll, &u);
  return u.changed;
}
