/* Host memory. Large blocks are mapped in huge pages and left untouched, so that each page lands on the NUMA
 * node of the thread that first writes it. */
#include "backends/cpu/parts.h"
#include "base/crew.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
  PAGE = 4 << 10,
  STAGGERED_FROM = 4 * PAGE,
  HUGE_PAGE = 2 << 20,
  STAGGER = PAGE + 25 * XPU_CACHE_LINE,
  STAGGER_STEPS = 16,
};

/* Arrays that began at one place in a page would compete for the same cache sets, and a load from one would
 * wait for stores to another. */
static size_t next_offset(void) {
  static atomic_uint blocks;
  return (size_t)(atomic_fetch_add(&blocks, 1) % STAGGER_STEPS) * STAGGER;
}

/* Mappings are whole huge pages, which is a whole number of pages of any size. */
static size_t whole_huge_pages(size_t size) { return (size + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE; }

static void *map_large(size_t size) {
  size_t offset = next_offset();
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

static size_t alignment_of(size_t size) { return size < STAGGERED_FROM ? XPU_CACHE_LINE : PAGE; }

static void *take_from_heap(size_t size) {
  size_t alignment = alignment_of(size), offset = next_offset() % alignment;
  char *start = aligned_alloc(alignment, ((offset + size) | (alignment - 1)) + 1);
  return start ? start + offset : NULL;
}

void *xpu_cpu_allocate(xpu_device *device, size_t size, xpu_error *error) {
  void *memory = NULL;
  /* The system may promise more than it has, and then kill the process that uses it. */
  if (size <= device->memory) memory = size >= HUGE_PAGE ? map_large(size) : take_from_heap(size);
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
    free((char *)memory - offset % alignment_of(size));
}
