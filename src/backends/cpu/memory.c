/* Host memory: allocating, filling and copying it.
 *
 * Large blocks are mapped in huge pages and left untouched. Threads then fill or copy them in equal parts, as
 * a launch divides its range, so that each page lands on the NUMA node of the thread that will use it. */
#include "backends/cpu/cpu.h"
#include "backends/cpu/parts.h"

#include <omp.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
  CACHE_LINE = 64,
  HUGE_PAGE = 2 << 20,
  /* Arrays that all began on a huge page would compete for the same cache sets, so their starts differ. */
  STAGGER = 5 << 10,
  STAGGER_STEPS = 16,
  THREADED_BYTES = 256 << 10, /* less is done before the threads have woken */
  FILL_BYTES = 8 << 10,       /* the source of a fill stays in the first-level cache */
};

/* Mappings are whole huge pages, which is a whole number of pages of any size. */
static size_t whole_huge_pages(size_t size) { return (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE; }

static void *map_large(size_t size) {
  static atomic_uint mapped;
  size_t offset = (size_t)(atomic_fetch_add(&mapped, 1) % STAGGER_STEPS) * STAGGER;
  size_t length = whole_huge_pages(offset + size);
  char *area = mmap(NULL, length + HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (area == MAP_FAILED) return NULL;
  size_t before = -(uintptr_t)area % HUGE_PAGE;
  char *start = area + before;
  if (before) munmap(area, before);
  munmap(start + length, HUGE_PAGE - before);
  /* A huge page for a short tail would be mostly waste. */
  madvise(start, offset + size, MADV_HUGEPAGE);
  return start + offset;
}

void *xpu_cpu_allocate(xpu_device *device, size_t size, xpu_error *error) {
  void *memory = NULL;
  /* The system may promise more than it has, and then kill the process that uses it. */
  if (size <= device->memory)
    memory = size >= HUGE_PAGE ? map_large(size) : aligned_alloc(CACHE_LINE, (size | (CACHE_LINE - 1)) + 1);
  if (!memory)
    xpu_fail_memory(error, "out of memory: cannot allocate %zu bytes on %s, which has %llu", size,
                    device->spec, (unsigned long long)device->memory);
  return memory;
}

void xpu_cpu_release(xpu_device *device, void *memory, size_t size) {
  (void)device;
  size_t offset = (uintptr_t)memory % HUGE_PAGE;
  if (size >= HUGE_PAGE)
    munmap((char *)memory - offset, whole_huge_pages(offset + size));
  else
    free(memory);
}

/* A fill or a copy of `count` items of `size` bytes. */
typedef struct transfer {
  char *to;
  const char *from;
  size_t size, count;
} transfer;

static void in_parts(void (*run)(const transfer *, size_t first, size_t count), transfer whole) {
  if (whole.size * whole.count == 0) return;
  if (whole.size * whole.count < THREADED_BYTES) {
    run(&whole, 0, whole.count);
    return;
  }
  xpu_cpu_prepare_threads();
#pragma omp parallel
  {
    size_t threads = (size_t)omp_get_num_threads(), thread = (size_t)omp_get_thread_num();
    size_t first = whole.count * thread / threads, end = whole.count * (thread + 1) / threads;
    if (end > first) run(&whole, first, end - first);
  }
}

static void fill_part(const transfer *fill, size_t first, size_t count) {
  char *to = fill->to + first * fill->size;
  size_t total = count * fill->size;
  if (memcmp(fill->from, fill->from + 1, fill->size - 1) == 0) {
    memset(to, fill->from[0], total);
    return;
  }
  memcpy(to, fill->from, fill->size);
  for (size_t done = fill->size, step = done; done < total; done += step) {
    if (done <= FILL_BYTES) step = done;
    memcpy(to + done, to, step < total - done ? step : total - done);
  }
}

static void copy_part(const transfer *copy, size_t first, size_t count) {
  memcpy(copy->to + first, copy->from + first, count);
}

bool xpu_cpu_fill(xpu_device *device, void *to, const void *pattern, size_t size, size_t count,
                  xpu_error *error) {
  (void)device, (void)error;
  in_parts(fill_part, (transfer){to, pattern, size, count});
  return true;
}

bool xpu_cpu_copy(xpu_device *device, void *to, const void *from, size_t size, xpu_error *error) {
  (void)device, (void)error;
  in_parts(copy_part, (transfer){to, from, 1, size});
  return true;
}
