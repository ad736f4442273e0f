/* The meaning of each pure operation, and the identities that spare making one. All are exact to the bit. */
#include "compiler/ir.h"

#include <math.h>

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

static double evaluate_math(ir_math function, const xpu_slot *x) {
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
  double result = inst->op == IR_MATH ? evaluate_math((ir_math)inst->integer, operands)
                                      : evaluate_float(inst->op, a.f, b.f);
  return (xpu_slot){.f = inst->type == IR_F32 ? (float)result : result};
}

static ir_inst *constant(ir_kernel *kernel, ir_type type, xpu_slot value) {
  return ir_is_float(type) ? ir_float(kernel, type, value.f)
                           : ir_floating(kernel, IR_CONST, type, value.i, 0);
}

static bool is_const(const ir_inst *inst) { return inst->op == IR_CONST; }

/* Whether an integer is surely in 0..2^32-1. */
static bool fits_32_bits(const ir_inst *inst, int depth) {
  ir_inst *const *args = inst->args.at;
  if (is_const(inst)) return inst->integer >> 32 == 0;
  if (inst->op == IR_SHR) return is_const(args[1]) && (args[1]->integer & 32);
  if (depth == 0) return false;
  if (inst->op == IR_AND) return fits_32_bits(args[1], depth - 1) || fits_32_bits(args[0], depth - 1);
  if (inst->op == IR_OR || inst->op == IR_XOR)
    return fits_32_bits(args[0], depth - 1) && fits_32_bits(args[1], depth - 1);
  return false;
}

static ir_inst *simplify_integer(ir_builder *b, ir_op op, ir_inst *x, ir_inst *y) {
  ir_kernel *kernel = b->kernel;
  if (x == y && (op == IR_EQ || op == IR_LE || op == IR_LT)) return ir_bool(kernel, op != IR_LT);
  if (x == y && (op == IR_AND || op == IR_OR || op == IR_MIN || op == IR_MAX)) return x;
  if (is_const(y)) {
    int64_t k = y->integer, all = x->type == IR_BOOL ? 1 : -1;
    bool power_of_two = k > 0 && (k & (k - 1)) == 0;
    if (k == 0 && (op == IR_ADD || op == IR_OR || op == IR_XOR || op == IR_SHL || op == IR_SHR)) return x;
    if ((k == 0 && (op == IR_MUL || op == IR_AND)) || (k == all && op == IR_OR)) return y;
    if ((k == 1 && (op == IR_MUL || op == IR_IDIV)) || (k == all && op == IR_AND)) return x;
    if (op == IR_SUB) return ir_binary(b, IR_ADD, x, ir_unary(b, IR_NEG, y));
    if (op == IR_MOD && power_of_two) return ir_binary(b, IR_AND, x, ir_int(kernel, k - 1));
    if (op == IR_ADD && x->op == IR_ADD && is_const(x->args.at[1]))
      return ir_binary(b, IR_ADD, x->args.at[0], ir_binary(b, IR_ADD, x->args.at[1], y));
    if (op == IR_EQ && x->type == IR_BOOL) return k ? x : ir_unary(b, IR_NOT, x);
    if (op == IR_EQ && x->op == IR_SELECT && is_const(x->args.at[1]) && is_const(x->args.at[2]))
      return ir_select(b, x->args.at[0], ir_bool(kernel, x->args.at[1] == y),
                       ir_bool(kernel, x->args.at[2] == y));
  }
  if (op == IR_MUL && fits_32_bits(x, 3) && fits_32_bits(y, 3)) return ir_binary(b, IR_MUL32, x, y);
  return NULL;
}

static ir_inst *simplify_float(ir_builder *b, ir_op op, ir_inst *x, ir_inst *y) {
  if (!is_const(y)) return NULL;
  if (y->number == 1 && (op == IR_MUL || op == IR_DIV)) return x;
  int exponent;
  /* The reciprocal of a power of two is exact, within the range of singles too. */
  if (op == IR_DIV && fabs(frexp(y->number, &exponent)) == 0.5 && exponent > -120 && exponent < 120)
    return ir_binary(b, IR_MUL, x, ir_float(b->kernel, y->type, 1 / y->number));
  return NULL;
}

static ir_inst *simplify_select(ir_builder *b, ir_inst *condition, ir_inst *yes, ir_inst *no) {
  if (is_const(condition)) return condition->integer ? yes : no;
  if (yes == no || no->op == IR_UNDEF) return yes;
  if (yes->op == IR_UNDEF) return no;
  if (condition->op == IR_NOT) return ir_select(b, condition->args.at[0], no, yes);
  if (yes->type != IR_BOOL) return NULL;
  if (is_const(no))
    return no->integer ? ir_binary(b, IR_OR, ir_unary(b, IR_NOT, condition), yes)
                       : ir_binary(b, IR_AND, condition, yes);
  if (is_const(yes))
    return yes->integer ? ir_binary(b, IR_OR, condition, no)
                        : ir_binary(b, IR_AND, ir_unary(b, IR_NOT, condition), no);
  return NULL;
}

static ir_inst *simplify_unary(ir_op op, ir_type type, ir_inst *x) {
  if ((op == IR_NOT || op == IR_NEG) && x->op == op) return x->args.at[0];
  if (op == IR_TO_FLOAT && x->type == type) return x;
  if (op == IR_ROUND_F32 && (x->op == op || type == IR_F32)) return x;
  return NULL;
}

ir_inst *ir_pure(ir_builder *b, ir_op op, ir_type type, int64_t integer, int count, ir_inst *const *args) {
  ir_inst *x[3] = {args[0], args[count > 1], args[count - 1]};
  if (is_const(x[0]) && is_const(x[1]) && is_const(x[2])) {
    xpu_slot operands[3];
    for (int k = 0; k < 3; k++)
      operands[k] = ir_is_float(x[k]->type) ? (xpu_slot){.f = x[k]->number} : (xpu_slot){.i = x[k]->integer};
    ir_inst inst = {.op = op, .type = type, .integer = integer, .args = {x, count, count}};
    return constant(b->kernel, type, ir_evaluate(&inst, operands));
  }
  if (ir_ops[op].flags & IR_COMMUTES && is_const(x[0])) {
    x[0] = args[1];
    x[1] = args[0];
  }
  ir_inst *simpler = op == IR_SELECT           ? simplify_select(b, x[0], x[1], x[2])
                     : count == 1              ? simplify_unary(op, type, x[0])
                     : ir_is_float(x[0]->type) ? simplify_float(b, op, x[0], x[1])
                                               : simplify_integer(b, op, x[0], x[1]);
  if (simpler) return simpler;
  ir_inst *inst = ir_emit(b, op, type, count, x);
  inst->integer = integer;
  return inst;
}

ir_inst *ir_unary(ir_builder *b, ir_op op, ir_inst *x) {
  return ir_pure(b, op, op == IR_TO_FLOAT ? IR_F64 : op == IR_TO_INT ? IR_INT : x->type, 0, 1, &x);
}

ir_inst *ir_binary(ir_builder *b, ir_op op, ir_inst *x, ir_inst *y) {
  bool compares = op == IR_EQ || op == IR_LT || op == IR_LE;
  return ir_pure(b, op, compares ? IR_BOOL : x->type, 0, 2, (ir_inst *[]){x, y});
}

ir_inst *ir_select(ir_builder *b, ir_inst *condition, ir_inst *yes, ir_inst *no) {
  return ir_pure(b, IR_SELECT, yes->type, 0, 3, (ir_inst *[]){condition, yes, no});
}
