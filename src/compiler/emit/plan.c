/* Chooses how a loop runs, by estimating what it costs each way: as scalar code, in lanes along the last
 * axis, or in lanes that span rows; and with how many vectors at a time. For a reduction the choice depends
 * on the kernel and the target alone, so its order does too. */
#include "compiler/emit/cost.h"

enum {
  STACK_BYTES = 32 << 10,      /* of local arrays; more go to the heap */
  LANES_LOCAL_BYTES = 1 << 20, /* more would push the copies of local arrays out of the cache */
  MOST_PARTS = 4,              /* or twice that for a lone chain of operations in which all lanes keep step */
  SMALL_KERNEL = 64,           /* instructions */
  MATH_LENGTH = 12,            /* what a maths function counts for in those */
  MOST_BY_LANE = 48, /* accesses, over all parts; each takes as long to compile as dozens of instructions */
  MOST_INTERLEAVED = 512 /* instructions, over all parts */
};

static const char *reason_for_scalar(emitter *e, const emit_estimate *s) {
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
 * library function or the total of a reduction. They cost registers, compile time and, with strides,
 * cache sets. */
static int wanted_parts(const emitter *e, const emit_estimate *s, bool may_be_short) {
  const ir_loop *loop = e->plan->loop;
  const bool is_avx2 = e->target->simd == XPU_SIMD_AVX2, is_avx512 = e->target->simd == XPU_SIMD_AVX512;
  bool has_chain =
      s->maths || e->privates.count || emit_combines_lanes(loop) || s->instructions > SMALL_KERNEL;
  if (loop->store) return 1;
  if (e->plan->mixes_pairs && loop->identity.count > 1) return 2; /* more would not fit the registers */
  if (s->strides) return is_avx2 && s->carried == 1 && !s->is_ragged && !may_be_short ? 2 : 1;
  /* A loop of single AVX2 vectors spends much of its time on counting. */
  if (!(s->carried || s->rereads || s->recurs || (has_chain && !may_be_short)))
    return is_avx2 && loop->rank == 1 && !e->plan->call && !e->local_bytes ? 2 : 1;

  const bool keeps_step = s->carried && !s->is_ragged && !s->moves_in_loop && !s->maths;
  /* AVX2 gains more by such chains than it loses by keeping them in memory. */
  if (is_avx2 && !may_be_short && keeps_step && s->carried <= 3 && s->instructions <= SMALL_KERNEL)
    return 2 * MOST_PARTS;
  bool is_lone_chain =
      s->carried == 1 ? keeps_step
                      : s->only_computes && !s->maths && (is_avx2 || is_avx512) && loop->identity.count == 1;
  int parts = is_lone_chain ? 2 * MOST_PARTS : MOST_PARTS;
  /* A long body has enough to do meanwhile, and no registers to spare. */
  if (!is_avx512 && s->instructions > SMALL_KERNEL && !s->maths) parts = 2;
  /* A sweep down columns gains more by using up whole lines. */
  if (s->recurs && s->carried == 2) return parts;
  /* A pass needs about as many registers for what it works out as for what it carries. */
  const int least = !s->maths ? 1 : is_avx2 ? MOST_PARTS : 2;
  while (parts > least && parts * (2 * s->carried + 1) > (is_avx512 ? 32 : 16)) parts /= 2;
  return parts;
}

static int choose_parts(const emitter *e, const emit_estimate *s) {
  const emit_plan *plan = e->plan;
  const int rank = plan->loop->rank;
  int64_t row = emit_known_count(plan->call, rank - 1);
  int parts = wanted_parts(e, s, !row && (plan->call || (rank > 1 && !plan->flat)));
  while (parts > 1 &&
         (parts * s->instructions > MOST_INTERLEAVED || e->local_bytes * plan->lanes * parts > STACK_BYTES ||
          (row && (int64_t)parts * plan->lanes > row)))
    parts /= 2;
  while (parts > 1 && !s->has_loop && parts * s->by_lane > MOST_BY_LANE) parts /= 2;
  /* Passes that were written out keep the processor busy as parts would. */
  while (parts > 1 && e->kernel->is_special && !s->has_loop &&
         parts * (s->instructions + MATH_LENGTH * s->maths) > 2 * SMALL_KERNEL)
    parts /= 2;
  /* A later launch may be wide after all, and would take over twice as long with one part. */
  const int64_t usual_row = plan->flat || !s->carried ? 0 : plan->loop->usual_row;
  while (parts > 2 && usual_row && (int64_t)parts / 2 * plan->lanes >= usual_row) parts /= 2;
  return parts;
}

/* The code whose lanes the loop at hand must have, or NULL. */
static const xpu_program *model_of(const emitter *e) { return e->plan->call ? NULL : e->model; }

/* Floats may fill a register, at the price of two for each vector of 8-byte elements. */
static bool favours_singles(emitter *e) {
  if (e->lanes < 4 || e->kernel->teams || e->team_loops.count || e->plan->loop->store) return false;
  if (model_of(e)) return model_of(e)->lanes > e->lanes;
  emit_estimate s = {.e = e};
  emit_loop_cost(&s);
  return s.singles > 2 * s.others;
}

/* Returns why lanes are not used, or NULL. */
static const char *try_lanes(emitter *e) {
  emit_plan *plan = e->plan;
  emit_estimate rows = {.e = e}, flat = {.e = e};
  bool may_span = plan->lanes > 1 && plan->loop->rank > 1 && !plan->call;
  plan->flat = may_span;
  emit_cost flat_cost = may_span ? emit_loop_cost(&flat) : (emit_cost){0};
  plan->flat = false;
  emit_cost total = emit_loop_cost(&rows);
  plan->cost = total.scalar;
  if (plan->lanes == 1) return "SIMD is turned off";
  if (rows.spins) return "an atomic in a loop may wait for another iteration";
  if (e->local_bytes * plan->lanes > LANES_LOCAL_BYTES)
    return "a copy of its local tables for each lane would not fit the cache";
  total.lanes = emit_plan_interior(e, total.lanes);
  /* Where it costs little to span rows, no lane is idle however short they are. */
  bool spans = may_span && flat_cost.lanes < 1.2 * total.lanes;
  if (spans) total = flat_cost;
  bool pays = model_of(e) ? model_of(e)->lanes > 1 : total.lanes <= total.scalar * plan->lanes;
  plan->has_interior_copy &= pays && !spans;
  if (!pays) return reason_for_scalar(e, &rows);
  plan->flat = spans;
  plan->cost = total.lanes / plan->lanes;
  plan->mixes_pairs = emit_may_mix_pairs(e);
  plan->parts = model_of(e) ? model_of(e)->parts : choose_parts(e, spans ? &flat : &rows);
  bool is_plain = !rows.maths && (plan->call || !e->program.uneven);
  plan->small = is_plain && rows.instructions <= SMALL_KERNEL;
  /* A load waits long for a masked store. Other inner loops gain by losing their masks only with AVX2. */
  const bool is_avx2 = e->target->simd == XPU_SIMD_AVX2;
  const bool is_held_up =
      rows.recurs || (is_avx2 && (rows.reads_rows || rows.strides) && rows.instructions <= SMALL_KERNEL);
  bool gains = (is_plain && !rows.carried) || (is_held_up && !rows.is_ragged && !rows.maths);
  plan->has_whole_copy =
      plan->small || plan->has_interior_copy ||
      (gains && !plan->helpers.count && rows.instructions * plan->parts <= MOST_INTERLEAVED);
  /* A masked store holds up the load of the next short row, which overlaps it. With AVX2, any masked step
   * takes as long as several iterations of scalar code. The copy takes time to compile, and a stencil seldom
   * has short rows. */
  if (plan->small && may_span && !spans && !plan->loop->combine && !plan->helpers.count && !e->local_bytes &&
      (rows.updates || (is_avx2 && !rows.looks_back)))
    plan->scalar_rows = is_avx2 ? 7 : 5;
  return NULL;
}

/* A hasty copy of scalar code reports no fault, and so keeps fewer values at hand. */
static void plan_scalar_code(emitter *e) {
  emit_plan *plan = e->plan;
  emit_estimate s = {.e = e};
  emit_loop_cost(&s);
  plan->small = plan->has_whole_copy = emit_function_facts_of(e, plan->loop->body)->can_fault &&
                                       s.instructions <= 2 * SMALL_KERNEL && !plan->helpers.count &&
                                       !emit_is_team_level(e);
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
  if (plan->packing)
    xpu_text_printf(e->notes, "takes %d iterations at a time where it can, packed as %s\n",
                    plan->lanes * plan->packing, xpu_scalars[plan->packed_kind].name);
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
  (plan->lanes > 1 ? emit_find_shapes : plan_scalar_code)(e);
  if (!plan->flat) emit_plan_layout(e);
  emit_plan_joining(e);
  emit_plan_packing(e);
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
  emit_plan_batches(e);
  emit_plan_lockstep(e);
  emit_plan_bands(e);
  e->program.joined_axes = e->plan->joined_axes;
  e->program.lanes = e->plan->lanes, e->program.parts = e->plan->parts;
  e->program.packing = e->plan->packing;
  e->program.cost = e->plan->cost < INT32_MAX ? (int64_t)e->plan->cost + 1 : INT32_MAX;
}
