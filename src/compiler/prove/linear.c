/* Builds forms and facts. Factors, constants and terms are limited so that no range overflows 128 bits. */
#include "compiler/prove/linear.h"

#include <stdlib.h>

enum { MOST_TERMS = 32, FACTOR_BITS = 56, CONSTANT_BITS = 64 };

const lin_fact lin_never = {.kind = LIN_NEVER};
static const lin_form zero;

static lin_form *new_form(xpu_arena *arena, lin_wide constant, int room) {
  lin_form *form = xpu_arena_alloc(arena, sizeof *form + (size_t)room * sizeof(lin_term));
  form->constant = constant;
  return form;
}

const lin_form *lin_constant(xpu_arena *arena, lin_wide value) {
  return lin_fits(value, CONSTANT_BITS) ? new_form(arena, value, 0) : NULL;
}

const lin_form *lin_unknown(xpu_arena *arena, lin_range range) {
  if (lin_min(range.least, range.greatest) < INT64_MIN || lin_max(range.least, range.greatest) > INT64_MAX)
    return NULL;
  lin_variable *variable = XPU_NEW(arena, lin_variable, 1);
  variable->least = (int64_t)range.least;
  variable->greatest = (int64_t)range.greatest;
  lin_form *form = new_form(arena, 0, 1);
  form->terms[form->count++] = (lin_term){1, variable, LIN_TOGETHER};
  return form;
}

/* The position of the same variable in `form`, or its count. */
static int find_term(const lin_form *form, lin_term term) {
  int k = 0;
  while (k < form->count &&
         (form->terms[k].variable != term.variable || form->terms[k].primed != term.primed))
    k++;
  return k;
}

/* a + factor * b + offset */
static const lin_form *combine(xpu_arena *arena, const lin_form *a, lin_wide factor, const lin_form *b,
                               lin_wide offset) {
  if (!a || !b || !lin_fits(factor, FACTOR_BITS)) return NULL;
  lin_form *sum = new_form(arena, a->constant + factor * b->constant + offset, a->count + b->count);
  for (; sum->count < a->count; sum->count++) sum->terms[sum->count] = a->terms[sum->count];
  for (int k = 0; k < b->count; k++) {
    lin_term term = b->terms[k];
    int at = find_term(sum, term);
    lin_wide total = factor * term.factor + (at < sum->count ? sum->terms[at].factor : 0);
    if (!lin_fits(total, FACTOR_BITS)) return NULL;
    if (at == sum->count) sum->terms[sum->count++] = term;
    sum->terms[at].factor = (int64_t)total;
    if (total == 0) sum->terms[at] = sum->terms[--sum->count];
  }
  return sum->count <= MOST_TERMS && lin_fits(sum->constant, CONSTANT_BITS) ? sum : NULL;
}

const lin_form *lin_sum(xpu_arena *arena, const lin_form *a, lin_wide factor, const lin_form *b) {
  return combine(arena, a, factor, b, 0);
}

const lin_form *lin_scale(xpu_arena *arena, const lin_form *a, lin_wide factor, lin_wide offset) {
  return combine(arena, &zero, factor, a, offset);
}

const lin_form *lin_prime(xpu_arena *arena, const lin_form *form, lin_distance distance) {
  if (!form) return NULL;
  lin_form *primed = xpu_arena_copy(arena, form, sizeof *form + (size_t)form->count * sizeof(lin_term));
  for (int k = 0; k < form->count; k++)
    if (form->terms[k].variable->reach < distance) primed->terms[k].primed = distance;
  return primed;
}

lin_range lin_range_of(const lin_form *form) {
  lin_range range = {form->constant, form->constant};
  for (const lin_term *term = form->terms; term < form->terms + form->count; term++) {
    int64_t least = term->variable->least, greatest = term->variable->greatest;
    range.least += (lin_wide)term->factor * (term->factor > 0 ? least : greatest);
    range.greatest += (lin_wide)term->factor * (term->factor > 0 ? greatest : least);
  }
  return range;
}

bool lin_same(const lin_form *a, const lin_form *b) {
  if (a->constant != b->constant || a->count != b->count) return false;
  for (int k = 0; k < a->count; k++) {
    int at = find_term(b, a->terms[k]);
    if (at == b->count || b->terms[at].factor != a->terms[k].factor) return false;
  }
  return true;
}

bool lin_incongruent(const lin_form *a, const lin_form *b) {
  int64_t divisor = 0;
  for (int k = 0; k < a->count; k++) divisor = lin_common_divisor(llabs(a->terms[k].factor), divisor);
  for (int k = 0; k < b->count; k++) divisor = lin_common_divisor(llabs(b->terms[k].factor), divisor);
  return divisor ? (a->constant - b->constant) % divisor != 0 : a->constant != b->constant;
}

static const lin_fact *new_fact(xpu_arena *arena, lin_fact fact) { return XPU_COPY(arena, &fact, 1); }

static const lin_fact *compare_with_zero(xpu_arena *arena, lin_fact_kind kind, const lin_form *form) {
  if (!form) return NULL;
  lin_range range = lin_range_of(form);
  if (range.greatest < 0 || (kind == LIN_ZERO && range.least > 0)) return &lin_never;
  if (range.least >= 0 && (kind == LIN_NOT_NEGATIVE || range.greatest == 0)) return NULL;
  return new_fact(arena, (lin_fact){.kind = kind, .form = form});
}

const lin_fact *lin_below(xpu_arena *arena, const lin_form *a, lin_wide gap, const lin_form *b) {
  return compare_with_zero(arena, LIN_NOT_NEGATIVE, combine(arena, b, -1, a, -gap));
}

const lin_fact *lin_equal(xpu_arena *arena, const lin_form *a, const lin_form *b) {
  return compare_with_zero(arena, LIN_ZERO, lin_sum(arena, b, -1, a));
}

const lin_fact *lin_unequal(xpu_arena *arena, const lin_form *a, const lin_form *b) {
  return lin_either(arena, lin_below(arena, a, 1, b), lin_below(arena, b, 1, a));
}

const lin_fact *lin_within(xpu_arena *arena, const lin_form *form, lin_wide least, lin_wide greatest) {
  return lin_both(arena, lin_below(arena, &zero, least, form), lin_below(arena, form, -greatest, &zero));
}

const lin_fact *lin_outside(xpu_arena *arena, const lin_form *form, lin_wide least, lin_wide greatest) {
  return lin_either(arena, lin_below(arena, form, 1 - least, &zero),
                    lin_below(arena, &zero, greatest + 1, form));
}

const lin_fact *lin_both(xpu_arena *arena, const lin_fact *left, const lin_fact *right) {
  if (!left || right == &lin_never) return right;
  if (!right || left == &lin_never) return left;
  return new_fact(arena, (lin_fact){.kind = LIN_BOTH, .left = left, .right = right});
}

const lin_fact *lin_either(xpu_arena *arena, const lin_fact *left, const lin_fact *right) {
  if (!left || right == &lin_never) return left;
  if (!right || left == &lin_never) return right;
  return new_fact(arena, (lin_fact){.kind = LIN_EITHER, .left = left, .right = right});
}

const lin_fact *lin_primed(xpu_arena *arena, const lin_fact *fact, lin_distance distance) {
  if (!fact || fact == &lin_never || distance == LIN_TOGETHER) return fact;
  return new_fact(arena, (lin_fact){.kind = LIN_PRIMED, .distance = distance, .left = fact});
}
