/* The threads that run queued work, and the one lock under which events pass to them and back.
 *
 * A thread ends when it has been idle for a while, since OpenMP slows every region while it has more threads
 * than cores. Threads block all signals, so handlers run in the program's own. A fork first waits for all
 * work, so that the child sees whole results; the child starts threads of its own. */
#include "base/clock.h"
#include "base/threads.h"
#include "core/queue_parts.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* Waking a thread costs the waker microseconds, so both sides poll before they sleep. */
enum { POLL_NS = 100 * 1000, DOZE_NS = 20 * 1000 * 1000, IDLE_NS = 50 * 1000 * 1000, SECOND_NS = 1000000000 };

xpu_worker xpu_executor;

static pthread_mutex_t lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP;
static pthread_cond_t progress;
static xpu_schedule *schedules;
static pid_t process;

static void make_condition(pthread_cond_t *condition) {
  pthread_condattr_t attributes;
  pthread_condattr_init(&attributes);
  pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
  pthread_cond_init(condition, &attributes);
  pthread_condattr_destroy(&attributes);
}

/* Under the lock. False once the deadline has passed. */
static bool sleep_until(pthread_cond_t *condition, int64_t deadline) {
  struct timespec time = {deadline / SECOND_NS, deadline % SECOND_NS};
  return pthread_cond_timedwait(condition, &lock, &time) == 0;
}

static void append(xpu_event **last, xpu_event *event) {
  if (*last) (*last)->next = event;
  event->next = NULL;
  *last = event;
}

/* ---- A worker's thread ---- */

void xpu_event_fail(xpu_event *event, const xpu_error *error) {
  if (event->failed) return;
  event->failure = strdup(error->message);
  event->located = event->failure && error->located;
  event->failed = true;
}

/* These are called under the lock, and may let go of it meanwhile. */

static xpu_event *take_next(xpu_worker *worker) {
  if (!worker->first) {
    pthread_mutex_unlock(&lock);
    int64_t start = xpu_now();
    while (!worker->first && xpu_now() - start < POLL_NS) sched_yield();
    pthread_mutex_lock(&lock);
    while (!worker->first && !worker->stopping && sleep_until(&worker->arrival, start + IDLE_NS)) continue;
  }
  xpu_event *event = worker->first;
  if (event) atomic_store_explicit(&worker->first, event->next, memory_order_relaxed);
  if (event == worker->last) worker->last = NULL;
  return event;
}

static void run(xpu_event *event) {
  for (int k = 0; k < event->dependency_count; k++) {
    xpu_event *earlier = event->dependencies[k].event;
    while (earlier->stage != XPU_FINISHED) {
      earlier->awaited = true;
      pthread_cond_wait(&progress, &lock);
    }
  }
  bool cancelled = event->number <= event->schedule->cancelled;
  pthread_mutex_unlock(&lock);

  xpu_device *stream = event->queue->stream;
  xpu_error error;
  if (cancelled ? !xpu_fail(&error, "interrupted")
                : event->work && !event->work->run(event->work, stream, &error))
    xpu_event_fail(event, &error);
  if (event->announced) {
    pthread_mutex_lock(&lock);
    event->stage = XPU_IN_STREAM;
    pthread_cond_broadcast(&progress);
    pthread_mutex_unlock(&lock);
  }
  if (!stream->backend->synchronize(stream, &error)) xpu_event_fail(event, &error);
  event->nanoseconds = xpu_now();

  pthread_mutex_lock(&lock);
  xpu_schedule *schedule = event->schedule;
  if (!schedule->finished) schedule->finished = event;
  append(&schedule->last_finished, event);
  event->stage = XPU_FINISHED;
  if (--schedule->unfinished == 0 || event->awaited) pthread_cond_broadcast(&progress);
}

static void *serve(void *argument) {
  xpu_worker *worker = argument;
  pthread_mutex_lock(&lock);
  for (xpu_event *event; (event = take_next(worker));) run(event);
  worker->process = 0;
  pthread_cond_broadcast(&progress);
  pthread_mutex_unlock(&lock);
  return NULL;
}

/* ---- The schedule's side ---- */

static bool start_thread(xpu_worker *worker) {
  make_condition(&worker->arrival);
  if (!xpu_start_thread(serve, worker)) return false;
  worker->process = process;
  return true;
}

static xpu_event *take_finished(xpu_schedule *schedule) {
  xpu_event *finished = schedule->finished;
  schedule->finished = schedule->last_finished = NULL;
  return finished;
}

xpu_event *xpu_take_finished(xpu_schedule *schedule) {
  pthread_mutex_lock(&lock);
  xpu_event *finished = take_finished(schedule);
  pthread_mutex_unlock(&lock);
  return finished;
}

xpu_event *xpu_worker_add(xpu_event *event) {
  xpu_worker *worker = event->queue->worker;
  xpu_schedule *schedule = event->schedule;
  pthread_mutex_lock(&lock);
  if (!schedule->listed) {
    schedule->listed = true;
    schedule->next = schedules;
    schedules = schedule;
  }
  schedule->thread = pthread_self();
  schedule->unfinished++;
  if (worker->process == process || start_thread(worker)) {
    append(&worker->last, event);
    if (!worker->first) atomic_store_explicit(&worker->first, event, memory_order_relaxed);
    pthread_cond_signal(&worker->arrival);
  } else {
    /* The system has no thread to spare. A worker without one has no other work, so the order holds. */
    run(event);
  }
  xpu_event *finished = take_finished(schedule);
  pthread_mutex_unlock(&lock);
  return finished;
}

static bool has_reached(const xpu_schedule *schedule, const xpu_event *event, xpu_stage stage) {
  return event ? event->stage >= stage : schedule->unfinished == 0;
}

bool xpu_poll(const xpu_schedule *schedule, const xpu_event *event, xpu_stage stage) {
  if (has_reached(schedule, event, stage)) return true;
  for (int64_t start = xpu_now(); xpu_now() - start < POLL_NS; sched_yield())
    if (has_reached(schedule, event, stage)) return true;
  return false;
}

bool xpu_doze(const xpu_schedule *schedule, xpu_event *event, xpu_stage stage) {
  int64_t deadline = xpu_now() + DOZE_NS;
  pthread_mutex_lock(&lock);
  if (event) event->awaited = true;
  while (!has_reached(schedule, event, stage) && xpu_now() < deadline) sleep_until(&progress, deadline);
  pthread_mutex_unlock(&lock);
  return has_reached(schedule, event, stage);
}

void xpu_cancel(xpu_schedule *schedule) {
  pthread_mutex_lock(&lock);
  schedule->cancelled = schedule->issued;
  pthread_mutex_unlock(&lock);
}

void xpu_worker_stop(xpu_worker *worker) {
  pthread_mutex_lock(&lock);
  worker->stopping = true;
  if (worker->process == process) pthread_cond_signal(&worker->arrival);
  while (worker->process == process) pthread_cond_wait(&progress, &lock);
  pthread_mutex_unlock(&lock);
}

void xpu_unlist(xpu_schedule *schedule) {
  pthread_mutex_lock(&lock);
  xpu_schedule **at = &schedules;
  while (*at && *at != schedule) at = &(*at)->next;
  if (*at) *at = schedule->next;
  schedule->listed = false;
  pthread_mutex_unlock(&lock);
}

/* ---- Forks and exits ---- */

static bool is_any_work_unfinished(void) {
  const xpu_schedule *schedule = schedules;
  while (schedule && !schedule->unfinished) schedule = schedule->next;
  return schedule != NULL;
}

static void before_fork(void) {
  pthread_mutex_lock(&lock);
  while (is_any_work_unfinished()) pthread_cond_wait(&progress, &lock);
}

static void in_parent(void) { pthread_mutex_unlock(&lock); }

static void in_child(void) {
  process = getpid();
  make_condition(&progress);
  pthread_mutex_unlock(&lock);
}

/* `os.exit` need not close its Lua state. Those of other threads may be in use, and are left alone. */
static void close_own_schedules(void) {
  for (;;) {
    pthread_mutex_lock(&lock);
    xpu_schedule *schedule = schedules;
    while (schedule && !pthread_equal(schedule->thread, pthread_self())) schedule = schedule->next;
    pthread_mutex_unlock(&lock);
    if (!schedule) return;
    xpu_schedule_close(schedule);
  }
}

static void watch_exit(void) { atexit(close_own_schedules); }

static void watch_process(void) {
  process = getpid();
  make_condition(&progress);
  pthread_atfork(before_fork, in_parent, in_child);
  watch_exit();
}

void xpu_prepare_workers(bool for_stream) {
  static pthread_once_t any = PTHREAD_ONCE_INIT, streams = PTHREAD_ONCE_INIT;
  pthread_once(&any, watch_process);
  /* Again, to come before the handler with which a driver that was loaded since shuts down. */
  if (for_stream) pthread_once(&streams, watch_exit);
}
