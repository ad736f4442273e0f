/* The loops that move and convert elements in the host's memory. The two sides never overlap. */
#ifndef XPU_CORE_RUNS_H
#define XPU_CORE_RUNS_H

#include "base/scalar.h"
#include "core/walk.h"

/* ---- move.c ---- */

/* Copies one run of elements of `size` bytes. */
void xpu_move(char *to, const char *from, xpu_walk_axis run, int64_t size);
/* Takes a walk in the order of its target, and may plan it anew. It cannot fail. */
bool xpu_copy_on_host(xpu_walk *walk);

/* ---- convert.c ---- */

/* From scalars or complex numbers, which go only to complex numbers. */
bool xpu_convert_on_host(const xpu_walk *walk, xpu_error *error);

#endif
