/* Records what the devices do and when. There is one recording for the whole process, since queued work runs
 * on threads that all Lua states share. While it is off, a span costs one load. */
#ifndef XPU_CORE_PROFILE_H
#define XPU_CORE_PROFILE_H

#include "backends/backend.h"
#include "base/clock.h"

#include <stdatomic.h>

typedef enum xpu_activity { XPU_COMPILING, XPU_LAUNCHING, XPU_COPYING } xpu_activity;

/* All spans of one activity, name and device. */
typedef struct xpu_profile_row {
  xpu_activity activity;
  char *name;
  const xpu_device *device; /* NULL while a kernel is compiled for no device yet */
  int64_t count, nanoseconds, bytes;
} xpu_profile_row;

typedef struct xpu_profile_span {
  int row, thread;
  int64_t start, end;
} xpu_profile_span;

/* Rows count everything; single spans are kept up to a limit. */
enum { XPU_MOST_SPANS = 1 << 20 };
typedef struct xpu_recording {
  xpu_profile_row *rows;
  xpu_profile_span *spans;
  int row_count, span_count;
  int64_t start, end, spans_lost;
} xpu_recording;

/* Each fails if a recording is under way, or if none is. */
bool xpu_profile_start(xpu_error *error);
bool xpu_profile_stop(xpu_recording *recording, xpu_error *error);
/* May be called twice. */
void xpu_recording_free(xpu_recording *recording);

extern atomic_bool xpu_profiling;
/* The start of a span, or 0 if there is no recording. */
static inline int64_t xpu_span_start(void) {
  return atomic_load_explicit(&xpu_profiling, memory_order_relaxed) ? xpu_now() : 0;
}
/* Ends a span, unless `start` is 0. A launch or copy ends when `device` has finished it. */
void xpu_span_end(int64_t start, xpu_activity activity, const char *name, xpu_device *device, int64_t bytes);

#endif
