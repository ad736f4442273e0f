/* Adds each span to its row, under the lock. A span for which there is no memory is left out. */
#include "core/profile.h"

#include "base/lock.h"

#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

atomic_bool xpu_profiling;
static xpu_recording current;

bool xpu_profile_start(xpu_error *error) {
  /* Untouched pages cost nothing, so there is no need to grow. */
  xpu_profile_span *spans = malloc(XPU_MOST_SPANS * sizeof *spans);
  if (!spans) return xpu_fail_memory(error, "not enough memory for a profile");
  xpu_lock();
  bool busy = atomic_exchange(&xpu_profiling, true);
  if (!busy) current = (xpu_recording){.spans = spans, .start = xpu_now()};
  xpu_unlock();
  if (busy) free(spans);
  return !busy || xpu_fail(error, "a profile is being taken already");
}

bool xpu_profile_stop(xpu_recording *recording, xpu_error *error) {
  xpu_lock();
  bool started = atomic_exchange(&xpu_profiling, false);
  *recording = current;
  recording->end = xpu_now();
  current = (xpu_recording){0};
  xpu_unlock();
  return started || xpu_fail(error, "no profile is being taken");
}

void xpu_recording_free(xpu_recording *recording) {
  for (int k = 0; k < recording->row_count; k++) free(recording->rows[k].name);
  free(recording->rows);
  free(recording->spans);
  *recording = (xpu_recording){0};
}

/* Under the lock. NULL if memory has run out. */
static xpu_profile_row *find_row(xpu_activity activity, const char *name, const xpu_device *device) {
  for (int k = current.row_count - 1; k >= 0; k--) {
    xpu_profile_row *row = &current.rows[k];
    if (row->activity == activity && row->device == device && strcmp(row->name, name) == 0) return row;
  }
  xpu_profile_row *rows = reallocarray(current.rows, (size_t)current.row_count + 1, sizeof *rows);
  if (!rows) return NULL;
  current.rows = rows;
  rows[current.row_count] = (xpu_profile_row){.activity = activity, .name = strdup(name), .device = device};
  return rows[current.row_count].name ? &rows[current.row_count++] : NULL;
}

void xpu_span_end(int64_t start, xpu_activity activity, const char *name, xpu_device *device, int64_t bytes) {
  if (!start) return;
  /* A device that has failed says so again to whoever uses it next. */
  if (activity != XPU_COMPILING) device->backend->synchronize(device, &(xpu_error){0});
  xpu_profile_span span = {.thread = (int)syscall(SYS_gettid), .start = start, .end = xpu_now()};
  xpu_lock();
  xpu_profile_row *row = current.spans && start >= current.start
                             ? find_row(activity, name, device && device->parent ? device->parent : device)
                             : NULL;
  if (row) {
    row->count++;
    row->nanoseconds += span.end - start;
    row->bytes += bytes;
    span.row = (int)(row - current.rows);
    if (current.span_count < XPU_MOST_SPANS)
      current.spans[current.span_count++] = span;
    else
      current.spans_lost++;
  }
  xpu_unlock();
}
