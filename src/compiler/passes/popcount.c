/* Lua has no function that counts bits, so programs clear them one at a time:
 *
 *   while x ~= 0 do x, count = x & (x - 1), count + 1 end
 *
 * Such a loop, also with `x > 0`, starts instead from the values that it would end with. */
#include "compiler/passes/steps.h"

typedef struct finder {
  ir_kernel *kernel;
  const ir_inst *loop;
  int repeats;
  bool changed;
} finder;

static bool adds(ir_kernel *kernel, const ir_inst *sum, const ir_inst *x, int64_t amount) {
  return sum->op == IR_ADD && sum->args.at[0] == x && sum->args.at[1] == ir_int(kernel, amount);
}

static bool clears_lowest_bit(ir_kernel *kernel, const ir_inst *next, const ir_inst *x) {
  if (next->op != IR_AND) return false;
  int own = next->args.at[1] == x;
  return next->args.at[own] == x && adds(kernel, next->args.at[1 - own], x, -1);
}

static void count_repeats(void *context, ir_inst *inst) {
  finder *f = context;
  f->repeats += inst->op == IR_JUMP && inst->target == f->loop;
}

/* The loop's only branch, if it does nothing else and that ends it. */
static ir_inst *lone_exit(finder *f, const ir_inst *loop) {
  ir_inst *exit = NULL;
  XPU_EACH_INST (inst, loop->body) {
    if (ir_is(inst, IR_PURE) || inst == loop->body.last) continue;
    if (exit || inst->op != IR_IF) return NULL;
    exit = inst;
  }
  f->loop = loop, f->repeats = 0;
  ir_walk(loop->body, count_repeats, f);
  return f->repeats == 1 && loop->body.last->op == IR_JUMP && loop->body.last->target == loop ? exit : NULL;
}

static ir_inst *bits_of(ir_builder *b, ir_inst *x, int shift, int64_t mask) {
  return ir_binary(b, IR_AND, ir_binary(b, IR_SHR, x, ir_int(b->kernel, shift)), ir_int(b->kernel, mask));
}

/* Adds up neighbouring bits, then pairs, then nibbles; a multiplication adds up the bytes. */
static ir_inst *count_bits(ir_builder *b, ir_inst *x) {
  x = ir_binary(b, IR_SUB, x, bits_of(b, x, 1, 0x5555555555555555));
  ir_inst *lower_pairs = bits_of(b, x, 0, 0x3333333333333333);
  x = ir_binary(b, IR_ADD, lower_pairs, bits_of(b, x, 2, 0x3333333333333333));
  x = bits_of(b, ir_binary(b, IR_ADD, x, ir_binary(b, IR_SHR, x, ir_int(b->kernel, 4))), 0,
              0x0f0f0f0f0f0f0f0f);
  return ir_binary(b, IR_SHR, ir_binary(b, IR_MUL, x, ir_int(b->kernel, 0x0101010101010101)),
                   ir_int(b->kernel, 56));
}

static void skip_to_end(void *context, ir_region *before, ir_inst *loop) {
  finder *f = context;
  ir_inst *exit = loop->phis.count == 2 ? lone_exit(f, loop) : NULL, *zero = ir_int(f->kernel, 0);
  const ir_inst *test = exit ? exit->args.at[0] : NULL;
  if (!test || (test->op != IR_EQ && test->op != IR_LE) || test->args.at[1] != zero) return;
  int bits = test->args.at[0] == loop->phis.at[1];
  ir_inst *const *phis = loop->phis.at, *const *next = loop->body.last->args.at, **first = loop->args.at;
  if (test->args.at[0] != phis[bits] || !clears_lowest_bit(f->kernel, next[bits], phis[bits]) ||
      !adds(f->kernel, next[1 - bits], phis[1 - bits], 1))
    return;
  ir_builder b = {f->kernel, before, loop->site};
  ir_inst *left = test->op == IR_LE ? ir_binary(&b, IR_MIN, first[bits], zero) : zero;
  first[1 - bits] =
      ir_binary(&b, IR_ADD, first[1 - bits], count_bits(&b, ir_binary(&b, IR_XOR, first[bits], left)));
  first[bits] = left;
  exit->args.at[0] = ir_bool(f->kernel, true);
  f->changed = true;
}

bool ir_count_bits(ir_kernel *kernel, xpu_arena *scratch) {
  (void)scratch;
  finder f = {.kernel = kernel};
  IR_EACH_FUNCTION (function, kernel) ir_visit_loops(&function->body, skip_to_end, &f);
  return f.changed;
}
