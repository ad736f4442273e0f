/* An OpenCL device's memory. Buffers have no addresses, so each allocation gets a range of made-up ones: the
 * high bits are its place in a table, counted from 1, and the low bits an offset. */
#include "backends/opencl/opencl.h"

#include <stdlib.h>

enum { OFFSET_BITS = 38, MOST_ALLOCATIONS = 1 << 23, LARGEST_PATTERN = 128 };

typedef struct allocation {
  cl_context context; /* NULL while it is unused */
  cl_mem memory;
  size_t next_unused;
} allocation;

static pthread_mutex_t table_lock = PTHREAD_MUTEX_INITIALIZER;
static allocation *table;
static size_t table_length, first_unused;

static size_t entry_of(const void *address) { return ((uintptr_t)address >> OFFSET_BITS) - 1; }

bool opencl_locate(const opencl_device *device, const void *address, opencl_place *place, xpu_error *error) {
  size_t entry = entry_of(address);
  pthread_mutex_lock(&table_lock);
  bool found = entry < table_length && table[entry].context == device->context;
  *place = (opencl_place){found ? table[entry].memory : NULL,
                          (uintptr_t)address & (((uintptr_t)1 << OFFSET_BITS) - 1)};
  pthread_mutex_unlock(&table_lock);
  return found || xpu_fail(error, "an array's memory is not on %s", device->base.spec);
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

void opencl_discard(opencl_buffer *buffer) {
  if (buffer->memory) opencl.ReleaseMemObject(buffer->memory);
  *buffer = (opencl_buffer){0};
}

static bool grow_table(void) {
  size_t length = table_length ? 2 * table_length : 64;
  allocation *larger = length <= MOST_ALLOCATIONS ? realloc(table, length * sizeof *table) : NULL;
  if (!larger) return false;
  for (table = larger; table_length < length; table_length++)
    table[table_length] = (allocation){.next_unused = table_length + 1};
  return true;
}

/* NULL if the table is full. */
static void *give_address(cl_context context, cl_mem memory) {
  pthread_mutex_lock(&table_lock);
  size_t entry = first_unused;
  bool fits = entry < table_length || grow_table();
  if (fits) {
    first_unused = table[entry].next_unused;
    table[entry] = (allocation){.context = context, .memory = memory};
  }
  pthread_mutex_unlock(&table_lock);
  return fits ? (void *)((entry + 1) << OFFSET_BITS) : NULL; /* NOLINT(performance-no-int-to-ptr) */
}

void *opencl_allocate(xpu_device *base, size_t size, xpu_error *error) {
  opencl_device *device = opencl_enter(base, error);
  if (!device) return NULL;
  /* Whole words, because atomics on bytes update the word around them. */
  cl_mem memory = opencl_new_buffer(device, size ? xpu_divide_up(size, 4) * 4 : 4, 0, NULL, error);
  void *address = memory ? give_address(device->context, memory) : NULL;
  if (memory && !address) {
    opencl.ReleaseMemObject(memory);
    xpu_fail_memory(error, "out of memory: %s has too many arrays", base->spec);
  }
  opencl_leave(device, true);
  return address;
}

/* The driver keeps a buffer until the commands that use it have finished. */
void opencl_release(xpu_device *base, void *memory, size_t size) {
  (void)size;
  xpu_error ignored;
  opencl_device *device = opencl_enter(base, &ignored);
  if (!device) return;
  size_t entry = entry_of(memory);
  pthread_mutex_lock(&table_lock);
  opencl.ReleaseMemObject(table[entry].memory);
  table[entry] = (allocation){.next_unused = first_unused};
  first_unused = entry;
  pthread_mutex_unlock(&table_lock);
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
