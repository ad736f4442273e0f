/* Allocations and their mirrors, which make a host loop over device memory move blocks, not elements.
 *
 * A cached block equals the device's bytes except where the host wrote to it, because every write on the
 * device first drops the mirror. So one transfer, from a block's first changed byte to its last, writes back
 * all of its changes and alters nothing else. For the same reason no block is fetched while queued work
 * writes to it. */
#include "core/memory.h"

#include "core/pool.h"
#include "core/profile.h"

#include <stdlib.h>
#include <string.h>

/* A block takes about as long to move as a transfer takes to start. A mirror holds 256 MiB at most. */
enum { BLOCK_SIZE = 32 << 10, MAX_BLOCKS = 8192 };

typedef struct block {
  struct block *next, *next_dirty;
  size_t start;                /* in the allocation */
  size_t dirty_from, dirty_to; /* in the block; dirty_to is 0 while it is clean */
  char bytes[];
} block;

typedef struct xpu_mirror {
  block *cached, *dirty;
  int count;
  block *by_number[];
} mirror;

static size_t smaller(size_t a, size_t b) { return a < b ? a : b; }

bool xpu_memory_allocate(xpu_memory *memory, xpu_device *device, size_t size, xpu_error *error) {
  device = xpu_memory_device(device);
  char *data = xpu_pool_take(device, size, error);
  *memory = (xpu_memory){
      .device = device, .data = data, .size = size, .freed = !data, .on_host = device->backend->host_memory};
  return data != NULL;
}

void xpu_memory_borrow(xpu_memory *memory, xpu_device *device, void *data, size_t size) {
  device = xpu_memory_device(device);
  *memory = (xpu_memory){.device = device,
                         .data = data,
                         .size = size,
                         .on_host = device->backend->host_memory,
                         .borrowed = true};
}

static void drop_mirror(xpu_memory *memory) {
  while (memory->mirror && memory->mirror->cached) {
    block *first = memory->mirror->cached;
    memory->mirror->cached = first->next;
    free(first);
  }
  free(memory->mirror);
  memory->mirror = NULL;
}

void xpu_memory_free(xpu_memory *memory) {
  if (memory->freed) return;
  drop_mirror(memory);
  bool kept = memory->ledger && xpu_memory_leave_to_work(memory);
  if (!kept && !memory->borrowed) xpu_pool_give(memory->device, memory->data, memory->size);
  memory->freed = true;
  memory->data = NULL;
}

static bool transfer(const xpu_memory *memory, bool upward, void *to, const void *from, size_t size,
                     xpu_error *error) {
  xpu_device *device = memory->device;
  int64_t start = xpu_span_start();
  if (!(upward ? device->backend->upload : device->backend->download)(device, to, from, size, error))
    return false;
  xpu_span_end(start, XPU_COPYING, upward ? "from the host" : "to the host", device, (int64_t)size);
  return true;
}

bool xpu_memory_before_launch(xpu_memory *memory, bool written, xpu_error *error) {
  while (memory->mirror && memory->mirror->dirty) {
    block *changed = memory->mirror->dirty;
    size_t from = changed->dirty_from;
    if (!transfer(memory, true, memory->data + changed->start + from, changed->bytes + from,
                  changed->dirty_to - from, error))
      return false;
    changed->dirty_to = 0;
    memory->mirror->dirty = changed->next_dirty;
  }
  if (written) drop_mirror(memory);
  return true;
}

bool xpu_memory_after_launch(const xpu_memory *memory, xpu_error *error) {
  return !memory->exposed || memory->device->backend->synchronize(memory->device, error);
}

static block *fetch(xpu_memory *memory, size_t number, xpu_error *error) {
  if (memory->mirror && memory->mirror->count == MAX_BLOCKS && !xpu_memory_before_launch(memory, true, error))
    return NULL;
  if (!memory->mirror)
    memory->mirror = calloc(1, sizeof(mirror) + (memory->size / BLOCK_SIZE + 1) * sizeof(block *));
  mirror *cache = memory->mirror;
  xpu_device *device = memory->device;
  size_t start = number * BLOCK_SIZE, size = smaller(BLOCK_SIZE, memory->size - start);
  block *fetched = cache ? malloc(sizeof *fetched + size) : NULL;
  if (!fetched) {
    xpu_fail_memory(error, "out of memory: the host cannot cache an array on %s", device->spec);
    return NULL;
  }
  *fetched = (block){.next = cache->cached, .start = start};
  xpu_memory_await_writers(memory, start, start + size);
  if (!transfer(memory, false, fetched->bytes, memory->data + start, size, error)) {
    free(fetched);
    return NULL;
  }
  cache->count++;
  cache->cached = cache->by_number[number] = fetched;
  return fetched;
}

static void mark_dirty(mirror *cache, block *changed, size_t from, size_t to) {
  if (changed->dirty_to == 0) {
    changed->next_dirty = cache->dirty;
    cache->dirty = changed;
    changed->dirty_from = from;
  }
  if (from < changed->dirty_from) changed->dirty_from = from;
  if (to > changed->dirty_to) changed->dirty_to = to;
}

/* Reads into `to` or writes from `from`; the other is NULL. */
static bool use_mirror(xpu_memory *memory, size_t offset, char *to, const char *from, size_t size,
                       xpu_error *error) {
  for (size_t done = 0, length; done < size; done += length) {
    size_t number = (offset + done) / BLOCK_SIZE, within = (offset + done) % BLOCK_SIZE;
    block *found = memory->mirror ? memory->mirror->by_number[number] : NULL;
    if (!found) found = fetch(memory, number, error);
    if (!found) return false;
    length = smaller(size - done, BLOCK_SIZE - within);
    if (to) memcpy(to + done, found->bytes + within, length);
    if (from) {
      memcpy(found->bytes + within, from + done, length);
      mark_dirty(memory->mirror, found, within, within + length);
    }
  }
  return true;
}

bool xpu_memory_download(xpu_memory *memory, size_t offset, void *to, size_t size, xpu_error *error) {
  if (size < BLOCK_SIZE && !memory->exposed) return use_mirror(memory, offset, to, NULL, size, error);
  return xpu_memory_before_launch(memory, false, error) &&
         transfer(memory, false, to, memory->data + offset, size, error);
}

bool xpu_memory_upload(xpu_memory *memory, size_t offset, const void *from, size_t size, xpu_error *error) {
  if (size < BLOCK_SIZE && size < memory->size && !memory->exposed)
    return use_mirror(memory, offset, NULL, from, size, error);
  return xpu_memory_before_launch(memory, true, error) &&
         transfer(memory, true, memory->data + offset, from, size, error) &&
         xpu_memory_after_launch(memory, error);
}
