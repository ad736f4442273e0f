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
bool pe_same_shape(const pe_object *a, const pe_object *b);
/* The position of a key among `count` items, or -1 if it is not fixed or names none. */
int pe_item_position(value key, int count);
/* Where a fixed key has its value, or NULL if it has none or the items are in a local array. */
value *pe_member_at(const pe_object *table, value key);
/* The id of an object, which joins change, or -1 if the heap lacks it. */
int pe_find_birth(const pe_heap *heap, int birth);
/* A copy that goes its own way. */
pe_heap pe_fork(evaluator *e, pe_heap *heap);
pe_mark pe_mark_heap(evaluator *e);
/* Makes a register a cell, if it is not one yet. */
value pe_box(evaluator *e, value *reg);

#endif
