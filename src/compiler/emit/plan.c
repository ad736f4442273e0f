/* Chooses how a loop runs, by estimating what it costs each way: as scalar code, in lanes along the last
 * axis, or in lanes that span rows; and with how many vectors at a time. The choice depends on the kernel
 * and the target alone, so the order of a reduction does too. Costs count simple instructions. */
#include "compiler/emit/emitter.h"

enum {
  MATH_COST = 50,
  DIVISION_COST = 20,
  CALL_COST = 20,
  SPILL_COST = 12,
  STACK_BYTES = 32 << 10,      /* of local arrays; more go to the heap */
  LANES_LOCAL_BYTES = 1 << 20, /* more would push the copies of local arrays out of the cache */
  MOST_PARTS = 4,              /* or twice that for a lone recurrence in which all lanes keep step */
  SMALL_KERNEL = 64,           /* instructions */
  MOST_INTERLEAVED = 512       /* instructions, over all parts */
};

typedef struct estimate {
  emitter *e;
  int instructions;
  int carried; /* the most varying values that a loop carries */
  bool has_math, is_ragged, moves_in_loop;
  bool strides;           /* a loop walks along a row of its own in each lane */
  bool updates;           /* an array is both read and written */
  bool rereads;           /* and so a step may read what the one before it wrote, and must wait for that */
  bool spins;             /* a loop has an atomic, and so may wait for another iteration */
  double singles, others; /* the cost of varying values: those with floats alone, and the rest */
  double worst_cost;      /* of the instruction that lanes help least */
  const ir_inst *worst;
} estimate;

typedef struct cost {
  double scalar, lanes; /* for one iteration, and for one vector of them */
} cost;

static bool is_division(const ir_inst *inst) {
  if (inst->op != IR_IDIV && inst->op != IR_MOD && inst->op != IR_REM) return false;
  const ir_inst *by = inst->args.at[1];
  return !(inst->op != IR_REM && inst->type == IR_INT && by->op == IR_CONST && by->integer > 0 &&
           !(by->integer & (by->integer - 1)));
}

static bool is_under_condition(emitter *e, const ir_inst *inst) {
  for (const ir_inst *at = emit_facts_of(e, inst)->parent; at; at = emit_facts_of(e, at)->parent)
    if (emit_is_divergent(e, at)) return true;
  return false;
}

static cost memory_cost(emitter *e, const ir_inst *inst) {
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
    return (cost){1.5, 6 + lanes};
  bool wide = e->target->simd == XPU_SIMD_AVX512;
  emit_record record = emit_record_of(e, inst);
  if (record.fields && (wide || !stores || record.sort != EMIT_STEP))
    return (cost){1.5, record.fields * (wide ? 1.5 : stores ? 4 : 2.5)};
  /* Without masks of their own, lanes that are off send their stores to a spare place, one by one. */
  if (!wide && stores && pattern != EMIT_ONE_PLACE && (record.fields || is_under_condition(e, inst)))
    return (cost){1.5, 7 * lanes};
  if (pattern == EMIT_STRIDED) return (cost){1.5, (stores ? 4 : 2.5) * lanes};
  if (pattern == EMIT_SCATTERED)
    return (cost){1.5, (inst->op == IR_STORE ? 7 : stores ? 4 : wide ? 3.5 : 6) * lanes};
  return (cost){1.5, 2};
}

/* Whether the C compiler will work it out once for the whole launch. */
static bool is_invariant(const ir_inst *inst, int depth) {
  if (inst->op == IR_CONST || inst->op == IR_PARAM) return true;
  if (!depth || !ir_is(inst, IR_PURE)) return false;
  for (int k = 0; k < inst->args.count; k++)
    if (!is_invariant(inst->args.at[k], depth - 1)) return false;
  return true;
}

static cost pure_cost(emitter *e, const ir_inst *inst) {
  if (is_invariant(inst, 2)) return (cost){0, 0};
  bool wide = e->target->simd == XPU_SIMD_AVX512, is_int = inst->type == IR_INT;
  double lanes = e->plan->lanes, scalar = 1, vector = 1;
  if (inst->op == IR_MATH && inst->integer < IR_MATH_copysign) {
    scalar = MATH_COST;
    vector = e->target->vector_math && inst->integer < IR_MATH_tgamma ? MATH_COST : (MATH_COST + 4) * lanes;
  } else if (emit_wraps_index(e, inst)) {
    scalar = 6, vector = 12;
  } else if (is_division(inst)) {
    scalar = is_int && inst->args.at[1]->op == IR_CONST ? 6 : DIVISION_COST;
    vector = wide ? 1.5 * DIVISION_COST : lanes >= 4 ? 2 * DIVISION_COST : (scalar + 3) * lanes;
  } else if (inst->op == IR_DIV || inst->op == IR_SQRT) {
    scalar = 10;
    vector = 16;
  } else if (!wide && (inst->op == IR_TO_INT || inst->op == IR_TO_FLOAT || (inst->op == IR_MUL && is_int))) {
    vector = 1.5 * lanes;
  }
  return (cost){scalar, emit_spread_of(e, inst) == EMIT_VARYING ? vector : scalar};
}

/* The count of one axis of a team's loop, or 0 if it is not a constant. */
static int64_t known_count(const ir_inst *call, int axis) {
  const ir_inst *count = call ? call->args.at[3 * axis + 2] : NULL;
  return count && count->op == IR_CONST ? count->integer : 0;
}

static double team_loop_cost(emitter *e, const ir_inst *call) {
  const emit_plan *inner = e->plans;
  while (inner->call != call) inner++;
  double iterations = 1;
  for (int axis = 0; axis < call->loop->rank; axis++) {
    int64_t count = known_count(call, axis);
    e->program.uneven |= !count;
    iterations *= count ? (double)count : XPU_GUESSED_PASSES;
  }
  return iterations * inner->cost;
}

static cost own_cost(estimate *s, const ir_inst *inst) {
  emitter *e = s->e;
  double lanes = e->plan->lanes;
  if (ir_is(inst, IR_PURE)) return pure_cost(e, inst);
  switch (inst->op) {
  case IR_LOAD:
  case IR_STORE:
  case IR_BLOCK_LOAD:
  case IR_LOCAL_LOAD:
  case IR_LOCAL_STORE: return memory_cost(e, inst);
  case IR_ATOMIC: s->spins |= emit_facts_of(e, inst)->loop != NULL; /* fall through */
  case IR_PRINT:
  case IR_EXTERN: return (cost){CALL_COST, (CALL_COST + 6) * lanes};
  case IR_ACCUMULATE:
    if (emit_pattern_of(e, inst) == EMIT_ONE_PLACE) return (cost){3, 2 * lanes};

    return (cost){4, 4 * lanes};
  case IR_TEAM_LOOP: return (cost){team_loop_cost(e, inst), 0};
  case IR_CALL: {
    const emit_function_facts *callee = emit_function_facts_of(e, inst->callee);
    return (cost){callee->scalar_cost, callee->lanes_cost};
  }
  case IR_IF: return emit_is_divergent(e, inst) ? (cost){3, 4} : (cost){1, 1};
  case IR_CHECK:
  case IR_CHECK_RANGE: return (cost){1.5, 4};
  case IR_JUMP: return (cost){0, emit_is_divergent(e, inst->target) ? 1 + inst->args.count : 0};
  default: return (cost){0, 0};
  }
}

static void note_loop(estimate *s, const ir_inst *loop) {
  int carried = 0;
  for (int k = 0; k < loop->phis.count; k++)
    carried += emit_spread_of(s->e, loop->phis.at[k]) == EMIT_VARYING;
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

static void weigh_precision(estimate *s, const ir_inst *inst, cost own, double times) {
  /* GCC keeps a vector of two registers in memory wherever paths meet. */
  for (int k = 0; inst->op == IR_JUMP && k < inst->args.count; k++) {
    const ir_inst *phi = inst->target->phis.at[k];
    if (is_wide(phi->type) && emit_spread_of(s->e, phi) == EMIT_VARYING) s->others += SPILL_COST * times;
  }
  double weight = own.lanes * times;
  bool moves = inst->op == IR_LOAD || inst->op == IR_STORE;
  if (moves && emit_pattern_of(s->e, inst) == EMIT_CONTIGUOUS) {
    *(inst->access->kind == XPU_F32 ? &s->singles : &s->others) += weight;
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

static cost region_cost(estimate *s, ir_region region, double times) {
  emitter *e = s->e;
  cost total = {0};
  XPU_EACH_INST (inst, region) {
    s->instructions++;
    cost own = own_cost(s, inst);
    s->has_math |= inst->op == IR_MATH && emit_spread_of(e, inst) == EMIT_VARYING;
    s->updates |= inst->op == IR_STORE && e->arrays[inst->access->array].loaded;
    s->moves_in_loop |= inst->access && emit_facts_of(e, inst)->loop;
    s->rereads |= inst->op == IR_LOAD && e->kernel->arrays.at[inst->access->array].written &&
                  emit_pattern_of(e, inst) == EMIT_CONTIGUOUS && is_shifted(inst);
    s->strides |= inst->access && emit_facts_of(e, inst)->loop && emit_pattern_of(e, inst) == EMIT_STRIDED;
    double loss = (own.lanes - own.scalar * e->plan->lanes) * times;
    if (loss > s->worst_cost && inst->op != IR_CALL) s->worst_cost = loss, s->worst = inst;
    double passes = 1;
    if (inst->op == IR_LOOP) {
      passes = emit_facts_of(e, inst)->passes ? (double)emit_facts_of(e, inst)->passes : XPU_GUESSED_PASSES;
      note_loop(s, inst);
      s->is_ragged |= is_ragged(e, inst);
    }
    weigh_precision(s, inst, own, times);
    cost inner = region_cost(s, inst->body, times * passes);
    total.scalar += own.scalar + passes * inner.scalar;
    total.lanes += own.lanes + passes * inner.lanes * (inst->op == IR_LOOP && is_ragged(e, inst) ? 1.5 : 1);
  }
  return total;
}

static cost loop_cost(estimate *s) {
  emitter *e = s->e;
  const emit_plan *plan = e->plan;
  const ir_loop *loop = plan->loop;
  e->in_lanes = plan->lanes > 1;
  if (e->in_lanes) emit_find_shapes(e);
  for (int k = 0; k < plan->helpers.count; k++) {
    cost own = region_cost(s, plan->helpers.at[k]->body, 1);
    emit_function_facts *facts = emit_function_facts_of(e, plan->helpers.at[k]);
    facts->scalar_cost = own.scalar;
    facts->lanes_cost = own.lanes;
  }
  cost total = {2, plan->flat ? 2.0 + DIVISION_COST * loop->rank : 3};
  const ir_function *roots[] = {loop->body, loop->store, loop->combine};
  for (int k = 0; k < XPU_COUNT(roots); k++) {
    if (!roots[k]) continue;
    cost own = region_cost(s, roots[k]->body, 1);
    if (roots[k] == loop->combine && loop->store)
      own = (cost){2 * own.scalar + 2, 5 * (own.lanes + loop->identity.count)};
    if (roots[k] == loop->combine && !emit_combines_lanes(loop)) own.lanes = (own.scalar + 2) * plan->lanes;
    total.scalar += own.scalar;
    total.lanes += own.lanes;
  }
  return total;
}

static const char *reason_for_scalar(emitter *e, const estimate *s) {
  const ir_inst *worst = s->worst;
  if (!worst) return "lanes would be no faster";
  const char *what = worst->op == IR_EXTERN  ? "the call of a C function"
                     : worst->op == IR_PRINT ? "the print"
                     : worst->access         ? EMIT_FORMAT(e, "the access to '%s'", worst->access->name)
                     : ir_is(worst, IR_PURE) ? "the arithmetic"
                                             : "the access to a table";
  const char *where = worst->site && worst->site->line
                          ? EMIT_FORMAT(e, " at %s:%d", worst->site->file, worst->site->line)
                          : "";
  return EMIT_FORMAT(e, "%s%s goes lane by lane, which would cost more than lanes save", what, where);
}

/* Several vectors at a time hide the latency of a chain of operations: through the passes of a loop, a
 * library function or the total of a reduction. They cost registers, compile time and, with strides, cache
 * sets. */
static int choose_parts(const emitter *e, const estimate *s) {
  const emit_plan *plan = e->plan;
  const ir_loop *loop = plan->loop;
  int64_t row = known_count(plan->call, loop->rank - 1);
  bool may_be_short = !row && (plan->call || (loop->rank > 1 && !plan->flat));
  bool has_chain =
      s->has_math || e->privates.count || emit_combines_lanes(loop) || s->instructions > SMALL_KERNEL;
  if (!(s->carried || s->rereads || (has_chain && !may_be_short)) || s->strides || loop->store) return 1;
  /* A pass needs about as many registers for what it works out as for what it carries. */
  int registers = e->target->simd == XPU_SIMD_AVX512 ? 32 : 16,
      parts =
          s->carried == 1 && !s->is_ragged && !s->has_math && !s->moves_in_loop ? 2 * MOST_PARTS : MOST_PARTS;
  while (parts > 1 &&
         (parts * s->instructions > MOST_INTERLEAVED ||
          (parts * (2 * s->carried + 1) > registers && !(parts == 2 && s->has_math)) ||
          e->local_bytes * plan->lanes * parts > STACK_BYTES || (row && (int64_t)parts * plan->lanes > row)))
    parts /= 2;
  return parts;
}

/* Floats may fill a register, at the price of two for each vector of 8-byte elements. */
static bool favours_singles(emitter *e) {
  if (e->lanes < 4 || e->kernel->teams || e->plan->loop->store) return false;
  estimate s = {.e = e};
  loop_cost(&s);
  return s.singles > 2 * s.others;
}

/* Returns why lanes are not used, or NULL. */
static const char *try_lanes(emitter *e) {
  emit_plan *plan = e->plan;
  estimate rows = {.e = e}, flat = {.e = e};
  bool may_span = plan->lanes > 1 && plan->loop->rank > 1 && !plan->call;
  plan->flat = may_span;
  cost flat_cost = may_span ? loop_cost(&flat) : (cost){0};
  plan->flat = false;
  cost total = loop_cost(&rows);
  plan->cost = total.scalar;
  if (plan->lanes == 1) return "SIMD is turned off";
  if (rows.spins) return "an atomic in a loop may wait for another iteration";
  if (e->local_bytes * plan->lanes > LANES_LOCAL_BYTES)
    return "a copy of its local tables for each lane would not fit the cache";
  /* Where it costs little to span rows, no lane is idle however short they are. */
  bool spans = may_span && flat_cost.lanes < 1.2 * total.lanes;
  if (spans) total = flat_cost;
  if (total.lanes > total.scalar * plan->lanes) return reason_for_scalar(e, &rows);
  plan->flat = spans;
  plan->cost = total.lanes / plan->lanes;
  plan->parts = choose_parts(e, spans ? &flat : &rows);
  plan->small = rows.instructions <= SMALL_KERNEL && !rows.has_math && (plan->call || !e->program.uneven);
  /* A masked store holds up the load of the next short row, which overlaps it. */
  plan->has_scalar_copy = plan->small && rows.updates && may_span && !spans && !plan->loop->combine &&
                          !plan->helpers.count && !e->local_bytes;
  return NULL;
}

static void explain(emitter *e, const char *obstacle) {
  const emit_plan *plan = e->plan;
  const ir_site *site = plan->call ? plan->call->site : NULL;
  if (site) xpu_text_printf(e->notes, "%s:%d: the inner loop ", site->file, site->line);
  if (emit_is_team_level(e))
    xpu_text_printf(e->notes, "runs each iteration on one thread, and leaves the lanes to its inner loops\n");
  else if (obstacle)
    xpu_text_printf(e->notes, "runs as scalar code, not in lanes: %s\n", obstacle);
  else
    xpu_text_printf(e->notes, "runs in %d lanes, %d vector%s at a time%s\n", plan->lanes, plan->parts,
                    plan->parts > 1 ? "s" : "",
                    plan->loop->rank == 1 ? ""
                    : plan->flat          ? ", across rows"
                                          : ", along the last axis");
}

static void plan_loop(emitter *e) {
  emit_plan *plan = e->plan;
  emit_find_helpers(e);
  plan->lanes = emit_is_team_level(e) ? 1 : e->lanes;
  plan->parts = 1;
  if (favours_singles(e)) {
    e->pieces = 2;
    plan->lanes = e->lanes *= 2;
  }
  const char *obstacle = try_lanes(e);
  if (obstacle) plan->lanes = 1;
  if (e->target->dialect != XPU_DIALECT_C) return;
  if (!plan->flat) emit_plan_layout(e);
  e->locals_in_scratch |= e->local_bytes * plan->lanes * plan->parts > STACK_BYTES;
  explain(e, obstacle);
}

void emit_plan_loops(emitter *e) {
  static const int widths[] = {
      [XPU_SIMD_NONE] = 1, [XPU_SIMD_PORTABLE] = 2, [XPU_SIMD_AVX2] = 4, [XPU_SIMD_AVX512] = 8};
  e->lanes = e->target->dialect == XPU_DIALECT_C ? widths[e->target->simd] : 1;
  e->pieces = 1;
  e->plans = XPU_NEW(e->arena, emit_plan, e->team_loops.count + 1);
  for (int k = 0; k < e->team_loops.count; k++) {
    const ir_inst *call = e->team_loops.at[k];
    e->plan = &e->plans[k];
    *e->plan = (emit_plan){.loop = call->loop, .call = call, .number = k + 1};
    plan_loop(e);
  }
  e->plan = &e->plans[e->team_loops.count];
  e->plan->loop = &e->kernel->loop;
  plan_loop(e);
  emit_bound_lengths(e);
  e->program.cost = e->plan->cost < INT32_MAX ? (int64_t)e->plan->cost + 1 : INT32_MAX;
}
