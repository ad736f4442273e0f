/* The one lock around brief changes to what all threads of the process share. Whoever holds it takes no other
 * lock of xpu's and calls no back end. A fork waits for it, so a child finds all of that whole. */
#ifndef XPU_BASE_LOCK_H
#define XPU_BASE_LOCK_H

void xpu_lock(void);
void xpu_unlock(void);

#endif
