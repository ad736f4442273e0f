/* The numeric `for`. Its registers hold the counter, the limit, the step and the user's variable. It counts
 * in integers only if both start and step are integers, and then never overflows. */
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/static.h"

#include <math.h>

enum { COUNTER, LIMIT, STEP, VARIABLE };

static value as_number(evaluator *e, value v, const char *role) {
  PE_DISTRIBUTE(e, v, as_number(e, v, role));
  return v.kind == V_NUMBER ? v
                            : pe_fault(e, "'for' %s must be a number, but is %s", role, pe_describe(e, v));
}

static ir_inst *is_upward(evaluator *e, ir_inst *step) {
  return pe_compare_numbers(e, IR_LT, pe_int(e, 0), step);
}

/* `a op b` when counting up, and `b op a` when counting down. */
static ir_inst *in_direction(evaluator *e, ir_op op, ir_inst *step, ir_inst *a, ir_inst *b) {
  return pe_select(e, is_upward(e, step), pe_op(e, op, a, b), pe_op(e, op, b, a));
}

ir_inst *pe_for_prepare(evaluator *e, int base) {
  static const char *const roles[] = {"initial value", "limit", "step"};
  ir_inst *x[3];
  for (int k = 0; k < 3; k++) x[k] = as_number(e, pe_register(e, base + k), roles[k]).inst;
  if (e->now.dead) return NULL;
  pe_check(e, pe_op1(e, IR_NOT, pe_compare_numbers(e, IR_EQ, x[STEP], pe_int(e, 0))), "'for' step is zero",
           NULL);
  if (pe_is_constant(x[STEP]) && x[STEP]->integer == 0 && x[STEP]->number == 0)
    pe_fault(e, "'for' step is zero");
  ir_inst *unreachable = ir_bool(e->now.kernel, false);
  if (x[COUNTER]->type != IR_INT || x[STEP]->type != IR_INT) {
    for (int k = 0; k < 3; k++) x[k] = pe_to_float(e, x[k]);
  } else if (x[LIMIT]->type != IR_INT) {
    ir_inst *up = is_upward(e, x[STEP]), *positive = is_upward(e, x[LIMIT]),
            *fits = pe_fits_integer(e, x[LIMIT]);
    ir_inst *whole = pe_select(e, up, pe_op1(e, IR_FLOOR, x[LIMIT]), pe_op1(e, IR_CEIL, x[LIMIT]));
    x[LIMIT] = pe_select(e, fits, pe_op1(e, IR_TO_INT, whole),
                         pe_select(e, positive, pe_int(e, INT64_MAX), pe_int(e, INT64_MIN)));
    unreachable = pe_op(e, IR_AND, pe_op1(e, IR_NOT, fits), pe_op(e, IR_XOR, up, positive));
  }
  for (int k = 0; k < 3; k++) pe_set_register(e, base + k, pe_scalar(x[k]));
  return pe_op(e, IR_OR, in_direction(e, IR_LT, x[STEP], x[LIMIT], x[COUNTER]), unreachable);
}

bool pe_for_ends(evaluator *e, int base) {
  const ir_inst *limit = pe_register(e, base + LIMIT).inst;
  return limit->type == IR_INT && !(pe_is_constant(limit) && limit->integer == INT64_MAX);
}

static double number_of(const ir_inst *constant) {
  return constant->type == IR_INT ? (double)constant->integer : constant->number;
}

/* The limits of `for k = i - r, i + r` are a known distance apart once `r` is fixed. */
static void need_distance(evaluator *e, ir_inst *const *ends, const char *reason) {
  for (int k = 0; k < 2; k++)
    if (ends[k]->op == IR_ADD || ends[k]->op == IR_SUB) pe_need_constant(e, ends[k]->args.at[1], reason);
}

double pe_for_passes(evaluator *e, int base, const pe_loop *loop) {
  ir_inst *x[3];
  for (int k = 0; k < 3; k++) {
    x[k] = pe_register(e, base + k).inst;
    if (loop->unrolling == PE_UNROLL) pe_need_constant(e, x[k], loop->reason);
    if (loop->unrolling == PE_UNROLL_IF_SMALL) pe_prefer_fixed_lengths(e, x[k]);
  }
  if (!pe_is_constant(x[STEP])) return INFINITY;
  if (pe_is_constant(x[COUNTER]) && pe_is_constant(x[LIMIT]))
    return (number_of(x[LIMIT]) - number_of(x[COUNTER])) / number_of(x[STEP]) + 1;
  if (loop->unrolling != PE_UNROLL || x[STEP]->type != IR_INT) return INFINITY;
  double most = ((double)ir_bounds_of(x[LIMIT]).greatest - number_of(x[COUNTER])) / number_of(x[STEP]) + 1;
  if (pe_is_constant(x[COUNTER]) && x[STEP]->integer == 1 && most <= PE_SMALL_UNROLL) return most;
  ir_inst *distance = pe_op(e, IR_SUB, x[LIMIT], x[COUNTER]);
  if (!pe_is_constant(distance)) need_distance(e, x, loop->reason);
  double passes = pe_is_constant(distance) ? number_of(distance) / number_of(x[STEP]) + 1 : INFINITY;
  return passes >= 1 ? passes : INFINITY; /* it is entered only if a limit wraps round */
}

ir_inst *pe_for_span(evaluator *e, int base, int64_t *step) {
  const ir_inst *by = pe_register(e, base + STEP).inst;
  *step = by->integer;
  return pe_is_constant(by) && by->type == IR_INT
             ? ir_binary(&e->now.b, IR_SUB, pe_register(e, base + LIMIT).inst,
                         pe_register(e, base + COUNTER).inst)
             : NULL;
}

void pe_for_enter(evaluator *e, int base) {
  ir_inst *counter = pe_register(e, base).inst;
  if (counter->op == IR_PHI && counter->type == IR_INT) {
    ir_inst *facts[] = {counter, counter->target->args.at[counter->integer],
                        pe_register(e, base + LIMIT).inst, pe_register(e, base + STEP).inst};
    counter = ir_emit(&e->now.b, IR_INDUCTION, IR_INT, 4, facts);
  }
  pe_set_register(e, base, pe_scalar(counter));
  pe_set_register(e, base + VARIABLE, pe_scalar(counter));
}

ir_inst *pe_for_repeat(evaluator *e, int base) {
  ir_inst *counter = pe_register(e, base).inst, *limit = pe_register(e, base + LIMIT).inst,
          *step = pe_register(e, base + STEP).inst;
  ir_inst *next = pe_op(e, IR_ADD, counter, step);
  pe_set_register(e, base, pe_scalar(next));
  if (counter->type != IR_INT) return in_direction(e, IR_LE, step, next, limit);
  ir_inst *left =
      pe_select(e, is_upward(e, step), pe_op(e, IR_SUB, limit, counter), pe_op(e, IR_SUB, counter, limit));
  if (!pe_is_constant(left) && pe_is_constant(step) && (step->integer == 1 || step->integer == -1))
    return in_direction(e, IR_LT, step, counter, limit);
  return pe_op1(e, IR_NOT, pe_unsigned_less(e, left, pe_op1(e, IR_ABS, step)));
}
