/* Lua's arithmetic and bitwise operators, with its conversions between integers and floats. */
#include "compiler/front/index.h"
#include "compiler/front/operators.h"
#include "compiler/front/paths.h"
#include "compiler/front/report.h"
#include "compiler/front/run.h"
#include "compiler/front/static.h"
#include "compiler/passes/flow.h"

#include <math.h>

ir_inst *pe_to_float(evaluator *e, ir_inst *number) {
  /* math.floor and math.ceil have checked that their result fits. */
  const ir_inst *whole = number->op == IR_TO_INT ? number->args.at[0] : NULL;
  const bool is_rounded = whole && (whole->op == IR_FLOOR || whole->op == IR_CEIL);
  if (!is_rounded && !pe_fact_of(e, number)->fits) return pe_op1(e, IR_TO_FLOAT, number);
  return pe_op(e, IR_ADD, number->args.at[0], pe_float(e, 0)); /* no integer is -0.0 */
}

ir_inst *pe_widen(evaluator *e, ir_inst *number, ir_inst *matters) {
  const int64_t exact = (int64_t)1 << 53;
  ir_inst *wide = pe_to_float(e, number);
  if (wide == number || pe_fact_of(e, number)->fits ||
      (pe_is_constant(number) && pe_op1(e, IR_TO_INT, wide) == number))
    return wide;
  pe_check_range(e, matters ? pe_select(e, matters, number, pe_int(e, 0)) : number, pe_int(e, -exact),
                 pe_int(e, exact),
                 "the integer \1 shares a variable with floats, but only those in \1..\1 convert exactly; "
                 "keep the variable to one type");
  return wide;
}

ir_inst *pe_fits_integer(evaluator *e, ir_inst *number) {
  return pe_op(e, IR_AND, pe_op(e, IR_LE, pe_float(e, -0x1p63), number),
               pe_op(e, IR_LT, number, pe_float(e, 0x1p63)));
}

ir_inst *pe_is_whole(evaluator *e, ir_inst *number) {
  if (number->type == IR_INT) return ir_bool(e->now.kernel, true);
  ir_inst *fits = pe_fits_integer(e, number);
  return number->op == IR_FLOOR || number->op == IR_CEIL
             ? fits
             : pe_op(e, IR_AND, fits, pe_op(e, IR_EQ, pe_op1(e, IR_FLOOR, number), number));
}

ir_inst *pe_to_integer(evaluator *e, ir_inst *number, const char *message) {
  if (number->type == IR_INT) return number;
  pe_check(e, pe_is_whole(e, number), message, number);
  return pe_op1(e, IR_TO_INT, number);
}

ir_inst *pe_integer_if_it_fits(evaluator *e, ir_inst *whole, const char *message) {
  ir_inst *fits = pe_fits_integer(e, whole), *integer = pe_op1(e, IR_TO_INT, whole);
  if (pe_is_constant(fits) && !fits->integer) return whole;
  if (e->now.dead || integer->op != IR_TO_INT || integer->args.at[0] != whole) return integer;
  pe_check(e, fits, message, whole);
  ir_inst *check = e->now.b.region->last;
  check->args.at[0] = ir_bool(e->now.kernel, true);
  *pe_fact_of(e, integer) = (pe_fact){.fits = fits, .check = check};
  return integer;
}

ir_inst *pe_rely_on(evaluator *e, ir_inst *x) {
  const pe_fact *fact = x && x->op == IR_TO_INT ? pe_fact_of(e, x) : NULL;
  if (fact && fact->fits) fact->check->args.at[0] = fact->fits;
  return x;
}

static void check_if_used(void *context, ir_inst *inst) {
  for (int k = 0; k < inst->args.count; k++) pe_rely_on(context, inst->args.at[k]);
}

void pe_check_used_integers(evaluator *e) {
  IR_EACH_FUNCTION (function, e->now.kernel) ir_walk(function->body, check_if_used, e);
}

ir_inst *pe_math(evaluator *e, ir_math function, ir_inst *x, ir_inst *y) {
  return ir_pure(&e->now.b, IR_MATH, IR_F64, function, y ? 2 : 1, (ir_inst *[]){x, y});
}

/* Common powers take a few operations, which stay within 3 ulp and agree with pow on zeros and infinities. */
static ir_inst *power(evaluator *e, ir_inst *x, ir_inst *y) {
  if (pe_is_constant(x) && pe_is_constant(y) && y->number != 2) return pe_math(e, IR_MATH_pow, x, y);
  if (pe_is_constant(x) && x->number == 2) return pe_math(e, IR_MATH_exp2, y, NULL);
  double exponent = pe_is_constant(y) ? y->number : NAN;
  if (exponent == 1) return x;
  if (exponent == -1 || exponent == -2)
    return power(e, pe_op(e, IR_DIV, pe_float(e, 1), x), pe_float(e, -exponent));
  if (exponent == 2 || exponent == 3) return pe_op(e, IR_MUL, power(e, x, pe_float(e, exponent - 1)), x);
  if (exponent == 4) return power(e, power(e, x, pe_float(e, 2)), pe_float(e, 2));
  if (exponent == -0.5) return pe_op(e, IR_DIV, pe_float(e, 1), power(e, x, pe_float(e, 0.5)));
  if (exponent == 1.5) return pe_op(e, IR_MUL, pe_op1(e, IR_ABS, x), power(e, x, pe_float(e, 0.5)));
  if (exponent != 0.5) return pe_math(e, IR_MATH_pow, x, y);
  ir_inst *radicand = pe_select(e, pe_op(e, IR_EQ, x, pe_float(e, -INFINITY)), pe_float(e, INFINITY), x);
  return pe_op1(e, IR_ABS, pe_op1(e, IR_SQRT, radicand));
}

/* A negative count shifts the other way, and one of 64 or more leaves nothing. */
static ir_inst *shift(evaluator *e, ir_op op, ir_inst *x, ir_inst *count) {
  ir_inst *back = pe_op1(e, IR_NEG, count), *bits = pe_int(e, 64);
  ir_inst *reversed = pe_select(e, pe_unsigned_less(e, back, bits),
                                pe_op(e, op == IR_SHL ? IR_SHR : IR_SHL, x, back), pe_int(e, 0));
  return pe_select(e, pe_unsigned_less(e, count, bits), pe_op(e, op, x, count), reversed);
}

static const struct {
  const char *metamethod;
  ir_op op;
} operators[] = {
    [EVENT_ADD] = {"__add", IR_ADD},
    [EVENT_SUB] = {"__sub", IR_SUB},
    [EVENT_MUL] = {"__mul", IR_MUL},
    [EVENT_MOD] = {"__mod", IR_MOD},
    [EVENT_POW] = {"__pow", IR_MATH},
    [EVENT_DIV] = {"__div", IR_DIV},
    [EVENT_IDIV] = {"__idiv", IR_IDIV},
    [EVENT_BAND] = {"__band", IR_AND},
    [EVENT_BOR] = {"__bor", IR_OR},
    [EVENT_BXOR] = {"__bxor", IR_XOR},
    [EVENT_SHL] = {"__shl", IR_SHL},
    [EVENT_SHR] = {"__shr", IR_SHR},
    [EVENT_UNM] = {"__unm", IR_NEG},
    [EVENT_BNOT] = {"__bnot", IR_NOT},
    [EVENT_CONCAT] = {"__concat", IR_OP_COUNT},
};

static bool is_bitwise(bc_event event) { return event >= EVENT_BAND && event != EVENT_UNM; }

static ir_inst *on_numbers(evaluator *e, bc_event event, ir_inst *x, ir_inst *y) {
  static const char not_whole[] = "number \1 has no integer representation";
  ir_op op = operators[event].op;
  if (event == EVENT_UNM) return pe_op1(e, op, x);
  if (is_bitwise(event)) {
    x = pe_to_integer(e, x, not_whole);
    if (event == EVENT_BNOT) return pe_op1(e, op, x);
    y = pe_to_integer(e, y, not_whole);
    return op == IR_SHL || op == IR_SHR ? shift(e, op, x, y) : pe_op(e, op, x, y);
  }
  if (x->type == IR_INT && y->type == IR_INT && event != EVENT_POW && event != EVENT_DIV) {
    if (op == IR_IDIV || op == IR_MOD)
      pe_check(e, pe_op1(e, IR_NOT, pe_op(e, IR_EQ, y, pe_int(e, 0))),
               op == IR_MOD ? "attempt to perform 'n%0'" : "attempt to divide by zero ('n//0')", NULL);
    return pe_op(e, op, x, y);
  }
  x = pe_to_float(e, x);
  y = pe_to_float(e, y);
  if (event == EVENT_POW) return power(e, x, y);
  return event == EVENT_IDIV ? pe_op1(e, IR_FLOOR, pe_op(e, IR_DIV, x, y)) : pe_op(e, op, x, y);
}

static value call_handler(evaluator *e, bc_event event, value handler, value a, value b) {
  PE_DISTRIBUTE(e, handler, call_handler(e, event, handler, a, b));
  if (handler.kind != V_NIL) return pe_first(e, pe_call(e, handler, PE_VALUES(e, a, b), 1));
  if (event == EVENT_CONCAT)
    return pe_fault(e, "attempt to concatenate %s",
                    pe_describe(e, a.kind == V_NUMBER || pe_is_string(a) ? b : a));
  return pe_fault(e, "attempt to perform %s on %s", is_bitwise(event) ? "bitwise operation" : "arithmetic",
                  pe_describe(e, a.kind == V_NUMBER ? b : a));
}

/* An operand that is one of several tables of a class stays whole, so that their handler is compiled once. */
value pe_arithmetic(evaluator *e, bc_event event, value a, value b) {
  if (a.kind == V_NUMBER && b.kind == V_NUMBER) return pe_scalar(on_numbers(e, event, a.inst, b.inst));
  bool unary = event == EVENT_UNM || event == EVENT_BNOT;
  if (pe_mixes_classes(e, a)) PE_DISTRIBUTE(e, a, pe_arithmetic(e, event, a, unary ? a : b));
  if (pe_mixes_classes(e, b)) PE_DISTRIBUTE(e, b, pe_arithmetic(e, event, a, b));
  return call_handler(e, event, pe_either_metamethod(e, a, b, operators[event].metamethod), a, b);
}
