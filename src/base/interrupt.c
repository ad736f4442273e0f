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

/* Each thread is asked once. */
static bool takes_signal(void) {
  static _Thread_local enum { UNKNOWN, TAKES, BLOCKS } answer;
  sigset_t blocked;
  if (!answer && pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0)
    answer = sigismember(&blocked, SIGINT) ? BLOCKS : TAKES;
  return answer == TAKES;
}

xpu_watch xpu_watch_start(void) {
  static const struct sigaction counting = {.sa_handler = count_signal, .sa_flags = SA_RESTART};
  const xpu_watch watch = {atomic_load(&signals), takes_signal()};
  if (!watch.displaces) return watch;
  xpu_lock();
  /* One call both asks and sets, unless the signal was last ignored. */
  if (watchers++ == 0) {
    const bool was_ignored = displaced.sa_handler == SIG_IGN;
    sigaction(SIGINT, was_ignored ? NULL : &counting, &displaced);
    if (was_ignored != (displaced.sa_handler == SIG_IGN))
      sigaction(SIGINT, was_ignored ? &counting : &displaced, NULL);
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
