/* A bounded store of released memory for each device, above the back end's allocator. Any thread may use it.
 */
#ifndef XPU_CORE_POOL_H
#define XPU_CORE_POOL_H

#include "backends/backend.h"

/* Memory with any contents. It never hands out more in all than the device has. */
void *xpu_pool_take(xpu_device *device, size_t size, xpu_error *error);
/* `size` is what was asked for. */
void xpu_pool_give(xpu_device *device, void *memory, size_t size);
/* Hands every device's spare blocks back, for the sake of what allocates without a pool. */
void xpu_drain_pools(void);

#endif
