/* Two kinds of gather that need not take each lane's index out of a vector, if all lanes are live. Through a
 * list, as in `a[from[i]]`, each lane reads its index again. With a stretched index, as in `coarse[(i + 1) //
 * 2]`, the lanes share a few neighbours, which are read together and then spread. */
#include "compiler/emit/emitter.h"

#include <stddef.h>

enum { DEEPEST_SUM = 4 };

/* Whether this reads, side by side in the lanes, integers that nothing changes. */
static bool reads_list(emitter *e, const ir_inst *inst) {
  if (inst->op != IR_LOAD ||
      emit_pattern_of(e, inst) != (emit_is_tiled(e, inst) ? EMIT_STRIDED : EMIT_CONTIGUOUS))
    return false;
  const ir_array *array = &e->kernel->arrays.at[inst->access->array];
  return array->exclusive && !array->written;
}

/* Whether an integer goes up by one in every few lanes, or round the columns of a short row. */
static bool creeps(emitter *e, const ir_inst *inst, int depth) {
  if (inst == e->plan->rows_on || inst == e->plan->true_column) return true;
  if (!depth || inst->args.count != 2 || emit_spread_of(e, inst->args.at[1]) != EMIT_UNIFORM) return false;
  ir_inst *const *args = inst->args.at;
  if (inst->op == IR_ADD || inst->op == IR_SUB) return creeps(e, args[0], depth - 1);
  emit_shape dividend = emit_shape_of(e, args[0]);
  return (inst->op == IR_IDIV || inst->op == IR_SHR) && args[1]->op == IR_CONST && args[1]->integer > 0 &&
         dividend.stride == 1 && !dividend.factor;
}

/* The only index of a load that differs between the lanes, if that is its last and counts scalars; else NULL.
 */
static const ir_inst *gathering_index(emitter *e, const ir_inst *inst) {
  if (inst->op != IR_LOAD) return NULL;
  int last = inst->args.count - 1;
  for (int k = 0; k <= last; k++)
    if (emit_spread_of(e, inst->args.at[k]) != (k < last ? EMIT_UNIFORM : EMIT_VARYING)) return NULL;
  return emit_fixed_stride(e, inst->access, last) == (int64_t)xpu_scalars[inst->access->kind].size
             ? inst->args.at[last]
             : NULL;
}

bool emit_is_stretched(emitter *e, const ir_inst *inst) {
  const ir_inst *index = gathering_index(e, inst);
  return index && e->plan->lanes >= 4 && (e->pieces == 1 || inst->access->kind == XPU_F32) &&
         creeps(e, index, DEEPEST_SUM);
}

bool emit_is_listed(emitter *e, const ir_inst *inst) {
  const ir_inst *index = gathering_index(e, inst);
  return index && reads_list(e, index);
}

static const char *address_in_lane(emitter *e, const ir_inst *load);

/* For the columns of short rows, the first lane stands for the least and the others for the greatest. */
static const char *index_in_lane(emitter *e, const ir_inst *index) {
  if (index == e->plan->true_column)
    return EMIT_FORMAT(e, "(%s + (lane ? %s - 1 : 0))",
                       emit_value(e, emit_last_axis(e, offsetof(xpu_axis, first))),
                       emit_value(e, emit_last_axis(e, offsetof(xpu_axis, count))));
  if (emit_spread_of(e, index) != EMIT_VARYING) return emit_in_lane(e, index);
  if (index->op == IR_LOAD)
    return EMIT_FORMAT(e, "(xpu_int)XPU_AT(%s, %s)", emit_kind_type(index->access->kind),
                       address_in_lane(e, index));
  const char *operands[] = {index_in_lane(e, index->args.at[0]), emit_value(e, index->args.at[1])};
  return EMIT_FORMAT(e, "(%s)", emit_expression(e, index, operands, false));
}

static const char *address_in_lane(emitter *e, const ir_inst *load) {
  return EMIT_FORMAT(e, "%s + (%s)", emit_origin(e, load->access), emit_offset_as(e, load, index_in_lane));
}

static const char *stretched_load(emitter *e, const ir_inst *load, const ir_inst *index) {
  const char *in_lane = index_in_lane(e, index);
  const char *mask = EMIT_FORMAT(
      e, "xpu_mask_of((2 << XPU_IN_LANE(XPU_LANES - 1, %s) - XPU_IN_LANE(0, %s)) - 1)", in_lane, in_lane);
  const char *load_of = EMIT_FORMAT(e, "xpu_load_%s($0, XPU_IN_LANE(0, %s), 0)",
                                    xpu_scalars[load->access->kind].name, address_in_lane(e, load));
  const char *neighbours = emit_spell(e, load_of, &mask, "", "");
  const ir_array *array = &e->kernel->arrays.at[load->access->array];
  /* AVX2 makes a mask slowly, so it reads a whole vector wherever the row has one. */
  if (e->target->simd == XPU_SIMD_AVX2 && !array->shared && load->args.count == array->rank)
    neighbours = EMIT_FORMAT(
        e, "(XPU_RARELY(!xpu_has_more(block + %lld, %d, XPU_IN_LANE(0, %s), XPU_LANES - 1)) ? %s : %s)",
        (long long)array->offset, array->rank - 1, in_lane, neighbours,
        emit_spell(e, load_of, (const char *[]){"XPU_ALL"}, "", ""));
  return EMIT_FORMAT(e, "xpu_permute_%s(%s, %s - XPU_IN_LANE(0, %s))",
                     emit_suffix(emit_memory_type(load->access->kind), true), neighbours,
                     emit_value(e, index), in_lane);
}

const char *emit_gather(emitter *e, const ir_inst *load, const char *otherwise) {
  const ir_inst *index = gathering_index(e, load);
  if (emit_is_stretched(e, load))
    return EMIT_FORMAT(e, "(xpu_all(" LIVE ") ? %s : %s)", stretched_load(e, load, index), otherwise);
  /* This gains too little to be worth a second version in any but the hasty copy or a tiled loop. */
  if (!emit_is_listed(e, load) || e->role != EMIT_BODY ||
      !(e->plan->has_whole_copy || emit_is_tiled(e, index)))
    return otherwise;
  return EMIT_FORMAT(e, "(%sxpu_all(" LIVE ") ? (%s){XPU_LANE_LIST(XPU_IN_LANE, XPU_AT(%s, %s))} : %s)",
                     emit_is_tiled(e, index) ? "" : "hasty && ",
                     emit_type(emit_memory_type(load->access->kind), true),
                     emit_kind_type(load->access->kind), address_in_lane(e, load), otherwise);
}
