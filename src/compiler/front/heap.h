/* The objects that an iteration makes (heap.c). */
#ifndef XPU_COMPILER_FRONT_HEAP_H
#define XPU_COMPILER_FRONT_HEAP_H

#include "compiler/front/evaluator.h"

value pe_new_object(evaluator *e, value_kind kind, pe_object object);
static inline const pe_object *pe_object_of(const evaluator *e, value v) {
  return e->now.heap.objects.at[v.id];
}
pe_object *pe_change(evaluator *e, value v);
/* As pe_change, but only to add items or fields, which takes no copy of those that are there. */
pe_object *pe_lengthen(evaluator *e, value v);
/* The items for a later version that `borrows`. Their spare room goes to the first that asks. */
values pe_borrow_items(pe_object *object);
pe_object pe_copy_object(evaluator *e, const pe_object *object);
/* Where a key is among its fields, or -1. */
int pe_field_position(const pe_object *table, value key);
/* A copy that goes its own way. */
pe_heap pe_fork(evaluator *e, pe_heap *heap);
pe_mark pe_mark_heap(evaluator *e);
/* Makes a register a cell, if it is not one yet. */
value pe_box(evaluator *e, value *reg);
/* The type that all items share, with integers passing as floats, or IR_VOID. */
ir_type pe_item_type(evaluator *e, const pe_object *object);
/* Whether an item is an integer, wherever it is kept; and which are, were they to go to floats. */
bool pe_item_is_integer(evaluator *e, const pe_object *object, int position);
bool *pe_integer_items(evaluator *e, const pe_object *object);
value pe_load_item(evaluator *e, const pe_object *object, int position);
/* For `count` items, which may have `gaps`. */
int pe_new_local(evaluator *e, ir_type type, int count, bool gaps);
/* These are for a list in a local array. Only one that has gaps can be asked what is there, or take nil. */
bool pe_has_gaps(const evaluator *e, const pe_object *object);
ir_inst *pe_is_there(evaluator *e, const pe_object *object, ir_inst *position);
void pe_store_item(evaluator *e, const pe_object *object, ir_inst *position, value item);
/* Writes an object's items to a local array that is made for `count`, and reads them back. */
void pe_store_items(evaluator *e, const pe_object *object, int local, int count);
values pe_load_items(evaluator *e, const pe_object *object);
ir_inst *pe_local_load(evaluator *e, int local, ir_inst *position);
void pe_local_store(evaluator *e, int local, ir_inst *position, ir_inst *item);

#endif
