/* Waits for events, retires them, and keeps their failures until they are raised. */
#include "base/interrupt.h"
#include "core/queue_parts.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

size_t xpu_schedule_size(void) { return sizeof(xpu_schedule); }

void xpu_event_release(xpu_event *event) {
  while (event && --event->references == 0) {
    xpu_event *cause = event->cause;
    free(event->failure);
    free(event);
    event = cause;
  }
}

/* ---- Failures ---- */

xpu_event *xpu_event_trouble(xpu_event *event) {
  if (event->cause && !event->cause->raised) return event->cause;
  return event->failed && !event->raised ? event : NULL;
}

static void describe(const xpu_event *failed, xpu_error *error) {
  xpu_fail(error, "%s", failed->failure ? failed->failure : "queued work failed, and memory ran out");
  error->located = failed->located;
}

/* Marks the failures of a queue, or of all, as raised. Returns how many were not yet. */
static int dismiss_failures(xpu_schedule *schedule, const xpu_queue *queue) {
  int count = 0;
  for (xpu_event *failed = schedule->failures; failed; failed = failed->next) {
    if (queue && failed->queue_number != queue->number) continue;
    count += !failed->raised;
    failed->raised = true;
  }
  return count;
}

static void drop_raised_failures(xpu_schedule *schedule) {
  for (xpu_event **at = &schedule->failures; *at;) {
    xpu_event *failed = *at;
    if (failed->raised) {
      *at = failed->next;
      xpu_event_release(failed);
    } else {
      schedule->last_failure = failed;
      at = &failed->next;
    }
  }
}

bool xpu_raise_failure(xpu_schedule *schedule, xpu_event *failed, xpu_error *error) {
  if (schedule->interrupted) {
    schedule->interrupted = false;
    dismiss_failures(schedule, NULL);
    xpu_fail(error, "interrupted");
  } else if (failed) {
    failed->raised = true;
    describe(failed, error);
  } else {
    return true;
  }
  drop_raised_failures(schedule);
  return false;
}

bool xpu_raise_failures(xpu_schedule *schedule, const xpu_queue *queue, xpu_event *first, xpu_error *error) {
  if (first && first->raised) first = NULL;
  for (xpu_event *failed = schedule->failures; failed && !first; failed = failed->next)
    if (!failed->raised && (!queue || failed->queue_number == queue->number)) first = failed;
  if (xpu_raise_failure(schedule, first, error)) return true;
  int others = dismiss_failures(schedule, queue);
  drop_raised_failures(schedule);
  size_t length = strlen(error->message);
  if (others)
    snprintf(error->message + length, sizeof error->message - length, "\n\t(%d more queued %s failed too)",
             others, others == 1 ? "launch or copy" : "launches or copies");
  return false;
}

/* ---- Retiring ---- */

static void conclude(xpu_event *event) {
  xpu_error error;
  if (event->work->conclude && !event->work->conclude(event->work, &error)) xpu_event_fail(event, &error);
  event->schedule->work_bytes -= event->work->size;
  free(event->work);
}

static void gather_failures(xpu_event *event) {
  xpu_schedule *schedule = event->schedule;
  for (int k = 0; k < event->dependency_count; k++) {
    const struct xpu_dependency *dependency = &event->dependencies[k];
    xpu_event *cause = dependency->passes_failure ? xpu_event_trouble(dependency->event) : NULL;
    if (cause && !event->cause) event->cause = xpu_event_hold(cause);
    xpu_event_release(dependency->event);
  }
  xpu_queue *queue = event->queue;
  xpu_event *trouble = xpu_event_trouble(event);
  if (trouble && (!queue->cause || queue->cause->raised)) {
    xpu_event_release(queue->cause);
    queue->cause = xpu_event_hold(trouble);
  }
  if (!event->failed) return;
  event->next = NULL;
  *(schedule->failures ? &schedule->last_failure->next : &schedule->failures) = xpu_event_hold(event);
  schedule->last_failure = event;
}

void xpu_retire(xpu_event *finished) {
  while (finished) {
    xpu_event *event = finished;
    finished = event->next;
    event->retired = true;
    event->schedule->work_bytes -= sizeof *event;
    if (event->work) conclude(event);
    gather_failures(event);
    while (event->orphans) {
      xpu_ledger *orphan = event->orphans;
      event->orphans = orphan->next_orphan;
      xpu_ledger_pass_on(orphan);
    }
    xpu_queue_release(event->queue);
    xpu_event_release(event);
  }
}

/* ---- Waiting ---- */

/* A kernel that started just after the signal has not seen it, so it is repeated. */
static void stop_all_work(xpu_schedule *schedule) {
  schedule->interrupted = true;
  xpu_cancel(schedule);
  while (!xpu_doze(schedule, NULL, XPU_FINISHED)) xpu_watch_repeat_signal();
}

void xpu_reach(xpu_schedule *schedule, xpu_event *event, xpu_stage stage) {
  if (!xpu_poll(schedule, event, stage)) {
    xpu_watch watch = xpu_watch_start();
    while (!xpu_doze(schedule, event, stage) && !xpu_watch_interrupted(watch)) continue;
    if (xpu_watch_end(watch)) stop_all_work(schedule);
  }
  xpu_retire(xpu_take_finished(schedule));
}

bool xpu_event_done(xpu_event *event) {
  if (!event->retired && event->stage == XPU_FINISHED) xpu_retire(xpu_take_finished(event->schedule));
  return event->retired;
}

bool xpu_event_wait(xpu_event *event, xpu_error *error) {
  if (!event->retired) xpu_reach(event->schedule, event, XPU_FINISHED);
  return xpu_raise_failure(event->schedule, xpu_event_trouble(event), error);
}

double xpu_event_time(const xpu_event *event) { return (double)event->nanoseconds * 1e-9; }

void xpu_schedule_drain(xpu_schedule *schedule) {
  if (schedule->work_bytes) xpu_reach(schedule, NULL, XPU_FINISHED);
}

bool xpu_schedule_wait(xpu_schedule *schedule, xpu_error *error) {
  if (!xpu_flush_exposed_queues(schedule, error)) return false;
  xpu_schedule_drain(schedule);
  return xpu_raise_failures(schedule, NULL, NULL, error);
}

void xpu_schedule_close(xpu_schedule *schedule) {
  xpu_error error;
  xpu_schedule_drain(schedule);
  if (!xpu_raise_failures(schedule, NULL, NULL, &error))
    fprintf(stderr, "xpu: error in queued work that nothing waited for: %s\n", error.message);
  schedule->closed = true;
  xpu_ledger_clear(&schedule->exposed_memory);
  xpu_unlist(schedule);
}
