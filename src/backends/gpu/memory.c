/* A GPU's memory: allocation, fills and copies, all in the order of the device's stream. Only downloads and
 * large uploads wait. */
#include "backends/gpu/gpu.h"

#include <stdio.h>
#include <string.h>

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

static bool allocate(gpu_device *device, gpu_buffer *buffer, size_t size, bool pinned, xpu_error *error) {
  const gpu_driver *driver = device->driver;
  gpu_address address = 0;
  void *host = NULL;
  gpu_status status = pinned ? driver->allocate_pinned(&host, size, device->vendor->constants.mapped)
                             : driver->allocate(&address, size);
  if (!status && pinned && (status = driver->pinned_address(&address, host, 0))) driver->release_pinned(host);
  if (status) {
    char action[96];
    snprintf(action, sizeof action, "allocate %zu bytes for %s", size, device->base.spec);
    return gpu_check(device->vendor, status, action, error);
  }
  *buffer = (gpu_buffer){address, host, size};
  return true;
}

/* The driver does not promise to wait for work that still uses the memory. */
void gpu_discard(gpu_device *device, const gpu_buffer *buffer) {
  if (!buffer->address) return;
  gpu_drain(device);
  if (buffer->host)
    device->driver->release_pinned(buffer->host);
  else
    device->driver->release(buffer->address);
}

bool gpu_reserve(gpu_device *device, gpu_buffer *buffer, size_t size, bool pinned, xpu_error *error) {
  if (size <= buffer->size) return true;
  gpu_buffer old = *buffer;
  if (!allocate(device, buffer, size > 2 * old.size ? size : 2 * old.size, pinned, error)) return false;
  gpu_discard(device, &old);
  return true;
}

void *gpu_allocate(xpu_device *base, size_t size, xpu_error *error) {
  gpu_device *device = gpu_enter(base, error);
  gpu_buffer buffer = {0};
  /* Whole words, because atomics on bytes update the word around them. */
  size_t rounded = size < SIZE_MAX - 4 ? (size ? size + 3 : 4) / 4 * 4 : size;
  if (device) gpu_leave(device, allocate(device, &buffer, rounded, false, error));
  return gpu_pointer(buffer.address);
}

void gpu_release(xpu_device *base, void *memory, size_t size) {
  xpu_error ignored;
  gpu_device *device = gpu_enter(base, &ignored);
  if (!device) return;
  gpu_discard(device, &(gpu_buffer){.address = gpu_address_of(memory), .size = size});
  gpu_leave(device, true);
}

static char *half_of_staging(const gpu_device *device, size_t done) {
  return device->staging.host + GPU_STAGING_START + done / GPU_STAGING_HALF % 2 * GPU_STAGING_HALF;
}

static bool start_upload(gpu_device *device, gpu_address to, const char *staged, size_t size,
                         xpu_error *error) {
  return gpu_check(device->vendor, device->driver->upload(to, staged, size, device->stream),
                   "copy to the device", error);
}

/* A small upload waits in the staging buffer for its turn. In a large one, the host fills one half while the
 * device takes the other. */
bool gpu_send(gpu_device *device, gpu_address to, const void *from, size_t size, xpu_error *error) {
  if (size == 0) return true;
  if (size > GPU_STAGING_BYTES - device->staged && !gpu_wait(device, error)) return false;
  if (size <= GPU_STAGING_BYTES - device->staged) {
    const char *staged = memcpy(device->staging.host + device->staged, from, size);
    device->staged += (size + 63) / 64 * 64;
    return start_upload(device, to, staged, size, error);
  }
  for (size_t done = 0; done < size; done += GPU_STAGING_HALF) {
    size_t part = least(size - done, GPU_STAGING_HALF);
    const char *staged = memcpy(half_of_staging(device, done), (const char *)from + done, part);
    if (!gpu_wait(device, error)) return false;
    device->staged = GPU_STAGING_BYTES;
    if (!start_upload(device, to + done, staged, part, error)) return false;
  }
  return true;
}

/* The device fills one half while the host takes the other. The stream puts the first part after any uploads
 * that are still waiting there. */
bool gpu_fetch(gpu_device *device, void *to, gpu_address from, size_t size, xpu_error *error) {
  for (size_t done = 0; size > 0; done += GPU_STAGING_HALF) {
    gpu_status status = 0;
    if (done < size)
      status = device->driver->download(half_of_staging(device, done), from + done,
                                        least(size - done, GPU_STAGING_HALF), device->stream);
    if (done > 0) {
      size_t arrived = done - GPU_STAGING_HALF;
      memcpy((char *)to + arrived, half_of_staging(device, arrived), least(size - arrived, GPU_STAGING_HALF));
    }
    if (done >= size) break;
    if (!gpu_check(device->vendor, status, "copy from the device", error) || !gpu_wait(device, error))
      return false;
  }
  return true;
}

static bool copy(gpu_device *device, gpu_address to, gpu_address from, size_t size, xpu_error *error) {
  return size == 0 || gpu_check(device->vendor, device->driver->copy(to, from, size, device->stream),
                                "copy memory", error);
}

/* The driver repeats only a byte. */
bool gpu_fill(xpu_device *base, void *to, const void *pattern, size_t size, size_t count, xpu_error *error) {
  const unsigned char *bytes = pattern;
  if (size * count == 0) return true;
  if (memcmp(bytes, bytes + 1, size - 1) != 0)
    return xpu_fill_by_doubling(base, to, pattern, size, count, error);
  gpu_device *device = gpu_enter(base, error);
  if (!device) return false;
  gpu_status status = device->driver->fill(gpu_address_of(to), *bytes, size * count, device->stream);
  return gpu_leave(device, gpu_check(device->vendor, status, "fill memory", error));
}

bool gpu_upload(xpu_device *base, void *to, const void *from, size_t size, xpu_error *error) {
  gpu_device *device = gpu_enter(base, error);
  return device && gpu_leave(device, gpu_send(device, gpu_address_of(to), from, size, error));
}

bool gpu_download(xpu_device *base, void *to, const void *from, size_t size, xpu_error *error) {
  gpu_device *device = gpu_enter(base, error);
  return device && gpu_leave(device, gpu_fetch(device, to, gpu_address_of(from), size, error));
}

bool gpu_copy(xpu_device *base, void *to, const void *from, size_t size, xpu_error *error) {
  gpu_device *device = gpu_enter(base, error);
  return device && gpu_leave(device, copy(device, gpu_address_of(to), gpu_address_of(from), size, error));
}
