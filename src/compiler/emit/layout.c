/* How the steps of a CPU kernel are laid over its arrays: where vectors start, and whether the rows of a
 * range can be run as one. Both are written as macros for cpu_entry.h, which tests them at each launch. */
#include "compiler/emit/emitter.h"

/* Vectors are aligned to the first array that the body writes at its own indices. */
static void find_leading_store(void *context, ir_inst *inst) {
  emitter *e = context;
  if (e->leading || inst->op != IR_STORE || emit_facts_of(e, inst)->loop ||
      emit_pattern_of(e, inst) != EMIT_CONTIGUOUS || xpu_scalars[inst->access->kind].size != sizeof(xpu_slot))
    return;
  for (int k = 0; k < ir_index_count(inst); k++)
    if (!ir_is(inst->args.at[k], IR_FLOATING) || inst->args.at[k]->op == IR_ITERATION) return;
  e->leading = inst;
}

static bool is_index(const ir_inst *inst, int axis) { return inst->op == IR_INDEX && inst->integer == axis; }

/* If the last two indices serve only as the last two of arrays whose rows follow each other in memory,
 * running on past the end of a row reaches the same elements as starting the next one. */
static void check_use_of_rows(void *context, ir_inst *inst) {
  emitter *e = context;
  int last = e->kernel->rank - 1, uses = 0;
  for (int k = 0; k < inst->args.count; k++)
    uses += is_index(inst->args.at[k], last) || is_index(inst->args.at[k], last - 1);
  if (!uses) return;
  int rank = inst->access && inst->op != IR_ADDRESS ? e->kernel->arrays.at[inst->access->array].rank : 0;
  if (uses == 2 && rank >= 2 && is_index(inst->args.at[rank - 2], last - 1) &&
      is_index(inst->args.at[rank - 1], last))
    e->arrays[inst->access->array].by_rows = true;
  else
    e->rows_may_join = false;
}

void emit_plan_layout(emitter *e) {
  const ir_kernel *kernel = e->kernel;
  if (e->lanes > 1) ir_walk(kernel->body->body, find_leading_store, e);
  e->rows_may_join =
      kernel->rank > 1 && kernel->unit_step[kernel->rank - 1] && kernel->unit_step[kernel->rank - 2];
  if (e->rows_may_join) ir_walk(kernel->body->body, check_use_of_rows, e);
}

void emit_define_layout(emitter *e) {
  if (e->leading) {
    const char *indices[2 * XPU_MAX_RANK];
    for (int k = 0; k < ir_index_count(e->leading); k++) {
      const ir_inst *index = e->leading->args.at[k];
      indices[k] =
          index->op == IR_INDEX ? EMIT_FORMAT(e, "index[%d]", (int)index->integer) : emit_value(e, index);
    }
    xpu_text_printf(&e->source, "#define XPU_LEADING_ADDRESS (%s)\n",
                    emit_first_lane_address(e, e->leading, indices));
  }
  if (!e->rows_may_join) return;
  xpu_text_printf(&e->source, "#define XPU_ROWS_JOIN 1");
  for (int k = 0; k < e->kernel->arrays.count; k++) {
    const ir_array *array = &e->kernel->arrays.at[k];
    if (e->arrays[k].by_rows)
      xpu_text_printf(&e->source, " && xpu_rows_adjoin(block, %lld, %d)", (long long)array->offset,
                      array->rank);
  }
  xpu_text_printf(&e->source, "\n");
}
