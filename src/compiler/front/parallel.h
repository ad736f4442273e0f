/* A parallel loop while it is being made: the launch's own, or one that a team runs. */
#ifndef XPU_COMPILER_FRONT_PARALLEL_H
#define XPU_COMPILER_FRONT_PARALLEL_H

#include "compiler/front/builtins.h"
#include "compiler/front/paths.h"
#include "compiler/front/shape.h"

typedef struct pe_axis {
  ir_inst *first, *step, *count;
} pe_axis;

typedef struct pe_parallel {
  ir_loop *loop;
  pe_axis axes[XPU_MAX_RANK];
  values indices;
  ir_inst *iteration;
  pe_heap heap;        /* that each of its functions starts with */
  value op, init, out; /* as the user gave them; `out` is nil unless it scans */
  struct pe_reduced *results;
  int result_count;
} pe_parallel;

/* Where the results of a reduction go (outlet.c). */
typedef struct pe_outlet {
  enum {
    PE_TO_HOST,  /* as `slots`, which the compilation's shapes describe */
    PE_TO_TEAM,  /* as `values` */
    PE_TO_ARRAY, /* one after the other in `into` */
    PE_TO_SCAN   /* each in its array among `values`, at `indices` */
  } kind;
  value into;
  values values, indices;
  ir_list slots;
  int delivered;
  int64_t limit; /* the identity of `min` or `max` of integers, if the next result may be that; else 0 */
} pe_outlet;

/* The result is nil unless `there` is NULL or holds. */
void pe_deliver(evaluator *e, pe_outlet *out, pe_shape *shape, ir_inst **scalars, ir_inst *there);

/* Ends the loop's body with what it returned, and makes `combine` and, for a scan, `store` (reduce.c). */
void pe_end_reduction(evaluator *e, pe_parallel *p, values returned);
/* Applies `init` to a partial result, and delivers the results. The second makes a function that does. */
void pe_deliver_total(evaluator *e, const pe_parallel *p, ir_inst **total, pe_outlet *out);
ir_function *pe_make_delivery(evaluator *e, pe_parallel *p, const char *name, pe_outlet *out);

/* Sets the axes of a loop from its range (range.c). */
void pe_read_axes(evaluator *e, pe_parallel *p, value range);
values pe_run_range(evaluator *e, const pe_builtin *self, values arguments);

/* Makes object 0 the random stream of an iteration (teams.c). */
void pe_start_stream(evaluator *e, ir_inst *key, ir_inst *iteration);
typedef struct pe_team_loop {
  pe_parallel p;
  pe_branch team;
  int first_own; /* the id of the first instruction that was made for the loop */
} pe_team_loop;

/* Between these two, code goes to the body of a loop whose axes are set. The second gives its TEAM_LOOP. */
void pe_begin_team_loop(evaluator *e, pe_team_loop *t);
ir_inst *pe_end_team_loop(evaluator *e, pe_team_loop *t);
/* Refuses a call of a team's method that is not the team's own. */
void pe_check_team(evaluator *e, const pe_builtin *self, values arguments);

/* team:shared (shared.c) */
values pe_run_shared(evaluator *e, const pe_builtin *self, values arguments);
/* Gives each shared array its offset. */
void pe_lay_out_shared(evaluator *e);

#endif
