/* Reading one of many arrays, as in `tables[material[i]][k]`, would take a branch for each. If they are alike
 * and nothing writes them, the union's tag picks a descriptor instead, which gives the bounds and an address.
 */
#include "compiler/front/capture.h"
#include "compiler/front/index.h"
#include "compiler/front/place.h"
#include "compiler/front/report.h"
#include "compiler/front/static.h"
#include "compiler/front/struct.h"

#include <stddef.h>

enum { FEWEST_ARRAYS = 3 };

/* The places of a union, which differ only in their arrays. */
typedef struct family {
  pe_choices places;
  const pe_place *first;
  const ir_array *array; /* of the first */
  ir_inst *descriptor;
} family;

static ir_array *array_of(const evaluator *e, value place) {
  return &e->arrays.at[pe_place_of(place)->access.array];
}

static bool is_like(evaluator *e, value place, value first) {
  const pe_place *a = place.what, *b = first.what;
  if (place.kind != V_PLACE || !pe_in_array(a) || place.id) return false;
  const ir_array *array = array_of(e, place), *model = array_of(e, first);
  place.what = first.what;
  return pe_same(place, first) && array->may_be_chosen && array->element == model->element &&
         array->rank == model->rank && array->contiguous == model->contiguous && a->type == b->type &&
         a->open_axes == b->open_axes && a->access.offset == b->access.offset && !a->access.fixed_count;
}

static bool find_family(evaluator *e, value v, family *f) {
  if (v.kind != V_UNION || e->spells_lists_out || e->now.dead) return false;
  f->places = pe_choices_of(e, pe_assume_nil(e, v, false));
  /* Where all lanes choose alike, a branch costs little and leaves them whole vectors. */
  if (f->places.count < FEWEST_ARRAYS || pe_is_alike_in_lanes(e, v.inst)) return false;
  for (int k = 0; k < f->places.count; k++)
    if (!is_like(e, f->places.at[k].value, f->places.at[0].value)) return false;
  f->first = f->places.at[0].value.what;
  f->array = array_of(e, f->places.at[0].value);
  return true;
}

static void choose(evaluator *e, value v, family *f) {
  int64_t *offsets = XPU_NEW(e->arena, int64_t, f->places.count);
  for (int k = 0; k < f->places.count; k++) {
    array_of(e, f->places.at[k].value)->is_chosen = true;
    offsets[k] = array_of(e, f->places.at[k].value)->offset;
  }
  e->has_saved_on_lists = true;
  f->descriptor = pe_number_of_choice(e, v, f->places, offsets);
}

static ir_inst *read_dim(evaluator *e, const family *f, int axis, size_t member) {
  const size_t offset = sizeof(xpu_slot) + (size_t)axis * sizeof(xpu_dim) + member;
  return pe_read_block(e, pe_op(e, IR_ADD, f->descriptor, pe_int(e, (int64_t)offset)), XPU_I64);
}

static value load(evaluator *e, const family *f, value place) {
  const ir_access *access = &pe_place_of(place)->access;
  ir_inst *address = pe_read_block(e, f->descriptor, XPU_I64);
  for (int axis = 0; axis < f->array->rank; axis++) {
    ir_inst *position =
        pe_op(e, IR_SUB, pe_leaves(&place)[axis], read_dim(e, f, axis, offsetof(xpu_dim, lower)));
    ir_inst *stride = axis == f->array->rank - 1 && f->array->contiguous
                          ? pe_int(e, (int64_t)f->array->element->size)
                          : read_dim(e, f, axis, offsetof(xpu_dim, stride));
    address = pe_op(e, IR_ADD, address, pe_op(e, IR_MUL, position, stride));
  }
  ir_inst *element = pe_read_block(e, pe_op(e, IR_ADD, address, pe_int(e, access->offset)), access->kind);
  element->integer = IR_AT_ADDRESS;
  return pe_scalar(element);
}

bool pe_get_from_chosen(evaluator *e, value arrays, value key, value *item) {
  family f;
  if (!find_family(e, arrays, &f)) return false;
  const xpu_field *field = f.first->open_axes ? NULL : pe_field_named(f.first->type, key);
  if ((f.first->open_axes ? key.kind != V_NUMBER : !field) || (field ? field->type : f.first->type)->read_as)
    return false;
  pe_check_not_nil(e, arrays);
  choose(e, arrays, &f);
  const int axis = f.array->rank - f.first->open_axes;
  ir_inst *index = field ? NULL
                         : pe_checked_index(e, key, read_dim(e, &f, axis, offsetof(xpu_dim, lower)),
                                            read_dim(e, &f, axis, offsetof(xpu_dim, extent)),
                                            arrays.name ? arrays.name : f.first->access.name, "");
  pe_choices parts = {XPU_COPY(e->arena, f.places.at, f.places.count), f.places.count, f.places.count};
  for (pe_choice *part = parts.at; part < parts.at + parts.count; part++)
    part->value = field ? pe_place_step(e, part->value, key) : pe_place_element(e, part->value, index);
  *item = e->now.dead                            ? pe_none
          : pe_is_scalar(parts.at[0].value.what) ? load(e, &f, parts.at[0].value)
                                                 : pe_union(e, arrays.inst, parts);
  return true;
}

bool pe_length_of_chosen(evaluator *e, value arrays, value *length) {
  family f;
  if (!find_family(e, arrays, &f) || !f.first->open_axes) return false;
  pe_check(e, pe_op1(e, IR_NOT, pe_is_nil(e, arrays)), "attempt to get length of a nil value", NULL);
  choose(e, arrays, &f);
  *length = pe_scalar(read_dim(e, &f, f.array->rank - f.first->open_axes, offsetof(xpu_dim, extent)));
  return true;
}

void pe_check_chosen_arrays(evaluator *e) {
  for (int k = 0; k < e->arrays.count; k++) {
    ir_array *array = &e->arrays.at[k];
    for (int other = 0; other < e->arrays.count && array->is_chosen && array->may_be_chosen; other++)
      array->may_be_chosen =
          !e->arrays.at[other].written || (!e->arrays.at[other].is_borrowed && !pe_share_memory(e, k, other));
    e->learned |= array->is_chosen && !array->may_be_chosen;
  }
}
