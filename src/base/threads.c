/* OpenMP keeps its own setting for each thread, so a limit that the queues' thread obeys too is kept here. */
#include "base/threads.h"

#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

static atomic_int most_threads = XPU_MOST_THREADS;

int xpu_max_threads(void) {
  int wanted = omp_get_max_threads(), limit = most_threads;
  return wanted < limit ? wanted : limit;
}

void xpu_limit_threads(int limit) { most_threads = limit < XPU_MOST_THREADS ? limit : XPU_MOST_THREADS; }

bool xpu_start_thread(void *(*run)(void *), void *argument) {
  sigset_t all, usual;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &usual);
  pthread_t thread;
  int failure = pthread_create(&thread, NULL, run, argument);
  pthread_sigmask(SIG_SETMASK, &usual, NULL);
  if (!failure) pthread_detach(thread);
  return !failure;
}
