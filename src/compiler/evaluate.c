/* The meaning of each pure operation: what it yields for given operands, as Lua would compute it. */
#include "compiler/ir.h"

#include <math.h>

#include "prelude/accurate.h"
#include "prelude/accurate_erf.h"
#include "prelude/accurate_gamma.h"

static int64_t evaluate_integer(ir_op op, int64_t a, int64_t b) {
  uint64_t x = (uint64_t)a, y = (uint64_t)b;
  bool traps = b == 0 || b == -1;
  int64_t remainder = traps ? 0 : a % b;
  bool rounded_up = remainder != 0 && (remainder ^ b) < 0;
  switch (op) {
  case IR_ADD: return (int64_t)(x + y);
  case IR_SUB: return (int64_t)(x - y);
  case IR_MUL:
  case IR_MUL32: return (int64_t)(x * y);
  case IR_IDIV: return traps ? (int64_t)(0 - x) : a / b - rounded_up;
  case IR_MOD: return rounded_up ? remainder + b : remainder;
  case IR_REM: return remainder;
  case IR_NEG: return (int64_t)(0 - x);
  case IR_ABS: return a < 0 ? (int64_t)(0 - x) : a;
  case IR_MIN: return b < a ? b : a;
  case IR_MAX: return a < b ? b : a;
  case IR_AND: return a & b;
  case IR_OR: return a | b;
  case IR_XOR: return a ^ b;
  case IR_SHL: return (int64_t)(x << (y & 63));
  case IR_SHR: return (int64_t)(x >> (y & 63));
  case IR_EQ: return a == b;
  case IR_LT: return a < b;
  case IR_LE: return a <= b;
  default: return ~a;
  }
}

double ir_evaluate_math(ir_math function, const xpu_slot *x) {
  if (function == IR_MATH_tgamma) return xpu_accurate_tgamma(x[0].f);
  if (function == IR_MATH_lgamma) return xpu_accurate_lgamma(x[0].f);
  if (function == IR_MATH_erfc) return xpu_accurate_erfc(x[0].f);
#define OPERANDS_1 x[0].f
#define OPERANDS_2 x[0].f, x[1].f
#define OPERANDS_3 x[0].f, x[1].f, x[2].f
  switch (function) {
#define X(name, operands)                                                                                    \
  case IR_MATH_##name: return name(OPERANDS_##operands);
    IR_MATH_FUNCTIONS(X)
#undef X
  default: return NAN;
  }
}

static double evaluate_float(ir_op op, double a, double b) {
  switch (op) {
  case IR_ADD: return a + b;
  case IR_SUB: return a - b;
  case IR_MUL: return a * b;
  case IR_DIV: return a / b;
  case IR_MOD: a = fmod(a, b); return (a > 0 ? b < 0 : (a < 0 && b > 0)) ? a + b : a;
  case IR_REM: return fmod(a, b);
  case IR_NEG: return -a;
  case IR_ABS: return fabs(a);
  case IR_MIN: return b < a ? b : a;
  case IR_MAX: return a < b ? b : a;
  case IR_SQRT: return sqrt(a);
  case IR_FLOOR: return floor(a);
  case IR_CEIL: return ceil(a);
  case IR_ROUND_F32: return (float)a;
  default: return a;
  }
}

xpu_slot ir_evaluate(const ir_inst *inst, const xpu_slot *operands) {
  xpu_slot a = operands[0], b = operands[inst->args.count > 1];
  ir_type from = inst->args.at[0]->type;
  if (inst->op == IR_SELECT) return operands[a.i ? 1 : 2];
  if (inst->op == IR_NOT && from == IR_BOOL) return (xpu_slot){.i = !a.i};
  if (inst->op == IR_TO_INT)
    return (xpu_slot){.i = a.f >= -0x1p63 && a.f < 0x1p63 ? (int64_t)a.f : INT64_MIN};
  if (inst->op == IR_TO_FLOAT && from == IR_INT)
    return (xpu_slot){.f = inst->type == IR_F32 ? (float)a.i : (double)a.i};
  if (!ir_is_float(from)) return (xpu_slot){.i = evaluate_integer(inst->op, a.i, b.i)};
  if (inst->type == IR_BOOL)
    return (xpu_slot){.i = inst->op == IR_EQ ? a.f == b.f : inst->op == IR_LT ? a.f < b.f : a.f <= b.f};
  double result = inst->op == IR_MATH ? ir_evaluate_math((ir_math)inst->integer, operands)
                                      : evaluate_float(inst->op, a.f, b.f);
  return (xpu_slot){.f = inst->type == IR_F32 ? (float)result : result};
}
