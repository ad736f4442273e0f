/* What the two files that join paths share (join.c, join_stored.c). */
#ifndef XPU_COMPILER_FRONT_JOIN_H
#define XPU_COMPILER_FRONT_JOIN_H

#include "compiler/front/paths.h"

typedef struct merged {
  const pe_object **sources; /* by edge; NULL where the path has no such object */
  bool waiting;              /* its members must be paired (again) */
} merged;

typedef struct join {
  evaluator *e;
  ir_inst *construct;
  bool is_loop, changed;
  bool is_pairing; /* objects, which makes no code */
  bool same_births_only;
  pe_edge *edges;
  int count;
  pe_mark mark;
  int **partner; /* by edge and object: its number after the join, or 0 */
  XPU_LIST(merged) merged;
  XPU_LIST(int) work;
  XPU_LIST(bool) locals_taken;
  ir_list *operands;          /* by edge */
  XPU_LIST(pe_object) staged; /* lists that the back edge must still copy, to the local in `birth` */
} join;

typedef value (*column_step)(join *j, value *column);

/* Code for an edge goes to its end; for a loop's header, before the loop, where a phi has its first value. */
static inline void enter_edge(join *j, int edge) { j->e->now.b = j->edges[edge].builder; }

static inline ir_inst *on_edge(const join *j, int edge, ir_inst *inst) {
  bool own_phi = j->is_loop && edge == 0 && inst->op == IR_PHI && inst->target == j->construct;
  return own_phi ? j->construct->args.at[inst->integer] : inst;
}

static inline const pe_object *any_source(const pe_object *const *sources) {
  while (!*sources) sources++;
  return *sources;
}

/* As `step`, for a member of a table, which may be in a local array. */
value pe_join_member(join *j, column_step step, value *column);
/* Does nothing, and returns false, unless the items are to be in a local array. */
bool pe_join_stored_items(join *j, const pe_object **sources, pe_object *object);

#endif
