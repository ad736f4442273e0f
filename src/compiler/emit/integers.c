/* AVX2 cannot multiply, divide or convert 64-bit integers, nor shift them with their sign. Each takes a
 * sequence of instructions, which is shorter where the operands are known to be small. */
#include "compiler/emit/emitter.h"

/* The preludes' "small" integers. */
static const int64_t SMALL = (int64_t)1 << 47;

static bool is_within(const ir_inst *inst, int64_t least, int64_t greatest) {
  const ir_bounds bounds = ir_bounds_of(inst);
  return least <= bounds.least && bounds.greatest <= greatest;
}

static bool is_small(const ir_inst *inst) { return is_within(inst, -SMALL, SMALL); }

/* Two shifts and an addition at most. */
static bool is_simple_factor(const ir_inst *factor) {
  const uint64_t size = factor->integer < 0 ? -(uint64_t)factor->integer : (uint64_t)factor->integer;
  return factor->op == IR_CONST && (__builtin_popcountll(size) <= 2 || __builtin_popcountll(size + 1) == 1);
}

static const char *product(emitter *e, const ir_inst *a, const ir_inst *b) {
  if (is_within(a, INT32_MIN, INT32_MAX) && is_within(b, INT32_MIN, INT32_MAX))
    return "xpu_mul_signed32_vi($0, $1)";
  if (is_simple_factor(b)) return NULL;
  return EMIT_FORMAT(e, "xpu_mul_vi($0, %d, $1, %d)", is_within(a, 0, UINT32_MAX),
                     is_within(b, 0, UINT32_MAX));
}

static const char *division(emitter *e, const ir_inst *inst) {
  const ir_inst *a = inst->args.at[0], *b = inst->args.at[1];
  if (b->op != IR_CONST || b->integer <= 0) return NULL;
  if (b->integer & (b->integer - 1))
    return !is_small(a) || !is_small(b) ? NULL
           : inst->op == IR_IDIV        ? "xpu_small_idiv_vi($0, $1)"
                                        : "xpu_small_mod_vi($0, $1)";
  if (inst->op == IR_MOD || !is_within(a, 0, INT64_MAX)) return NULL;
  return EMIT_FORMAT(e, "(xpu_vi)((xpu_vu)$0 >> %d)", __builtin_ctzll((uint64_t)b->integer));
}

static bool compares(const ir_inst *inst, ir_op op, int side, double limit) {
  return inst->op == op && inst->args.at[side]->op == IR_CONST && inst->args.at[side]->type == IR_F64 &&
         inst->args.at[side]->number == limit;
}

/* The test that comes before a conversion, which then asks the same of its operand. */
static const char *test_of_fit(emitter *e, const ir_inst *low, const ir_inst *high) {
  if (!compares(low, IR_LE, 0, -0x1p63) || !compares(high, IR_LT, 1, 0x1p63) ||
      low->args.at[1] != high->args.at[0])
    return NULL;
  return EMIT_FORMAT(e, "(xpu_is_small_vd(%s) ? XPU_ALL : $0 & $1)", emit_vector(e, low->args.at[1]));
}

const char *emit_narrow_spelling(emitter *e, const ir_inst *inst) {
  if (e->target->dialect != XPU_DIALECT_C || e->target->simd != XPU_SIMD_AVX2) return NULL;
  ir_inst *const *args = inst->args.at;
  switch (inst->op) {
  case IR_MUL: return inst->type == IR_INT ? product(e, args[0], args[1]) : NULL;
  case IR_IDIV:
  case IR_MOD: return inst->type == IR_INT ? division(e, inst) : NULL;
  case IR_TO_FLOAT:
    return args[0]->type == IR_INT && is_small(args[0]) ? "xpu_$t_of_vd(xpu_vd_of_small($0))" : NULL;
  case IR_TO_INT:
    return args[0]->type == IR_F64 && (args[0]->op == IR_FLOOR || args[0]->op == IR_CEIL)
               ? "xpu_vi_of_whole($0)"
               : NULL;
  case IR_AND: {
    const char *test = test_of_fit(e, args[0], args[1]);
    return test ? test : test_of_fit(e, args[1], args[0]);
  }
  default: return NULL;
  }
}

static bool may_be_large(const ir_inst *inst, int depth) {
  if (is_small(inst) || !ir_is(inst, IR_PURE)) return false;
  if (inst->op == IR_MUL || inst->op == IR_MUL32 || inst->op == IR_SHL || inst->op == IR_SHR ||
      inst->op == IR_XOR)
    return true;
  for (int k = 0; depth && k < inst->args.count; k++)
    if (inst->args.at[k]->type == IR_INT && may_be_large(inst->args.at[k], depth - 1)) return true;
  return false;
}

bool emit_may_be_large(const ir_inst *inst) { return may_be_large(inst, 2); }
