/* How many threads may share one piece of work, how a thread of xpu's own starts, and its room to recurse. */
#ifndef XPU_BASE_THREADS_H
#define XPU_BASE_THREADS_H

#include <stdbool.h>
#include <stddef.h>

enum { XPU_MOST_THREADS = 1024 };

int xpu_max_threads(void);
/* For the whole process, so that it shares its node with other ranks. */
void xpu_limit_threads(int limit);

/* The thread is detached and blocks all signals, which so reach the program's own threads. */
bool xpu_start_thread(void *(*run)(void *), void *argument);

/* The bytes that are free on the calling thread's stack, or SIZE_MAX if the caller runs on some other stack.
 */
size_t xpu_stack_left(void);

#endif
