/* Refutes a conjunction of linear constraints over the integers. */
#ifndef XPU_COMPILER_PROVE_ELIMINATE_H
#define XPU_COMPILER_PROVE_ELIMINATE_H

#include "compiler/prove/linear.h"

enum { LIN_COLUMNS = 40, LIN_ROWS = 112 };

/* The constant plus each factor times its column's variable is zero, or at least zero. */
typedef struct lin_row {
  lin_wide constant;
  uint64_t reasons; /* a set of the caller's assumptions, from which it follows */
  bool equality;
  int64_t factors[LIN_COLUMNS];
} lin_row;

/* It starts with no rows, and not refuted. Rows for which there is no room are forgotten. */
typedef struct lin_system {
  int columns, count;
  bool refuted;
  uint64_t reasons; /* of the contradiction */
  lin_row rows[LIN_ROWS];
} lin_system;

/* Changes `row`. */
void lin_add_row(lin_system *system, lin_row *row);
/* Consumes the rows and returns `refuted`. */
bool lin_refute(lin_system *system);

#endif
