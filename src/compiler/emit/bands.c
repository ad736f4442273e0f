/* Serves a loop that goes down the columns of a large array, as in a column sum or a product of matrices:
 *
 *   parallel_for(m, function(j) local s = 0 for i = 1, n do s = s + a[i][j] end sums[j] = s end)
 *
 * A step that ran it to its end would touch a little of each row, which halves the speed of memory. So a copy
 * of the body takes only a band of a few passes, and saves what the loop carries. cpu_bands.h runs that for
 * many steps, band after band. The last passes are left to the usual steps, which go on from the saved
 * values. */
#include "compiler/emit/emitter.h"
#include "compiler/passes/steps.h"

enum {
  MOST_BEFORE = 48, /* instructions, which each band runs again */
  LONGEST_LOOP = 96,
  FEWEST_PASSES = 32,
  MOST_CARRIED = 10,
  LONGEST_HOP = 16,   /* in elements, of a pass that stays in its row */
  FOLLOWED_ROWS = 16, /* by the processor, of all arrays together */
  BAND_PASSES = 8     /* or half as many, if that would be more rows */
};

static const char prelude[] = {
#include "prelude/cpu_bands.h.inc"
};

typedef struct search {
  emitter *e;
  const ir_inst *loop; /* the first */
  bool fits;
  int columns; /* accesses that go down one */
  int bytes;   /* of those, in a pass of one iteration */
} search;

/* Whether a last index moves only a few elements in a pass, as in a filter with gaps. */
static bool stays_in_row(emitter *e, const ir_inst *loop, const ir_inst *index, int depth) {
  if (emit_motion_in(e, loop, index) != IR_IRREGULAR) return true;
  ir_inst *const *args = index->args.at;
  if (depth == 0) return false;
  if (index->op == IR_ADD || index->op == IR_SUB)
    return stays_in_row(e, loop, args[0], depth - 1) && stays_in_row(e, loop, args[1], depth - 1);
  return (index->op == IR_MUL || index->op == IR_MUL32) && args[1]->op == IR_CONST &&
         args[1]->integer >= -LONGEST_HOP && args[1]->integer <= LONGEST_HOP &&
         stays_in_row(e, loop, args[0], 0);
}

static bool goes_down(emitter *e, const ir_inst *loop, const ir_inst *inst) {
  if (!inst->access || emit_pattern_of(e, inst) != EMIT_CONTIGUOUS) return false;
  const int last = ir_index_count(inst) - 1;
  for (int k = 0; k < last; k++)
    if (emit_motion_in(e, loop, inst->args.at[k]) != IR_FIXED) return true;
  return !stays_in_row(e, loop, inst->args.at[last], 3);
}

/* Up to the end of the loop, nothing may fault or keep any state but in arrays and the loop's phis. */
static void examine(void *context, ir_inst *inst) {
  search *s = context;
  if (s->loop && !emit_contains(s->e, s->loop, inst)) return;
  if (s->loop && goes_down(s->e, s->loop, inst))
    s->columns++, s->bytes += (int)xpu_scalars[inst->access->kind].size;
  switch (inst->op) {
  case IR_LOOP:
    s->fits &= !s->loop;
    if (!s->loop) s->loop = inst;
    break;
  case IR_BLOCK:
  case IR_IF:
  case IR_JUMP:
  case IR_INDUCTION:
  case IR_LOAD:
  case IR_BLOCK_LOAD:
  case IR_STORE: break;
  default: s->fits &= ir_is(inst, IR_PURE) && (s->loop || inst->op != IR_MATH);
  }
}

/* Whether the lanes that enter a loop all take the same passes, whose number is known by then. */
static bool keeps_step(emitter *e, const ir_inst *loop) {
  const ir_counted counted = ir_counted_loop(loop);
  return emit_runs_to_limit(e, loop) && counted.test->body.first->op == IR_JUMP &&
         emit_spread_of(e, counted.counter) == EMIT_UNIFORM && !emit_is_divergent(e, counted.test) &&
         emit_facts_of(e, counted.counter->args.at[2])->loop != loop;
}

/* Among the loop's first `phis`. */
static int count_vectors(emitter *e, const ir_inst *loop, int phis) {
  int count = 0;
  for (int k = 0; k < phis; k++) count += emit_spread_of(e, loop->phis.at[k]) == EMIT_VARYING;
  return count;
}

void emit_plan_bands(emitter *e) {
  emit_plan *plan = e->plan;
  if (plan->lanes == 1 || plan->flat || plan->packing || plan->has_interior_copy || plan->batched.call ||
      plan->loop->store || e->local_bytes)
    return;
  emit_find_shapes(e);
  search s = {.e = e, .fits = true};
  ir_walk(plan->loop->body->body, examine, &s);
  if (!s.fits || !s.columns) return;
  const emit_facts *facts = emit_facts_of(e, s.loop);
  if (facts->first - emit_facts_of(e, plan->loop->body->body.first)->first > MOST_BEFORE ||
      facts->last - facts->first > LONGEST_LOOP || (facts->passes && facts->passes < FEWEST_PASSES) ||
      s.loop->phis.count > MOST_CARRIED || !keeps_step(e, s.loop) || emit_has_tiles(e, s.loop) ||
      !emit_reads_same_up_to(e, s.loop, true))
    return;
  const int passes = s.columns * BAND_PASSES > FOLLOWED_ROWS ? BAND_PASSES / 2 : BAND_PASSES;
  plan->band = (emit_band){s.loop, passes, s.bytes};
  e->program.has_bands = true;
  xpu_text_printf(e->notes, "%s:%d: this loop goes down a large array in bands of rows\n", s.loop->site->file,
                  s.loop->site->line);
}

/* ---- Writing it ---- */

void emit_define_bands(emitter *e) {
  const emit_band *band = &e->plan->band;
  const int phis = band->loop->phis.count, vectors = count_vectors(e, band->loop, phis);
  xpu_text_printf(&e->source,
                  "\nenum { XPU_BAND_PASSES = %d, XPU_PASS_BYTES = %d, XPU_CARRIED_VECTORS = %d, "
                  "XPU_CARRIED_SCALARS = %d };\n%s",
                  band->passes, band->bytes, vectors, phis - vectors, prelude);
  emit_add_input(e, "xpu_bool", "in_band", "0");
  emit_add_input(e, "xpu_band", "band", "{0}");
}

/* `verb` names the prelude's macros: SAVE or TAKE. */
static void move_phis(emitter *e, const ir_inst *loop, const char *verb) {
  emit_line(e, "xpu_carried *const carried = XPU_CARRIED_BY(iteration);");
  for (int k = 0; k < loop->phis.count; k++) {
    const ir_inst *phi = loop->phis.at[k];
    const bool is_vector = emit_spread_of(e, phi) == EMIT_VARYING;
    const int vectors = count_vectors(e, loop, k);
    emit_line(e, "XPU_%s_%s(%d, %s, %s, %s);", verb, is_vector ? "VECTOR" : "SCALAR",
              is_vector ? vectors : k - vectors, is_vector ? PART_NUMBER : "0", emit_suffix(phi->type, false),
              emit_phi_variable(e, phi));
  }
}

void emit_enter_band(emitter *e, const ir_inst *loop) {
  ir_inst *const *counter = ir_counted_loop(loop).counter->args.at;
  const char *ends[] = {emit_phi_variable(e, counter[0]), emit_value(e, counter[2])};
  const bool down = counter[3]->integer < 0;
  emit_line(e, "if (XPU_GOES_ON(iteration)) {");
  move_phis(e, loop, "TAKE");
  emit_line(e, "}");
  emit_line(e, "if (in_band && !xpu_has_band(band, XPU_UP_TO(%s, %s))) return 0;", ends[down], ends[!down]);
  emit_declare(e, "int", "band_passes = 0");
}

void emit_end_band(emitter *e, const ir_inst *loop) {
  emit_line(e, "if (in_band && band_passes++ == XPU_BAND_PASSES) {");
  move_phis(e, loop, "SAVE");
  emit_line(e, "return 1;");
  emit_line(e, "}");
}

static bool is_store_before_loop(emitter *e, const ir_inst *inst) {
  return inst->op == IR_STORE && emit_precedes(e, inst, e->plan->band.loop);
}

/* What comes before the loop runs again for each band. Its stores must not undo those of the loop. */
void emit_before_in_band(emitter *e, const ir_inst *inst) {
  if (is_store_before_loop(e, inst)) emit_line(e, "if (!XPU_GOES_ON(iteration)) {");
}

void emit_after_in_band(emitter *e, const ir_inst *inst) {
  if (is_store_before_loop(e, inst)) emit_line(e, "}");
  if (emit_contains(e, inst, e->plan->band.loop)) emit_line(e, "if (in_band) return 0;");
}
