/* Arrays, their rows and the structs in them (place.c, store.c, references.c). */
#ifndef XPU_COMPILER_FRONT_PLACE_H
#define XPU_COMPILER_FRONT_PLACE_H

#include "compiler/front/evaluator.h"

/* Somewhere in an array, with its indices left open, or in the argument block, where `access.array` is -1. */
typedef struct pe_place {
  const xpu_type *type;
  int open_axes; /* not yet indexed: more than 0 for an array or a row */
  ir_access access;
  const struct pe_place *parent;
  const void *step;         /* from the parent: a field, or NULL */
  bool overwritten, copied; /* as a whole. If both, references to it are tracked by a cell, their `id` */
} pe_place;

static inline pe_place *pe_place_of(value v) { return (pe_place *)v.what; }
static inline bool pe_in_array(const pe_place *place) { return place->access.array >= 0; }
static inline bool pe_is_scalar(const pe_place *place) {
  return !place->open_axes && xpu_is_scalar(place->type);
}

value pe_array(evaluator *e, int array);
value pe_block_record(evaluator *e, const xpu_type *type, const char *name, ir_inst *offset);
value pe_place_get(evaluator *e, value place, value key);
void pe_place_set(evaluator *e, value place, value key, value item);
/* As pe_assign, but a store of a row or struct may wait for the second, which must come before any read. */
void pe_assign_soon(evaluator *e, value container, value key, value item);
void pe_finish_stores(evaluator *e);
/* Steps into a place without reading it. V_NONE after a fault. */
value pe_place_step(evaluator *e, value place, value key);
/* The same, by an index that has been checked. */
value pe_place_element(evaluator *e, value place, ir_inst *index);
/* Whether a place is the other or a part of it, for some indices; whether they are different views of one
 * memory. */
bool pe_is_within(const pe_place *place, const pe_place *whole);
bool pe_is_other_view(evaluator *e, const pe_place *a, const pe_place *b);
/* A reference that has just been taken, and an assignment to a whole row or struct. */
value pe_track(evaluator *e, value place);
void pe_outdate_references(evaluator *e, value target, value source);
/* Faults if the value is a reference to something that was overwritten after it was taken. */
void pe_check_up_to_date(evaluator *e, value source);
/* Whether two places of one kind have the same indices. */
ir_inst *pe_same_indices(evaluator *e, value a, value b);
/* A member of the xpu_dim of one of its open axes. */
ir_inst *pe_dim_member(evaluator *e, const pe_place *place, int axis, size_t member);
/* The extent that the user sees: that of the whole array, if it is distributed. */
ir_inst *pe_extent(evaluator *e, const pe_place *place, int axis);
/* For going through all of it, which a distributed array refuses. */
void pe_place_bounds(evaluator *e, value place, ir_inst **first, ir_inst **count);
/* Emits an instruction on a place, with its indices and then `extra` for operands. */
ir_inst *pe_access(evaluator *e, ir_op op, ir_type type, value place, int count, ir_inst *const *extra);

/* chosen.c. The first two do nothing, and return false, unless `arrays` is a union that suits it. */
bool pe_get_from_chosen(evaluator *e, value arrays, value key, value *item);
bool pe_length_of_chosen(evaluator *e, value arrays, value *length);
/* After an attempt, once it is known which arrays are written. */
void pe_check_chosen_arrays(evaluator *e);

#endif
