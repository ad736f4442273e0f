/* The stand-in's memory. Addresses are never reused, and each allocation ends just before an unmapped page,
 * so a kernel fails on freed memory and on most overruns. Fresh memory holds rubbish. */
#include "driver.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { ALIGNMENT = 256, RUBBISH_BYTES = 1 << 20 };

typedef struct allocation {
  object link;
  CUdeviceptr address;
  char *host;
  size_t size, lead, mapped; /* the mapping starts `lead` bytes before it */
  bool pinned, visible;
} allocation;

static uint64_t next_offset;

static CUresult allocate(CUcontext context, size_t size, bool pinned, allocation **made) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE);
  if (size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (size > context->capacity - context->used || size + 2 * page > FILE_BYTES - next_offset)
    return CUDA_ERROR_OUT_OF_MEMORY;
  size_t mapped = align_up(size, page), lead = mapped - align_up(size, ALIGNMENT);
  char *host = mmap(NULL, mapped, PROT_READ | PROT_WRITE, MAP_SHARED, memory_file, (off_t)next_offset);
  if (host == MAP_FAILED || !(*made = malloc(sizeof **made))) return CUDA_ERROR_OUT_OF_MEMORY;
  memset(host, 0xa5, mapped < RUBBISH_BYTES ? mapped : RUBBISH_BYTES);
  CUdeviceptr start = DEVICE_BASE + next_offset;
  **made = (allocation){{NULL}, start + lead, host + lead, size, lead, mapped, pinned, false};
  remember(&context->allocations, *made);
  next_offset += mapped + page;
  context->used += size;
  return tell_device(context, &(request){.kind = MAP, .address = start, .size = mapped}, 0);
}

static CUresult release(CUcontext context, allocation *block) {
  if (!block) return CUDA_ERROR_INVALID_VALUE;
  request order = {.kind = UNMAP, .address = block->address - block->lead, .size = block->mapped};
  munmap(block->host - block->lead, block->mapped);
  fallocate(memory_file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)(order.address - DEVICE_BASE),
            (off_t)order.size);
  context->used -= block->size;
  forget(&context->allocations, block);
  return tell_device(context, &order, 0);
}

/* Pinned memory by its host address, or else device memory. */
static allocation *starting_at(CUcontext context, const void *host, CUdeviceptr address) {
  for (object *item = context->allocations; item; item = item->next) {
    allocation *block = (allocation *)item;
    if (block->pinned ? block->host == host : block->address == address) return block;
  }
  return NULL;
}

char *reach(CUcontext context, CUdeviceptr address, size_t size) {
  for (object *item = context->allocations; item; item = item->next) {
    allocation *block = (allocation *)item;
    size_t offset = address - block->address;
    if (offset < block->size) return size <= block->size - offset ? block->host + offset : NULL;
  }
  return NULL;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t size) {
  IN_CONTEXT;
  allocation *block;
  CUresult status = allocate(context, size, false, &block);
  if (!status) *address = block->address;
  return status;
}

CUresult cuMemFree(CUdeviceptr address) {
  IN_CONTEXT;
  return release(context, starting_at(context, NULL, address));
}

CUresult cuMemHostAlloc(void **host, size_t size, unsigned flags) {
  IN_CONTEXT;
  allocation *block;
  CUresult status = allocate(context, size, true, &block);
  if (status) return status;
  block->visible = flags & CU_MEMHOSTALLOC_DEVICEMAP;
  *host = block->host;
  return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *host) {
  IN_CONTEXT;
  return release(context, starting_at(context, host, 0));
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned flags) {
  IN_CONTEXT;
  allocation *block = starting_at(context, host, 0);
  if (flags || !block || !block->visible) return CUDA_ERROR_INVALID_VALUE;
  *address = block->address;
  return CUDA_SUCCESS;
}
