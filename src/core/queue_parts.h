/* What the files behind queue.h share. An event is issued by its schedule's thread, run by a worker, and then
 * retired by the schedule's thread. Workers touch only what is marked as under their lock. */
#ifndef XPU_CORE_QUEUE_PARTS_H
#define XPU_CORE_QUEUE_PARTS_H

#include "core/queue.h"

#include <pthread.h>
#include <sys/types.h>

/* What an event does. It starts a block from malloc, which is freed when the event is retired. */
typedef struct xpu_work {
  size_t size;
  /* In the worker, on the queue's stream if it has one. The worker synchronizes that afterwards. */
  bool (*run)(struct xpu_work *work, xpu_device *device, xpu_error *error);
  /* In the schedule's thread, also if it never ran. May be NULL. */
  bool (*conclude)(struct xpu_work *work, xpu_error *error);
} xpu_work;

typedef enum xpu_stage { XPU_ISSUED, XPU_IN_STREAM, XPU_FINISHED } xpu_stage;

struct xpu_event {
  /* Under the workers' lock until it has finished. */
  xpu_event *next; /* in its worker's list, then among the finished, then among the failures */
  _Atomic xpu_stage stage;
  int64_t nanoseconds;
  char *failure; /* NULL also if there was no memory for it */
  bool failed, located;
  bool awaited; /* by a thread that sleeps */

  /* Fixed until it is retired. */
  bool announced; /* somebody waits for it to be in the stream */
  xpu_schedule *schedule;
  xpu_queue *queue;
  xpu_work *work; /* NULL in a mark */
  int64_t number, queue_number;

  bool retired, raised;
  int references, dependency_count;
  xpu_event *cause;           /* earlier work whose failure it passes on */
  struct xpu_ledger *orphans; /* of freed memory that it still uses */
  struct xpu_dependency {
    xpu_event *event;
    bool passes_failure;
  } dependencies[];
};

/* The queued work on one allocation, or on all that are exposed. */
typedef struct xpu_ledger {
  xpu_schedule *schedule;
  struct xpu_entry *entries;
  int count, capacity;
  xpu_memory orphan; /* once the allocation was freed while in use */
  struct xpu_ledger *next_orphan;
} xpu_ledger;

/* Runs events in the order of their issue. It has a thread only while there is work, and shortly after. */
typedef struct xpu_worker {
  xpu_event *_Atomic first;
  xpu_event *last;
  pid_t process; /* in which its thread runs, else 0 */
  bool stopping;
  pthread_cond_t arrival; /* made with the thread */
} xpu_worker;

struct xpu_queue {
  xpu_schedule *schedule;
  xpu_device *device;
  xpu_device *stream; /* where it runs: a stream, or else the device that has its memory */
  xpu_worker *worker, own_worker;
  int64_t number;
  int references; /* its opener, and each event that is not retired */
  xpu_event *last, *cause;
  bool exposed;
  xpu_queue *next_exposed;
};

struct xpu_schedule {
  /* Under the workers' lock. */
  xpu_event *finished, *last_finished;
  _Atomic int64_t unfinished;
  int64_t cancelled;  /* events up to this number do not start */
  pthread_t thread;   /* that issued last */
  xpu_schedule *next; /* among those that have issued work and are not closed */
  bool listed;

  int64_t issued, queues;
  size_t work_bytes, orphan_bytes;
  xpu_event *failures, *last_failure; /* some of them raised */
  xpu_queue *exposed_queues;
  xpu_ledger exposed_memory; /* these allocations may overlap, so they share one */
  bool interrupted;          /* and that has not been raised */
  bool closed;
};

/* ---- Threads (worker.c) ---- */

/* The one worker of all queues without a stream: two threads that each open OpenMP regions slow both. */
extern xpu_worker xpu_executor;

/* Hands the event to its queue's worker, and takes the schedule's finished events. */
xpu_event *xpu_worker_add(xpu_event *event);
/* In the order in which they finished, so each after its dependencies. */
xpu_event *xpu_take_finished(xpu_schedule *schedule);
/* Both wait a moment for the event's stage, or for all work if it is NULL, and say whether that came. */
bool xpu_poll(const xpu_schedule *schedule, const xpu_event *event, xpu_stage stage);
bool xpu_doze(const xpu_schedule *schedule, xpu_event *event, xpu_stage stage);
void xpu_cancel(xpu_schedule *schedule);
/* For a worker that has no work. */
void xpu_worker_stop(xpu_worker *worker);
/* Call before a queue's first work. */
void xpu_prepare_workers(bool for_stream);
void xpu_unlist(xpu_schedule *schedule);
/* Keeps the event's first failure. */
void xpu_event_fail(xpu_event *event, const xpu_error *error);

/* ---- Waiting and failures (schedule.c) ---- */

static inline xpu_event *xpu_event_hold(xpu_event *event) { return event->references++, event; }
void xpu_retire(xpu_event *finished);
/* Waits as xpu_poll does, to the end, and retires what has finished. The caller holds the event. */
void xpu_reach(xpu_schedule *schedule, xpu_event *event, xpu_stage stage);
/* The failure that waiting for a retired event would raise, or NULL. */
xpu_event *xpu_event_trouble(xpu_event *event);
/* Fails if there was an interruption, or if `failed` is not NULL. */
bool xpu_raise_failure(xpu_schedule *schedule, xpu_event *failed, xpu_error *error);
/* The same for `first` and all failures of the queue, or of any if it is NULL. */
bool xpu_raise_failures(xpu_schedule *schedule, const xpu_queue *queue, xpu_event *first, xpu_error *error);

/* ---- Issuing (queue.c) ---- */

/* Takes `work`, which may be NULL, and concludes it even after a failure. */
xpu_event *xpu_issue(xpu_queue *queue, xpu_work *work, xpu_claims claims, xpu_event *after, xpu_error *error);
/* Waits for what other libraries have put in the schedule's streams. */
bool xpu_flush_exposed_queues(xpu_schedule *schedule, xpu_error *error);

/* ---- Who uses which bytes (ledger.c) ---- */

/* Makes room for the uses and returns the most dependencies that they can bring, or -1 without memory. */
int xpu_ledger_reserve(xpu_schedule *schedule, xpu_claims claims);
/* Gives an event that is about to be issued its dependencies. */
void xpu_ledger_enter(xpu_event *event, xpu_claims claims);
/* Releases an orphan's memory, or leaves it to another event that uses it. */
void xpu_ledger_pass_on(xpu_ledger *orphan);
void xpu_ledger_clear(xpu_ledger *ledger);

#endif
