/* How many threads a parallel region may have, on whichever thread it opens. */
#ifndef XPU_BASE_THREADS_H
#define XPU_BASE_THREADS_H

int xpu_max_threads(void);
/* For the whole process, so that it shares its node with other ranks. */
void xpu_limit_threads(int limit);
/* How many processes work on this node's caches at the same time; 1 unless it is told otherwise. */
int xpu_cache_sharers(void);
void xpu_share_caches(int processes);

#endif
