/* Arrays: strided views of an allocation on one device.
 *
 * No two elements of a view overlap, and strides may be negative. The engine also makes views of rank 0, and
 * views of plain host bytes, which have no memory (see memory.h); Lua sees neither as an array. */
#ifndef XPU_CORE_ARRAY_H
#define XPU_CORE_ARRAY_H

#include "base/type.h"
#include "core/memory.h"

typedef struct xpu_array {
  xpu_memory *memory;
  xpu_device *device; /* where launches over it run: "lua" and "cpu" share memory */
  const xpu_type *type;
  size_t offset; /* of the first element, in bytes */
  int rank;
  bool split; /* it shows some rows of a distributed array (see lua/split.h) */
  xpu_dim dims[XPU_MAX_RANK];
} xpu_array;

/* ---- Views (array.c) ---- */

/* The bytes that its elements take without gaps. False if that overflows, or a stride would. */
static inline bool xpu_array_size(const xpu_array *array, size_t *size) {
  xpu_int bytes = (xpu_int)array->type->size;
  bool empty = false;
  for (const xpu_dim *dim = array->dims; dim < array->dims + array->rank; dim++)
    if (dim->extent == 0)
      empty = true;
    else if (__builtin_mul_overflow(bytes, dim->extent, &bytes) || bytes > INT64_MAX / 2)
      return false;
  *size = empty ? 0 : (size_t)bytes;
  return true;
}
/* Writes the dimensions of an array that has a size, with the strides for row-major order without gaps. */
static inline void xpu_pack_dims(xpu_dim *dims, const xpu_array *like) {
  xpu_int stride = (xpu_int)like->type->size;
  for (int axis = like->rank - 1; axis >= 0; axis--) {
    dims[axis] = (xpu_dim){like->dims[axis].lower, like->dims[axis].extent, stride};
    if (dims[axis].extent) stride *= dims[axis].extent;
  }
}
/* Both, in place. */
bool xpu_array_pack(xpu_array *array, size_t *size);
/* A packed view of host bytes, with the extents of `like`. */
xpu_array xpu_array_over(const void *bytes, const xpu_type *type, const xpu_array *like);
/* Turns elements that are fixed arrays into further dimensions. False if there would be too many. */
bool xpu_array_unfold(xpu_array *array);
/* A view of one field of every element. */
xpu_array xpu_array_field(const xpu_array *array, const xpu_field *field);

static inline int64_t xpu_array_count(const xpu_array *array) {
  int64_t count = 1;
  for (int axis = 0; axis < array->rank; axis++) count *= array->dims[axis].extent;
  return count;
}
/* The dimensions from `first` up to `end`, but for that numbered `without`, as one. False if their elements
 * are not evenly spaced. */
static inline bool xpu_join_dimensions(const xpu_array *array, int first, int end, int without,
                                       xpu_dim *joined) {
  xpu_int extent = 1, stride = (xpu_int)array->type->size;
  bool even = true;
  for (int axis = end - 1; axis >= first; axis--) {
    const xpu_dim *dim = &array->dims[axis];
    if (dim->extent == 1 || axis == without) continue;
    if (extent == 1) stride = dim->stride;
    even &= dim->stride == stride * extent;
    extent *= dim->extent;
  }
  *joined = (xpu_dim){1, extent, stride};
  return even || extent == 0;
}
/* The bytes from each element to the next in row-major order, or 0 if that varies. */
static inline int64_t xpu_array_spacing(const xpu_array *array) {
  xpu_dim all;
  if (!xpu_join_dimensions(array, 0, array->rank, -1, &all)) return 0;
  return all.extent ? all.stride : (int64_t)array->type->size;
}
static inline bool xpu_same_extents(const xpu_array *a, const xpu_array *b) {
  if (a->rank != b->rank) return false;
  for (int axis = 0; axis < a->rank; axis++)
    if (a->dims[axis].extent != b->dims[axis].extent) return false;
  return true;
}
/* Whether they hold the same elements at the same positions, whatever their lower bounds. */
bool xpu_same_elements(const xpu_array *a, const xpu_array *b);

/* Offsets from the lowest byte of a view to just past its highest; both are 0 if it is empty. */
typedef struct xpu_span {
  size_t from, to;
} xpu_span;
xpu_span xpu_array_span(const xpu_array *array);
/* Whether their spans meet. */
bool xpu_may_overlap(const xpu_array *a, const xpu_array *b);
/* xpu_memory_await for its span. */
bool xpu_array_await(const xpu_array *array, bool written, xpu_error *error);

/* ---- Bulk operations, on any devices (copy.c). Both sides have the same extents. They wait for queued work.
 * ---- */

bool xpu_array_fill(const xpu_array *array, const void *element, xpu_error *error);
/* Between arrays of one type, which may overlap. */
bool xpu_array_copy(const xpu_array *to, const xpu_array *from, xpu_error *error);
/* Between arrays of any types. It fails where `to` cannot hold a value, and then leaves `to` undefined. */
bool xpu_array_convert(const xpu_array *to, const xpu_array *from, xpu_error *error);

#endif
