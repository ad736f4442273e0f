/* Lanes that each walk along a row of their own, as in the product of a matrix and a vector. Instead of an
 * element from every row in each pass, they read a square tile in every few passes, and transpose it. */
#include "compiler/emit/emitter.h"

enum { LONGEST_LOOP = 48 /* instructions */ };

static const char prelude[] = {
#include "prelude/lanes_tiles.h.inc"
};

/* Whether a loop can be written out several times over: it is short, and has no maths function and no branch
 * but those that leave it. So every pass runs all of it, with no lane that the one before did not have. */
static bool is_plain(emitter *e, const ir_inst *loop) {
  const emit_facts *facts = emit_facts_of(e, loop);
  if (facts->last - facts->first > LONGEST_LOOP || (facts->passes && facts->passes < e->plan->lanes) ||
      facts->jumps.count != 1 || facts->jumps.at[0] != loop->body.last)
    return false;
  XPU_EACH_INST (inst, loop->body)
    if (inst->op == IR_MATH || (inst->body.first && (inst->op != IR_IF || inst->body.first->op != IR_JUMP)))
      return false;
  return true;
}

bool emit_is_tiled(emitter *e, const ir_inst *inst) {
  const ir_inst *loop = emit_facts_of(e, inst)->loop;
  if (inst->op != IR_LOAD || !loop || e->plan->lanes < 4 || e->pieces > 1 ||
      emit_pattern_of(e, inst) != EMIT_STRIDED)
    return false;
  const ir_array *array = &e->kernel->arrays.at[inst->access->array];
  int last = ir_index_count(inst) - 1;
  if (!array->exclusive || array->written || array->shared || !is_plain(e, loop) ||
      inst->access->kind == XPU_BOOL ||
      emit_fixed_stride(e, inst->access, last) != (int64_t)xpu_scalars[inst->access->kind].size)
    return false;
  for (int k = 0; k < last; k++)
    if (emit_motion_in(e, loop, inst->args.at[k]) != IR_FIXED) return false;
  return emit_motion_in(e, loop, inst->args.at[last]) == IR_WITH_COUNTER &&
         emit_facts_of(e, loop)->counter->args.at[3] == ir_int(e->kernel, 1);
}

bool emit_has_tiles(emitter *e, const ir_inst *loop) {
  XPU_EACH_INST (inst, loop->body)
    if (emit_is_tiled(e, inst)) return true;
  return false;
}

const char *emit_tile_load(emitter *e, const ir_inst *inst, const emit_place *at) {
  const char *tile = EMIT_FORMAT(e, "tile_%d" PART, inst->id), *kind = xpu_scalars[at->kind].name;
  if (!e->tiled_kinds) xpu_text_printf(&e->source, "%s", prelude);
  ir_type type = emit_natural_type(at->kind);
  if (!(e->tiled_kinds >> at->kind & 1))
    xpu_text_printf(&e->source, "XPU_TILES(%s, %s, %s)\n", kind, emit_kind_type(at->kind),
                    emit_suffix(type, false));
  e->tiled_kinds |= 1U << at->kind;
  emit_declare(e, emit_type(type, true), EMIT_FORMAT(e, "%s[XPU_LANES]", tile));
  const char *expanse =
      emit_add_input(e, "xpu_expanse", emit_array_input(e, inst->access->array, "expanse"),
                     EMIT_FORMAT(e, "xpu_expanse_of(%s, %zu)", emit_descriptor(e, inst->access),
                                 e->kernel->arrays.at[inst->access->array].element->size));
  emit_line(
      e, "if (column == 0) xpu_load_tile_%s(%s, " LIVE ", %s + " PART_NUMBER " * XPU_LANES * (%s), %s, %s);",
      kind, tile, at->base, at->stride, at->stride, expanse);
  return EMIT_FORMAT(e, "%s[column]", tile);
}
