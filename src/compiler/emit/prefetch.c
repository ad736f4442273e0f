/* Asks a CPU for memory some time before a kernel needs it. This changes no result, and reads nothing
 * outside the arrays. */
#include "compiler/emit/emitter.h"

enum { MOST_OPERATIONS = 8 };

/* Fields and neighbours are fetched together; rows that lie elsewhere are not. */
static bool is_fetched_with(emitter *e, const ir_inst *a, const ir_inst *b) {
  if (a->access->array != b->access->array) return false;
  for (int k = 0; k < ir_index_count(a) && emit_spread_of(e, a->args.at[k]) == EMIT_UNIFORM; k++)
    if (k >= ir_index_count(b) || a->args.at[k] != b->args.at[k]) return false;
  return true;
}

static bool is_short(emitter *e, const ir_inst *loop) {
  const emit_facts *facts = emit_facts_of(e, loop);
  return facts->passes && facts->passes <= 8 && !facts->loop;
}

/* Scalar code has few registers to spare, so a copy of it for small arrays does not even ask. */
const char *emit_is_far(emitter *e, const ir_access *access) {
  const char *flag = emit_array_flag(e, access->array, "is_far",
                                     EMIT_FORMAT(e, "xpu_is_far(%s)", emit_descriptor(e, access)));
  if (e->plan->lanes > 1 || !e->plan->small) return flag;
  xpu_text_printf(&e->far_arrays, " || %s", flag);
  return EMIT_FORMAT(e, "streaming && %s", flag);
}

/* The index along which a loop goes from row to row, or -1. */
static int descending_index(emitter *e, const ir_inst *loop, const ir_inst *inst) {
  const ir_array *array = &e->kernel->arrays.at[inst->access->array];
  for (int k = 0; k < array->rank - 1 && !array->shared; k++)
    if (emit_motion_in(e, loop, inst->args.at[k]) == IR_WITH_COUNTER) return k;
  return -1;
}

/* Lanes that go down columns side by side touch little of each row, in steps that the processor does not
 * follow. */
static void look_down(emitter *e, const ir_inst *loop, const ir_inst *inst, const emit_place *at) {
  int k = descending_index(e, loop, inst);
  const ir_inst *step = k < 0 ? NULL : emit_facts_of(e, loop)->counter->args.at[3];
  if (!step || step->op != IR_CONST || is_short(e, loop)) return;
  const char *ahead =
      EMIT_FORMAT(e, "XPU_ROWS_DOWN * %s * %s", emit_value(e, step), emit_array_stride(e, inst->access, k));
  emit_line(e, "xpu_look_down(%s, %s + (%s%s), XPU_WIDTH * %zu);", emit_is_far(e, inst->access), at->base,
            emit_runs_in_bands(e, loop) ? "in_band ? XPU_ALONG_BAND : " : "", ahead,
            xpu_scalars[at->kind].size);
}

/* Lanes that each walk along a row of their own mislead the processor. Tiles ask for their rows themselves.
 */
static void look_along(emitter *e, const ir_inst *loop, const ir_inst *inst, const emit_place *at) {
  const ir_inst *counter = emit_facts_of(e, loop)->counter;
  const ir_array *array = &e->kernel->arrays.at[inst->access->array];
  if (!counter || !at->stride || array->shared || is_short(e, loop) || emit_is_tiled(e, inst) ||
      emit_spread_of(e, counter) != EMIT_UNIFORM ||
      emit_motion_in(e, loop, inst->args.at[array->rank - 1]) != IR_WITH_COUNTER)
    return;
  for (int k = 0; k < e->rows_ahead.count; k++)
    if (e->rows_ahead.at[k]->access->array == inst->access->array &&
        emit_facts_of(e, e->rows_ahead.at[k])->loop == loop)
      return;
  XPU_PUSH(e->arena, e->rows_ahead, inst);
  emit_line(e, "xpu_look_along(%s, %s, %s, %s, " PART_NUMBER ");", emit_is_far(e, inst->access), at->base,
            at->stride, emit_value(e, counter));
}

/* Whether every row of a launch comes to the same elements, as to the pivot's row in an elimination. */
static bool is_read_for_each_row(const emitter *e, const ir_inst *inst) {
  const int last = e->plan->loop->rank - 1;
  for (int k = 0; inst->access && k < ir_index_count(inst); k++) {
    const ir_inst *index = inst->args.at[k];
    if (index->op == IR_INDEX ? index->integer != last : index->op != IR_CONST && index->op != IR_PARAM)
      return false;
  }
  return last > 0;
}

/* The processor keeps up by itself with a simple loop over one stretch of each array, of scalars or the
 * shortest records, unless masks hold its loads back. */
void emit_look_ahead(emitter *e, const ir_inst *inst, const emit_place *at) {
  const emit_plan *plan = e->plan;
  const ir_inst *loop = emit_facts_of(e, inst)->loop;
  if (loop && inst->access && at->pattern == EMIT_CONTIGUOUS && !e->packed) look_down(e, loop, inst, at);
  if (loop && inst->access && at->pattern == EMIT_STRIDED) look_along(e, loop, inst, at);
  bool simple = plan->loop->rank == 1 && plan->small && !plan->call && !plan->loop->store &&
                !e->privates.count && !emit_is_under_condition(e, inst);
  emit_record record = emit_record_of(e, inst);
  if (simple && record.fields && record.fields <= 3 && record.sort != EMIT_STEP) return;
  bool strided = at->pattern == EMIT_STRIDED && at->stride && (!loop || is_short(e, loop));
  /* A lone input, whose output goes round the cache, leaves the memory idle unless it is asked for far ahead.
   */
  bool is_lone =
      simple && plan->streams.count == 2 && plan->leading && !e->arrays[plan->leading->access->array].loaded;
  bool contiguous = at->pattern == EMIT_CONTIGUOUS && inst->op == IR_LOAD && !loop && (!simple || is_lone);
  if (!(strided || contiguous) || is_read_for_each_row(e, inst) || !emit_takes_inputs(e) || !inst->access ||
      e->kernel->arrays.at[inst->access->array].shared)
    return;
  for (int k = 0; k < e->rows_ahead.count; k++)
    if (is_fetched_with(e, e->rows_ahead.at[k], inst)) return;
  XPU_PUSH(e->arena, e->rows_ahead, inst);
  /* In a long body, one request costs less than asking whether it is needed. */
  emit_line(e, "xpu_look_ahead(%s, %s%s, %s, " PART_NUMBER ");",
            plan->small || strided ? emit_streaming(e) : "1", at->base,
            is_lone && contiguous ? " + XPU_FARTHER" : "", at->stride);
}

void emit_pace(emitter *e) {
  for (int k = 1; k < e->rows_ahead.count && e->plan->small; k++) {
    const ir_inst *row = e->rows_ahead.at[k];
    if (row->access != e->rows_ahead.at[k - 1]->access || emit_pattern_of(e, row) != EMIT_CONTIGUOUS)
      continue;
    emit_line(e, "xpu_pace(%s);", emit_streaming(e));
    return;
  }
}

/* Works out an index as it will be some iterations later. */
typedef struct forecast {
  emitter *e;
  const ir_inst *counter;  /* the INDEX or INDUCTION that moves on */
  const char *now, *count; /* its value, and for how many values there is to fetch */
  xpu_text conditions;     /* that its loads lie within their arrays */
  int operations;
} forecast;

/* Which index of a load is the counter; or -1, also if the others may not be at hand. */
static int counting_index(const forecast *f, const ir_inst *load) {
  int found = -1;
  for (int k = 0; k < ir_index_count(load); k++)
    if (load->args.at[k] == f->counter && found < 0)
      found = k;
    else if (f->counter->op != IR_INDEX || emit_spread_of(f->e, load->args.at[k]) != EMIT_UNIFORM)
      return -1;
  return found;
}

static const char *later_element(forecast *f, const ir_inst *load, int counting) {
  emitter *e = f->e;
  const char *indices[2 * XPU_MAX_RANK];
  for (int k = 0; k < ir_index_count(load); k++)
    indices[k] = k == counting ? EMIT_FORMAT(e, "(%s + later)", f->now) : emit_value(e, load->args.at[k]);
  xpu_text_printf(&f->conditions, " && xpu_has_more(block + %lld, %d, %s, XPU_AHEAD + %s)",
                  (long long)e->kernel->arrays.at[load->access->array].offset, counting, f->now, f->count);
  return EMIT_FORMAT(e, "(%s)XPU_AT(%s, %s)", emit_type(load->type, false),
                     emit_kind_type(load->access->kind), emit_first_lane_address(e, load, indices));
}

/* NULL if that takes more than a little arithmetic on elements that the kernel reads in order. */
static const char *later_value(forecast *f, const ir_inst *inst) {
  emitter *e = f->e;
  if (inst->op == IR_CONST || inst->op == IR_PARAM) return emit_value(e, inst);
  if (++f->operations > MOST_OPERATIONS || inst->op == IR_MATH) return NULL;
  if (inst->op == IR_LOAD) {
    const ir_array *array = &e->kernel->arrays.at[inst->access->array];
    int counting = counting_index(f, inst);
    return counting < 0 || counting >= array->rank || array->shared || array->written
               ? NULL
               : later_element(f, inst, counting);
  }
  const char *operands[3];
  for (int k = 0; k < inst->args.count && ir_is(inst, IR_PURE); k++)
    if (!(operands[k] = later_value(f, inst->args.at[k]))) return NULL;
  return ir_is(inst, IR_PURE) ? EMIT_FORMAT(e, "(%s)", emit_expression(e, inst, operands, false)) : NULL;
}

static void follow(forecast f, const ir_inst *inst) {
  emitter *e = f.e;
  if (e->kernel->arrays.at[inst->access->array].shared) return;
  for (int k = 0; k < e->followed.count; k++)
    if (e->followed.at[k]->access->array == inst->access->array &&
        e->followed.at[k]->args.at[0] == inst->args.at[0])
      return;
  const char *indices[2 * XPU_MAX_RANK];
  for (int k = 0; k < ir_index_count(inst); k++)
    if (!(indices[k] = later_value(&f, inst->args.at[k]))) return;
  if (!f.conditions.length) return;
  XPU_PUSH(e->arena, e->followed, inst);
  emit_line(e, "if (XPU_RARELY(%s)%s) XPU_FETCH_AHEAD(%s, %s);", emit_is_far(e, inst->access),
            f.conditions.data, f.count, emit_first_lane_address(e, inst, indices));
}

static bool may_fetch(const emitter *e) {
  return e->target->dialect == XPU_DIALECT_C && e->role == EMIT_BODY && !e->packed;
}

void emit_follow_indices(emitter *e, const ir_inst *inst) {
  const emit_plan *plan = e->plan;
  int last = plan->loop->rank - 1;
  if (!inst->access || !may_fetch(e) || plan->flat || !plan->loop->unit_step[last]) return;
  follow((forecast){e,
                    ir_floating(e->kernel, IR_INDEX, IR_INT, last, 0),
                    EMIT_FORMAT(e, "index[%d]", last),
                    emit_integer(e, e->in_lanes ? plan->lanes * plan->parts : 1),
                    {.arena = e->arena},
                    0},
         inst);
}

/* Such rows follow each other in memory, but are too short for the processor to notice. */
void emit_look_beyond_row(emitter *e, const ir_inst *loop) {
  const ir_inst *counter = emit_facts_of(e, loop)->counter;
  if (!may_fetch(e) || e->in_lanes || !counter || ir_is(counter->args.at[1], IR_FLOATING) ||
      counter->args.at[3] != ir_int(e->kernel, 1))
    return;
  const char *first = emit_value(e, counter->args.at[1]);
  const char *count = EMIT_FORMAT(e, "xpu_fetched_of(%s, %s)", first, emit_value(e, counter->args.at[2]));
  XPU_EACH_INST (inst, loop->body) {
    if (inst->op == IR_LOAD && inst->args.count == 1 && inst->args.at[0] == counter)
      emit_line(e, "if (%s) __builtin_prefetch(%s + 4096);", emit_is_far(e, inst->access),
                emit_first_lane_address(e, inst, &first));
    if (inst->access) follow((forecast){e, counter, first, count, {.arena = e->arena}, 0}, inst);
  }
}
