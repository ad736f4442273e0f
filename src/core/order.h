/* The order in which the dimensions of a view lie in memory. They are counted back from the last, which is 0,
 * so that views of different ranks line up as they do when they are broadcast. */
#ifndef XPU_CORE_ORDER_H
#define XPU_CORE_ORDER_H

#include "core/array.h"

static inline xpu_dim xpu_dim_at(const xpu_array *array, int back) {
  return back < array->rank ? array->dims[array->rank - 1 - back] : (xpu_dim){1, 1, 0};
}

/* That of a dimension with one element counts as 0. */
static inline xpu_int xpu_stride_at(const xpu_array *array, int back) {
  xpu_dim dim = xpu_dim_at(array, back);
  return dim.extent == 1 ? 0 : dim.stride;
}

/* Whether rows so far apart compete for a few sets of the cache, as those of 1024 elements do. */
static inline bool xpu_rows_collide(xpu_int stride) { return stride % 1024 == 0; }

/* Lists the dimensions from the outermost loop inwards: by the strides of `guide`, or without one in
 * row-major order. */
void xpu_order_dimensions(int rank, const xpu_array *guide, int *order);
/* Gives a packed array the strides for that order. */
void xpu_pack_like(xpu_array *array, const xpu_array *guide);
/* Makes a new array on the host, which fills its memory in another order, row-major. It moves to other bytes,
 * so nothing else may know of those yet. */
bool xpu_repack(xpu_array *array, xpu_error *error);
/* The dimension along which its elements adjoin, or 0 if there is none or no later one has several. */
int xpu_transposed_dimension(const xpu_array *array);

#endif
