/* Visits the elements of two views of equal extents together, as runs that are evenly spaced in both. */
#ifndef XPU_CORE_WALK_H
#define XPU_CORE_WALK_H

#include "core/array.h"

typedef struct xpu_walk_axis {
  int64_t extent, to, from; /* the extent and both strides */
} xpu_walk_axis;

typedef struct xpu_walk {
  const xpu_array *to, *from;
  int64_t count;
  int rank;
  xpu_walk_axis axes[XPU_MAX_RANK]; /* the fastest first: runs lie along axes[0] */
  xpu_walk_axis across;             /* each run takes all of this axis too, which `count` leaves out */
} xpu_walk;

/* Handles `count` elements from these two offsets. */
typedef bool xpu_run(const xpu_walk *walk, size_t to, size_t from, int64_t count, xpu_error *error);

/* Plans a walk with the longest runs, in the order in which `leader`, one of the two, lies in memory. */
void xpu_walk_plan(xpu_walk *walk, const xpu_array *to, const xpu_array *from, const xpu_array *leader);
/* Makes one of several axes `across`. The walk must not be empty. */
void xpu_walk_set_aside(xpu_walk *walk, int axis);

/* Both stop at a run that fails. The second gives each thread an equal part, as launches do, so that a
 * page is first touched by the thread that will use it. */
bool xpu_walk_serial(const xpu_walk *walk, xpu_run *run, xpu_error *error);
bool xpu_walk_parallel(const xpu_walk *walk, xpu_run *run, xpu_error *error);

#endif
