/* The stand-in's streams. Work is checked when it is queued, and done only when its stream is queried, waited
 * for or full. Until then a copy neither reads nor writes the host's memory. */
#include "driver.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_QUEUED = 1024 };

typedef struct work {
  struct work *next;
  enum { UPLOAD, DOWNLOAD, COPY, FILL, KERNEL } kind;
  CUdeviceptr to, from;
  void *host;
  size_t size; /* of a kernel: the bytes of its parameters */
  unsigned char byte;
  CUmodule module;
  request *order;
} work;

struct CUstream_st {
  object link;
  work *first, *last;
  int queued;
};

static void retire(CUstream stream) {
  work *done = stream->first;
  stream->first = done->next;
  stream->queued--;
  free(done->order);
  free(done);
}

/* Lets other threads into the driver while it waits, so what the caller knew of the context may be stale. */
CUresult watch_running(CUcontext context) {
  struct pollfd channel = {.fd = context->channel, .events = POLLIN};
  unlock(NULL);
  poll(&channel, 1, 1);
  lock();
  if (context->failure || !context->running) return context->failure;
  if (poll(&channel, 1, 0) < 1) return CUDA_ERROR_NOT_READY;
  char ended;
  retire(context->running);
  context->running = NULL;
  return hear_device(context, &ended, 1);
}

/* False if either side lies outside the live allocations. */
static bool resolve(CUcontext context, const work *item, char **to, char **from) {
  *to = item->kind == DOWNLOAD ? item->host : reach(context, item->to, item->size);
  *from = item->kind == FILL     ? *to
          : item->kind == UPLOAD ? item->host
                                 : reach(context, item->from, item->size);
  return *to && *from;
}

static CUresult move_bytes(CUcontext context, CUstream stream) {
  const work *item = stream->first;
  char *to, *from;
  if (!resolve(context, item, &to, &from)) return context->failure = CUDA_ERROR_ILLEGAL_ADDRESS;
  if (item->kind == FILL)
    memset(to, item->byte, item->size);
  else
    memcpy(to, from, item->size);
  retire(stream);
  return CUDA_SUCCESS;
}

/* Copies go on while a kernel of another stream runs; kernels take turns. */
static CUresult step_kernel(CUcontext context, CUstream stream) {
  const work *item = stream->first;
  if (context->running) return watch_running(context);
  if (!is_listed(context->modules, item->module)) return context->failure = CUDA_ERROR_ILLEGAL_INSTRUCTION;
  context->running = stream;
  return tell_device(context, item->order, item->size);
}

static CUresult advance(CUcontext context, CUstream stream) {
  CUresult status = CUDA_SUCCESS;
  while (!status && stream->first)
    status = stream->first->kind == KERNEL ? step_kernel(context, stream) : move_bytes(context, stream);
  return status;
}

static CUresult enqueue(CUcontext context, CUstream stream, work item) {
  CUresult status = is_listed(context->streams, stream) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
  while (!status && stream->queued >= MAX_QUEUED)
    if ((status = advance(context, stream)) == CUDA_ERROR_NOT_READY) status = CUDA_SUCCESS;
  work *queued = status ? NULL : malloc(sizeof *queued);
  if (!queued) {
    free(item.order);
    return status ? status : CUDA_ERROR_OUT_OF_MEMORY;
  }
  *queued = item;
  *(stream->first ? &stream->last->next : &stream->first) = queued;
  stream->last = queued;
  stream->queued++;
  return CUDA_SUCCESS;
}

static CUresult enqueue_bytes(CUstream stream, work item) {
  IN_CONTEXT;
  char *to, *from;
  bool overlaps = item.kind == COPY && item.to < item.from + item.size && item.from < item.to + item.size;
  if (overlaps || !resolve(context, &item, &to, &from)) return CUDA_ERROR_INVALID_VALUE;
  return enqueue(context, stream, item);
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
  IN_CONTEXT;
  if (flags != CU_STREAM_DEFAULT && flags != CU_STREAM_NON_BLOCKING) return CUDA_ERROR_INVALID_VALUE;
  if (!(*stream = calloc(1, sizeof **stream))) return CUDA_ERROR_OUT_OF_MEMORY;
  remember(&context->streams, *stream);
  return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
  CUresult status = cuStreamSynchronize(stream);
  LOCKED;
  if (!status) forget(&context->streams, stream);
  return status;
}

CUresult cuStreamQuery(CUstream stream) {
  IN_CONTEXT;
  return is_listed(context->streams, stream) ? advance(context, stream) : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuStreamSynchronize(CUstream stream) {
  CUresult status;
  while ((status = cuStreamQuery(stream)) == CUDA_ERROR_NOT_READY) continue;
  return status;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  return enqueue_bytes(stream, (work){.kind = UPLOAD, .to = to, .host = (void *)from, .size = size});
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  return enqueue_bytes(stream, (work){.kind = DOWNLOAD, .host = to, .from = from, .size = size});
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return enqueue_bytes(stream, (work){.kind = COPY, .to = to, .from = from, .size = size});
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t size, CUstream stream) {
  return enqueue_bytes(stream, (work){.kind = FILL, .to = to, .byte = byte, .size = size});
}

static bool fits(const request *order) {
  static const unsigned largest_grid[3] = {INT32_MAX, 65535, 65535}, largest_block[3] = {1024, 1024, 64};
  for (int k = 0; k < 3; k++)
    if (order->grid[k] - 1 >= largest_grid[k] || order->block[k] - 1 >= largest_block[k]) return false;
  return order->block[0] * order->block[1] * order->block[2] <= MAX_THREADS;
}

/* Copies the values to `packed`, unless that is NULL, and returns their size. */
static size_t pack(const parameters *layout, void **values, char *packed) {
  size_t size = 0;
  for (unsigned k = 0; k < layout->count; k++) {
    size = align_up(size, layout->alignment[k]);
    if (packed) memcpy(packed + size, values[k], layout->size[k]);
    size += layout->size[k];
  }
  return size;
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                        unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes,
                        CUstream stream, void **values, void **extra) {
  IN_CONTEXT;
  CUmodule module = (CUmodule)function;
  if (!is_listed(context->modules, module) || !module->kernel.library) return CUDA_ERROR_INVALID_HANDLE;
  request order = {.kind = RUN,
                   .library = module->kernel.library,
                   .grid = {grid_x, grid_y, grid_z},
                   .block = {block_x, block_y, block_z},
                   .shared_bytes = shared_bytes,
                   .warp_size = strncmp(module->tail.amd_architecture, "gfx9", 4) == 0 ? 64 : 32};
  size_t size = pack(&module->kernel.layout, values, NULL);
  if (!fits(&order) || shared_bytes > module->shared_limit || size > MAX_PARAMETER_BYTES || (size && !values))
    return CUDA_ERROR_INVALID_VALUE;
  if (extra) return CUDA_ERROR_NOT_SUPPORTED;
  work item = {.kind = KERNEL, .module = module, .size = size, .order = calloc(1, sizeof order + size)};
  if (!item.order) return CUDA_ERROR_OUT_OF_MEMORY;
  *item.order = order;
  pack(&module->kernel.layout, values, item.order->data);
  return enqueue(context, stream, item);
}
