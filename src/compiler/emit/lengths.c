/* Says which numbers of a launch bound the passes of its loops, if any do. The back end can then tell a short
 * launch from a long one before it starts. */
#include "compiler/emit/emitter.h"

#include <stdlib.h>

enum { DEEPEST_SUM = 6, LARGEST_CONSTANT = 1 << 20 };

typedef struct bounder {
  emitter *e;
  xpu_lengths lengths;
  bool known;
} bounder;

static void add_word(bounder *b, int64_t offset) {
  xpu_lengths *lengths = &b->lengths;
  for (int k = 0; k < lengths->count; k++)
    if (lengths->offsets[k] == offset) return;
  b->known &= lengths->count < XPU_COUNT(lengths->offsets);
  if (b->known) lengths->offsets[lengths->count++] = offset;
}

/* `0 < count ? count : the largest integer`, as in passes/spread.c. Only huge operands make it wrap round. */
static bool is_saturated_count(ir_kernel *kernel, const ir_inst *inst) {
  const ir_inst *test = inst->op == IR_SELECT ? inst->args.at[0] : NULL;
  return test && test->op == IR_LT && test->args.at[0] == ir_int(kernel, 0) &&
         test->args.at[1] == inst->args.at[1] && inst->args.at[2] == ir_int(kernel, INT64_MAX);
}

static void add_value(bounder *b, const ir_inst *inst, int depth) {
  ir_inst *const *args = inst->args.at;
  bool sums = inst->op == IR_ADD || inst->op == IR_SUB || inst->op == IR_MIN || inst->op == IR_MAX;
  if (inst->op == IR_CONST) {
    b->known &= inst->integer > -LARGEST_CONSTANT && inst->integer < LARGEST_CONSTANT;
    if (b->known && llabs(inst->integer) > b->lengths.least) b->lengths.least = llabs(inst->integer);
  } else if (inst->op == IR_PARAM && inst->kind == XPU_I64) {
    add_word(b, inst->integer);
  } else if (inst->op == IR_INDEX && b->e->kernel->loop.unit_step[inst->integer]) {
    add_word(b, inst->integer * (int64_t)sizeof(xpu_axis) + (int64_t)offsetof(xpu_axis, first));
    add_word(b, inst->integer * (int64_t)sizeof(xpu_axis) + (int64_t)offsetof(xpu_axis, count));
  } else if (depth && (sums || inst->op == IR_INDUCTION || inst->op == IR_SELECT)) {
    /* The operands of a sum, the ends of a counter, or the two choices. */
    add_value(b, args[sums ? 0 : 1], depth - 1);
    add_value(b, args[sums ? 1 : 2], depth - 1);
  } else {
    b->known = false;
  }
}

/* What `end` adds to an index, if it is such a sum or is kept within one by `clamp`; else NULL. */
static const ir_inst *distance_from(ir_kernel *kernel, const ir_inst *index, const ir_inst *end,
                                    ir_op clamp) {
  if (end == index) return ir_int(kernel, 0);
  ir_inst *const *args = end->args.at;
  if (end->op == clamp) {
    const ir_inst *distance = distance_from(kernel, index, args[0], IR_OP_COUNT);
    return distance ? distance : distance_from(kernel, index, args[1], IR_OP_COUNT);
  }
  return (end->op == IR_ADD || end->op == IR_SUB) && args[0] == index ? args[1] : NULL;
}

/* A window round an index is only as long as it reaches, wherever it is. */
static void add_counter(bounder *b, const ir_inst *counter) {
  ir_kernel *kernel = b->e->kernel;
  for (int axis = 0; axis < kernel->loop.rank && counter->args.at[3] == ir_int(kernel, 1); axis++) {
    const ir_inst *index = ir_floating(kernel, IR_INDEX, IR_INT, axis, 0);
    const ir_inst *before = distance_from(kernel, index, counter->args.at[1], IR_MAX),
                  *after = distance_from(kernel, index, counter->args.at[2], IR_MIN);
    if (!before || !after) continue;
    add_value(b, before, DEEPEST_SUM);
    add_value(b, after, DEEPEST_SUM);
    return;
  }
  add_value(b, counter, DEEPEST_SUM);
}

static void add_region(bounder *b, ir_region region, int depth) {
  XPU_EACH_INST (inst, region) {
    int axes = 0;
    if (inst->op == IR_LOOP && !emit_facts_of(b->e, inst)->passes) {
      const ir_inst *counter = emit_facts_of(b->e, inst)->counter;
      b->known &= counter && inst->integer;
      if (counter) add_counter(b, counter);
      axes = 1;
    }
    for (int k = 0; inst->op == IR_TEAM_LOOP && k < inst->loop->rank; k++, axes++) {
      const ir_inst *count = inst->args.at[3 * k + 2];
      add_value(b, is_saturated_count(b->e->kernel, count) ? count->args.at[1] : count, DEEPEST_SUM);
    }
    if (depth + axes > b->lengths.depth) b->lengths.depth = depth + axes;
    add_region(b, inst->body, depth + axes);
  }
}

void emit_bound_lengths(emitter *e) {
  bounder b = {.e = e, .known = true};
  IR_EACH_FUNCTION (function, e->kernel)
    b.known &= function == e->kernel->loop.body || !emit_function_facts_of(e, function)->can_stop;
  add_region(&b, e->kernel->loop.body->body, 0);
  if (b.known) e->program.lengths = b.lengths;
}
