/* Lists that loops add to under a condition (growth.c). */
#ifndef XPU_COMPILER_FRONT_GROWTH_H
#define XPU_COMPILER_FRONT_GROWTH_H

#include "compiler/front/evaluator.h"

/* Before the current loop. It also notes what bounds its passes. */
void pe_make_room(evaluator *e);
/* Whether a store needs no more room. It may start a loop again to get some. */
bool pe_has_room(evaluator *e, value table, value key, value item);

#endif
