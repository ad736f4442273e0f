/* Loads GPU kernels and launches them, as prelude/gpu_abi.h describes. A launch returns at once unless there
 * is something to learn from it. */
#include "backends/gpu/gpu.h"

#include <stdlib.h>
#include <string.h>

/* An iteration of this cost is over within milliseconds. */
enum { BRIEF_COST = 1 << 16 };

struct xpu_module {
  gpu_module handle;
  gpu_function function;
  unsigned shared_allowed; /* under the vendor's lock */
  _Alignas(
      max_align_t) char image[]; /* HIP points its profilers and debuggers at the bytes that it was given */
};

/* The limit only grows, since another stream may be about to launch with more. */
static gpu_status allow_shared(const gpu_device *device, xpu_module *module, unsigned bytes) {
  gpu_vendor *vendor = device->vendor;
  if (bytes == 0 || !vendor->allow_shared) return 0;
  gpu_status status = 0;
  pthread_mutex_lock(&vendor->lock);
  if (bytes > module->shared_allowed && !(status = vendor->allow_shared(device, module->function, bytes)))
    module->shared_allowed = bytes;
  pthread_mutex_unlock(&vendor->lock);
  return status;
}

static bool load(gpu_device *device, xpu_module *module, const xpu_program *program, xpu_error *error) {
  const gpu_driver *driver = device->driver;
  gpu_status status = driver->load_module(&module->handle, module->image);
  if (!gpu_check(device->vendor, status, "load the kernel", error)) return false;
  status = driver->find_function(&module->function, module->handle, program->symbol);
  if (!status) status = allow_shared(device, module, (unsigned)program->shared_bytes);
  if (status) driver->unload_module(module->handle);
  return gpu_check(device->vendor, status, "prepare the kernel", error);
}

xpu_module *gpu_load(xpu_device *base, const xpu_program *program, const xpu_binary *binary,
                     xpu_error *error) {
  xpu_module *module = calloc(1, sizeof *module + binary->size);
  if (!module) return xpu_fail_memory(error, "out of memory for the kernel"), NULL;
  memcpy(module->image, binary->data, binary->size);
  gpu_device *device = gpu_enter(base, error);
  if (device && gpu_leave(device, load(device, module, program, error))) return module;
  free(module);
  return NULL;
}

void gpu_unload(xpu_device *base, xpu_module *module) {
  xpu_error ignored;
  gpu_device *device = gpu_enter(base, &ignored);
  if (device) {
    gpu_drain(device);
    device->driver->unload_module(module->handle);
    gpu_leave(device, true);
  }
  free(module);
}

/* The stream puts each upload after the previous launch, so one buffer serves every argument block. */
static bool provide_buffers(gpu_device *device, const xpu_launch *launch, gpu_grid grid, xpu_error *error) {
  const xpu_program *program = launch->program;
  size_t partials = gpu_partial_bytes(launch, grid);
  size_t report = sizeof(xpu_gpu_report) + sizeof(xpu_slot) * (size_t)program->results;
  size_t printed = program->prints ? sizeof(xpu_printed) * XPU_GPU_PRINT_CAPACITY : 0;
  if (!gpu_reserve(device, &device->partials, partials, false, error) ||
      !gpu_reserve(device, &device->report, report, true, error) ||
      !gpu_reserve(device, &device->printed, printed, false, error))
    return false;
  gpu_status status =
      program->scans ? device->driver->fill(device->partials.address, 0, partials, device->stream) : 0;
  if (!gpu_check(device->vendor, status, "prepare the scan", error)) return false;
  return program->by_value ||
         (gpu_reserve(device, &device->arguments, launch->block_size, false, error) &&
          gpu_send(device, device->arguments.address, launch->block, launch->block_size, error));
}

static bool reset_state(gpu_device *device, xpu_error *error) {
  gpu_status status =
      device->driver->fill(device->state.address, 0xff, sizeof(xpu_gpu_state), device->stream);
  device->state_dirty = status != 0;
  return gpu_check(device->vendor, status, "prepare the launch", error);
}

static bool fetch_printed(xpu_device *base, void *to, size_t size, xpu_error *error) {
  gpu_device *device = (gpu_device *)base;
  return gpu_fetch(device, to, device->printed.address, size, error);
}

static bool collect(gpu_device *device, xpu_launch *launch, xpu_error *error) {
  const xpu_gpu_report *report = (const xpu_gpu_report *)device->report.host;
  device->state_dirty = true;
  if (!gpu_wait(device, error)) return false;
  if (launch->program->results)
    memcpy(launch->results, report + 1, sizeof(xpu_slot) * (size_t)launch->program->results);
  if (!report->state_changed) {
    device->state_dirty = false;
    return true;
  }
  xpu_gpu_state state;
  return gpu_fetch(device, &state, device->state.address, sizeof state, error) &&
         xpu_read_state(&device->base, &state, fetch_printed, launch, error);
}

/* Such a kernel is waited for, so that Ctrl-C is reported by its own launch. */
static bool may_run_long(const xpu_launch *launch) {
  if (!launch->program->uneven) return false;
  const double cost = xpu_bounded_cost(launch->program, launch->block);
  return cost == 0 || cost > BRIEF_COST;
}

static bool run(gpu_device *device, const xpu_module *module, xpu_launch *launch, xpu_error *error) {
  const xpu_program *program = launch->program;
  xpu_gpu_launch header = {.iterations = (xpu_gpu_bits)launch->iterations};
  const gpu_grid grid = gpu_divide(device, launch, &header);
  if (!provide_buffers(device, launch, grid, error)) return false;
  if (device->state_dirty && !reset_state(device, error)) return false;
  header.state = gpu_pointer(device->state.address);
  header.report = gpu_pointer(device->report.address);
  header.partials = gpu_pointer(device->partials.address);
  header.printed = gpu_pointer(device->printed.address);
  /* Launches that nobody waited for never write the report. */
  ((xpu_gpu_report *)device->report.host)->state_changed = 0;

  void *parameters[] = {&header, program->by_value ? (void *)launch->block : &device->arguments.address};
  gpu_status status =
      device->driver->launch(module->function, grid.blocks, 1, 1, grid.threads, 1, 1,
                             (unsigned)program->shared_bytes, device->stream, parameters, NULL);
  if (!gpu_check(device->vendor, status, "launch the kernel", error)) return false;
  launch->begun = true;
  bool eventful = program->can_fault || program->prints || program->results || may_run_long(launch);
  return !eventful || collect(device, launch, error);
}

static bool run_native(gpu_device *device, xpu_module *module, xpu_launch *launch, xpu_error *error) {
  const xpu_native_launch *native = launch->native;
  const unsigned *grid = native->grid, *block = native->block;
  void **parameters = calloc((size_t)native->parameter_count + 1, sizeof *parameters);
  if (!parameters) return xpu_fail_memory(error, "out of memory for the kernel's arguments");
  for (int k = 0; k < native->parameter_count; k++)
    parameters[k] = (void *)(launch->block + native->parameters[k].offset);
  gpu_status status = allow_shared(device, module, native->shared_bytes);
  if (!status)
    status = device->driver->launch(module->function, grid[0], grid[1], grid[2], block[0], block[1], block[2],
                                    native->shared_bytes, device->stream, parameters, NULL);
  free(parameters);
  launch->begun = !status;
  return gpu_check(device->vendor, status, "launch the kernel with this grid, block and shared memory",
                   error);
}

bool gpu_launch(xpu_device *base, xpu_module *module, xpu_launch *launch, xpu_error *error) {
  gpu_device *device = gpu_enter(base, error);
  return device && gpu_leave(device, launch->native ? run_native(device, module, launch, error)
                                                    : run(device, module, launch, error));
}
