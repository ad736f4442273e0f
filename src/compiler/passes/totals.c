/* Recognises a loop's phi that only collects a sum or an extreme of integers. Those come out the same in any
 * order, so the passes may work out their terms side by side. */
#include "compiler/passes/steps.h"

typedef struct tracer {
  ir_table holds_total; /* the phi with the terms so far, on every path */
  ir_total total;
  bool fits;
} tracer;

static bool *holds_total(tracer *t, const ir_inst *inst) { return ir_record(&t->holds_total, inst); }

/* The first jump to a block decides for its phis. */
static void trace_jump(tracer *t, const ir_inst *jump) {
  bool *decided = holds_total(t, jump->target);
  for (int k = 0; k < jump->args.count; k++) {
    bool *received = holds_total(t, jump->target->phis.at[k]), sent = *holds_total(t, jump->args.at[k]);
    t->fits &= !*decided || *received == sent;
    *received = sent;
  }
  *decided = true;
}

static void trace(void *context, ir_inst *inst) {
  tracer *t = context;
  if (inst->op == IR_JUMP && inst->target->op == IR_BLOCK) {
    trace_jump(t, inst);
    return;
  }
  uint64_t held = 0; /* a bit for each operand */
  for (int k = 0; k < inst->args.count; k++)
    held |= (uint64_t)*holds_total(t, inst->args.at[k]) << (k < 3 ? k : 3);
  if (!held) return;
  *holds_total(t, inst) = true;
  if (inst->op == IR_SELECT) {
    t->fits &= held == 6;
    return;
  }
  const ir_op op = inst->op == IR_SUB && held == 1 ? IR_ADD : inst->op;
  t->fits &=
      (op == IR_ADD || op == IR_MIN || op == IR_MAX) && held != 3 && (!t->total.op || t->total.op == op);
  t->total.op = op;
}

ir_total ir_total_of(xpu_arena *arena, const ir_inst *loop, ir_inst *phi) {
  const ir_inst *test = ir_counted_loop(loop).test, *repeat = loop->body.last;
  tracer t = {
      IR_TABLE(arena, bool), {.phi = phi, .next = repeat->args.at[phi->integer]}, phi->type == IR_INT};
  *holds_total(&t, phi) = true;
  for (ir_inst *inst = loop->body.first; inst != test; inst = inst->next) {
    trace(&t, inst);
    ir_walk(inst->body, trace, &t);
  }
  for (int k = 0; k < repeat->args.count; k++)
    t.fits &= *holds_total(&t, repeat->args.at[k]) == (k == phi->integer);
  t.total.identity = t.total.op == IR_MIN ? INT64_MAX : t.total.op == IR_MAX ? INT64_MIN : 0;
  return t.fits && t.total.op ? t.total : (ir_total){0};
}
