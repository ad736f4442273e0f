/* Linear arithmetic over the integers, with no rounding or wrapping: variables, forms, facts and a solver.
 *
 * Nothing here is ever negated, so whatever grows too large is simply forgotten: a NULL form is an unknown
 * number, a NULL fact says nothing, and every function accepts both. */
#ifndef XPU_COMPILER_PROVE_LINEAR_H
#define XPU_COMPILER_PROVE_LINEAR_H

#include "base/arena.h"

#include <stdint.h>

__extension__ typedef __int128 lin_wide;

typedef struct lin_range {
  lin_wide least, greatest;
} lin_range;

/* Where two things run, from near to far: in one iteration, in two iterations of a team's loop, or in two
 * iterations of the launch. */
typedef enum lin_distance { LIN_TOGETHER, LIN_IN_TEAM, LIN_IN_LAUNCH } lin_distance;

/* A number in one iteration. A question about two iterations has a second, "primed" copy of it. */
typedef struct lin_variable {
  int64_t least, greatest;
  /* Like the bounds, it is assumed only along with a fact that mentions the variable, so it need hold only
   * where the program computes the number. */
  const struct lin_fact *definition;
  lin_distance reach; /* it is the same in iterations that are no farther apart */
  int column[2];      /* the solver's, for each copy: from 1 while it is in use */
} lin_variable;

typedef struct lin_term {
  int64_t factor;
  lin_variable *variable;
  lin_distance primed;
} lin_term;

typedef struct lin_form {
  lin_wide constant;
  int count;
  lin_term terms[];
} lin_form;

typedef enum lin_fact_kind {
  LIN_NEVER,
  LIN_NOT_NEGATIVE, /* of .form */
  LIN_ZERO,
  LIN_BOTH, /* of .left and .right */
  LIN_EITHER,
  LIN_PRIMED /* .left, in a second iteration at .distance */
} lin_fact_kind;

typedef struct lin_fact {
  lin_fact_kind kind;
  lin_distance distance;
  const lin_form *form;
  const struct lin_fact *left, *right;
} lin_fact;

extern const lin_fact lin_never;

const lin_form *lin_constant(xpu_arena *arena, lin_wide value);
/* A new variable, which is `terms[0].variable` of the result. NULL if the range does not fit 64 bits. */
const lin_form *lin_unknown(xpu_arena *arena, lin_range range);
/* a + factor * b */
const lin_form *lin_sum(xpu_arena *arena, const lin_form *a, lin_wide factor, const lin_form *b);
/* factor * a + offset */
const lin_form *lin_scale(xpu_arena *arena, const lin_form *a, lin_wide factor, lin_wide offset);
const lin_form *lin_prime(xpu_arena *arena, const lin_form *form, lin_distance distance);
/* These three take no NULL. */
lin_range lin_range_of(const lin_form *form);
bool lin_same(const lin_form *a, const lin_form *b);
/* Whether the forms leave different remainders by a divisor of all their factors. */
bool lin_incongruent(const lin_form *a, const lin_form *b);

/* a + gap <= b. Like the others, it is NULL or &lin_never if the variables' bounds decide it. */
const lin_fact *lin_below(xpu_arena *arena, const lin_form *a, lin_wide gap, const lin_form *b);
const lin_fact *lin_equal(xpu_arena *arena, const lin_form *a, const lin_form *b);
const lin_fact *lin_unequal(xpu_arena *arena, const lin_form *a, const lin_form *b);
const lin_fact *lin_within(xpu_arena *arena, const lin_form *form, lin_wide least, lin_wide greatest);
const lin_fact *lin_outside(xpu_arena *arena, const lin_form *form, lin_wide least, lin_wide greatest);
/* The solver looks at `left` first, and may have no room left for `right`. */
const lin_fact *lin_both(xpu_arena *arena, const lin_fact *left, const lin_fact *right);
const lin_fact *lin_either(xpu_arena *arena, const lin_fact *left, const lin_fact *right);
const lin_fact *lin_primed(xpu_arena *arena, const lin_fact *fact, lin_distance distance);

/* True only if no integers satisfy the fact. The effort is bounded. */
bool lin_impossible(const lin_fact *fact);

static inline lin_wide lin_min(lin_wide a, lin_wide b) { return a < b ? a : b; }
static inline lin_wide lin_max(lin_wide a, lin_wide b) { return a < b ? b : a; }
static inline bool lin_fits(lin_wide value, int bits) {
  return value >= -((lin_wide)1 << bits) && value <= (lin_wide)1 << bits;
}
/* Neither is negative. */
static inline int64_t lin_common_divisor(int64_t a, int64_t b) {
  while (b) {
    int64_t rest = a % b;
    a = b;
    b = rest;
  }
  return a;
}
/* The divisor is positive. */
static inline lin_wide lin_floor_divide(lin_wide value, lin_wide divisor) {
  return (value < 0 ? value - divisor + 1 : value) / divisor;
}

#endif
