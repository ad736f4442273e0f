/* Bounds an integer by looking a few operations back. The bounds hold in every launch; those that depend on
 * a launch's numbers are the prover's. */
#include "compiler/ir.h"

enum { DEPTH = 5 };

static const ir_bounds anything = {INT64_MIN, INT64_MAX};

static int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
static int64_t greater(int64_t a, int64_t b) { return a < b ? b : a; }

ir_bounds ir_either_bounds(ir_bounds a, ir_bounds b) {
  return (ir_bounds){lesser(a.least, b.least), greater(a.greatest, b.greatest)};
}

ir_bounds ir_bounds_of_kind(xpu_kind kind) {
  return (ir_bounds){xpu_scalars[kind].least, xpu_scalars[kind].greatest};
}

/* A sum, difference or product is extreme at a corner, unless one of those wraps round. */
static ir_bounds of_corners(ir_op op, ir_bounds a, ir_bounds b) {
  ir_bounds all = {INT64_MAX, INT64_MIN};
  for (int corner = 0; corner < 4; corner++) {
    int64_t x = corner & 1 ? a.least : a.greatest, y = corner & 2 ? b.least : b.greatest, z;
    if (op == IR_ADD   ? __builtin_add_overflow(x, y, &z)
        : op == IR_SUB ? __builtin_sub_overflow(x, y, &z)
                       : __builtin_mul_overflow(x, y, &z))
      return anything;
    all = ir_either_bounds(all, (ir_bounds){z, z});
  }
  return all;
}

ir_bounds ir_bounds_of_binary(ir_op op, ir_bounds a, ir_bounds b) {
  bool natural = a.least >= 0 && b.least >= 0;
  switch (op) {
  case IR_ADD:
  case IR_SUB:
  case IR_MUL:
  case IR_MUL32: return of_corners(op, a, b);
  case IR_MIN: return (ir_bounds){lesser(a.least, b.least), lesser(a.greatest, b.greatest)};
  case IR_MAX: return (ir_bounds){greater(a.least, b.least), greater(a.greatest, b.greatest)};
  case IR_MOD: return b.least > 0 ? (ir_bounds){0, b.greatest - 1} : anything;
  case IR_IDIV:
    return natural && b.least > 0 ? (ir_bounds){a.least / b.greatest, a.greatest / b.least} : anything;
  case IR_AND:
    if (a.least < 0 && b.least < 0) return anything;
    return (ir_bounds){0, lesser(a.least < 0 ? INT64_MAX : a.greatest, b.least < 0 ? INT64_MAX : b.greatest)};
  case IR_OR:
  case IR_XOR:
    if (!natural) return anything;
    return (ir_bounds){0, (int64_t)(UINT64_MAX >> __builtin_clzll((uint64_t)(a.greatest | b.greatest | 1)))};
  case IR_SHR:
    if (b.least < 1 || b.greatest > 63) return anything;
    return (ir_bounds){0, (int64_t)((a.least < 0 ? UINT64_MAX : (uint64_t)a.greatest) >> b.least)};
  case IR_SHL:
    if (b.least < 0 || b.greatest > 62) return anything;
    return of_corners(IR_MUL, a, (ir_bounds){INT64_C(1) << b.least, INT64_C(1) << b.greatest});
  default: return anything;
  }
}

static ir_bounds bounds_of(const ir_inst *inst, int depth) {
  if (inst->op == IR_CONST) return (ir_bounds){inst->integer, inst->integer};
  if (inst->op == IR_LOAD) return ir_bounds_of_kind(inst->access->kind);
  if (inst->op == IR_PARAM || inst->op == IR_BLOCK_LOAD) return ir_bounds_of_kind(inst->kind);
  if (depth == 0) return anything;
  ir_inst *const *args = inst->args.at;
  if (inst->op == IR_SELECT || inst->op == IR_INDUCTION)
    return ir_either_bounds(bounds_of(args[1], depth - 1), bounds_of(args[2], depth - 1));
  if (!ir_is(inst, IR_PURE) || inst->args.count != 2) return anything;
  return ir_bounds_of_binary(inst->op, bounds_of(args[0], depth - 1), bounds_of(args[1], depth - 1));
}

ir_bounds ir_bounds_of(const ir_inst *inst) { return bounds_of(inst, DEPTH); }
