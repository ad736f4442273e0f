/* Lanes that gather through a list, as in `a[from[i]]`. Taking a lane out of a vector costs more than reading
 * its index from the list again, so the hasty copy does that where all lanes are live. */
#include "compiler/emit/emitter.h"

/* Whether this reads, side by side in the lanes, integers that nothing changes. */
static bool reads_list(emitter *e, const ir_inst *inst) {
  if (inst->op != IR_LOAD || emit_pattern_of(e, inst) != EMIT_CONTIGUOUS) return false;
  const ir_array *array = &e->kernel->arrays.at[inst->access->array];
  return array->exclusive && !array->written;
}

static const char *index_in_lane(emitter *e, const ir_inst *index) {
  if (!reads_list(e, index)) return emit_in_lane(e, index);
  return EMIT_FORMAT(e, "(xpu_int)XPU_AT(%s, %s + (%s))", emit_kind_type(index->access->kind),
                     emit_origin(e, index->access), emit_offset_as(e, index, emit_in_lane));
}

const char *emit_listed_load(emitter *e, const ir_inst *load, const char *otherwise) {
  if (load->op != IR_LOAD || e->role != EMIT_BODY || !e->plan->has_whole_copy ||
      emit_pattern_of(e, load) != EMIT_SCATTERED)
    return otherwise;
  /* A vector multiplies by a stride faster than each lane would. */
  for (int k = 0; k < load->args.count; k++)
    if (emit_spread_of(e, load->args.at[k]) != EMIT_UNIFORM &&
        !(reads_list(e, load->args.at[k]) && emit_fixed_stride(e, load->access, k)))
      return otherwise;
  return EMIT_FORMAT(
      e, "(hasty && xpu_all(" LIVE ") ? (%s){XPU_LANE_LIST(XPU_READ_LISTED, %s, %s + (%s))} : %s)",
      emit_type(emit_memory_type(load->access->kind), true), emit_kind_type(load->access->kind),
      emit_origin(e, load->access), emit_offset_as(e, load, index_in_lane), otherwise);
}
