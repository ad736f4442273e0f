/* How many threads a parallel region may have, on whichever thread it opens. */
#ifndef XPU_BASE_THREADS_H
#define XPU_BASE_THREADS_H

int xpu_max_threads(void);
/* For the whole process, so that it shares its node with other ranks. */
void xpu_limit_threads(int limit);

#endif
