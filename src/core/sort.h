/* Sorts a short vector of real numbers on the calling thread, which takes less time than launches would. The
 * order is that of lua/xpu/array/sort.lua: stable, with NaN last and the two zeros equal. */
#ifndef XPU_CORE_SORT_H
#define XPU_CORE_SORT_H

#include "core/array.h"

enum { XPU_MOST_IN_SHORT_SORT = 1 << 14 };

/* In place, unless a key is NaN or -0.0: its order would not tell its bits. `done` says which. */
bool xpu_sort_short(const xpu_array *keys, bool *done, xpu_error *error);
/* Writes the indices of the keys in sorted order. */
bool xpu_argsort_short(const xpu_array *keys, int64_t *indices, xpu_error *error);

#endif
