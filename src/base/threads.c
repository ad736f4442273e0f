/* OpenMP keeps its own setting for each thread, so a limit that the queues' thread obeys too is kept here. */
#include "base/threads.h"

#include <limits.h>
#include <omp.h>
#include <stdatomic.h>

static atomic_int most_threads = INT_MAX;

int xpu_max_threads(void) {
  int wanted = omp_get_max_threads(), limit = most_threads;
  return wanted < limit ? wanted : limit;
}

void xpu_limit_threads(int limit) { most_threads = limit; }
