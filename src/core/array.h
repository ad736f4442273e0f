/* Arrays: strided views of an allocation on one device. */
#ifndef XPU_CORE_ARRAY_H
#define XPU_CORE_ARRAY_H

#include "backends/backend.h"
#include "base/type.h"

/* One allocation, shared by its views. */
typedef struct xpu_memory {
  xpu_device *device;
  char *data; /* the device's address */
  size_t size;
  bool freed;
  struct xpu_mirror *mirror; /* the host's cached blocks of device memory, or NULL */
} xpu_memory;

typedef struct xpu_array {
  xpu_memory *memory;
  xpu_device *device; /* where launches over it run: "lua" and "cpu" share memory */
  const xpu_type *type;
  size_t offset; /* of the first element, in bytes */
  int rank;
  xpu_dim dims[XPU_MAX_RANK];
} xpu_array;

/* Call before a kernel uses memory that has a mirror: writes back what the host changed and, if the kernel
 * writes, forgets the cached blocks. */
bool xpu_memory_before_launch(xpu_memory *memory, bool written, xpu_error *error);

#endif
