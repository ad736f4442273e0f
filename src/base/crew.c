/* One OpenMP region stays open for the life of the process, and its threads wait for shares, each at a seat.
 *
 * Opening a region for every job costs a microsecond, which is more than many launches take, and a whole time
 * slice when another program has one of the cores. Handing over a share moves one cache line each way, and a
 * share that its thread has not begun is taken back. The region's primary thread only sleeps: the caller
 * stands in for it, so OpenMP's settings place the others as they would in the caller's own region. */
#include "base/crew.h"

#include "base/clock.h"
#include "base/threads.h"

#include <ctype.h>
#include <linux/futex.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { AWAKE_NANOSECONDS = 2000000 };
/* Spins before a thread yields its core, and before the caller asks whether a share has begun. */
enum { SPINS = 1000, PATIENCE = 40 };
/* A kernel's local tables and spilled values need room. A thread with less leaves its shares to the caller.
 */
enum { LEAST_STACK = 192 << 10 };

/* The number of a job, which a thread can wait on. Processors fetch cache lines in pairs. */
typedef struct counter {
  _Alignas(2 * XPU_CACHE_LINE) atomic_uint number;
  atomic_int sleepers;
  xpu_job job; /* in `posted`, with which it travels */
} counter;

/* Whoever moves `taken` on runs the share, and then moves `done` on. */
typedef struct seat {
  counter posted, taken, done;
} seat;

static seat seats[XPU_MOST_THREADS];
static atomic_flag in_use = ATOMIC_FLAG_INIT;
static atomic_int members; /* seats that have or will have a thread, the caller's included; 0 at first */
static atomic_bool passive;

static bool spin(const counter *c, unsigned from, int spins) {
  for (; c->number == from; spins--) {
    if (!spins) return false;
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
  }
  return true;
}

/* Returns when the number has moved on, or after a sleep. */
static void await(counter *c, unsigned from) {
  if (spin(c, from, SPINS)) return;
  for (int64_t end = xpu_now() + AWAKE_NANOSECONDS; !passive && xpu_now() < end; sched_yield())
    if (c->number != from) return;
  c->sleepers++;
  syscall(SYS_futex, &c->number, FUTEX_WAIT_PRIVATE, from, NULL, NULL, 0);
  c->sleepers--;
}

static void wake(counter *c) {
  if (c->sleepers) syscall(SYS_futex, &c->number, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

static void try_share(int share, unsigned number) {
  seat *s = &seats[share];
  if (!atomic_compare_exchange_strong(&s->taken.number, &(unsigned){number - 1}, number)) return;
  const xpu_job *job = &s->posted.job;
  xpu_fetch(job->context, job->size);
  job->run(job->context, share);
  s->done.number = number;
  wake(&s->done);
}

static void serve(int share) {
  counter *posted = &seats[share].posted;
  for (unsigned seen = 0;; try_share(share, seen = posted->number)) await(posted, seen);
}

static void *pass_gate(void *gate) {
  pthread_mutex_lock(gate);
  pthread_mutex_unlock(gate);
  return NULL;
}

/* The bytes that the environment asks for OpenMP's stacks, or 0. A plain number counts KiB. */
static size_t stack_size_asked(void) {
  static const char *const names[] = {"OMP_STACKSIZE", "GOMP_STACKSIZE", "OMP_STACKSIZE_ALL"},
                           units[] = "bkmg";
  for (size_t k = 0; k < sizeof names / sizeof *names; k++) {
    const char *text = getenv(names[k]);
    if (!text) continue;
    char *end;
    size_t count = strtoull(text, &end, 10);
    if (end == text) continue;
    while (isspace((unsigned char)*end)) end++;
    const char *unit = strchr(units, *end ? tolower((unsigned char)*end) : 'k');
    if (unit) return count << 10 * (unit - units);
  }
  return 0;
}

/* OpenMP ends the process if it cannot start a thread, so this tries first, and keeps clear of a limit. */
static int count_possible_threads(int wanted) {
  pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
  pthread_t threads[XPU_MOST_THREADS];
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_size_asked()); /* too small a size leaves the default */
  int count = 1;
  pthread_mutex_lock(&gate);
  while (count < wanted && pthread_create(&threads[count], &attributes, pass_gate, &gate) == 0) count++;
  pthread_mutex_unlock(&gate);
  pthread_attr_destroy(&attributes);
  for (int k = 1; k < count; k++) pthread_join(threads[k], NULL);
  return count == wanted ? count : (count + 1) / 2;
}

static void *hold_region(void *unused) {
#pragma omp parallel num_threads(count_possible_threads(members))
  for (int number = omp_get_thread_num();; pause())
    if (number && xpu_stack_left() >= LEAST_STACK) serve(number);
  return unused;
}

static void forget_threads(void) {
  memset(seats, 0, (size_t)members * sizeof *seats);
  members = 0;
  atomic_flag_clear(&in_use);
}

static void prepare_process(void) {
  const char *policy = getenv("OMP_WAIT_POLICY");
  passive = policy && strcasecmp(policy, "passive") == 0;
  pthread_atfork(NULL, NULL, forget_threads);
}

/* False while another thread has the crew. */
static bool engage(void) {
  static pthread_once_t prepared = PTHREAD_ONCE_INIT;
  pthread_once(&prepared, prepare_process);
  if (atomic_flag_test_and_set(&in_use)) return false;
  if (!members) {
    members = xpu_max_threads();
    if (!xpu_start_thread(hold_region, NULL)) members = 0;
  }
  return true;
}

void xpu_run_shares(const xpu_job *job, int shares) {
  while (shares > 1 && !engage()) job->run(job->context, --shares);
  if (shares == 1) {
    job->run(job->context, 0);
    return;
  }
  int seated = shares < members ? shares : members;
  /* No fence: a thread that falls asleep just now only leaves its share to the caller. */
  for (int k = 1; k < seated; k++) {
    counter *posted = &seats[k].posted;
    posted->job = *job;
    atomic_store_explicit(&posted->number, posted->number + 1, memory_order_release);
    wake(posted);
  }
  job->run(job->context, 0);
  for (int k = seated; k < shares; k++) job->run(job->context, k);
  for (int k = 1; k < seated; k++)
    if (!spin(&seats[k].done, seats[k].posted.number - 1, PATIENCE)) try_share(k, seats[k].posted.number);
  for (seat *s = seats + 1; s < seats + seated; s++)
    while (s->done.number != s->posted.number) await(&s->done, s->posted.number - 1);
  atomic_flag_clear_explicit(&in_use, memory_order_release);
}
