/* Runs the shares of a job on the caller and on OpenMP's threads. */
#ifndef XPU_BASE_CREW_H
#define XPU_BASE_CREW_H

#include <stddef.h>

enum { XPU_CACHE_LINE = 64 };

/* Asks at once for all that another thread has just written, instead of waiting for one line after another.
 */
static inline void xpu_fetch(const void *start, size_t size) {
  for (size_t at = 0; at < size; at += XPU_CACHE_LINE) __builtin_prefetch((const char *)start + at);
}

typedef struct xpu_job {
  void (*run)(void *context, int share);
  void *context;
  size_t size; /* of the context, so that a thread can fetch all of it at once */
} xpu_job;

/* Returns when each share, from 0, has run once. There are at most XPU_MOST_THREADS. A share goes to the same
 * thread each time if that is free, and else to the caller, so none may wait for another to start. */
void xpu_run_shares(const xpu_job *job, int shares);

#endif
