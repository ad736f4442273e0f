/* A copy of the body for steps in the interior of a grid. There, an index that is clamped or wrapped round
 * still counts up from lane to lane, and a test for the edge has one answer in all lanes. So masks and
 * scattered accesses give way to scalar code and whole vectors.
 *
 * Most such assumptions are about the indices alone. A survey works out for how many iterations those hold,
 * and the copy runs that far without a test. It tests any other where it makes it, before any effect, and
 * leaves a step in which one fails to the general copy. */
#include "compiler/emit/cost.h"

enum { LONGEST_STRIDE = 16, LONGEST_BODY = 256 };

static bool counts_up(emit_shape shape) {
  return shape.spread == EMIT_LINEAR && !shape.factor && shape.stride > 0 && shape.stride <= LONGEST_STRIDE;
}

/* The operand that counts up, if the other of two is a limit or period that no loop moves; or -1. */
static int moving_operand(emitter *e, const ir_inst *inst, int first) {
  for (int k = 0; k < 2; k++) {
    const ir_inst *other = inst->args.at[first + 1 - k];
    if (counts_up(emit_shape_of(e, inst->args.at[first + k])) && emit_spread_of(e, other) == EMIT_UNIFORM &&
        !emit_facts_of(e, other)->loop && other->op != IR_GREATEST)
      return first + k;
  }
  return -1;
}

/* Whether this compares two numbers that count up together. */
static bool keeps_distance(emitter *e, const ir_inst *inst) {
  if ((inst->op != IR_LT && inst->op != IR_LE) || emit_reaches_limit(inst)) return false;
  emit_shape a = emit_shape_of(e, inst->args.at[0]), b = emit_shape_of(e, inst->args.at[1]);
  return counts_up(a) && counts_up(b) && a.stride == b.stride;
}

/* Whether this may be the test that ends a loop, whose answer then changes in every step. */
static bool may_end_loop(emitter *e, const ir_inst *inst) {
  const emit_facts *facts = emit_facts_of(e, inst);
  return emit_reaches_limit(inst) || (inst->type == IR_BOOL && facts->loop &&
                                      !emit_facts_of(e, facts->loop)->counter && !facts->from_indices);
}

emit_shape emit_assumed_shape(emitter *e, const ir_inst *inst) {
  const emit_shape none = {.spread = EMIT_VARYING}, uniform = {.spread = EMIT_UNIFORM};
  const emit_facts *facts = emit_facts_of(e, inst);
  if (inst->args.count < 2 || !facts->in_body || (facts->follows_effect && !facts->from_indices)) return none;
  ir_inst *const *args = inst->args.at;
  if (keeps_distance(e, inst)) return uniform;
  int moving = moving_operand(e, inst, inst->op == IR_SELECT);
  if (moving < 0 || may_end_loop(e, inst)) return none;
  switch (inst->op) {
  case IR_EQ:
  case IR_LT:
  case IR_LE: return uniform;
  case IR_SELECT: return emit_spread_of(e, args[0]) == EMIT_UNIFORM ? emit_shape_of(e, args[moving]) : none;
  case IR_MIN:
  case IR_MAX: return emit_shape_of(e, args[moving]);
  case IR_IDIV:
  case IR_MOD:
    if (moving || (args[1]->op == IR_CONST && args[1]->integer < EMIT_SHORTEST_PERIOD)) return none;
    return inst->op == IR_MOD ? emit_shape_of(e, args[0]) : uniform;
  default: return none;
  }
}

/* By how much operand `moving`, $0, may go up while the assumption holds; 0 if it does not hold at all. The
 * other operand, or the condition, is $1, and $2 is the remainder of a division. */
static const char *room(emitter *e, const ir_inst *inst, int moving) {
  if (keeps_distance(e, inst)) return "XPU_UP_TO($1, XPU_GREATEST)";
  switch (inst->op) {
  case IR_EQ: return "$0 == $1 ? 0 : XPU_UP_TO($0, $1) - 1";
  case IR_LT:
  case IR_LE: /* The answer changes just below $1 or just above it. */
    return (inst->op == IR_LT) == (moving == 0) ? "XPU_UP_TO($0, $1) - 1" : "XPU_UP_TO($0, $1)";
  case IR_SELECT: return moving == 1 ? "$1 ? XPU_GREATEST : 0" : "$1 ? 0 : XPU_GREATEST";
  case IR_MIN: return "$0 <= $1 ? XPU_UP_TO($0, $1) : 0";
  case IR_MAX: return "$1 <= $0 ? XPU_GREATEST : 0";
  default: return "$1 > 0 ? XPU_UP_TO($2, $1) - 1 : 0";
  }
}

static bool is_assumed(emitter *e, const ir_inst *inst) {
  return ir_is(inst, IR_PURE) && emit_spread_of(e, inst) != EMIT_VARYING &&
         emit_assumed_shape(e, inst).spread != EMIT_VARYING;
}

static int assumed_operand(emitter *e, const ir_inst *inst) {
  return keeps_distance(e, inst) ? 0 : moving_operand(e, inst, inst->op == IR_SELECT);
}

/* For how many iterations after this step's first an assumption holds. */
static const char *reach(emitter *e, const ir_inst *inst) {
  int moving = assumed_operand(e, inst);
  const char *x = emit_value(e, inst->args.at[moving]), *other = emit_value(e, inst->args.at[moving == 0]);
  const char *operands[] = {
      x, other, inst->op == IR_MOD ? emit_value(e, inst) : EMIT_FORMAT(e, "xpu_mod_i(%s, %s)", x, other)};
  return EMIT_FORMAT(e, "xpu_reach(%s, %s, %d)", x, emit_spell(e, room(e, inst, moving), operands, "", ""),
                     (int)emit_shape_of(e, inst->args.at[moving]).stride);
}

/* Whether the survey hands the value on, or for a remainder that counts up, its distance from the dividend.
 */
static bool is_handed_on(emitter *e, const ir_inst *inst) {
  return emit_facts_of(e, inst)->from_indices &&
         (is_assumed(e, inst) ? emit_spread_of(e, inst) == EMIT_UNIFORM || inst->op == IR_MOD
                              : emit_wraps_index(e, inst) && emit_spread_of(e, inst) == EMIT_UNIFORM);
}

static const char *dividend(emitter *e, const ir_inst *inst) {
  return emit_spread_of(e, inst) == EMIT_LINEAR ? emit_value(e, inst->args.at[0]) : "0";
}

/* Pure operations cannot trap, so it need not follow the branches. */
static void survey(void *context, ir_inst *inst) {
  emitter *e = context;
  emit_facts *facts = emit_facts_of(e, inst);
  if (!facts->from_indices || emit_spread_of(e, inst) == EMIT_VARYING) return;
  emit_pure(e, inst);
  if (is_assumed(e, inst)) emit_line(e, "reach = xpu_update_min(reach, %s);", reach(e, inst));
  if (!is_handed_on(e, inst)) return;
  facts->finding = e->plan->findings++;
  emit_line(e, "findings[%d] = %s - %s;", facts->finding, emit_value(e, inst), dividend(e, inst));
}

void emit_survey(emitter *e) {
  ir_walk(e->plan->loop->body->body, survey, e);
  emit_line(e, "return reach;");
}

void emit_interior_pure(emitter *e, const ir_inst *inst) {
  const emit_facts *facts = emit_facts_of(e, inst);
  if (is_handed_on(e, inst))
    emit_assign(e, inst, EMIT_FORMAT(e, "%s + findings[%d]", dividend(e, inst), facts->finding));
  else if (is_assumed(e, inst) && emit_spread_of(e, inst) == EMIT_LINEAR && inst->op != IR_MOD)
    emit_assign(e, inst, emit_value(e, inst->args.at[assumed_operand(e, inst)]));
  else
    emit_pure(e, inst);
  /* Where GCC sees that a window keeps its length, its loop is up to half as slow again beyond the cache. */
  if (inst->op == IR_MAX && is_assumed(e, inst) && !e->plan->small)
    emit_line(e, "XPU_HIDE_INTEGER(%s);", emit_value(e, inst));
  if (is_assumed(e, inst) && !facts->from_indices)
    emit_line(e, "if (XPU_RARELY(%s < %s - 1)) return 0;", reach(e, inst),
              e->packed ? "XPU_PACKED_LANES" : "XPU_WIDTH");
}

void emit_assume_interior(emitter *e, bool assumed) {
  e->interior = assumed;
  emit_find_shapes(e);
}

double emit_plan_interior(emitter *e, double general_cost) {
  emit_plan *plan = e->plan;
  if (plan->helpers.count) return general_cost;
  emit_estimate interior = {.e = e};
  e->interior = true;
  double cost = emit_loop_cost(&interior).lanes;
  e->interior = false;
  plan->has_interior_copy = cost < 0.9 * general_cost && interior.instructions <= LONGEST_BODY;
  return plan->has_interior_copy ? 0.8 * cost + 0.2 * general_cost : general_cost;
}
