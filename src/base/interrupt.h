/* Ctrl-C during a launch. While any thread watches, SIGINT is counted instead of reaching the program's own
 * handler, which is put back afterwards. A program that ignores SIGINT is never interrupted. A thread that
 * blocks SIGINT, as those of queues do, displaces no handler and sees only what is counted for others. */
#ifndef XPU_BASE_INTERRUPT_H
#define XPU_BASE_INTERRUPT_H

#include <stdbool.h>

typedef struct xpu_watch {
  unsigned signals_before;
  bool displaces;
} xpu_watch;

/* Starting and ending cost system calls, so short launches do without. */
xpu_watch xpu_watch_start(void);
/* Both say whether a signal came since the start. */
bool xpu_watch_interrupted(xpu_watch watch);
bool xpu_watch_end(xpu_watch watch);
/* Counts a signal again, for watches that started after it. */
void xpu_watch_repeat_signal(void);
/* For generated code, which calls nothing: the count that `signals_before` was taken from. */
const volatile unsigned *xpu_watch_counter(void);

#endif
