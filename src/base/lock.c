/* A mutex, with the handlers that hold it across a fork. */
#include "base/lock.h"

#include <pthread.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void xpu_lock(void) { pthread_mutex_lock(&mutex); }
void xpu_unlock(void) { pthread_mutex_unlock(&mutex); }

/* The handler that is registered first runs last, after those that wait for threads which may need the lock.
 */
__attribute__((constructor)) static void hold_across_fork(void) {
  pthread_atfork(xpu_lock, xpu_unlock, xpu_unlock);
}
