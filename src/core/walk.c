/* Orders and merges the axes of two views, then steps through any part of them like an odometer. */
#include "core/walk.h"

#include "base/crew.h"
#include "base/threads.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Less is not worth handing to a thread. */
enum { SHARE_BYTES = 96 << 10 };
/* Rows so short take longer to start than their elements take one by one. So many of them stay in the cache.
 */
enum { SHORT_ROW = 12, STRIP = 128 };

void xpu_walk_plan(xpu_walk *walk, const xpu_array *to, const xpu_array *from, const xpu_array *leader) {
  int order[XPU_MAX_RANK], used = 0;
  for (int axis = 0; axis < to->rank; axis++) {
    if (to->dims[axis].extent == 1) continue;
    int at = used++;
    for (; at > 0 && llabs(leader->dims[order[at - 1]].stride) > llabs(leader->dims[axis].stride); at--)
      order[at] = order[at - 1];
    order[at] = axis;
  }

  walk->to = to;
  walk->from = from;
  walk->count = xpu_array_count(to);
  walk->across = (xpu_walk_axis){.extent = 1};
  walk->rank = 0;
  for (int i = 0; i < used; i++) {
    xpu_walk_axis next = {to->dims[order[i]].extent, to->dims[order[i]].stride, from->dims[order[i]].stride};
    xpu_walk_axis *last = i ? &walk->axes[walk->rank - 1] : NULL;
    if (last && next.to == last->to * last->extent && next.from == last->from * last->extent)
      last->extent *= next.extent;
    else
      walk->axes[walk->rank++] = next;
  }
  if (!used)
    walk->axes[walk->rank++] = (xpu_walk_axis){1, (int64_t)to->type->size, (int64_t)from->type->size};
}

void xpu_walk_set_aside(xpu_walk *walk, int axis) {
  walk->across = walk->axes[axis];
  walk->count /= walk->across.extent;
  walk->rank--;
  for (int k = axis; k < walk->rank; k++) walk->axes[k] = walk->axes[k + 1];
}

static bool walk_part(const xpu_walk *walk, int64_t begin, int64_t end, xpu_run *run, xpu_error *error) {
  if (begin >= end) return true;
  const xpu_walk_axis *axes = walk->axes;
  int64_t position[XPU_MAX_RANK] = {0}, rest = begin;
  for (int axis = 0; rest && axis < walk->rank; rest /= axes[axis++].extent)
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
  if (walk->rank == 1 && walk->count > 0)
    return run(walk, walk->to->offset, walk->from->offset, walk->count, error);
  return walk_part(walk, 0, walk->count, run, error);
}

typedef struct shared_walk {
  const xpu_walk *walk;
  xpu_run *run;
  int64_t share; /* elements */
  atomic_bool failed;
} shared_walk;

static void walk_share(void *context, int number) {
  shared_walk *s = context;
  int64_t begin = s->share * number, end = begin + s->share;
  xpu_error unused;
  if (!walk_part(s->walk, begin, end < s->walk->count ? end : s->walk->count, s->run, &unused))
    s->failed = true;
}

static bool walk_shares(const xpu_walk *walk, xpu_run *run, xpu_error *error) {
  size_t size = walk->to->type->size > walk->from->type->size ? walk->to->type->size : walk->from->type->size;
  size_t worth = (size_t)(walk->count * walk->across.extent) * size / SHARE_BYTES;
  int shares = worth < 2 ? 1 : worth < (size_t)xpu_max_threads() ? (int)worth : xpu_max_threads();
  if (shares == 1) return xpu_walk_serial(walk, run, error);
  shared_walk s = {walk, run, walk->count / shares + 1, false};
  xpu_run_shares(&(xpu_job){walk_share, &s, sizeof s}, shares);
  return !s.failed;
}

/* A walk whose runs go down the columns of short rows, which are `across`. */
typedef struct columns {
  xpu_walk walk;
  xpu_run *run;
} columns;

static bool run_columns(const xpu_walk *walk, size_t to, size_t from, int64_t count, xpu_error *error) {
  const xpu_walk_axis down = walk->axes[0], row = walk->across;
  for (int64_t i = 0; i < count; i += STRIP)
    for (int64_t k = 0; k < row.extent; k++)
      if (!((const columns *)walk)
               ->run(walk, to + (size_t)(i * down.to + k * row.to),
                     from + (size_t)(i * down.from + k * row.from), count - i < STRIP ? count - i : STRIP,
                     error))
        return false;
  return true;
}

static bool walk_columns(const xpu_walk *walk, xpu_run *run, xpu_error *error) {
  columns turned = {*walk, run};
  xpu_walk_set_aside(&turned.walk, 0);
  return walk_shares(&turned.walk, run_columns, error);
}

bool xpu_walk_parallel(const xpu_walk *walk, xpu_run *run, xpu_error *error) {
  const int64_t row = walk->axes->extent;
  const bool has_short_rows = walk->rank > 1 && walk->count > 0 && walk->across.extent == 1 &&
                              row <= SHORT_ROW && walk->axes[1].extent > 2 * row;
  /* A failed walk is repeated in order, so that the error depends on neither the threads nor the shape. */
  return (has_short_rows ? walk_columns : walk_shares)(walk, run, error) || xpu_walk_serial(walk, run, error);
}
