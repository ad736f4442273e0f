/* Sorts a short vector of real numbers on the calling thread, which takes less time than launches would. The
 * order is that of lua/xpu/array/sort.lua: stable, with NaN last and the two zeros equal. */
#ifndef XPU_CORE_SORT_H
#define XPU_CORE_SORT_H

#include "core/array.h"

enum { XPU_MOST_IN_SHORT_SORT = 1 << 14 };

/* In place. `values` is NULL, or has an element or a row without gaps for each key, and may hold the keys. */
bool xpu_sort_short(const xpu_array *keys, const xpu_array *values, xpu_error *error);
/* Writes the indices of the keys in sorted order. */
bool xpu_argsort_short(const xpu_array *keys, int64_t *indices, xpu_error *error);

#endif
