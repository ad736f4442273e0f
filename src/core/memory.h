/* Allocations, and the host's access to their bytes on any device. One thread uses an allocation at a time.
 */
#ifndef XPU_CORE_MEMORY_H
#define XPU_CORE_MEMORY_H

#include "core/device.h"

/* One allocation, shared by its views. */
typedef struct xpu_memory {
  xpu_device *device;
  char *data; /* the device's address */
  size_t size;
  bool freed;
  bool made_in_kernel;       /* by an interpreted team, for itself */
  bool on_host;              /* the host can use `data` */
  struct xpu_mirror *mirror; /* the host's cached blocks of device memory, or NULL */
} xpu_memory;

/* The contents are undefined. After a failure the memory counts as freed. */
bool xpu_memory_allocate(xpu_memory *memory, xpu_device *device, size_t size, xpu_error *error);
/* May be called twice. */
void xpu_memory_free(xpu_memory *memory);

/* Bytes are named by an allocation and an offset. Where there is no allocation, as for a struct that stands
 * alone, the memory is NULL and the offset is a host address. */
static inline bool xpu_is_on_host(const xpu_memory *memory) { return !memory || memory->on_host; }
static inline char *xpu_address(const xpu_memory *memory, size_t offset) {
  return memory ? memory->data + offset : (char *)offset; /* NOLINT(performance-no-int-to-ptr) */
}

/* For memory that is not on the host. Short reads and writes go through the mirror. */
bool xpu_memory_download(xpu_memory *memory, size_t offset, void *to, size_t size, xpu_error *error);
bool xpu_memory_upload(xpu_memory *memory, size_t offset, const void *from, size_t size, xpu_error *error);

/* Call before a kernel uses memory that has a mirror: writes back what the host changed and, if the kernel
 * writes, forgets the cached blocks. */
bool xpu_memory_before_launch(xpu_memory *memory, bool written, xpu_error *error);

#endif
