/* Opens queues and issues work to them. A queue lasts until it is released and its work is retired. */
#include "core/queue_parts.h"

#include <stdatomic.h>
#include <stdlib.h>

/* A caller that gets this far ahead waits: about 200,000 small launches. */
enum { MOST_WORK_BYTES = 64 << 20 };

/* Streams are kept for later queues, because a driver may wait for all of a device's work to free one. */
enum { SPARE_STREAMS = 32 };
static xpu_device *_Atomic spare_streams[SPARE_STREAMS];

static void give_stream(xpu_device *stream) {
  for (int k = 0; k < SPARE_STREAMS; k++) {
    xpu_device *none = NULL;
    if (atomic_compare_exchange_strong(&spare_streams[k], &none, stream)) return;
  }
  stream->backend->close_stream(stream);
}

static xpu_device *take_stream(xpu_device *device, xpu_error *error) {
  for (int k = 0; k < SPARE_STREAMS; k++) {
    xpu_device *stream = atomic_exchange(&spare_streams[k], NULL);
    if (stream && stream->parent == device) return stream;
    if (stream) give_stream(stream);
  }
  return device->backend->open_stream(device, error);
}

xpu_queue *xpu_queue_open(xpu_schedule *schedule, xpu_device *device, xpu_error *error) {
  xpu_queue *queue = malloc(sizeof *queue);
  if (!queue) return xpu_fail_memory(error, "out of memory for a queue"), NULL;
  bool has_streams = device->backend->open_stream != NULL;
  *queue = (xpu_queue){.schedule = schedule,
                       .device = device,
                       .stream = has_streams ? take_stream(device, error) : xpu_memory_device(device),
                       .worker = has_streams ? &queue->own_worker : &xpu_executor,
                       .number = ++schedule->queues,
                       .references = 1};
  if (!queue->stream) {
    free(queue);
    return NULL;
  }
  xpu_prepare_workers(has_streams);
  return queue;
}

void xpu_queue_release(xpu_queue *queue) {
  if (--queue->references) return;
  if (queue->exposed) {
    xpu_queue **at = &queue->schedule->exposed_queues;
    while (*at != queue) at = &(*at)->next_exposed;
    *at = queue->next_exposed;
    xpu_error ignored; /* The driver repeats a failure at the device's next wait. */
    queue->stream->backend->synchronize(queue->stream, &ignored);
  }
  if (queue->stream->parent) {
    xpu_worker_stop(queue->worker);
    give_stream(queue->stream);
  }
  xpu_event_release(queue->last);
  xpu_event_release(queue->cause);
  free(queue);
}

xpu_device *xpu_queue_device(const xpu_queue *queue) { return queue->device; }

/* ---- Issuing ---- */

/* Work without a queue counts as finished, so what a device still has of it must come first. */
static bool finish_unqueued_work(xpu_claims claims, xpu_error *error) {
  for (int k = 0; k < claims.count; k++)
    if (claims.at[k].memory->mirror &&
        !xpu_memory_before_launch(claims.at[k].memory, claims.at[k].written, error))
      return false;
  xpu_device *finished = NULL;
  for (int k = 0; k < claims.count; k++) {
    const xpu_memory *memory = claims.at[k].memory;
    if (memory->on_host || memory->device == finished) continue;
    finished = memory->device;
    if (!finished->backend->synchronize(finished, error)) return false;
  }
  return true;
}

static xpu_event *new_event(xpu_queue *queue, xpu_claims claims, xpu_error *error) {
  xpu_schedule *schedule = queue->schedule;
  if (schedule->work_bytes > MOST_WORK_BYTES) xpu_schedule_drain(schedule);
  if (!xpu_raise_failure(schedule, NULL, error) || !finish_unqueued_work(claims, error)) return NULL;
  int most = xpu_ledger_reserve(schedule, claims);
  xpu_event *event =
      most < 0 ? NULL : malloc(sizeof *event + (size_t)(most + 1) * sizeof *event->dependencies);
  if (!event) return xpu_fail_memory(error, "out of memory for queued work"), NULL;
  *event = (xpu_event){.announced = queue->exposed,
                       .schedule = schedule,
                       .queue = queue,
                       .number = ++schedule->issued,
                       .queue_number = queue->number,
                       .references = 2}; /* the caller's, and one until it is retired */
  return event;
}

xpu_event *xpu_issue(xpu_queue *queue, xpu_work *work, xpu_claims claims, xpu_event *after,
                     xpu_error *error) {
  xpu_schedule *schedule = queue->schedule;
  xpu_event *event = new_event(queue, claims, error);
  if (!event) {
    xpu_error ignored;
    if (work && work->conclude) work->conclude(work, &ignored);
    free(work);
    return NULL;
  }
  event->work = work;
  schedule->work_bytes += sizeof *event + (work ? work->size : 0);
  if (after)
    event->dependencies[event->dependency_count++] = (struct xpu_dependency){xpu_event_hold(after), true};
  xpu_ledger_enter(event, claims);
  queue->references++;
  xpu_event_release(queue->last);
  queue->last = xpu_event_hold(event);
  xpu_retire(xpu_worker_add(event));

  if (schedule->closed)
    xpu_schedule_close(schedule);
  else if (xpu_is_interpreter(queue->device))
    xpu_reach(schedule, event, XPU_FINISHED);
  else if (queue->exposed)
    xpu_reach(schedule, event, XPU_IN_STREAM);
  return event;
}

/* ---- Waiting ---- */

/* Only a mark, after which the worker synchronizes the stream, covers what others have put there. */
static bool flush(xpu_queue *queue, xpu_error *error) {
  if (queue->exposed) {
    xpu_event *mark = xpu_queue_mark(queue, NULL, error);
    if (!mark) return false;
    xpu_event_release(mark);
  }
  if (queue->last && !queue->last->retired) xpu_reach(queue->schedule, queue->last, XPU_FINISHED);
  return true;
}

bool xpu_queue_wait(xpu_queue *queue, xpu_error *error) {
  return flush(queue, error) && xpu_raise_failures(queue->schedule, queue, queue->cause, error);
}

bool xpu_flush_exposed_queues(xpu_schedule *schedule, xpu_error *error) {
  bool flushed = true;
  /* A queue that was released leaves the list as soon as its work is retired, unless it is held. */
  for (xpu_queue *queue = schedule->exposed_queues, *next; queue && flushed; queue = next) {
    queue->references++;
    flushed = flush(queue, error);
    next = queue->next_exposed;
    xpu_queue_release(queue);
  }
  return flushed;
}

bool xpu_queue_handle(xpu_queue *queue, void **handle, xpu_error *error) {
  xpu_device *stream = queue->stream;
  *handle = NULL;
  if (!queue->exposed && !xpu_queue_wait(queue, error)) return false;
  if (!stream->parent) return true;
  if (!stream->backend->handle(stream, handle, error)) return false;
  if (queue->exposed) return true;
  queue->exposed = true;
  queue->next_exposed = queue->schedule->exposed_queues;
  queue->schedule->exposed_queues = queue;
  return true;
}
