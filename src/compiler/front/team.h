/* What teams and their ranges ask of the rest of the evaluator (teams.c, shared.c, range.c). */
#ifndef XPU_COMPILER_FRONT_TEAM_H
#define XPU_COMPILER_FRONT_TEAM_H

#include "compiler/front/evaluator.h"

/* A method of a team (teams.c). */
value pe_team_member(evaluator *e, value key);
/* Refuses to change an object that the iterations of a team's loop share. */
void pe_check_own(evaluator *e, value object, const char *name);
/* Refuses if a loop keeps for its next pass a shared array that it made, since each pass makes the same. */
void pe_refuse_kept_shared(evaluator *e, values roots, int first);
/* What xpu.range gives: a struct of this type (range.c). */
extern const xpu_type pe_range_type;
bool pe_is_range(evaluator *e, value v);
value pe_range_member(evaluator *e, value range, value key);
ir_inst *pe_range_count(evaluator *e, value range);
ir_inst *pe_ranges_equal(evaluator *e, value a, value b);
value pe_new_range(evaluator *e, ir_inst *first, ir_inst *last, ir_inst *step);

#endif
