/* Keeps released blocks by size class, because a GPU allocates slowly and fresh host pages fault.
 *
 * A pool that would outgrow its bound is emptied first, so sizes that are no longer used do not stay. The
 * back end is never called under the lock. */
#include "core/pool.h"

#include "base/lock.h"

#include <stdlib.h>

/* Each doubling of the size has 2^CLASS_BITS classes, so at most an eighth of a block is unused. */
enum { CLASS_BITS = 3, CLASSES = 64 << CLASS_BITS, SMALLEST_BLOCK = 64, LARGEST_STORE = 1 << 30 };

/* Kept apart from the memory itself, which the host may be unable to write. */
typedef struct spare {
  struct spare *next;
  void *memory;
  size_t size;
} spare;

typedef struct pool {
  struct pool *next;
  xpu_device *device;
  size_t taken, stored;
  spare *spares[CLASSES];
  spare *idle; /* records of blocks that were taken again */
} pool;

static pool *pools;

static size_t store_limit(const xpu_device *device) {
  return device->memory / 16 < LARGEST_STORE ? device->memory / 16 : LARGEST_STORE;
}

/* Rounds a size up to its class and returns that. Sizes that are never stored stay exact. */
static int classify(const xpu_device *device, size_t *size) {
  size_t last = (*size < SMALLEST_BLOCK ? SMALLEST_BLOCK : *size) - 1;
  int shift = 63 - __builtin_clzll(last) - CLASS_BITS;
  size_t leading = last >> shift;
  if (*size <= store_limit(device)) *size = (leading + 1) << shift;
  return (shift << CLASS_BITS) + (int)leading;
}

/* Call under the lock. NULL if there is no memory for a new one. */
static pool *pool_of(xpu_device *device) {
  pool *found = pools;
  while (found && found->device != device) found = found->next;
  if (!found && (found = calloc(1, sizeof *found))) {
    found->device = device;
    found->next = pools;
    pools = found;
  }
  return found;
}

/* Hands all spare blocks back to the back end. */
static void drain(pool *from) {
  xpu_lock();
  spare *all = from->idle;
  from->idle = NULL;
  for (spare **list = from->spares; list < from->spares + CLASSES; list++)
    while (*list) {
      spare *block = *list;
      *list = block->next;
      block->next = all;
      all = block;
    }
  from->stored = 0;
  xpu_unlock();
  while (all) {
    spare *block = all;
    all = block->next;
    if (block->memory) from->device->backend->release(from->device, block->memory, block->size);
    free(block);
  }
}

/* The list only grows, at its head. */
void xpu_drain_pools(void) {
  xpu_lock();
  pool *first = pools;
  xpu_unlock();
  for (pool *each = first; each; each = each->next) drain(each);
}

static void *allocate(pool *from, size_t size, xpu_error *error) {
  xpu_device *device = from->device;
  void *memory = device->backend->allocate(device, size, error);
  if (!memory && error->out_of_memory) {
    drain(from);
    memory = device->backend->allocate(device, size, error);
  }
  if (!memory) {
    xpu_lock();
    from->taken -= size;
    xpu_unlock();
  }
  return memory;
}

void *xpu_pool_take(xpu_device *device, size_t size, xpu_error *error) {
  size_t wanted = size;
  int class = classify(device, &size);
  void *memory = NULL;

  xpu_lock();
  pool *from = pool_of(device);
  size_t taken = from ? from->taken : 0;
  /* Linux promises memory that it does not have, and kills the process that touches it. */
  bool fits = from && size <= device->memory - taken;
  bool crowded = fits && from->stored > device->memory - taken - size;
  if (fits) from->taken += size;
  if (fits && size <= store_limit(device) && from->spares[class]) {
    spare *block = from->spares[class];
    from->spares[class] = block->next;
    memory = block->memory;
    *block = (spare){.next = from->idle};
    from->idle = block;
    from->stored -= size;
  }
  xpu_unlock();

  if (!fits) {
    xpu_fail_memory(error, "out of memory: cannot allocate %zu bytes on %s, which has %llu with %zu in use",
                    wanted, device->spec, (unsigned long long)device->memory, taken);
    return NULL;
  }
  if (memory) return memory;
  if (crowded) drain(from);
  return allocate(from, size, error);
}

void xpu_pool_give(xpu_device *device, void *memory, size_t size) {
  int class = classify(device, &size);
  bool stores = size <= store_limit(device);

  xpu_lock();
  pool *to = pool_of(device);
  while (stores && to->stored + size > store_limit(device)) {
    xpu_unlock();
    drain(to);
    xpu_lock();
  }
  to->taken -= size;
  spare *block = !stores ? NULL : to->idle ? to->idle : malloc(sizeof *block);
  if (block) {
    if (block == to->idle) to->idle = block->next;
    *block = (spare){to->spares[class], memory, size};
    to->spares[class] = block;
    to->stored += size;
  }
  xpu_unlock();

  if (!block) device->backend->release(device, memory, size);
}
