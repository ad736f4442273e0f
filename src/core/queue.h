/* Queues, which run work in order and apart from the caller, and the events that mark its end.
 *
 * Work starts once all earlier work that it conflicts with has finished, on whatever queue. So it only ever
 * waits for what was issued before it, and cannot deadlock. One thread at a time uses a schedule and all that
 * belongs to it; that thread also shows what finished work printed, and releases what it held.
 *
 * A failure is raised once, by the first wait that covers it or use of what it wrote. Work that uses what
 * failed work wrote still runs, and passes the failure on. Ctrl-C in any wait ends all of a schedule's work.
 */
#ifndef XPU_CORE_QUEUE_H
#define XPU_CORE_QUEUE_H

#include "core/array.h"
#include "core/plan.h"

typedef struct xpu_schedule xpu_schedule;
typedef struct xpu_queue xpu_queue;
typedef struct xpu_event xpu_event;

/* ---- Schedules: all the queued work of one Lua state (schedule.c) ---- */

/* A schedule starts as this many zeroed bytes. */
size_t xpu_schedule_size(void);
/* Waits for all work and leaves failures for later. */
void xpu_schedule_drain(xpu_schedule *schedule);
/* Waits for all work, that of other libraries in its streams too. */
bool xpu_schedule_wait(xpu_schedule *schedule, xpu_error *error);
/* Waits, and writes failures that were never raised to stderr. Work issued later is finished at once. */
void xpu_schedule_close(xpu_schedule *schedule);

/* ---- Events (schedule.c) ---- */

bool xpu_event_done(xpu_event *event);
bool xpu_event_wait(xpu_event *event, xpu_error *error);
/* When a finished event's work ended, in seconds on the monotonic clock. */
double xpu_event_time(const xpu_event *event);
void xpu_event_release(xpu_event *event);

/* ---- Queues (queue.c) ---- */

/* A queue of the "lua" device finishes each piece of work before it returns. */
xpu_queue *xpu_queue_open(xpu_schedule *schedule, xpu_device *device, xpu_error *error);
/* Its work goes on. */
void xpu_queue_release(xpu_queue *queue);
xpu_device *xpu_queue_device(const xpu_queue *queue);
bool xpu_queue_wait(xpu_queue *queue, xpu_error *error);
/* The vendor's stream, or NULL. From now on work is in that stream by the time that it has been issued. */
bool xpu_queue_handle(xpu_queue *queue, void **handle, xpu_error *error);

/* ---- Work (work.c). Each returns an event for the caller to release, or NULL with nothing issued. ---- */

typedef struct xpu_claim {
  xpu_memory *memory;
  xpu_span span;
  bool written;
} xpu_claim;

typedef struct xpu_claims {
  xpu_claim *at;
  int count;
} xpu_claims;

/* Does nothing, but only once `after` has finished, unless that is NULL. */
xpu_event *xpu_queue_mark(xpu_queue *queue, xpu_event *after, xpu_error *error);
/* Stands for work that the caller has done itself, and that failed after it wrote `claims`. */
xpu_event *xpu_queue_failure(xpu_queue *queue, const char *message, xpu_claims claims, xpu_error *error);
/* Between arrays of one type and shape, on any devices. */
xpu_event *xpu_queue_copy(xpu_queue *queue, const xpu_array *to, const xpu_array *from, xpu_error *error);
/* Takes a copy of a launch that the plan has prepared. Its results are dropped. */
xpu_event *xpu_queue_launch(xpu_queue *queue, xpu_plan *plan, xpu_module *module, const xpu_launch *launch,
                            xpu_claims claims, xpu_error *error);

/* ---- Sharing memory (ledger.c) ---- */

/* Finishes all work on the memory, and treats it from now on as something that others may use unseen. */
bool xpu_memory_expose(xpu_memory *memory, xpu_schedule *schedule, xpu_error *error);

#endif
