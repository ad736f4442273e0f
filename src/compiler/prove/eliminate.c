/* Fourier-Motzkin elimination, made strong over the integers as in Pugh's Omega test: equalities are solved
 * exactly, every inequality is rounded inwards, and variables whose elimination loses nothing go first.
 * Each row follows from the given ones, so a contradiction is a proof; finding none proves nothing. */
#include "compiler/prove/eliminate.h"

#include <stdlib.h>
#include <string.h>

/* The sum of two products of a factor and a constant must fit 128 bits. */
enum { FACTOR_BITS = 60, CONSTANT_BITS = 64 };

static void copy_row(const lin_system *system, lin_row *to, const lin_row *from) {
  memmove(to, from, offsetof(lin_row, factors) + (size_t)system->columns * sizeof(int64_t));
}

static void remove_row(lin_system *system, lin_row *row) {
  copy_row(system, row, &system->rows[--system->count]);
}

static void contradict(lin_system *system, uint64_t reasons) {
  system->refuted = true;
  system->reasons = reasons;
}

/* Divides by the factors' common divisor. Returns whether the row is worth keeping. */
static bool normalise(lin_system *system, lin_row *row) {
  int64_t divisor = 0;
  for (int c = 0; c < system->columns && divisor != 1; c++)
    divisor = lin_common_divisor(llabs(row->factors[c]), divisor);
  if (divisor == 0) {
    if (row->equality ? row->constant != 0 : row->constant < 0) contradict(system, row->reasons);
    return false;
  }
  if (divisor > 1) {
    lin_wide rounded = lin_floor_divide(row->constant, divisor);
    if (row->equality && rounded * divisor != row->constant) contradict(system, row->reasons);
    row->constant = rounded;
    for (int c = 0; c < system->columns; c++) row->factors[c] /= divisor;
  }
  return lin_fits(row->constant, CONSTANT_BITS);
}

static bool parallel(const lin_system *system, const lin_row *a, int sign, const lin_row *b) {
  for (int c = 0; c < system->columns; c++)
    if (a->factors[c] != sign * b->factors[c]) return false;
  return true;
}

void lin_add_row(lin_system *system, lin_row *row) {
  if (system->refuted || !normalise(system, row)) return;
  for (int r = system->count - 1; r >= 0 && !row->equality; r--) {
    lin_row *other = &system->rows[r];
    if (other->equality) continue;
    if (parallel(system, row, 1, other)) {
      if (other->constant <= row->constant) return;
      remove_row(system, other);
    } else if (row->constant + other->constant <= 0 && parallel(system, row, -1, other)) {
      row->reasons |= other->reasons;
      row->equality = true;
      if (row->constant + other->constant < 0) contradict(system, row->reasons);
      remove_row(system, other);
    }
  }
  if (system->count < LIN_ROWS) copy_row(system, &system->rows[system->count++], row);
}

/* Adds the combination of two rows in which `column` cancels. `a` is taken a positive number of times. */
static void add_combination(lin_system *system, const lin_row *a, const lin_row *b, int column) {
  int64_t of_a = llabs(b->factors[column]),
          of_b = b->factors[column] < 0 ? a->factors[column] : -a->factors[column];
  lin_row sum;
  sum.constant = of_a * a->constant + of_b * b->constant;
  sum.reasons = a->reasons | b->reasons;
  sum.equality = a->equality;
  for (int c = 0; c < system->columns; c++) {
    lin_wide factor = (lin_wide)of_a * a->factors[c] + (lin_wide)of_b * b->factors[c];
    if (!lin_fits(factor, FACTOR_BITS)) return;
    sum.factors[c] = (int64_t)factor;
  }
  lin_add_row(system, &sum);
}

/* Moves the rows that mention a column to `taken`, and counts them. */
static int take_rows(lin_system *system, int column, lin_row *taken) {
  int count = 0;
  for (int r = system->count - 1; r >= 0; r--) {
    if (!system->rows[r].factors[column]) continue;
    copy_row(system, &taken[count++], &system->rows[r]);
    remove_row(system, &system->rows[r]);
  }
  return count;
}

/* Changes variables, as Euclid's algorithm would, until a factor of the equality is 1 or -1. Returns its
 * column. There is one in the end, because the factors have no common divisor. */
static int reduce_to_unit(lin_system *system, lin_row *equality) {
  for (int64_t *factors = equality->factors;;) {
    int pivot = 0;
    for (int c = 1; c < system->columns; c++)
      if (factors[c] && (!factors[pivot] || llabs(factors[c]) <= llabs(factors[pivot]))) pivot = c;
    if (llabs(factors[pivot]) == 1) return pivot;
    for (int c = 0; c < system->columns; c++) {
      int64_t times = c == pivot ? 0 : factors[c] / factors[pivot];
      factors[c] -= times * factors[pivot];
      for (int r = system->count - 1; r >= 0 && times; r--) {
        lin_row *row = &system->rows[r];
        lin_wide factor = row->factors[c] - (lin_wide)times * row->factors[pivot];
        row->factors[c] = (int64_t)factor;
        if (!lin_fits(factor, FACTOR_BITS)) remove_row(system, row);
      }
    }
  }
}

static bool solve_an_equality(lin_system *system, lin_row *taken) {
  for (int r = 0; r < system->count; r++) {
    if (!system->rows[r].equality) continue;
    lin_row equality;
    copy_row(system, &equality, &system->rows[r]);
    remove_row(system, &system->rows[r]);
    int column = reduce_to_unit(system, &equality), count = take_rows(system, column, taken);
    for (int k = 0; k < count; k++) add_combination(system, &taken[k], &equality, column);
    return true;
  }
  return false;
}

/* The column to eliminate, or -1. Nothing is lost if all its lower or all its upper bounds have factor 1. */
static int choose_column(const lin_system *system) {
  int best = -1;
  lin_wide least_cost = 0;
  for (int c = 0; c < system->columns; c++) {
    int bounds[2] = {0, 0};
    int64_t largest[2] = {1, 1};
    for (int r = 0; r < system->count; r++) {
      int64_t factor = system->rows[r].factors[c];
      bounds[factor > 0] += factor != 0;
      if (llabs(factor) > largest[factor > 0]) largest[factor > 0] = llabs(factor);
    }
    lin_wide cost = lin_min(largest[0], largest[1]) * LIN_ROWS * LIN_ROWS + (lin_wide)bounds[0] * bounds[1];
    if (bounds[0] + bounds[1] == 0 || (best >= 0 && cost >= least_cost)) continue;
    best = c;
    least_cost = cost;
  }
  return best;
}

bool lin_refute(lin_system *system) {
  lin_row taken[LIN_ROWS];
  while (!system->refuted) {
    if (solve_an_equality(system, taken)) continue;
    int column = choose_column(system);
    if (column < 0) break;
    int count = take_rows(system, column, taken);
    for (const lin_row *lower = taken; lower < taken + count; lower++)
      for (const lin_row *upper = taken; upper < taken + count && lower->factors[column] > 0; upper++)
        if (upper->factors[column] < 0) add_combination(system, lower, upper, column);
  }
  return system->refuted;
}
