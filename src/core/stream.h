/* Moves the elements of any view, on any device, to and from a file in row-major order, a piece at a time. */
#ifndef XPU_CORE_STREAM_H
#define XPU_CORE_STREAM_H

#include "core/array.h"

#include <stdio.h>

/* Where a file keeps an element or a field. A layout lists these for a type and then for its fields, depth
 * first. A fixed array has just the entries of its element, with the size of the whole; a complex number has
 * one. */
typedef struct xpu_stored {
  int64_t offset, size;
  int64_t swapped; /* the byte order is not the host's */
} xpu_stored;

bool xpu_stream_read(FILE *file, const xpu_array *to, const xpu_stored *layout, xpu_error *error);
/* The layout must have no gaps. */
bool xpu_stream_write(int file, const xpu_array *from, const xpu_stored *layout, xpu_error *error);

#endif
