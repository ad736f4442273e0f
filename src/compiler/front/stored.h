/* The parts of tables that are kept in local arrays (stored.c). */
#ifndef XPU_COMPILER_FRONT_STORED_H
#define XPU_COMPILER_FRONT_STORED_H

#include "compiler/front/heap.h"

/* Whether choosing among so many numbers takes longer than finding one in memory. Where the key is not
 * `counted`, each lane looks in another place. */
static inline bool pe_is_worth_memory(int count, bool counted) { return count > (counted ? 3 : 8); }

/* Makes `shared`, which starts as IR_VOID, a type that can hold `type` too, if there is one. */
static inline bool pe_share_type(ir_type *shared, ir_type type) {
  if (!type || (*shared && (type == IR_BOOL) != (*shared == IR_BOOL))) return false;
  if (type > *shared) *shared = type;
  return true;
}

/* For `count` items, which may have `gaps`. */
int pe_new_local(evaluator *e, ir_type type, int count, bool gaps);
static inline ir_local *pe_local_of(const evaluator *e, int local) {
  return &e->now.kernel->locals.at[local - 1];
}
ir_inst *pe_local_load(evaluator *e, int local, ir_inst *position);
void pe_local_store(evaluator *e, int local, ir_inst *position, ir_inst *item);

/* The type of a member that is a number or boolean, wherever it is kept, or IR_VOID. */
ir_type pe_scalar_type(const evaluator *e, value member);
value pe_load_member(evaluator *e, value member);
/* Whether it is a constant that a float holds exactly. `inst` may be NULL. */
bool pe_is_small_integer(const ir_inst *inst);
/* These keep a member, or all items, in a local array of that type, which they return. */
int pe_keep_member(evaluator *e, value table, value key, ir_type type);
int pe_keep_items(evaluator *e, value table, ir_type type, bool gaps);
void pe_lengthen_with_gaps(evaluator *e, value table, ir_type type, int count);
bool pe_is_stored(const pe_object *object); /* in any part */
/* A copy of which nothing is in a local array. */
pe_object pe_load_object(evaluator *e, const pe_object *object);

/* The type that all items share, with integers passing as floats, or IR_VOID. */
ir_type pe_item_type(evaluator *e, const pe_object *object);
/* Whether an item is an integer, wherever it is kept; and which are, were they to go to floats. */
bool pe_item_is_integer(evaluator *e, const pe_object *object, int position);
bool pe_reads_integer(evaluator *e, const pe_object *list, value key); /* whichever item the key picks */
bool *pe_integer_items(evaluator *e, const pe_object *object);
value pe_load_item(evaluator *e, const pe_object *object, int position);
/* These are for a list in a local array. Only one that has gaps can be asked what is there, or take nil. */
bool pe_has_gaps(const evaluator *e, const pe_object *object);
ir_inst *pe_is_there(evaluator *e, int local, int count, ir_inst *position);
/* For the list at `start`. */
void pe_set_there(evaluator *e, int local, int count, ir_inst *start, ir_inst *position, ir_inst *is_there);
ir_inst *pe_kept_length(evaluator *e, int local, int count, ir_inst *start);
void pe_store_item(evaluator *e, const pe_object *object, ir_inst *position, value item);
/* Writes an object's items to a local array that is made for `count`, and reads them back. */
void pe_store_items(evaluator *e, const pe_object *object, int local, int count);
values pe_load_items(evaluator *e, const pe_object *object);

#endif
