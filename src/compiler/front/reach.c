/* Bounds a run-time integer while compiling, so that a local table knows which keys it may be given. */
#include "compiler/front/reach.h"
#include "compiler/front/static.h"

#include <math.h>

typedef struct search {
  ir_list params;        /* the captured numbers that the bounds rely on */
  const ir_inst *varied; /* this PARAM is taken to be `shift` more than it is */
  int shift;
  bool follows_phis;
  int effort;
} search;

/* Bounds are floats, so that they cannot overflow; only small ones are of use. */
typedef struct interval {
  double low, high;
} interval;

static double least(double a, double b) { return b < a ? b : a; }
static double greatest(double a, double b) { return a < b ? b : a; }

static interval hull(interval a, interval b) {
  return (interval){least(a.low, b.low), greatest(a.high, b.high)};
}

static interval scaled(interval a, double by) {
  return (interval){least(a.low * by, a.high * by), greatest(a.low * by, a.high * by)};
}

static bool bound(evaluator *e, ir_inst *inst, search *used, interval *range);

/* Widens `range` by all that a phi or a choice can be, as the place of the best item so far can. */
static bool bound_sources(evaluator *e, ir_inst *inst, search *used, ir_list *seen, interval *range) {
  for (int k = 0; k < seen->count; k++)
    if (seen->at[k] == inst) return true;
  XPU_PUSH(e->arena, *seen, inst);
  const ir_list sources =
      inst->op == IR_SELECT ? (ir_list){inst->args.at + 1, 2, 2} : pe_fact_of(e, inst)->sources;
  for (int k = 0; k < sources.count; k++)
    if (++used->effort > PE_EFFORT || !bound_sources(e, sources.at[k], used, seen, range)) return false;
  interval own = *range;
  if (!sources.count && !bound(e, inst, used, &own)) return false;
  *range = hull(*range, own);
  return true;
}

/* For any operation on two small integers that are known in this launch, as in `n // 2`. */
static bool bound_exactly(evaluator *e, ir_inst *inst, search *used, interval *range) {
  xpu_slot operands[2];
  if (!ir_is(inst, IR_PURE) || inst->args.count != 2) return false;
  for (int k = 0; k < 2; k++) {
    if (!bound(e, inst->args.at[k], used, range) || range->low != range->high || !(fabs(range->low) < 0x1p53))
      return false;
    operands[k].i = (int64_t)range->low;
  }
  range->low = range->high = (double)ir_evaluate(inst, operands).i;
  return true;
}

static bool bound(evaluator *e, ir_inst *inst, search *used, interval *range) {
  ir_inst **args = inst->args.at;
  interval a, b;
  if (++used->effort > PE_EFFORT || inst->type == IR_BOOL) return false;
  if (inst->op == IR_CONST || inst->op == IR_PARAM) {
    xpu_slot x = inst->type == IR_F64 ? (xpu_slot){.f = inst->number} : (xpu_slot){.i = inst->integer};
    if (inst->op == IR_PARAM) {
      x = xpu_scalar_load(inst->kind, pe_block(e) + inst->integer);
      XPU_PUSH(e->arena, used->params, inst);
    }
    range->low = range->high =
        (inst->type == IR_F64 ? x.f : (double)x.i) + (inst == used->varied ? used->shift : 0);
    return true;
  }
  if (pe_fact_of(e, inst)->only) return bound(e, pe_fact_of(e, inst)->only, used, range);
  if (used->follows_phis && pe_fact_of(e, inst)->sources.count) {
    *range = (interval){INFINITY, -INFINITY};
    return bound_sources(e, inst, used, &(ir_list){0}, range);
  }
  if (pe_fact_of(e, inst)->counts) {
    *range = (interval){0, pe_fact_of(e, inst)->counts};
    return true;
  }
  if (inst->op == IR_TO_FLOAT) return bound(e, args[0], used, range);
  if (inst->op == IR_TO_INT || inst->op == IR_FLOOR) {
    double (*const whole)(double) = inst->op == IR_FLOOR ? floor : trunc;
    if (!bound(e, args[0], used, &a)) return false;
    *range = (interval){whole(a.low), whole(a.high)};
    return true;
  }
  bool counts =
      inst->op == IR_INDUCTION || inst->op == IR_SELECT; /* both lie between their next two operands */
  if (!counts && inst->op != IR_ADD && inst->op != IR_SUB && inst->op != IR_MUL) {
    if (inst->type != IR_INT) return false;
    if (!used->follows_phis) return bound_exactly(e, inst, used, range);
    *range = (interval){(double)ir_bounds_of(inst).least, (double)ir_bounds_of(inst).greatest};
    return range->low >= -PE_MAX_UNROLL && range->high <= PE_MAX_UNROLL;
  }
  if (!bound(e, args[counts], used, &a) || !bound(e, args[counts + 1], used, &b)) return false;
  if (inst->op == IR_SUB) b = scaled(b, -1);
  if (inst->op == IR_INDUCTION && pe_is_constant(args[3]))
    *range = args[3]->integer > 0 ? (interval){a.low, b.high} : (interval){b.low, a.high};
  else if (counts)
    *range = hull(a, b);
  else
    *range = inst->op == IR_MUL ? hull(scaled(a, b.low), scaled(a, b.high))
                                : (interval){a.low + b.low, a.high + b.high};
  return true;
}

static bool stays_within(evaluator *e, ir_inst *inst, search *used, int count) {
  interval range;
  return bound(e, inst, used, &range) && range.low >= 1 && range.high <= count;
}

bool pe_always_within(evaluator *e, ir_inst *inst, int count) {
  search used = {.follows_phis = true};
  return stays_within(e, inst, &used, count) && !used.params.count;
}

bool pe_stays_within(evaluator *e, ir_inst *inst, int count) {
  search used = {0};
  if (!stays_within(e, inst, &used, count)) return false;
  if (used.params.count != 1 || used.params.at[0]->kind != XPU_I64) return used.params.count == 0;
  const ir_inst *param = used.params.at[0];
  int reach[2] = {0, 0};
  for (int side = 0; side < 2; side++)
    while (reach[side] < count &&
           stays_within(e, inst, &(search){.varied = param, .shift = side ? reach[1] + 1 : -reach[0] - 1},
                        count))
      reach[side]++;
  xpu_guard guard = {.offset = param->integer,
                     .value.i = xpu_scalar_load(XPU_I64, pe_block(e) + param->integer).i - reach[0],
                     .slack = (uint64_t)reach[0] + (uint64_t)reach[1]};
  if (guard.slack) XPU_PUSH(e->lasting, e->capture->guards, guard);
  return guard.slack;
}

bool pe_reach(evaluator *e, ir_inst *inst, int64_t *low, int64_t *high) {
  search used = {0};
  interval range;
  if (!bound(e, inst, &used, &range) || !(range.low >= -PE_MAX_UNROLL && range.low <= PE_MAX_UNROLL &&
                                          range.high >= -PE_MAX_UNROLL && range.high <= PE_MAX_UNROLL))
    return false;
  for (int k = 0; k < used.params.count; k++) pe_fix(e, used.params.at[k]);
  *low = (int64_t)range.low;
  *high = (int64_t)range.high;
  return true;
}
