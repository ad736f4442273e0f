/* GPU devices and their streams: finding them, taking turns at them, and waiting for their work. */
#include "backends/gpu/gpu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool describe(gpu_vendor *vendor, int index, gpu_device *device, xpu_error *error) {
  const gpu_driver *driver = &vendor->driver;
  size_t memory = 0;
  gpu_status status = driver->device(&device->handle, index);
  gpu_handle handle = device->handle;
  if (!status) status = driver->device_name(device->base.name, sizeof device->base.name - 1, handle);
  if (!status) status = driver->device_memory(&memory, handle);
  if (!status)
    status = driver->device_attribute(&device->multiprocessors, vendor->constants.multiprocessors, handle);
  if (!gpu_check(vendor, status, "describe the device", error)) return false;

  snprintf(device->base.spec, sizeof device->base.spec, "%s:%d", vendor->backend->name, index);
  device->base.backend = vendor->backend;
  device->base.index = index;
  device->base.memory = memory;
  device->driver = driver;
  device->vendor = vendor;
  pthread_mutex_init(&device->lock, NULL);
  return true;
}

static gpu_device *find(gpu_vendor *vendor, int index, xpu_error *error) {
  if (!vendor->devices) vendor->devices = calloc((size_t)vendor->device_count, sizeof *vendor->devices);
  if (!vendor->devices) return xpu_fail_memory(error, "out of memory for the list of devices"), NULL;
  gpu_device *device = &vendor->devices[index];
  return device->vendor || describe(vendor, index, device, error) ? device : NULL;
}

xpu_device *gpu_open(gpu_vendor *vendor, int index, xpu_error *error) {
  if (!gpu_start_driver(vendor, error)) return NULL;
  if (index < 0 || index >= vendor->device_count) {
    xpu_fail(error, "%s sees %d GPU%s", vendor->driver_library.title, vendor->device_count,
             vendor->device_count == 1 ? "" : "s");
    return NULL;
  }
  pthread_mutex_lock(&vendor->lock);
  gpu_device *device = find(vendor, index, error);
  pthread_mutex_unlock(&vendor->lock);
  /* A device that no kernel can be compiled for is of no use. */
  xpu_target target;
  return device && gpu_target(vendor, &device->base, NULL, &target, error) ? &device->base : NULL;
}

static bool create_stream(gpu_device *device, gpu_stream *stream, unsigned kind, xpu_error *error) {
  return *stream ||
         gpu_check(device->vendor, device->driver->create_stream(stream, kind), "make a stream", error);
}

/* After a failure, the next call goes on from where this one stopped. */
static bool prepare(gpu_device *device, xpu_error *error) {
  const gpu_vendor *vendor = device->vendor;
  /* A device's own work stays in order with what other libraries put in the default stream. */
  unsigned kind =
      device->base.parent ? vendor->constants.independent_stream : vendor->constants.ordinary_stream;
  if (!create_stream(device, &device->stream, kind, error) ||
      !create_stream(device, &device->interrupt_stream, vendor->constants.independent_stream, error) ||
      !gpu_reserve(device, &device->state, sizeof(xpu_gpu_state), false, error) ||
      !gpu_reserve(device, &device->staging, GPU_STAGING_BYTES, true, error))
    return false;
  memset(device->staging.host, 0, GPU_STAGING_START);
  device->staged = GPU_STAGING_START;
  device->state_dirty = device->ready = true;
  return true;
}

gpu_device *gpu_enter(xpu_device *base, xpu_error *error) {
  gpu_device *device = (gpu_device *)base;
  pthread_mutex_lock(&device->lock);
  if (!gpu_check(device->vendor, device->vendor->select(device), "use the device", error)) {
    pthread_mutex_unlock(&device->lock);
    return NULL;
  }
  return device->ready || prepare(device, error) || gpu_leave(device, false) ? device : NULL;
}

bool gpu_leave(gpu_device *device, bool succeeded) {
  device->vendor->deselect(device);
  pthread_mutex_unlock(&device->lock);
  return succeeded;
}

typedef struct waiting {
  gpu_device *device;
  gpu_status status;
} waiting;

static bool is_busy(void *context) {
  waiting *wait = context;
  wait->status = wait->device->driver->query(wait->device->stream);
  return wait->status == wait->device->vendor->constants.not_ready;
}

/* A copy gets past a kernel that fills the device, where a fill, being a kernel itself, might not. */
static void stop_kernels(void *context) {
  gpu_device *device = ((waiting *)context)->device;
  device->state_dirty = true;
  device->driver->upload(device->state.address + offsetof(xpu_gpu_state, horizon), device->staging.host,
                         sizeof(xpu_gpu_bits), device->interrupt_stream);
  device->driver->synchronize(device->interrupt_stream);
}

bool gpu_wait(gpu_device *device, xpu_error *error) {
  waiting wait = {.device = device};
  bool interrupted = !xpu_wait_while(is_busy, stop_kernels, &wait);
  if (!gpu_check(device->vendor, wait.status, "finish its work", error)) return false;
  device->staged = GPU_STAGING_START;
  return !interrupted || xpu_fail(error, "interrupted");
}

void gpu_drain(gpu_device *device) { device->driver->synchronize(device->stream); }

bool gpu_synchronize(xpu_device *base, xpu_error *error) {
  gpu_device *device = (gpu_device *)base;
  pthread_mutex_lock(&device->lock);
  bool used = device->ready;
  pthread_mutex_unlock(&device->lock);
  return !used || (gpu_enter(base, error) && gpu_leave(device, gpu_wait(device, error)));
}

xpu_device *gpu_open_stream(xpu_device *base, xpu_error *error) {
  gpu_device *parent = gpu_enter(base, error);
  if (!parent) return NULL;
  gpu_leave(parent, true);
  gpu_device *stream = malloc(sizeof *stream);
  if (!stream) return xpu_fail_memory(error, "out of memory for a queue"), NULL;
  *stream = (gpu_device){.base = *base,
                         .vendor = parent->vendor,
                         .driver = parent->driver,
                         .handle = parent->handle,
                         .multiprocessors = parent->multiprocessors,
                         .interrupt_stream = parent->interrupt_stream};
  stream->base.parent = base;
  pthread_mutex_init(&stream->lock, NULL);
  return &stream->base;
}

void gpu_close_stream(xpu_device *base) {
  gpu_device *device = (gpu_device *)base;
  if (device->stream && device->vendor->select(device) == 0) {
    const gpu_buffer *buffers[] = {&device->state,
                                   &device->arguments,
                                   &device->partials,
                                   &device->printed,
                                   &device->report,
                                   &device->staging,
                                   NULL};
    for (const gpu_buffer **buffer = buffers; *buffer; buffer++) gpu_discard(device, *buffer);
    device->driver->destroy_stream(device->stream);
    device->vendor->deselect(device);
  }
  pthread_mutex_destroy(&device->lock);
  free(device);
}

/* Where the maker has no contexts, a device is known by its number. */
bool gpu_foreign_handle(xpu_device *base, void **handle, xpu_error *error) {
  gpu_device *device = gpu_enter(base, error);
  if (!device) return false;
  *handle = base->parent      ? (void *)device->stream
            : device->context ? (void *)device->context
                              : gpu_pointer((gpu_address)device->handle);
  return gpu_leave(device, true);
}
