/* OpenMP keeps its own setting for each thread, so a limit that the queues' thread obeys too is kept here. */
#include "base/threads.h"

#include <omp.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>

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

size_t xpu_stack_left(void) {
  static _Thread_local void *lowest;
  static _Thread_local size_t size;
  pthread_attr_t attributes;
  if (!size && pthread_getattr_np(pthread_self(), &attributes) == 0) {
    pthread_attr_getstack(&attributes, &lowest, &size);
    pthread_attr_destroy(&attributes);
  }
  size_t left = (uintptr_t)__builtin_frame_address(0) - (uintptr_t)lowest;
  return left < size ? left : SIZE_MAX;
}
