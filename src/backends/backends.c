/* The table of back ends: the one place that names them all. */
#include "backends/backend.h"

#include <string.h>

extern const xpu_backend xpu_cpu_backend, xpu_cuda_backend, xpu_hip_backend, xpu_opencl_backend;

/* The CPU is always there, so what follows it is never the default. */
const xpu_backend *const xpu_backends[] = {&xpu_cuda_backend, &xpu_hip_backend, &xpu_cpu_backend,
                                           &xpu_opencl_backend, NULL};

const xpu_backend *xpu_backend_named(const char *name, size_t length) {
  for (const xpu_backend *const *backend = xpu_backends; *backend; backend++)
    if (strlen((*backend)->name) == length && memcmp((*backend)->name, name, length) == 0) return *backend;
  return NULL;
}
