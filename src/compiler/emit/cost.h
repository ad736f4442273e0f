/* What a loop would cost under the plan at hand, and what else the choice of a plan depends on. Costs count
 * simple instructions. */
#ifndef XPU_COMPILER_EMIT_COST_H
#define XPU_COMPILER_EMIT_COST_H

#include "compiler/emit/emitter.h"

typedef struct emit_estimate {
  emitter *e;
  int instructions;
  int carried; /* the most varying values that a loop carries */
  int by_lane; /* accesses that take one lane at a time */
  int maths;   /* calls of library functions in lanes */
  bool has_loop, is_ragged, moves_in_loop, only_computes;
  bool reads_rows;        /* the lanes of a loop read neighbours */
  bool strides;           /* a loop walks along a row of its own in each lane */
  bool looks_back;        /* an iteration reads an element before its own, as a stencil does */
  bool updates;           /* an array is both read and written */
  bool rereads;           /* and so a step may read what the one before it wrote, and must wait for that */
  bool recurs;            /* or a pass of a loop what the one before it wrote */
  bool spins;             /* a loop has an atomic, and so may wait for another iteration */
  double singles, others; /* the cost of varying values: those with floats alone, and the rest */
  double worst_cost;      /* of the instruction that lanes help least */
  const ir_inst *worst;
} emit_estimate;

typedef struct emit_cost {
  double scalar, lanes; /* for one iteration, and for one vector of them */
} emit_cost;

/* `s` starts zeroed, but for its emitter. */
emit_cost emit_loop_cost(emit_estimate *s);
/* Of a part of the loop whose cost was found last. */
emit_cost emit_region_cost(emitter *e, ir_region region);
/* The count of one axis of a team's loop, or 0 if it is not a constant. */
int64_t emit_known_count(const ir_inst *call, int axis);

#endif
