/* Sorts dimensions by their strides, and lays new arrays out in the order of others. */
#include "core/order.h"

#include <stdlib.h>

void xpu_order_dimensions(int rank, const xpu_array *guide, int *order) {
  for (int k = 0; k < rank; k++) {
    int back = rank - 1 - k, at = k;
    for (; guide && at > 0 && llabs(xpu_stride_at(guide, order[at - 1])) < llabs(xpu_stride_at(guide, back));
         at--)
      order[at] = order[at - 1];
    order[at] = back;
  }
}

void xpu_pack_like(xpu_array *array, const xpu_array *guide) {
  int order[XPU_MAX_RANK] = {0};
  xpu_order_dimensions(array->rank, guide, order);
  xpu_int stride = (xpu_int)array->type->size;
  for (int k = array->rank - 1; k >= 0; k--) {
    xpu_dim *dim = &array->dims[array->rank - 1 - order[k]];
    dim->stride = stride;
    if (dim->extent) stride *= dim->extent;
  }
}

bool xpu_repack(xpu_array *array, xpu_error *error) {
  xpu_memory other;
  xpu_array packed = xpu_array_over(NULL, array->type, array);
  packed.memory = &other;
  bool done = xpu_memory_allocate(&other, array->device, array->memory->size, error) &&
              xpu_array_copy(&packed, array, error);
  if (done) {
    char *old = array->memory->data;
    array->memory->data = other.data;
    other.data = old;
    for (int axis = 0; axis < array->rank; axis++) array->dims[axis] = packed.dims[axis];
  }
  xpu_memory_free(&other);
  return done;
}

int xpu_transposed_dimension(const xpu_array *array) {
  bool is_last = true;
  for (int back = 0; back < array->rank; back++) {
    if (xpu_stride_at(array, back) == (xpu_int)array->type->size) return is_last ? 0 : back;
    is_last &= xpu_dim_at(array, back).extent == 1;
  }
  return 0;
}
