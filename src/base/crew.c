/* One OpenMP region stays open for the life of the process, and its threads wait for shares, each at a seat.
 *
 * Opening a region for every job costs a microsecond, which is more than many launches take, and a whole time
 * slice when another program has one of the cores. Handing over a share moves one cache line each way, and a
 * share that its thread has not begun is taken back. The region's primary thread only sleeps: the caller
 * stands in for it, so OpenMP's settings place the others as they would in the caller's own region. */
#include "base/crew.h"

#include "base/clock.h"
#include "base/threads.h"

#include <limits.h>
#include <linux/futex.h>
#include <omp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { IDLE, POSTED, TAKEN };
enum { CACHE_LINE = 64, MOST_FETCHED = 1024, SPINS = 1000, AWAKE_NANOSECONDS = 2000000 };

/* Processors fetch cache lines in pairs. */
typedef struct seat {
  _Alignas(2 * CACHE_LINE) atomic_int state;
  atomic_int sleepers;
  xpu_job job;
} seat;

static seat seats[XPU_MOST_THREADS];
static atomic_flag in_use = ATOMIC_FLAG_INIT;
static atomic_int members; /* seats that have or will have a thread, the caller's included; 0 at first */
static atomic_bool passive;

static void relax(void) {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#endif
}

/* Returns when the state is no longer this one, or after a sleep. */
static void await_change(seat *s, int state) {
  for (int spins = 0; spins < SPINS; spins++, relax())
    if (s->state != state) return;
  for (int64_t end = xpu_now() + AWAKE_NANOSECONDS; !passive && xpu_now() < end; sched_yield())
    if (s->state != state) return;
  s->sleepers++;
  syscall(SYS_futex, &s->state, FUTEX_WAIT_PRIVATE, state, NULL, NULL, 0);
  s->sleepers--;
}

static void wake(seat *s) {
  if (s->sleepers) syscall(SYS_futex, &s->state, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

static bool take(seat *s, int next) {
  return atomic_compare_exchange_strong(&s->state, &(int){POSTED}, next);
}

static void fetch(const char *start, unsigned size) {
  for (unsigned at = 0; at < size && at < MOST_FETCHED; at += CACHE_LINE) __builtin_prefetch(start + at);
  if (size) __builtin_prefetch(start + size - 1);
}

static void serve(int number) {
  for (seat *s = &seats[number];;) {
    await_change(s, IDLE);
    if (!take(s, TAKEN)) continue;
    fetch(s->job.context, s->job.context_size);
    fetch(s->job.input, s->job.input_size);
    s->job.run(s->job.context, number);
    s->state = IDLE;
    wake(s);
  }
}

static void *hold_region(void *unused) {
#pragma omp parallel num_threads(members)
  for (int number = omp_get_thread_num();; pause())
    if (number) serve(number);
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
  for (seat *s = seats + 1; s < seats + seated; s++) {
    s->job = *job;
    atomic_store_explicit(&s->state, POSTED, memory_order_release);
    wake(s);
  }
  job->run(job->context, 0);
  for (int k = 1; k < shares; k++)
    if (k >= seated || (seats[k].state == POSTED && take(&seats[k], IDLE))) job->run(job->context, k);
  for (seat *s = seats + 1; s < seats + seated; s++)
    while (s->state == TAKEN) await_change(s, TAKEN);
  atomic_flag_clear_explicit(&in_use, memory_order_release);
}
