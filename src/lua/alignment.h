/* The operands of one call of a loop, lined up with its result (broadcast.c). */
#ifndef XPU_LUA_ALIGNMENT_H
#define XPU_LUA_ALIGNMENT_H

#include "core/order.h"
#include "lua/loops.h"

/* The arguments of a job are the result, if its loop stores, and then the operands. */
typedef struct xpu_alignment {
  xpu_job *job;
  xpu_argument *operands, *end;
  xpu_array shape;         /* with the bounds and the device of the result */
  bool flat;               /* all arrays have one shape, and are row-major without gaps */
  int backs[XPU_MAX_RANK]; /* for each axis of the range, the last of the dimensions that it joins */
} xpu_alignment;

/* Sets the job's range and views. `order` lists the dimensions, or is NULL for row-major order. */
void xpu_lay_out(xpu_alignment *all, const int *order);

/* ---- transposes.c ---- */

/* One of the operands that are not stretched, if all those are transposes that are worth reading in order. */
const xpu_array *xpu_find_transpose(const xpu_alignment *all);
/* Runs a job whose result is new. False if it must run in row-major order after all. */
bool xpu_fill_from_transposes(lua_State *L, xpu_alignment *all, xpu_array *result, const xpu_array *guide);

#endif
