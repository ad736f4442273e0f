/* The first watcher puts in the counting handler, and the last takes it out. The count only ever rises. */
#include "base/interrupt.h"

#include "base/lock.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

static atomic_uint signals;
static int watchers;
static struct sigaction displaced;

static void count_signal(int number) {
  (void)number;
  atomic_fetch_add(&signals, 1);
}

/* No thread forks while it watches, so the watchers are threads that a child does not have. */
static void end_watches(void) {
  if (watchers) sigaction(SIGINT, &displaced, NULL);
  watchers = 0;
}

__attribute__((constructor)) static void end_watches_in_children(void) {
  pthread_atfork(NULL, NULL, end_watches);
}

xpu_watch xpu_watch_start(void) {
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, NULL, &blocked);
  xpu_watch watch = {atomic_load(&signals), !sigismember(&blocked, SIGINT)};
  if (!watch.displaces) return watch;
  xpu_lock();
  if (watchers++ == 0) {
    struct sigaction counting = {.sa_handler = count_signal, .sa_flags = SA_RESTART};
    sigaction(SIGINT, NULL, &displaced);
    if (displaced.sa_handler != SIG_IGN) sigaction(SIGINT, &counting, NULL);
  }
  xpu_unlock();
  return watch;
}

bool xpu_watch_interrupted(xpu_watch watch) { return atomic_load(&signals) != watch.signals_before; }

bool xpu_watch_end(xpu_watch watch) {
  if (!watch.displaces) return xpu_watch_interrupted(watch);
  xpu_lock();
  if (--watchers == 0) sigaction(SIGINT, &displaced, NULL);
  xpu_unlock();
  return xpu_watch_interrupted(watch);
}

void xpu_watch_repeat_signal(void) { count_signal(SIGINT); }

const volatile unsigned *xpu_watch_counter(void) { return (const volatile unsigned *)&signals; }
