/* Host memory. Large blocks are mapped in huge pages and left untouched, so that each page lands on the NUMA
 * node of the thread that first writes it. */
#include "backends/cpu/parts.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
  CACHE_LINE = 64,
  HUGE_PAGE = 2 << 20,
  /* Arrays that all began on a huge page would compete for the same cache sets, so their starts differ. */
  STAGGER = 5 << 10,
  STAGGER_STEPS = 16,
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
