/* Arithmetic on linear forms. A result that is not linear is a new variable, with a range and, if it can be
 * said in linear facts, a definition. A form is always the true result, after any wrapping or rounding. */
#include "compiler/prove/launch.h"

#include <math.h>

/* Dividing one form by one constant twice gives the same variables. */
typedef struct prove_division {
  const lin_form *dividend;
  lin_wide divisor;
  const lin_form *quotient, *remainder;
} division;

static const lin_form *define(const lin_form *unknown, const lin_fact *definition) {
  if (unknown) unknown->terms[0].variable->definition = definition;
  return unknown;
}

static bool is_constant(const lin_form *form) { return form->count == 0; }

const lin_fact *prove_equal_if_safe(xpu_arena *arena, const lin_form *result, const lin_form *exact) {
  lin_wide safe = (lin_wide)1 << PROVE_SAFE_BITS;
  return lin_either(arena, lin_equal(arena, result, exact), lin_outside(arena, exact, -safe, safe));
}

/* What the machine makes of an exact result. Floats beyond 2^53 are rounded, but are still integers. */
static const lin_form *settle(xpu_arena *arena, ir_type type, const lin_form *exact) {
  if (!exact) return NULL;
  lin_range range = lin_range_of(exact), wrapped = {INT64_MIN, INT64_MAX};
  lin_wide size = lin_max(-range.least - 1, range.greatest), safe = (lin_wide)1 << PROVE_SAFE_BITS;
  if (size <= (type == IR_INT ? INT64_MAX : 2 * safe - 1)) return exact;
  lin_range rounded = {range.least - 1024, range.greatest + 1024};
  const lin_form *result = lin_unknown(arena, type == IR_INT ? wrapped : rounded);
  const lin_fact *definition = prove_equal_if_safe(arena, result, exact);
  if (size >= 2 * (lin_wide)INT64_MAX - safe) return define(result, definition);
  /* Wrapping round only once leaves a large number large. */
  const lin_fact *large = lin_both(arena, lin_outside(arena, result, -safe + 1, safe - 1),
                                   lin_outside(arena, exact, -safe, safe));
  return define(result, lin_either(arena, lin_equal(arena, result, exact), large));
}

const lin_form *prove_choice(prove_launch *launch, const lin_fact *when_a, const lin_form *a,
                             const lin_fact *when_b, const lin_form *b) {
  xpu_arena *arena = launch->arena;
  if (when_b == &lin_never) return a;
  if (when_a == &lin_never) return b;
  if (!a || !b) return NULL;
  if (lin_same(a, b)) return a;
  lin_range x = lin_range_of(a), y = lin_range_of(b);
  const lin_form *result =
      lin_unknown(arena, (lin_range){lin_min(x.least, y.least), lin_max(x.greatest, y.greatest)});
  return define(result, lin_either(arena, lin_both(arena, when_a, lin_equal(arena, result, a)),
                                   lin_both(arena, when_b, lin_equal(arena, result, b))));
}

static const lin_form *extreme(xpu_arena *arena, bool greatest, const lin_form *a, const lin_form *b) {
  if (!a || !b) return NULL;
  if (lin_below(arena, a, 1, b) == &lin_never) return greatest ? a : b;
  if (lin_below(arena, b, 1, a) == &lin_never) return greatest ? b : a;
  lin_range x = lin_range_of(a), y = lin_range_of(b);
  lin_wide (*pick)(lin_wide, lin_wide) = greatest ? lin_max : lin_min;
  const lin_form *result =
      lin_unknown(arena, (lin_range){pick(x.least, y.least), pick(x.greatest, y.greatest)});
  const lin_fact *beyond =
      greatest ? lin_both(arena, lin_below(arena, a, 0, result), lin_below(arena, b, 0, result))
               : lin_both(arena, lin_below(arena, result, 0, a), lin_below(arena, result, 0, b));
  return define(
      result,
      lin_both(arena, beyond, lin_either(arena, lin_equal(arena, result, a), lin_equal(arena, result, b))));
}

static const lin_form *product(xpu_arena *arena, const lin_form *a, const lin_form *b) {
  if (is_constant(a)) return lin_scale(arena, b, a->constant, 0);
  if (is_constant(b)) return lin_scale(arena, a, b->constant, 0);
  lin_range x = lin_range_of(a), y = lin_range_of(b);
  lin_wide corners[] = {x.least * y.least, x.least * y.greatest, x.greatest * y.least,
                        x.greatest * y.greatest};
  lin_range range = {corners[0], corners[0]};
  for (int k = 1; k < XPU_COUNT(corners); k++)
    range = (lin_range){lin_min(range.least, corners[k]), lin_max(range.greatest, corners[k])};
  return lin_unknown(arena, range);
}

/* Lua's // and % by a constant other than zero. */
static division divide(prove_launch *launch, const lin_form *x, lin_wide divisor) {
  xpu_arena *arena = launch->arena;
  division d = {.dividend = x, .divisor = divisor};
  if (!x) return d;
  if (divisor < 0) {
    d = divide(launch, lin_scale(arena, x, -1, 0), -divisor);
    d.remainder = lin_scale(arena, d.remainder, -1, 0);
    return d;
  }
  for (int k = 0; k < launch->divisions.count; k++) {
    const division *known = launch->divisions.at[k];
    if (known->divisor == divisor && lin_same(known->dividend, x)) return *known;
  }
  lin_range range = lin_range_of(x);
  range = (lin_range){lin_floor_divide(range.least, divisor), lin_floor_divide(range.greatest, divisor)};
  if (divisor == 1 || range.least == range.greatest) {
    d.quotient = divisor == 1 ? x : lin_constant(arena, range.least);
    d.remainder = lin_sum(arena, x, -divisor, d.quotient);
    return d;
  }
  d.quotient = lin_unknown(arena, range);
  d.remainder = lin_unknown(arena, (lin_range){0, divisor - 1});
  const lin_fact *definition = lin_equal(arena, x, lin_sum(arena, d.remainder, divisor, d.quotient));
  define(d.quotient, definition);
  define(d.remainder, definition);
  XPU_PUSH(arena, launch->divisions, XPU_COPY(arena, &d, 1));
  return d;
}

static const lin_form *divide_forms(prove_launch *launch, ir_op op, const lin_form *x, const lin_form *y) {
  xpu_arena *arena = launch->arena;
  lin_range dividend = lin_range_of(x), divisor = lin_range_of(y);
  if (op == IR_REM && (dividend.least < 0 || divisor.least < 0)) return NULL;
  if (is_constant(y) && y->constant != 0) {
    division d = divide(launch, x, y->constant);
    return op == IR_IDIV ? d.quotient : d.remainder;
  }
  if (divisor.least < 1) return NULL;
  if (op == IR_IDIV)
    return lin_unknown(arena, (lin_range){lin_min(dividend.least, 0), lin_max(dividend.greatest, 0)});
  const lin_form *remainder = lin_unknown(arena, (lin_range){0, divisor.greatest - 1});
  return define(remainder, lin_below(arena, remainder, 1, y));
}

static bool is_power_of_two(uint64_t x) { return x && !(x & (x - 1)); }

/* x & mask, if the mask is one run of ones: the difference of two remainders. */
static const lin_form *keep_bits(prove_launch *launch, const lin_form *x, int64_t mask) {
  uint64_t lowest = (uint64_t)mask & -(uint64_t)mask, beyond = (uint64_t)mask + lowest;
  if (mask == 0) return lin_constant(launch->arena, 0);
  if (beyond && (mask < 0 || !is_power_of_two(beyond))) return NULL;
  const lin_form *kept = beyond ? divide(launch, x, beyond).remainder : x;
  return lin_scale(launch->arena, divide(launch, kept, lowest).quotient, lowest, 0);
}

/* The least power of two above a number that is not negative. */
static lin_wide power_above(lin_wide x) {
  return x <= 0 ? 1 : (lin_wide)1 << (64 - __builtin_clzll((uint64_t)x));
}

/* Whether `high` is a multiple of a power of two that exceeds `low`, so that they share no bit. */
static bool lies_above(const lin_form *high, lin_range low) {
  lin_wide bits = high->constant;
  for (int k = 0; k < high->count; k++) bits |= high->terms[k].factor;
  return low.least >= 0 && (bits & (power_above(low.greatest) - 1)) == 0;
}

static const lin_form *bitwise(prove_launch *launch, ir_op op, const lin_form *a, const lin_form *b) {
  xpu_arena *arena = launch->arena;
  if (is_constant(a) && !is_constant(b)) return bitwise(launch, op, b, a);
  lin_range x = lin_range_of(a), y = lin_range_of(b);
  const lin_form *shared = lies_above(a, y) || lies_above(b, x) ? lin_constant(arena, 0)
                           : is_constant(b)                     ? keep_bits(launch, a, (int64_t)b->constant)
                                                                : NULL;
  if (!shared && (x.least >= 0 || y.least >= 0)) {
    lin_wide greatest = lin_min(x.least < 0 ? INT64_MAX : x.greatest, y.least < 0 ? INT64_MAX : y.greatest);
    shared = lin_unknown(arena, (lin_range){0, greatest});
  }
  if (op == IR_AND) return shared;
  const lin_form *exact = lin_sum(arena, lin_sum(arena, a, 1, b), op == IR_OR ? -1 : -2, shared);
  if (x.least < 0 || y.least < 0) return exact;
  const lin_form *result =
      lin_unknown(arena, (lin_range){0, power_above(lin_max(x.greatest, y.greatest)) - 1});
  return define(result, lin_equal(arena, result, exact));
}

static const lin_form *shift(prove_launch *launch, ir_op op, const lin_form *x, const lin_form *count) {
  xpu_arena *arena = launch->arena;
  lin_range range = lin_range_of(x);
  if (!is_constant(count))
    return op == IR_SHR && range.least >= 0 ? lin_unknown(arena, (lin_range){0, range.greatest}) : NULL;
  lin_wide power = (lin_wide)1 << (count->constant & 63);
  if (op == IR_SHL) return lin_scale(arena, x, power, 0);
  if (range.least >= 0 || power == 1) return divide(launch, x, power).quotient;
  return lin_unknown(arena, (lin_range){0, UINT64_MAX / power});
}

/* The operation's result before any wrapping or rounding. */
static const lin_form *exact_result(prove_launch *launch, const ir_inst *inst, const lin_form *a,
                                    const lin_form *b) {
  xpu_arena *arena = launch->arena;
  switch (inst->op) {
  case IR_ADD: return lin_sum(arena, a, 1, b);
  case IR_SUB: return lin_sum(arena, a, -1, b);
  case IR_MUL:
  case IR_MUL32: return product(arena, a, b);
  case IR_NEG: return lin_scale(arena, a, -1, 0);
  case IR_NOT: return lin_scale(arena, a, -1, -1);
  case IR_ABS: {
    const lin_form *size = extreme(arena, true, a, lin_scale(arena, a, -1, 0));
    return extreme(arena, true, size, lin_constant(arena, 0));
  }
  case IR_MIN:
  case IR_MAX: return extreme(arena, inst->op == IR_MAX, a, b);
  case IR_IDIV:
  case IR_MOD:
  case IR_REM: return divide_forms(launch, inst->op, a, b);
  case IR_AND:
  case IR_OR:
  case IR_XOR: return bitwise(launch, inst->op, a, b);
  case IR_SHL:
  case IR_SHR: return shift(launch, inst->op, a, b);
  case IR_FLOOR:
  case IR_CEIL:
  case IR_TO_FLOAT:
  case IR_TO_INT: return a;
  default: return NULL;
  }
}

/* x / divisor in floats. A safe dividend is too small for rounding to carry the quotient to an integer. */
static prove_value float_quotient(xpu_arena *arena, const lin_form *x, lin_wide divisor) {
  if (!x || divisor <= 0) return (prove_value){0};
  lin_range range = lin_range_of(x);
  if (!lin_fits(range.least, PROVE_SAFE_BITS) || !lin_fits(range.greatest, PROVE_SAFE_BITS))
    return (prove_value){0};
  if (is_constant(x) && x->constant % divisor == 0)
    return (prove_value){.form = lin_constant(arena, x->constant / divisor)};
  return (prove_value){.dividend = x, .divisor = (int64_t)divisor};
}

static const lin_form *round_quotient(prove_launch *launch, ir_op op, const prove_value *x) {
  if (op == IR_CEIL)
    return divide(launch, lin_scale(launch->arena, x->dividend, 1, x->divisor - 1), x->divisor).quotient;
  bool floors = op == IR_FLOOR || (op == IR_TO_INT && lin_range_of(x->dividend).least >= 0);
  return floors ? divide(launch, x->dividend, x->divisor).quotient : NULL;
}

prove_value prove_arithmetic(prove_launch *launch, const ir_inst *inst, const prove_value *a,
                             const prove_value *b) {
  xpu_arena *arena = launch->arena;
  if (a->dividend) return (prove_value){.form = round_quotient(launch, inst->op, a)};
  if (inst->op == IR_DIV && b->form && is_constant(b->form) &&
      launch->study->kernel->options.math != XPU_MATH_FAST)
    return float_quotient(arena, a->form, b->form->constant);
  int exponent;
  if (inst->op == IR_MUL && !b->form && b->constant && frexp(b->slot.f, &exponent) == 0.5 && exponent <= 0 &&
      exponent > -PROVE_SAFE_BITS)
    return float_quotient(arena, a->form, (lin_wide)1 << (1 - exponent));
  if (!a->form || !b->form) return (prove_value){0};
  return (prove_value){.form = settle(arena, inst->type, exact_result(launch, inst, a->form, b->form))};
}
