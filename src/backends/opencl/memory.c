/* An OpenCL device's memory. Buffers have no addresses, so each allocation gets a range of made-up ones: the
 * high bits are its place in the device's table, counted from 1, and the low bits an offset. */
#include "backends/opencl/opencl.h"

#include <stdlib.h>

enum { OFFSET_BITS = 38, MOST_ALLOCATIONS = 1 << 23, LARGEST_PATTERN = 128 };

static size_t entry_of(const void *address) { return ((uintptr_t)address >> OFFSET_BITS) - 1; }

bool opencl_locate(const opencl_device *device, const void *address, opencl_place *place, xpu_error *error) {
  size_t entry = entry_of(address);
  *place = (opencl_place){entry < device->allocation_count ? device->allocations[entry].memory : NULL,
                          (uintptr_t)address & (((uintptr_t)1 << OFFSET_BITS) - 1)};
  return place->memory || xpu_fail(error, "an array's memory is not on %s", device->base.spec);
}

cl_mem opencl_new_buffer(opencl_device *device, size_t size, cl_ulong flags, void *host, xpu_error *error) {
  cl_int status = CL_INVALID_BUFFER_SIZE;
  cl_mem memory = size >> OFFSET_BITS
                      ? NULL
                      : opencl.CreateBuffer(device->context, CL_MEM_READ_WRITE | flags, size, host, &status);
  if (status == CL_INVALID_BUFFER_SIZE)
    xpu_fail_memory(error, "out of memory: %zu bytes are more than %s allows in one buffer", size,
                    device->base.spec);
  else
    opencl_check(status, "allocate memory", error);
  return memory;
}

static bool grow_table(opencl_device *device, xpu_error *error) {
  size_t count = device->allocation_count ? 2 * device->allocation_count : 64;
  opencl_buffer *table =
      count <= MOST_ALLOCATIONS ? realloc(device->allocations, count * sizeof *table) : NULL;
  if (!table) return xpu_fail_memory(error, "out of memory: %s has too many arrays", device->base.spec);
  for (size_t entry = device->allocation_count; entry < count; entry++)
    table[entry] = (opencl_buffer){NULL, entry + 1};
  device->allocations = table;
  device->allocation_count = count;
  return true;
}

static void *allocate(opencl_device *device, size_t size, xpu_error *error) {
  size_t entry = device->first_unused;
  if (entry == device->allocation_count && !grow_table(device, error)) return NULL;
  /* Whole words, because atomics on bytes update the word around them. */
  cl_mem memory = opencl_new_buffer(device, size ? xpu_divide_up(size, 4) * 4 : 4, 0, NULL, error);
  if (!memory) return NULL;
  device->first_unused = device->allocations[entry].size;
  device->allocations[entry] = (opencl_buffer){memory, size};
  return (void *)((entry + 1) << OFFSET_BITS); /* NOLINT(performance-no-int-to-ptr) */
}

void *opencl_allocate(xpu_device *base, size_t size, xpu_error *error) {
  opencl_device *device = opencl_enter(base, error);
  void *address = device ? allocate(device, size, error) : NULL;
  if (device) opencl_leave(device, true);
  return address;
}

/* The driver keeps a buffer until the commands that use it have finished. */
void opencl_release(xpu_device *base, void *memory, size_t size) {
  (void)size;
  xpu_error ignored;
  opencl_device *device = opencl_enter(base, &ignored);
  if (!device) return;
  opencl_buffer *allocation = &device->allocations[entry_of(memory)];
  opencl.ReleaseMemObject(allocation->memory);
  *allocation = (opencl_buffer){NULL, device->first_unused};
  device->first_unused = entry_of(memory);
  opencl_leave(device, true);
}

/* Enters the device, and finds an address on it. */
static opencl_device *enter_at(xpu_device *base, const void *address, opencl_place *place, xpu_error *error) {
  opencl_device *device = opencl_enter(base, error);
  return device && (opencl_locate(device, address, place, error) || opencl_leave(device, false)) ? device
                                                                                                 : NULL;
}

bool opencl_fill(xpu_device *base, void *to, const void *pattern, size_t size, size_t count,
                 xpu_error *error) {
  if (size * count == 0) return true;
  /* The driver repeats only patterns whose size is a power of two, at multiples of that size. */
  if (size > LARGEST_PATTERN || (size & (size - 1)) || (uintptr_t)to % size)
    return xpu_fill_by_doubling(base, to, pattern, size, count, error);
  opencl_place place;
  opencl_device *device = enter_at(base, to, &place, error);
  if (!device) return false;
  cl_int status = opencl.EnqueueFillBuffer(device->queue, place.memory, pattern, size, place.offset,
                                           size * count, 0, NULL, NULL);
  return opencl_leave(device, opencl_check(status, "fill memory", error));
}

bool opencl_upload(xpu_device *base, void *to, const void *from, size_t size, xpu_error *error) {
  if (size == 0) return true;
  opencl_place place;
  opencl_device *device = enter_at(base, to, &place, error);
  if (!device) return false;
  cl_int status =
      opencl.EnqueueWriteBuffer(device->queue, place.memory, true, place.offset, size, from, 0, NULL, NULL);
  return opencl_leave(device, opencl_check(status, "copy to the device", error));
}

bool opencl_fetch(opencl_device *device, void *to, opencl_place from, size_t size, xpu_error *error) {
  return size == 0 || opencl_check(opencl.EnqueueReadBuffer(device->queue, from.memory, true, from.offset,
                                                            size, to, 0, NULL, NULL),
                                   "copy from the device", error);
}

bool opencl_download(xpu_device *base, void *to, const void *from, size_t size, xpu_error *error) {
  if (size == 0) return true;
  opencl_place place;
  opencl_device *device = enter_at(base, from, &place, error);
  return device &&
         opencl_leave(device, opencl_wait(device, error) && opencl_fetch(device, to, place, size, error));
}

bool opencl_copy(xpu_device *base, void *to, const void *from, size_t size, xpu_error *error) {
  if (size == 0) return true;
  opencl_place target, source;
  opencl_device *device = enter_at(base, to, &target, error);
  if (!device) return false;
  if (!opencl_locate(device, from, &source, error)) return opencl_leave(device, false);
  cl_int status = opencl.EnqueueCopyBuffer(device->queue, source.memory, target.memory, source.offset,
                                           target.offset, size, 0, NULL, NULL);
  return opencl_leave(device, opencl_check(status, "copy memory", error));
}
