/* Long lists that a loop fills without being unrolled (fill.c). */
#ifndef XPU_COMPILER_FRONT_FILL_H
#define XPU_COMPILER_FRONT_FILL_H

#include "compiler/front/static.h"

/* For a store that may grow a table: starts its loop again to fill the table, if it can. */
void pe_try_filling(evaluator *e, value table, value key, value item);
/* Before the current loop, at the end of a pass, and once the loop is whole. `counter` is its phi. */
void pe_begin_filling(evaluator *e);
void pe_check_filling(evaluator *e);
void pe_end_filling(evaluator *e, const ir_inst *counter);

/* These read and write an item of a list that is being filled. False for any other list or key. */
bool pe_get_while_filling(evaluator *e, value table, value key, value *item);
bool pe_set_while_filling(evaluator *e, value table, value key, value item);
/* Before any other use of a list's first `count` items. Unrolls a loop that may not have made them yet. */
void pe_need_items(evaluator *e, const pe_object *list, int count);
bool pe_is_being_filled(evaluator *e, const pe_object *list);
bool pe_runs_to_its_end(const struct pe_active_loop *active);

#endif
