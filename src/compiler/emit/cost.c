/* Estimates the cost of each instruction, as scalar code and in lanes, and adds them up. */
#include "compiler/emit/cost.h"

enum { MATH_COST = 50, DIVISION_COST = 20, CALL_COST = 20, SPILL_COST = 12, STALL_COST = 40 };

static bool is_division(const ir_inst *inst) {
  if (inst->op != IR_IDIV && inst->op != IR_MOD && inst->op != IR_REM) return false;
  const ir_inst *by = inst->args.at[1];
  return !(inst->op != IR_REM && inst->type == IR_INT && by->op == IR_CONST && by->integer > 0 &&
           !(by->integer & (by->integer - 1)));
}

/* A load from a struct waits until a masked store to its other fields is done. */
static bool follows_record_store(emitter *e, const ir_inst *load) {
  const ir_inst *parent = emit_facts_of(e, load)->parent;
  for (const ir_inst *inst = (parent ? parent->body : e->plan->loop->body->body).first; inst && inst != load;
       inst = inst->next)
    if (inst->op == IR_STORE && inst->access->array == load->access->array && emit_record_of(e, inst).fields)
      return true;
  return false;
}

static emit_cost memory_cost(emitter *e, const ir_inst *inst) {
  double lanes = e->plan->lanes;
  emit_pattern pattern;
  if (inst->access) {
    pattern = emit_pattern_of(e, inst);
  } else {
    bool per_lane = inst->op != IR_BLOCK_LOAD && e->locals[inst->integer].varying;
    pattern = emit_spread_of(e, inst->args.at[0]) != EMIT_UNIFORM ? EMIT_SCATTERED
              : per_lane                                          ? EMIT_CONTIGUOUS
                                                                  : EMIT_ONE_PLACE;
  }
  bool stores = ir_is(inst, IR_EFFECT);
  /* A plan that spans rows is meant for short ones, where few vectors are contiguous. */
  if (pattern == EMIT_SCATTERED && inst->access && !e->plan->flat && emit_is_nearly_contiguous(e, inst))
    return (emit_cost){1.5, 6 + lanes};
  bool wide = e->target->simd == XPU_SIMD_AVX512;
  if (emit_is_stretched(e, inst)) return (emit_cost){1.5, wide ? 8 : 26};
  if (emit_is_tiled(e, inst)) return (emit_cost){1.5, pattern == EMIT_SCATTERED ? 8 : 6};
  emit_record record = emit_record_of(e, inst);
  if (record.fields && stores && !wide && !emit_fills_record(e, inst)) return (emit_cost){1.5, 6 * lanes};
  if (record.fields && stores && !wide && !emit_is_under_condition(e, inst) && emit_keeps_to_field(e, inst))
    return (emit_cost){1.5, 2};
  if (record.fields && !wide && inst->access && xpu_scalars[inst->access->kind].size == sizeof(xpu_slot))
    return (emit_cost){1.5, record.sort == EMIT_STEP ? 11 : stores ? 6 : 4};
  if (record.fields) return (emit_cost){1.5, record.fields * (wide ? 1.5 : stores ? 4 : 2.5)};
  if (!wide && stores && pattern != EMIT_ONE_PLACE && emit_is_under_condition(e, inst)) {
    /* Without an instruction for it, lanes that are off send their stores to a spare place, one by one. */
    bool masked =
        pattern == EMIT_CONTIGUOUS && lanes >= 4 && inst->access && xpu_scalars[inst->access->kind].size >= 4;
    return (emit_cost){1.5, (masked ? 2 : 7) * lanes};
  }
  if (pattern == EMIT_STRIDED && !stores && follows_record_store(e, inst))
    return (emit_cost){1.5, 2.5 * lanes + STALL_COST};
  /* Only floats and whole words go from memory straight into a lane. */
  const bool is_short = inst->access && xpu_scalars[inst->access->kind].size < sizeof(float);
  if (pattern == EMIT_STRIDED) return (emit_cost){1.5, (stores || is_short ? 4 : 2.5) * lanes};
  if (e->target->simd == XPU_SIMD_AVX2 && emit_is_listed(e, inst)) return (emit_cost){1.5, 3 * lanes};
  if (pattern == EMIT_SCATTERED)
    return (emit_cost){1.5, (inst->op == IR_STORE ? 7 : stores ? 4 : wide ? 3.5 : 6) * lanes};
  return (emit_cost){1.5, 2};
}

bool emit_is_invariant(const ir_inst *inst, int depth) {
  if (inst->op == IR_CONST || inst->op == IR_PARAM) return true;
  if (!depth || !ir_is(inst, IR_PURE)) return false;
  for (int k = 0; k < inst->args.count; k++)
    if (!emit_is_invariant(inst->args.at[k], depth - 1)) return false;
  return true;
}

static emit_cost pure_cost(emitter *e, const ir_inst *inst) {
  if (emit_is_invariant(inst, inst->op == IR_MATH ? EMIT_INVARIANT_DEPTH : 2)) return (emit_cost){0, 0};
  bool wide = e->target->simd == XPU_SIMD_AVX512, is_int = inst->type == IR_INT;
  double lanes = e->plan->lanes, scalar = 1, vector = 1;
  if (inst->op == IR_MATH && inst->integer < IR_MATH_copysign) {
    scalar = MATH_COST;
    vector = e->target->vector_math && inst->integer < IR_MATH_tgamma ? MATH_COST : (MATH_COST + 4) * lanes;
    if (emit_has_own_math(e, inst) && inst->integer != IR_MATH_pow) vector = 0.5 * MATH_COST;
  } else if (emit_wraps_index(e, inst)) {
    scalar = 6, vector = 12;
  } else if (is_division(inst)) {
    scalar = is_int && inst->args.at[1]->op == IR_CONST ? 6 : DIVISION_COST;
    vector = wide ? 1.5 * DIVISION_COST : lanes >= 4 ? 2 * DIVISION_COST : (scalar + 3) * lanes;
    if (!wide && lanes >= 4 && is_int && inst->args.at[1]->op == IR_CONST)
      vector = emit_may_be_large(inst->args.at[0]) ? 3 * DIVISION_COST : 0.7 * DIVISION_COST;
  } else if (inst->op == IR_DIV || inst->op == IR_SQRT) {
    scalar = 10;
    vector = 16;
  } else if (!wide && (inst->op == IR_TO_INT || inst->op == IR_TO_FLOAT || (inst->op == IR_MUL && is_int))) {
    vector = 1.5 * lanes;
  }
  return (emit_cost){scalar, emit_spread_of(e, inst) == EMIT_VARYING ? vector : scalar};
}

int64_t emit_known_count(const ir_inst *call, int axis) {
  const ir_inst *count = call ? call->args.at[3 * axis + 2] : NULL;
  return count && count->op == IR_CONST ? count->integer : 0;
}

static double team_loop_cost(emitter *e, const ir_inst *call) {
  const emit_plan *inner = e->plans;
  while (inner->call != call) inner++;
  double iterations = 1;
  for (int axis = 0; axis < call->loop->rank; axis++) {
    int64_t count = emit_known_count(call, axis);
    e->program.uneven |= !count;
    iterations *= count ? (double)count : XPU_GUESSED_PASSES;
  }
  return iterations * inner->cost / (inner->packing ? inner->packing : 1);
}

static emit_cost own_cost(emit_estimate *s, const ir_inst *inst) {
  emitter *e = s->e;
  double lanes = e->plan->lanes;
  if (ir_is(inst, IR_PURE)) return pure_cost(e, inst);
  switch (inst->op) {
  case IR_LOAD:
  case IR_STORE:
  case IR_BLOCK_LOAD:
  case IR_LOCAL_LOAD:
  case IR_LOCAL_STORE: return memory_cost(e, inst);
  case IR_ATOMIC:
    s->spins |= emit_facts_of(e, inst)->loop != NULL;
    return (emit_cost){CALL_COST, (CALL_COST + 6) * (emit_takes_tickets(e, inst) ? 1 : lanes)};
  case IR_PRINT:
  case IR_EXTERN: return (emit_cost){CALL_COST, (CALL_COST + 6) * lanes};
  case IR_ACCUMULATE:
    if (emit_pattern_of(e, inst) == EMIT_ONE_PLACE) return (emit_cost){3, 10};
    if (emit_pattern_of(e, inst) == EMIT_CONTIGUOUS && e->kernel->arrays.at[inst->access->array].privatised)
      return (emit_cost){4, 5};
    return (emit_cost){4, 4 * lanes};
  case IR_TEAM_LOOP: {
    const double cost = team_loop_cost(e, inst);
    return (emit_cost){cost, cost * lanes};
  }
  case IR_CALL: {
    const emit_function_facts *callee = emit_function_facts_of(e, inst->callee);
    return (emit_cost){callee->scalar_cost, callee->lanes_cost};
  }
  case IR_IF:
    return emit_is_divergent(e, inst) ? (emit_cost){emit_reaches_limit(inst->args.at[0]) ? 1 : 3, 4}
                                      : (emit_cost){1, 1};
  case IR_CHECK: return (emit_cost){1.5, 4};
  case IR_CHECK_RANGE:
    return (emit_cost){inst->args.at[0]->op == IR_INDUCTION ? 0 : 1.5, 4}; /* see ranges.c */
  case IR_JUMP: return (emit_cost){0, emit_is_divergent(e, inst->target) ? 1 + inst->args.count : 0};
  default: return (emit_cost){0, 0};
  }
}

static void note_loop(emit_estimate *s, const ir_inst *loop) {
  int carried = 0;
  for (int k = 0; k < loop->phis.count; k++)
    carried += emit_spread_of(s->e, loop->phis.at[k]) == EMIT_VARYING;
  s->has_loop = true;
  if (carried > s->carried) s->carried = carried;
}

/* Whether some lanes may be done with the loop while others go on. */
static bool is_ragged(emitter *e, const ir_inst *loop) {
  if (emit_is_divergent(e, loop)) return true;
  XPU_EACH_INST (inst, loop->body)
    if (inst->op == IR_IF && emit_is_divergent(e, inst)) return true;
  return false;
}

static bool is_wide(ir_type type) { return type == IR_INT || type == IR_F64; }

static void weigh_precision(emit_estimate *s, const ir_inst *inst, emit_cost own, double times) {
  /* GCC keeps a vector of two registers in memory wherever paths meet. */
  for (int k = 0; inst->op == IR_JUMP && k < inst->args.count; k++) {
    const ir_inst *phi = inst->target->phis.at[k];
    if (is_wide(phi->type) && emit_spread_of(s->e, phi) == EMIT_VARYING) s->others += SPILL_COST * times;
  }
  /* With twice the lanes, records of anything but singles would move element by element. */
  const bool loses_record =
      inst->access && emit_record_of(s->e, inst).fields && inst->access->kind != XPU_F32;
  double weight = (loses_record ? 4.0 * s->e->plan->lanes : own.lanes) * times;
  bool moves = inst->op == IR_LOAD || inst->op == IR_STORE;
  bool is_single =
      moves && (inst->op == IR_LOAD ? inst : inst->args.at[inst->args.count - 1])->type == IR_F32;
  if (moves &&
      (emit_pattern_of(s->e, inst) == EMIT_CONTIGUOUS || (is_single && emit_record_of(s->e, inst).fields))) {
    /* AVX2 converts singles sooner as it moves them than as halves of a register. */
    const bool gains = is_single || s->e->target->simd == XPU_SIMD_AVX512;
    *(inst->access->kind == XPU_F32 && gains ? &s->singles : &s->others) += weight;
  } else if (emit_spread_of(s->e, inst) == EMIT_VARYING ||
             (inst->access && emit_pattern_of(s->e, inst) != EMIT_ONE_PLACE)) {
    bool narrow = ir_is(inst, IR_PURE) && !is_wide(inst->type) && !is_wide(inst->args.at[0]->type);
    *(!narrow ? &s->others : &s->singles) += narrow && inst->args.at[0]->type == IR_BOOL ? 0 : weight;
  }
}

/* Whether an access is at the element before its iteration's own. */
static bool is_shifted(const ir_inst *inst) {
  const ir_inst *index = inst->args.at[ir_index_count(inst) - 1];
  return index->op == IR_ADD && index->args.at[0]->op == IR_INDEX && index->args.at[1]->op == IR_CONST &&
         index->args.at[1]->integer < 0;
}

static bool goes_by_lane(emitter *e, const ir_inst *inst) {
  return emit_pattern_of(e, inst) >= EMIT_STRIDED && !emit_is_tiled(e, inst) &&
         !emit_record_of(e, inst).fields;
}

static emit_cost region_cost(emit_estimate *s, ir_region region, double times) {
  emitter *e = s->e;
  emit_cost total = {0};
  XPU_EACH_INST (inst, region) {
    s->instructions++;
    emit_cost own = own_cost(s, inst);
    s->maths += inst->op == IR_MATH && emit_spread_of(e, inst) == EMIT_VARYING;
    s->updates |= inst->op == IR_STORE && e->arrays[inst->access->array].loaded;
    s->only_computes &= ir_is(inst, IR_PURE) || inst->op == IR_RETURN;
    s->by_lane += inst->access && goes_by_lane(e, inst);
    s->moves_in_loop |= inst->access && emit_facts_of(e, inst)->loop;
    if (inst->access && inst->op == IR_LOAD && emit_pattern_of(e, inst) == EMIT_CONTIGUOUS &&
        is_shifted(inst)) {
      s->looks_back = true;
      s->rereads |= e->kernel->arrays.at[inst->access->array].written;
    }
    /* As in a red-black sweep, where half the lanes are idle too, the next step's load waits for this. */
    if (s->rereads && inst->op == IR_STORE && e->target->simd == XPU_SIMD_AVX2 &&
        emit_is_under_condition(e, inst))
      own.lanes += 2 * STALL_COST;
    if (inst->access && inst->op == IR_LOAD && emit_facts_of(e, inst)->loop &&
        emit_pattern_of(e, inst) == EMIT_CONTIGUOUS) {
      s->reads_rows = true;
      s->recurs |= e->kernel->arrays.at[inst->access->array].written;
    }
    s->strides |= inst->access && emit_facts_of(e, inst)->loop &&
                  (emit_pattern_of(e, inst) == EMIT_STRIDED || emit_is_tiled(e, inst));
    double loss = (own.lanes - own.scalar * e->plan->lanes) * times;
    if (loss > s->worst_cost && inst->op != IR_CALL) s->worst_cost = loss, s->worst = inst;
    double passes = 1;
    if (inst->op == IR_LOOP) {
      passes = emit_facts_of(e, inst)->passes ? (double)emit_facts_of(e, inst)->passes : XPU_GUESSED_PASSES;
      note_loop(s, inst);
      s->is_ragged |= is_ragged(e, inst);
    }
    weigh_precision(s, inst, own, times);
    emit_cost inner = region_cost(s, inst->body, times * passes);
    total.scalar += own.scalar + passes * inner.scalar;
    total.lanes += own.lanes + passes * inner.lanes * (inst->op == IR_LOOP && is_ragged(e, inst) ? 1.5 : 1);
  }
  return total;
}

emit_cost emit_region_cost(emitter *e, ir_region region) {
  return region_cost(&(emit_estimate){.e = e}, region, 1);
}

emit_cost emit_loop_cost(emit_estimate *s) {
  emitter *e = s->e;
  const emit_plan *plan = e->plan;
  const ir_loop *loop = plan->loop;
  s->only_computes = true;
  e->in_lanes = plan->lanes > 1;
  if (e->in_lanes) emit_find_shapes(e);
  for (int k = 0; k < plan->helpers.count; k++) {
    emit_cost own = region_cost(s, plan->helpers.at[k]->body, 1);
    emit_function_facts *facts = emit_function_facts_of(e, plan->helpers.at[k]);
    facts->scalar_cost = own.scalar;
    facts->lanes_cost = own.lanes;
  }
  emit_cost total = {2, plan->flat ? 2.0 + DIVISION_COST * loop->rank : 3};
  const ir_function *roots[] = {loop->body, loop->store, loop->combine};
  for (int k = 0; k < XPU_COUNT(roots); k++) {
    if (!roots[k]) continue;
    emit_cost own = region_cost(s, roots[k]->body, 1);
    if (roots[k] == loop->combine && loop->store)
      own = (emit_cost){2 * own.scalar + 2, 5 * (own.lanes + loop->identity.count)};
    if (roots[k] == loop->combine && !emit_combines_lanes(loop)) own.lanes = (own.scalar + 2) * plan->lanes;
    total.scalar += own.scalar;
    total.lanes += own.lanes;
  }
  return total;
}
