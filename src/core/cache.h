/* The kernel caches: loaded modules in memory, binaries on disk. Both are keyed on the generated source
 * and the back end's fingerprint, and both serve every thread of the process. */
#ifndef XPU_CORE_CACHE_H
#define XPU_CORE_CACHE_H

#include "backends/backend.h"

typedef struct xpu_cached {
  xpu_module *module;
  struct xpu_cache_entry *entry;
} xpu_cached;

/* Finds or builds the module for a program; `compiled` says whether the compiler had to run. */
bool xpu_cache_acquire(xpu_device *device, const xpu_target *target, const xpu_program *program,
                       xpu_cached *cached, bool *compiled, xpu_error *error);
/* Gives it back, and unloads it when nobody else holds it. */
void xpu_cache_release(xpu_cached *cached);

#endif
