/* How far a run-time integer may reach (reach.c). */
#ifndef XPU_COMPILER_FRONT_REACH_H
#define XPU_COMPILER_FRONT_REACH_H

#include "compiler/front/evaluator.h"

/* Whether an integer lies in 1..count, for a captured number near this launch's; a guard then says how near.
 */
bool pe_stays_within(evaluator *e, ir_inst *inst, int count);
/* Whether it does so in every launch. */
bool pe_always_within(evaluator *e, ir_inst *inst, int count);
/* The range of an integer in this launch, if it can be told; the code is then specialised on it. */
bool pe_reach(evaluator *e, ir_inst *inst, int64_t *low, int64_t *high);

#endif
