/* Notices when other programs take the cores. A launch on several threads then waits a time slice for one of
 * them, which is a thousand times the work of a short launch, so those run on one thread for a while. No
 * result depends on it. Threads that race here only make the guess worse. */
#include "backends/cpu/parts.h"
#include "base/clock.h"

#include <stdatomic.h>

/* In nanoseconds. Page faults can stall one launch, but hardly several in a row. */
enum {
  STALL = 1000000,
  LONGEST_RETREAT = 500000000,
  RETREAT_FACTOR = 32,
  SLACK_FACTOR = 10,
  STALLS_IN_A_ROW = 3
};

static _Atomic int64_t retreat_end;
static atomic_int stalls;

bool xpu_cpu_try_threads(int64_t *started) {
  *started = xpu_now();
  return *started >= retreat_end;
}

void xpu_cpu_judge_threads(int64_t started, int64_t expected) {
  int64_t ended = xpu_now(), taken = ended - started;
  if (taken < STALL + SLACK_FACTOR * expected) {
    if (stalls) stalls = 0;
  } else if (stalls < STALLS_IN_A_ROW - 1) {
    stalls++;
  } else {
    retreat_end =
        ended + (taken < LONGEST_RETREAT / RETREAT_FACTOR ? taken * RETREAT_FACTOR : LONGEST_RETREAT);
  }
}
