/* How the steps of a CPU kernel are laid over its arrays: where vectors start, and whether the rows of a
 * range can be run as one. Both are written as macros for cpu_steps.h, which tests them at each launch. */
#include "compiler/emit/emitter.h"

enum { CACHE_BYTES = 48 << 20, USUAL_BYTES = 16 /* of an iteration: one input and one output */ };
enum { LINE_BYTES = 64, MOST_OPEN_LINES = 4 /* that streaming stores have written in part */ };

/* Accesses that differ only in computed indices are taken for neighbours, as in a stencil. */
static bool share_stream(const ir_inst *a, const ir_inst *b) {
  if (a->access != b->access) return false;
  for (int k = 0; k < ir_index_count(a); k++)
    if (a->args.at[k] != b->args.at[k] && (a->args.at[k]->op == IR_CONST || b->args.at[k]->op == IR_CONST))
      return false;
  return true;
}

static void find_stream(void *context, ir_inst *inst) {
  enum { MOST_STREAMS = 64 };
  emitter *e = context;
  if ((inst->op != IR_LOAD && inst->op != IR_STORE) || e->plan->streams.count == MOST_STREAMS) return;
  emit_pattern pattern = emit_pattern_of(e, inst);
  if (pattern != EMIT_CONTIGUOUS && pattern != EMIT_STRIDED) return;
  for (int k = 0; k < e->plan->streams.count; k++)
    if (share_stream(e->plan->streams.at[k], inst)) return;
  XPU_PUSH(e->arena, e->plan->streams, inst);
}

/* The iterations from which a launch moves through more memory than most caches hold. */
static int64_t streaming_iterations(emitter *e) {
  double bytes = 0;
  for (int k = 0; k < e->plan->streams.count; k++) {
    const emit_record record = emit_record_of(e, e->plan->streams.at[k]);
    bytes += (double)xpu_scalars[e->plan->streams.at[k]->access->kind].size *
             (record.sort == EMIT_STEP ? record.fields : 1);
  }
  if (bytes < USUAL_BYTES) bytes = USUAL_BYTES;
  return (int64_t)(CACHE_BYTES / bytes);
}

/* Whether the frame can work out an index by itself. */
static bool is_known_to_frame(const emitter *e, const ir_inst *index, int depth) {
  if (index->op == IR_ADD || index->op == IR_SUB)
    return depth && is_known_to_frame(e, index->args.at[0], depth - 1) &&
           is_known_to_frame(e, index->args.at[1], depth - 1);
  if (index->op == IR_ARGUMENT) return !e->plan->loop->store; /* it comes from the team */
  return ir_is(index, IR_FLOATING) && index->op != IR_ITERATION;
}

static bool could_lead(emitter *e, const ir_inst *inst) {
  if (inst->op != IR_STORE || emit_facts_of(e, inst)->loop || emit_pattern_of(e, inst) != EMIT_CONTIGUOUS ||
      !emit_can_stream(inst->access->kind) || e->kernel->arrays.at[inst->access->array].shared)
    return false;
  for (int k = 0; k < ir_index_count(inst); k++)
    if (!is_known_to_frame(e, inst->args.at[k], 2)) return false;
  return true;
}

/* Vectors are aligned to the first array that the body writes at its own indices. */
static void find_leading_store(void *context, ir_inst *inst) {
  emitter *e = context;
  if (!e->plan->leading && could_lead(e, inst)) e->plan->leading = inst;
}

static bool is_index(const ir_inst *inst, int axis) { return inst->op == IR_INDEX && inst->integer == axis; }

/* For how many axes before the last an access has the loop's own indices as its last ones. All but the very
 * last may be shifted. */
static int axes_followed(const emitter *e, const ir_inst *inst) {
  const int last = e->plan->loop->rank - 1, rank = inst->access && inst->op != IR_ADDRESS
                                                       ? e->kernel->arrays.at[inst->access->array].rank
                                                       : 0;
  if (!rank || !is_index(inst->args.at[rank - 1], last)) return 0;
  int count = 0;
  while (count < last && count < rank - 1 &&
         is_index(ir_unshifted(inst->args.at[rank - 2 - count]), last - 1 - count))
    count++;
  return count;
}

/* If the last indices serve only as the last ones of arrays whose rows follow each other in memory, running
 * on past the end of a row reaches the same elements as starting the next one. */
static void check_use_of_rows(void *context, ir_inst *inst) {
  emitter *e = context;
  emit_plan *plan = e->plan;
  const int last = plan->loop->rank - 1, followed = axes_followed(e, inst),
            rank = followed ? e->kernel->arrays.at[inst->access->array].rank : 0;
  if (followed) XPU_PUSH(e->arena, plan->by_rows, inst->access);
  if (followed && followed < plan->joined_axes) plan->joined_axes = followed;
  for (int k = 0; k < inst->args.count; k++) {
    const ir_inst *index = ir_unshifted(inst->args.at[k]);
    const bool is_shift = k == 0 && ir_unshifted(inst) == inst->args.at[0] && index == inst->args.at[0];
    if (index->op != IR_INDEX || is_shift || (k < rank && k >= rank - 1 - followed)) continue;
    const int before = index->integer < last ? last - 1 - (int)index->integer : 0;
    if (before < plan->joined_axes) plan->joined_axes = before;
  }
}

/* A step along the last axis goes down a column, and the rest of each cache line serves the next rows. */
static void find_crossing(void *context, ir_inst *inst) {
  emitter *e = context;
  int last = e->plan->loop->rank - 1,
      rank = inst->access ? e->kernel->arrays.at[inst->access->array].rank : 0;
  if (inst->op != IR_LOAD && inst->op != IR_STORE) return;
  if (rank > 1 && is_index(inst->args.at[rank - 1], last) && is_index(inst->args.at[rank - 2], last - 1) &&
      !emit_fixed_stride(e, inst->access, rank - 1))
    e->plan->view = &e->kernel->arrays.at[inst->access->array];
  if (!is_index(inst->args.at[rank - 1], last - 1)) return;
  for (int k = 0; k < rank - 1; k++) e->plan->tiled |= is_index(inst->args.at[k], last);
}

bool emit_is_streamed(emitter *e, const ir_inst *inst) {
  const ir_array *array = &e->kernel->arrays.at[inst->access->array];
  return inst->op == IR_STORE && emit_can_stream(inst->access->kind) && !array->shared && array->exclusive &&
         !e->arrays[inst->access->array].loaded && !emit_facts_of(e, inst)->loop && !e->plan->splits_lines;
}

/* AVX2 streams half a line at a time. The processor keeps few such lines open, and only a leading store tells
 * where a row's lines begin. */
static bool would_split_lines(emitter *e) {
  const emit_plan *plan = e->plan;
  int outputs = 0;
  for (int k = 0; k < plan->streams.count; k++) {
    const ir_inst *access = plan->streams.at[k];
    if (!emit_is_streamed(e, access)) continue;
    if (emit_is_under_condition(e, access)) return true;
    outputs += xpu_scalars[access->access->kind].size * plan->parts * plan->lanes < LINE_BYTES;
  }
  if (outputs > MOST_OPEN_LINES) return true;
  /* The steps of a reduction must not depend on addresses. */
  return (plan->loop->rank > 1 || plan->call) &&
         (plan->loop->combine || !plan->leading || !emit_is_streamed(e, plan->leading));
}

void emit_plan_layout(emitter *e) {
  emit_plan *plan = e->plan;
  const ir_loop *loop = plan->loop;
  if (plan->lanes > 1) ir_walk((loop->store ? loop->store : loop->body)->body, find_leading_store, e);
  ir_walk(loop->body->body, find_stream, e);
  plan->splits_lines = e->target->simd == XPU_SIMD_AVX2 && would_split_lines(e);
  /* Tiles change the order of iterations, on which a sum and the lowest fault depend. */
  if (!loop->combine && !e->program.can_fault && !e->kernel->teams)
    ir_walk(loop->body->body, find_crossing, e);
  while (!loop->store && plan->joined_axes < loop->rank - 1 && loop->unit_step[loop->rank - 1] &&
         loop->unit_step[loop->rank - 2 - plan->joined_axes])
    plan->joined_axes++;
  if (plan->joined_axes) ir_walk(loop->body->body, check_use_of_rows, e);
}

static const char *index_in_frame(emitter *e, const ir_inst *index) {
  if (index->op == IR_INDEX) return EMIT_FORMAT(e, "index[%d]", (int)index->integer);
  if (index->op != IR_ADD && index->op != IR_SUB) return emit_value(e, index);
  const char *operands[] = {index_in_frame(e, index->args.at[0]), index_in_frame(e, index->args.at[1])};
  return EMIT_FORMAT(e, "(%s)", emit_expression(e, index, operands, false));
}

static const char *leading_address(emitter *e, const ir_inst *store) {
  const char *indices[2 * XPU_MAX_RANK];
  for (int k = 0; k < ir_index_count(store); k++) indices[k] = index_in_frame(e, store->args.at[k]);
  return emit_first_lane_address(e, store, indices);
}

/* Whether too many outputs lie so that each step ends in the middle of one of their lines. */
static const char *leaves_lines_open(emitter *e) {
  const emit_plan *plan = e->plan;
  if (e->target->simd != XPU_SIMD_AVX2 || !plan->leading || plan->loop->store) return "0";
  xpu_text sum = {.arena = e->arena};
  int outputs = 0;
  for (int k = 0; k < plan->streams.count; k++) {
    const ir_inst *access = plan->streams.at[k];
    if (!emit_is_streamed(e, access) || !could_lead(e, access)) continue;
    xpu_text_printf(&sum, "XPU_STRADDLES(%s) + ", leading_address(e, access));
    outputs++;
  }
  return outputs > MOST_OPEN_LINES ? EMIT_FORMAT(e, "(%s0 >= %d)", sum.data, MOST_OPEN_LINES) : "0";
}

/* Whether the launch fills the axis so far `back` from the last, in all arrays that go by rows. */
static const char *adjoins(emitter *e, int back) {
  xpu_text all = {.arena = e->arena};
  xpu_text_printf(&all, "1");
  for (int k = 0; k < e->plan->by_rows.count; k++) {
    const ir_access *access = e->plan->by_rows.at[k];
    const int axis = e->kernel->arrays.at[access->array].rank - 1 - back;
    xpu_text_printf(&all, " && %s == %s * counts[XPU_LAST - %d]", emit_array_stride(e, access, axis - 1),
                    emit_array_stride(e, access, axis), back);
  }
  return all.data;
}

void emit_define_layout(emitter *e) {
  const emit_plan *plan = e->plan;
  emit_redefine(e, "XPU_STREAMS_FROM", "%lld", (long long)streaming_iterations(e));
  emit_redefine(e, "XPU_TILED", "%d", plan->tiled || plan->view);
  emit_redefine(e, "XPU_TILED_BY", "%s",
                plan->tiled || !plan->view
                    ? "0"
                    : EMIT_FORMAT(e, "%lld + sizeof(xpu_int) + %d * sizeof(xpu_dim)",
                                  (long long)plan->view->offset, plan->view->rank - 1));
  emit_redefine(e, "XPU_HAS_WHOLE_COPY", "(%d%s)", plan->has_whole_copy,
                e->guesses.length ? e->guesses.data : "");
  emit_redefine(e, "XPU_HAS_INTERIOR_COPY", "%d", plan->has_interior_copy);
  emit_redefine(e, "XPU_FINDINGS", "%d", plan->findings);
  emit_redefine(e, "xpu_survey(reach, ...)", "%s",
                plan->has_interior_copy ? "XPU_OF_LOOP(xpu_survey_interior)(reach, __VA_ARGS__)" : "(reach)");
  emit_redefine(e, "xpu_whole_body", "%s",
                plan->has_interior_copy ? "XPU_OF_LOOP(xpu_interior_body)" : "xpu_body");
  emit_redefine(e, "XPU_MAY_STREAM", "%d", e->streams);
  emit_redefine(e, "XPU_HAS_FAR_ARRAY", "(0%s)", e->far_arrays.length ? e->far_arrays.data : "");
  emit_redefine(e, "XPU_LEADING_ADDRESS", "(%s)", plan->leading ? leading_address(e, plan->leading) : "0");
  emit_redefine(e, "XPU_LEADING_SIZE", "%zu",
                plan->leading ? xpu_scalars[plan->leading->access->kind].size : 1);
  emit_redefine(e, "XPU_STREAMS_PART_LINES", "%d",
                e->target->simd == XPU_SIMD_AVX2 && plan->leading && emit_is_streamed(e, plan->leading));
  emit_redefine(e, "XPU_LEAVES_LINES_OPEN", "%s", leaves_lines_open(e));
  const char *joined = "0";
  for (int back = plan->joined_axes - 1; back >= 0; back--)
    joined = EMIT_FORMAT(e, "%s ? 1 + (%s) : 0", adjoins(e, back), joined);
  emit_redefine(e, "XPU_JOINED_AXES", "(%s)", joined);
  emit_redefine(e, "XPU_HAS_JOINED_COPY", "(%s)", plan->has_joined_copy ? adjoins(e, 0) : "0");
  emit_redefine(e, "xpu_joined_body", "%s",
                plan->has_joined_copy ? "XPU_OF_LOOP(xpu_joined_rows)" : "xpu_body");
}
