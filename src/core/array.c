/* The arithmetic of views. It touches no element. Once an array has been packed, no sum here overflows. */
#include "core/array.h"

bool xpu_array_pack(xpu_array *array, size_t *size) {
  if (!xpu_array_size(array, size)) return false;
  xpu_pack_dims(array->dims, array);
  return true;
}

xpu_array xpu_array_over(const void *bytes, const xpu_type *type, const xpu_array *like) {
  xpu_array view = *like;
  size_t size;
  view.memory = NULL;
  view.type = type;
  view.offset = (size_t)bytes;
  xpu_array_pack(&view, &size);
  return view;
}

bool xpu_array_unfold(xpu_array *array) {
  for (; array->type->kind == XPU_FIXED_ARRAY; array->type = array->type->element) {
    if (array->rank == XPU_MAX_RANK) return false;
    array->dims[array->rank++] = (xpu_dim){1, array->type->count, (xpu_int)array->type->element->size};
  }
  return true;
}

xpu_array xpu_array_field(const xpu_array *array, const xpu_field *field) {
  xpu_array view = *array;
  view.type = field->type;
  view.offset += field->offset;
  return view;
}

bool xpu_same_elements(const xpu_array *a, const xpu_array *b) {
  if (a->memory != b->memory || a->offset != b->offset || a->type != b->type || !xpu_same_extents(a, b))
    return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (a->dims[axis].extent > 1 && a->dims[axis].stride != b->dims[axis].stride) return false;
  return true;
}

xpu_span xpu_array_span(const xpu_array *array) {
  xpu_span span = {array->offset, array->offset + array->type->size};
  for (const xpu_dim *dim = array->dims; dim < array->dims + array->rank; dim++) {
    if (dim->extent == 0) return (xpu_span){0, 0};
    *(dim->stride < 0 ? &span.from : &span.to) += (size_t)(dim->stride * (dim->extent - 1));
  }
  return span;
}

bool xpu_may_overlap(const xpu_array *a, const xpu_array *b) {
  /* Two allocations can have the same bytes only if one was wrapped around a pointer into the other. */
  if (a->memory != b->memory && !(a->memory && b->memory && a->memory->exposed && b->memory->exposed))
    return false;
  xpu_span first = xpu_array_span(a), second = xpu_array_span(b);
  return (uintptr_t)xpu_address(a->memory, first.from) < (uintptr_t)xpu_address(b->memory, second.to) &&
         (uintptr_t)xpu_address(b->memory, second.from) < (uintptr_t)xpu_address(a->memory, first.to);
}

bool xpu_array_await(const xpu_array *array, bool written, xpu_error *error) {
  if (!array->memory || !array->memory->ledger) return true;
  xpu_span span = xpu_array_span(array);
  return xpu_memory_await(array->memory, span.from, span.to, written, error);
}
