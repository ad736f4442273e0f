/* Lanes that each walk along a row of their own, as in the product of a matrix and a vector. Instead of an
 * element from every row in each pass, they read a square tile in every few passes, and transpose it. */
#include "compiler/emit/emitter.h"

enum { LONGEST_LOOP = 48 /* instructions */, DEEPEST_SUM = 4 };

static const char prelude[] = {
#include "prelude/lanes_tiles.h.inc"
};

static void find_long_work(void *context, ir_inst *inst) {
  *(bool *)context |= inst->op == IR_MATH || inst->op == IR_LOOP || ir_calls(inst);
}

/* Whether a loop can be written out several times over. No pass has a lane that the one before did not have.
 */
static bool is_plain(emitter *e, const ir_inst *loop) {
  const emit_facts *facts = emit_facts_of(e, loop);
  bool is_long = facts->last - facts->first > LONGEST_LOOP;
  if (!is_long) ir_walk(loop->body, find_long_work, &is_long);
  return !is_long && facts->counter && emit_facts_of(e, facts->counter)->parent == loop &&
         facts->counter->args.at[3] == ir_int(e->kernel, 1) &&
         emit_spread_of(e, facts->counter) != EMIT_VARYING &&
         !(facts->passes && facts->passes < e->plan->lanes);
}

static bool is_made_in_pass(emitter *e, const ir_inst *loop, const ir_inst *value) {
  return emit_facts_of(e, value)->loop == loop && value != emit_facts_of(e, loop)->counter;
}

/* Whether an index can be worked out at the start of a pass. */
static bool is_short_sum(emitter *e, const ir_inst *loop, const ir_inst *index, int depth) {
  if (!is_made_in_pass(e, loop, index)) return true;
  return depth && (index->op == IR_ADD || index->op == IR_SUB) &&
         is_short_sum(e, loop, index->args.at[0], depth - 1) &&
         is_short_sum(e, loop, index->args.at[1], depth - 1);
}

static void foresee(emitter *e, const ir_inst *loop, const ir_inst *index) {
  if (!is_made_in_pass(e, loop, index)) return;
  const char *operands[2];
  for (int k = 0; k < 2; k++) {
    foresee(e, loop, index->args.at[k]);
    operands[k] = emit_value_like(e, index->args.at[k], index);
  }
  emit_line(e, "%s = %s;", emit_value(e, index),
            emit_expression(e, index, operands, emit_spread_of(e, index) == EMIT_VARYING));
}

bool emit_is_tiled(emitter *e, const ir_inst *inst) {
  const ir_inst *loop = emit_facts_of(e, inst)->loop;
  if (inst->op != IR_LOAD || !loop || e->plan->lanes < 4 || e->pieces > 1 ||
      emit_pattern_of(e, inst) < EMIT_STRIDED || emit_is_nearly_contiguous(e, inst))
    return false;
  const ir_array *array = &e->kernel->arrays.at[inst->access->array];
  int last = ir_index_count(inst) - 1;
  if (!array->exclusive || array->written || array->shared || !is_plain(e, loop) ||
      inst->access->kind == XPU_BOOL ||
      emit_fixed_stride(e, inst->access, last) != (int64_t)xpu_scalars[inst->access->kind].size)
    return false;
  for (int k = 0; k <= last; k++)
    if (emit_motion_in(e, loop, inst->args.at[k]) != (k < last ? IR_FIXED : IR_WITH_COUNTER) ||
        !is_short_sum(e, loop, inst->args.at[k], DEEPEST_SUM))
      return false;
  return true;
}

typedef struct search {
  emitter *e;
  const ir_inst *loop;
  bool found;
} search;

static void find_tile(void *context, ir_inst *inst) {
  search *s = context;
  s->found |= emit_facts_of(s->e, inst)->loop == s->loop && emit_is_tiled(s->e, inst);
}

bool emit_has_tiles(emitter *e, const ir_inst *loop) {
  search s = {e, loop, false};
  if (e->in_lanes && is_plain(e, loop)) ir_walk(loop->body, find_tile, &s);
  return s.found;
}

/* Each column has labels of its own, which clang wants defined even if they go unused. */
static void declare_label(emitter *e, const ir_inst *construct) {
  emit_line(e, "__label__ end_%d;", construct->id);
  emit_facts_of(e, construct)->label_used_in = e->serial;
}

static void declare_inner_label(void *context, ir_inst *inst) {
  if (inst->op == IR_BLOCK || (inst->op == IR_IF && inst->body.first->op != IR_JUMP))
    declare_label(context, inst);
}

void emit_open_tiled_loop(emitter *e, const ir_inst *loop) {
  emit_line(e, "for (;;) XPU_EACH_COLUMN({");
  declare_label(e, loop);
  ir_walk(loop->body, declare_inner_label, e);
}

/* It stays within the array, so it may come before the checks and branches that guard the load. */
static void read_tile(void *context, ir_inst *inst) {
  emitter *e = context;
  if (!emit_is_tiled(e, inst)) return;
  for (int k = 0; k < inst->args.count; k++) foresee(e, emit_facts_of(e, inst)->loop, inst->args.at[k]);
  const emit_place at = emit_array_place(e, inst);
  const char *tile = EMIT_FORMAT(e, "tile_%d" PART, inst->id), *kind = xpu_scalars[at.kind].name;
  if (!e->tiled_kinds) xpu_text_printf(&e->source, "%s", prelude);
  ir_type type = emit_natural_type(at.kind);
  if (!(e->tiled_kinds >> at.kind & 1))
    xpu_text_printf(&e->source, "XPU_TILES(%s, %s, %s)\n", kind, emit_kind_type(at.kind),
                    emit_suffix(type, false));
  e->tiled_kinds |= 1U << at.kind;
  emit_declare(e, emit_type(type, true), EMIT_FORMAT(e, "%s[XPU_LANES]", tile));
  const char *expanse =
      emit_add_input(e, "xpu_expanse", emit_array_input(e, inst->access->array, "expanse"),
                     EMIT_FORMAT(e, "xpu_expanse_of(%s, %zu)", emit_descriptor(e, inst->access),
                                 e->kernel->arrays.at[inst->access->array].element->size));
  if (at.pattern == EMIT_SCATTERED)
    emit_line(e, "if (column == 0) xpu_gather_tile_%s(%s, " LIVE ", %s, %s, %s);", kind, tile, at.base,
              at.offsets, expanse);
  else
    emit_line(e,
              "if (column == 0) xpu_load_tile_%s(%s, " LIVE ", %s + " PART_NUMBER
              " * XPU_LANES * (%s), %s, %s, %s);",
              kind, tile, at.base, at.stride, at.stride, expanse, emit_is_far(e, inst->access));
}

void emit_read_tiles(emitter *e, const ir_inst *counter) {
  const ir_inst *loop = emit_facts_of(e, counter)->loop;
  if (loop && emit_facts_of(e, loop)->counter == counter && emit_has_tiles(e, loop))
    ir_walk(loop->body, read_tile, e);
}

const char *emit_tile_column(emitter *e, const ir_inst *load) {
  return EMIT_FORMAT(e, "tile_%d" PART "[column]", load->id);
}
