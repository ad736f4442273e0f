/* Lua's `math` library and `xpu.math` in kernels. */
#include "compiler/front/builtins.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/report.h"

#include <math.h>

static values one(evaluator *e, ir_inst *result) { return PE_VALUES(e, pe_scalar(result)); }

static ir_inst *float_argument(evaluator *e, const pe_builtin *self, values arguments, int k) {
  return pe_to_float(e, pe_number_argument(e, self, arguments, k));
}

/* The function of libm that `variant` names. */
static values run_libm(evaluator *e, const pe_builtin *self, values arguments) {
  ir_inst *x[3];
  int count = ir_math_functions[self->variant].operands;
  for (int k = 0; k < count; k++) x[k] = float_argument(e, self, arguments, k);
  return one(e, ir_pure(&e->now.b, IR_MATH, IR_F64, self->variant, count, x));
}

static values run_sqrt(evaluator *e, const pe_builtin *self, values arguments) {
  return one(e, pe_op1(e, IR_SQRT, float_argument(e, self, arguments, 0)));
}

static values run_abs(evaluator *e, const pe_builtin *self, values arguments) {
  return one(e, pe_op1(e, IR_ABS, pe_number_argument(e, self, arguments, 0)));
}

static values run_angle(evaluator *e, const pe_builtin *self, values arguments) {
  return one(e, pe_op(e, IR_MUL, float_argument(e, self, arguments, 0),
                      pe_float(e, self->variant ? 180.0 / M_PI : M_PI / 180.0)));
}

static values run_atan(evaluator *e, const pe_builtin *self, values arguments) {
  ir_inst *y = float_argument(e, self, arguments, 0);
  if (pe_at(arguments, 1).kind == V_NIL) return one(e, pe_math(e, IR_MATH_atan, y, NULL));
  return one(e, pe_math(e, IR_MATH_atan2, y, float_argument(e, self, arguments, 1)));
}

static values run_log(evaluator *e, const pe_builtin *self, values arguments) {
  ir_inst *x = float_argument(e, self, arguments, 0), *result = pe_math(e, IR_MATH_log, x, NULL);
  if (pe_at(arguments, 1).kind == V_NIL) return one(e, result);
  ir_inst *base = float_argument(e, self, arguments, 1);
  result = pe_op(e, IR_DIV, result, pe_math(e, IR_MATH_log, base, NULL));
  result = pe_select(e, pe_op(e, IR_EQ, base, pe_float(e, 10)), pe_math(e, IR_MATH_log10, x, NULL), result);
  return one(e,
             pe_select(e, pe_op(e, IR_EQ, base, pe_float(e, 2)), pe_math(e, IR_MATH_log2, x, NULL), result));
}

static values run_round(evaluator *e, const pe_builtin *self, values arguments) {
  ir_inst *x = pe_number_argument(e, self, arguments, 0);
  if (x->type == IR_INT) return one(e, x);
  return one(e,
             pe_to_integer(
                 e, pe_op1(e, (ir_op)self->variant, x),
                 PE_FORMAT(e, "math.%s of \1 has no integer representation; `x // 1` rounds down to a float",
                           self->name.name)));
}

static values run_modf(evaluator *e, const pe_builtin *self, values arguments) {
  ir_inst *x = pe_number_argument(e, self, arguments, 0), *zero = pe_float(e, 0);
  if (x->type == IR_INT) return PE_VALUES(e, pe_scalar(x), pe_scalar(zero));
  ir_inst *whole = pe_select(e, pe_op(e, IR_LT, x, zero), pe_op1(e, IR_CEIL, x), pe_op1(e, IR_FLOOR, x));
  ir_inst *exact = pe_op(e, IR_EQ, x, whole);
  ir_inst *fraction = pe_op(e, IR_SUB, pe_select(e, exact, zero, x), pe_select(e, exact, zero, whole));
  return PE_VALUES(
      e,
      pe_scalar(pe_integer_if_it_fits(
          e, whole, "math.modf of \1 has no integer part to compute with; `x // 1` rounds down to a float")),
      pe_scalar(fraction));
}

static values run_fmod(evaluator *e, const pe_builtin *self, values arguments) {
  ir_inst *x = pe_number_argument(e, self, arguments, 0), *y = pe_number_argument(e, self, arguments, 1);
  if (x->type != IR_INT || y->type != IR_INT)
    return one(e, pe_op(e, IR_REM, pe_to_float(e, x), pe_to_float(e, y)));
  pe_check(e, pe_op1(e, IR_NOT, pe_op(e, IR_EQ, y, pe_int(e, 0))), "bad argument #2 to 'fmod' (zero)", NULL);
  return one(e, pe_op(e, IR_REM, x, y));
}

/* Lua only compares, so anything with an order will do. */
static value extreme(evaluator *e, ir_op op, value best, value x) {
  PE_DISTRIBUTE(e, x, extreme(e, op, best, x));
  if (pe_is_absent(x)) return best;
  bool numbers = best.kind == V_NUMBER && x.kind == V_NUMBER;
  if (numbers && best.inst->type == x.inst->type) return pe_scalar(pe_op(e, op, best.inst, x.inst));
  ir_inst *better =
      pe_is_true(e, op == IR_MIN ? pe_order(e, EVENT_LT, x, best) : pe_order(e, EVENT_LT, best, x));
  if (!numbers || pe_is_constant(better)) return pe_choose(e, better, x, best);
  ir_inst *kept = pe_widen(e, best.inst, pe_op1(e, IR_NOT, better));
  return pe_scalar(pe_op(e, op, kept, pe_widen(e, x.inst, better)));
}

static values run_extreme(evaluator *e, const pe_builtin *self, values arguments) {
  if (pe_at(arguments, 0).kind == V_NIL) pe_number_argument(e, self, arguments, 0);
  value best = pe_at(arguments, 0);
  for (int k = 1; k < arguments.count; k++) best = extreme(e, (ir_op)self->variant, best, arguments.at[k]);
  return PE_VALUES(e, best);
}

static values run_ult(evaluator *e, const pe_builtin *self, values arguments) {
  ir_inst *a = pe_integer_argument(e, self, arguments, 0);
  return one(e, pe_unsigned_less(e, a, pe_integer_argument(e, self, arguments, 1)));
}

static value classify(evaluator *e, value v, bool convert) {
  PE_DISTRIBUTE(e, v, classify(e, v, convert));
  if (pe_is_string(v) && convert)
    pe_refuse(e, "a kernel cannot read numbers from strings; do that before the launch");
  if (v.kind != V_NUMBER) return pe_nil;
  ir_inst *fits = pe_fact_of(e, v.inst)->fits;
  if (fits && !convert) return pe_choose(e, fits, pe_name(e, "integer"), pe_name(e, "float"));
  if (fits) v.inst = pe_to_float(e, v.inst);
  if (!convert) return pe_name(e, pe_is_integer(v) ? "integer" : "float");
  return pe_is_integer(v)
             ? v
             : pe_choose(e, pe_is_whole(e, v.inst), pe_scalar(pe_op1(e, IR_TO_INT, v.inst)), pe_nil);
}

static values run_classify(evaluator *e, const pe_builtin *self, values arguments) {
  if (arguments.count == 0) pe_fault(e, "bad argument #1 to '%s' (value expected)", self->name.name);
  return PE_VALUES(e, classify(e, pe_at(arguments, 0), self->variant));
}

#define LIBM(library, name)                                                                                  \
  { {library, #name}, run_libm, IR_MATH_##name }

const pe_builtin pe_math_builtins[] = {
    {{"math", "abs"}, run_abs, 0},
    {{"math", "atan"}, run_atan, 0},
    {{"math", "ceil"}, run_round, IR_CEIL},
    {{"math", "deg"}, run_angle, true},
    {{"math", "floor"}, run_round, IR_FLOOR},
    {{"math", "fmod"}, run_fmod, 0},
    {{"math", "log"}, run_log, 0},
    {{"math", "max"}, run_extreme, IR_MAX},
    {{"math", "min"}, run_extreme, IR_MIN},
    {{"math", "modf"}, run_modf, 0},
    {{"math", "rad"}, run_angle, false},
    {{"math", "random"}, pe_run_in_lua, 0},
    {{"math", "sqrt"}, run_sqrt, 0},
    {{"math", "tointeger"}, run_classify, true},
    {{"math", "type"}, run_classify, false},
    {{"math", "ult"}, run_ult, 0},
    LIBM("math", acos),
    LIBM("math", asin),
    LIBM("math", cos),
    LIBM("math", cosh),
    LIBM("math", exp),
    LIBM("math", log10),
    LIBM("math", pow),
    LIBM("math", sin),
    LIBM("math", sinh),
    LIBM("math", tan),
    LIBM("math", tanh),
    {{"xpu.math", "gamma"}, run_libm, IR_MATH_tgamma},
    LIBM("xpu.math", acosh),
    LIBM("xpu.math", asinh),
    LIBM("xpu.math", atanh),
    LIBM("xpu.math", cbrt),
    LIBM("xpu.math", copysign),
    LIBM("xpu.math", cosh),
    LIBM("xpu.math", erf),
    LIBM("xpu.math", erfc),
    LIBM("xpu.math", exp2),
    LIBM("xpu.math", expm1),
    LIBM("xpu.math", fma),
    LIBM("xpu.math", hypot),
    LIBM("xpu.math", lgamma),
    LIBM("xpu.math", log10),
    LIBM("xpu.math", log1p),
    LIBM("xpu.math", log2),
    LIBM("xpu.math", sinh),
    LIBM("xpu.math", tanh),
    {{NULL, NULL}, NULL, 0},
};
