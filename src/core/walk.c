/* Orders and merges the axes of two views, then steps through any part of them like an odometer. */
#include "core/walk.h"

#include "backends/cpu/cpu.h"
#include "base/threads.h"

#include <omp.h>
#include <stdlib.h>

/* Below this, waking the threads costs more than they save. */
enum { PARALLEL_BYTES = 256 << 10 };

xpu_walk xpu_walk_plan(const xpu_array *to, const xpu_array *from, const xpu_array *leader) {
  int order[XPU_MAX_RANK], used = 0;
  for (int axis = 0; axis < to->rank; axis++) {
    if (to->dims[axis].extent == 1) continue;
    int at = used++;
    for (; at > 0 && llabs(leader->dims[order[at - 1]].stride) > llabs(leader->dims[axis].stride); at--)
      order[at] = order[at - 1];
    order[at] = axis;
  }

  xpu_walk walk = {.to = to, .from = from, .count = xpu_array_count(to)};
  for (int i = 0; i < used; i++) {
    xpu_walk_axis next = {to->dims[order[i]].extent, to->dims[order[i]].stride, from->dims[order[i]].stride};
    xpu_walk_axis *last = i ? &walk.axes[walk.rank - 1] : NULL;
    if (last && next.to == last->to * last->extent && next.from == last->from * last->extent)
      last->extent *= next.extent;
    else
      walk.axes[walk.rank++] = next;
  }
  if (!used) walk.axes[walk.rank++] = (xpu_walk_axis){1, (int64_t)to->type->size, (int64_t)from->type->size};
  return walk;
}

static bool walk_part(const xpu_walk *walk, int64_t begin, int64_t end, xpu_run *run, xpu_error *error) {
  if (begin >= end) return true;
  const xpu_walk_axis *axes = walk->axes;
  int64_t position[XPU_MAX_RANK] = {0}, rest = begin;
  for (int axis = 0; axis < walk->rank; rest /= axes[axis++].extent)
    position[axis] = rest % axes[axis].extent;

  while (begin < end) {
    size_t to = walk->to->offset, from = walk->from->offset;
    for (int axis = 0; axis < walk->rank; axis++) {
      to += (size_t)(position[axis] * axes[axis].to);
      from += (size_t)(position[axis] * axes[axis].from);
    }
    int64_t count = axes[0].extent - position[0];
    if (count > end - begin) count = end - begin;
    if (!run(walk, to, from, count, error)) return false;
    begin += count;
    position[0] = 0;
    for (int axis = 1; axis < walk->rank && ++position[axis] == axes[axis].extent; axis++) position[axis] = 0;
  }
  return true;
}

bool xpu_walk_serial(const xpu_walk *walk, xpu_run *run, xpu_error *error) {
  return walk_part(walk, 0, walk->count, run, error);
}

bool xpu_walk_parallel(const xpu_walk *walk, xpu_run *run, xpu_error *error) {
  bool done = (size_t)walk->count * walk->to->type->size >= PARALLEL_BYTES;
  if (done) {
    xpu_cpu_prepare_threads();
#pragma omp parallel num_threads(xpu_max_threads()) reduction(&& : done)
    {
      int64_t share = walk->count / omp_get_num_threads() + 1, begin = share * omp_get_thread_num();
      xpu_error unused;
      done = walk_part(walk, begin, begin + share < walk->count ? begin + share : walk->count, run, &unused);
    }
  }
  /* A failed walk is repeated on one thread, so that the error does not depend on their number. */
  return done || xpu_walk_serial(walk, run, error);
}
