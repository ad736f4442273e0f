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
  size_t ghost_bytes[2]; /* at its start and its end: copies of other ranks' rows */
  bool freed;
  bool made_in_kernel;       /* by an interpreted team, for itself */
  bool on_host;              /* the host can use `data` */
  bool borrowed;             /* somebody else releases it */
  bool exposed;              /* other libraries may use it, so it has no mirror */
  struct xpu_mirror *mirror; /* the host's cached blocks of device memory, or NULL */
  struct xpu_ledger *ledger; /* NULL unless it is exposed or queued work has used it */
} xpu_memory;

/* The contents are undefined. After a failure the memory counts as freed. */
bool xpu_memory_allocate(xpu_memory *memory, xpu_device *device, size_t size, xpu_error *error);
void xpu_memory_borrow(xpu_memory *memory, xpu_device *device, void *data, size_t size);
/* May be called twice. Queued work keeps the bytes until it has finished. */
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
/* Call after giving a device unqueued work on the memory. Other libraries cannot wait for that, so we do. */
bool xpu_memory_after_launch(const xpu_memory *memory, xpu_error *error);

/* ---- Queued work on an allocation (ledger.c) ---- */

bool xpu_memory_await_ledger(xpu_memory *memory, size_t from, size_t to, bool written, xpu_error *error);
/* Call before any unqueued use of these offsets. Waits for the work that conflicts with it, and fails if work
 * that wrote there has. */
static inline bool xpu_memory_await(xpu_memory *memory, size_t from, size_t to, bool written,
                                    xpu_error *error) {
  return !memory || !memory->ledger || xpu_memory_await_ledger(memory, from, to, written, error);
}
/* Leaves failures for later. */
void xpu_memory_await_writers(xpu_memory *memory, size_t from, size_t to);
/* For memory with a ledger that is being freed. True if the ledger releases it, false if the caller may. */
bool xpu_memory_leave_to_work(xpu_memory *memory);

#endif
