/* How many threads may share one piece of work, and how a thread of xpu's own starts. */
#ifndef XPU_BASE_THREADS_H
#define XPU_BASE_THREADS_H

#include <stdbool.h>

enum { XPU_MOST_THREADS = 1024 };

int xpu_max_threads(void);
/* For the whole process, so that it shares its node with other ranks. */
void xpu_limit_threads(int limit);

/* The thread is detached and blocks all signals, which so reach the program's own threads. */
bool xpu_start_thread(void *(*run)(void *), void *argument);

#endif
