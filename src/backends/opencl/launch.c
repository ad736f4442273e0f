/* Launches OpenCL kernels, as prelude/opencl_abi.h describes. The division of a range depends only on the
 * range, the program and the device, so a reduction adds in the same order every time. */
#include "backends/opencl/opencl.h"

#include <stdlib.h>
#include <string.h>

enum {
  GROUPS_PER_UNIT = 256,
  MOST_ITEMS = XPU_OPENCL_BUNDLE * XPU_OPENCL_BUNDLE,
  KEPT_SCRATCH_BYTES = 16 << 20
};
enum { LAUNCH_PARAMETER, STATUS_PARAMETER, SCRATCH_PARAMETER, PRINTED_PARAMETER, BLOCK_PARAMETER };

static xpu_opencl_launch divide_range(const opencl_device *device, const xpu_launch *launch) {
  const xpu_program *program = launch->program;
  xpu_opencl_launch plan = {.iterations = (xpu_gpu_bits)launch->iterations, .items = 1, .stretch = 1};
  if (plan.iterations == 0) return plan;
  uint64_t most =
      (uint64_t)device->compute_units * GROUPS_PER_UNIT * (program->teams ? 1 : (uint64_t)program->threads);
  if (program->accumulators && most > MOST_ITEMS) most = MOST_ITEMS;
  uint64_t share = xpu_divide_up(plan.iterations, most);
  plan.items = xpu_divide_up(plan.iterations, share);
  /* A GPU reads fastest when neighbouring work-items take neighbouring iterations. */
  if (program->threads == 1 || program->ordered || program->scans) plan.stretch = share;
  if (program->accumulators && plan.items > XPU_OPENCL_BUNDLE)
    plan.bundles = xpu_divide_up(plan.items, XPU_OPENCL_BUNDLE);
  return plan;
}

static size_t scratch_bytes(const xpu_program *program, const xpu_opencl_launch *plan) {
  if (program->teams) return sizeof(xpu_slot) * plan->items * (size_t)program->team_slots;
  size_t partials = plan->items + plan->bundles + (program->scans ? plan->iterations : 0), bytes;
  if (__builtin_mul_overflow(partials + 1, sizeof(xpu_slot) * (size_t)program->accumulators, &bytes))
    return SIZE_MAX;
  return bytes + sizeof(xpu_slot) * (size_t)program->results;
}

static bool reserve(opencl_device *device, opencl_buffer *buffer, size_t size, xpu_error *error) {
  if (size <= buffer->size) return true;
  opencl_discard(buffer);
  buffer->memory = opencl_new_buffer(device, size, 0, NULL, error);
  if (buffer->memory) buffer->size = size;
  return buffer->memory != NULL;
}

static bool pass_bytes(const xpu_module *module, int position, const void *bytes, size_t size,
                       xpu_error *error) {
  return opencl_check(opencl.SetKernelArg(module->kernel, (cl_uint)position, size, bytes), "pass an argument",
                      error);
}

static bool pass_buffer(const xpu_module *module, int position, cl_mem memory, xpu_error *error) {
  return pass_bytes(module, position, &memory, sizeof(cl_mem), error);
}

/* Passes the buffer of each array, and leaves in `block` its offset there. */
static bool pass_arrays(opencl_device *device, const xpu_module *module, char *block, xpu_error *error) {
  for (int k = 0; k < module->array_count; k++) {
    char *descriptor = block + module->descriptors[k];
    const void *address = *(void **)descriptor;
    opencl_place place = {0};
    if (address && !opencl_locate(device, address, &place, error)) return false;
    *(size_t *)descriptor = place.offset;
    if (!pass_buffer(module, XPU_OPENCL_OWN_PARAMETERS + k, place.memory, error)) return false;
  }
  return true;
}

/* A block that does not go by value gets a buffer of its own, which the caller discards. */
static bool pass_block(opencl_device *device, const xpu_module *module, const xpu_launch *launch,
                       opencl_buffer *own, xpu_error *error) {
  size_t size = xpu_divide_up(launch->block_size, sizeof(xpu_slot)) * sizeof(xpu_slot);
  char *block = calloc(size, 1);
  if (!block) return xpu_fail_memory(error, "out of memory for the kernel's arguments");
  bool passed = pass_arrays(device, module, memcpy(block, launch->block, launch->block_size), error);
  if (passed && launch->program->by_value) {
    passed = pass_bytes(module, BLOCK_PARAMETER, block, size, error);
  } else if (passed) {
    own->memory = opencl_new_buffer(device, size, CL_MEM_COPY_HOST_PTR, block, error);
    passed = own->memory && pass_buffer(module, BLOCK_PARAMETER, own->memory, error);
  }
  free(block);
  return passed;
}

static bool reset_status(opencl_device *device, xpu_error *error) {
  const unsigned char ones = 0xff;
  cl_int status = opencl.EnqueueFillBuffer(device->queue, device->status, &ones, 1, 0,
                                           sizeof(xpu_opencl_status), 0, NULL, NULL);
  return device->status_clean = opencl_check(status, "prepare the launch", error);
}

static bool pass_own_buffers(opencl_device *device, const xpu_module *module, const xpu_program *program,
                             const xpu_opencl_launch *plan, xpu_error *error) {
  return (device->status_clean || reset_status(device, error)) &&
         reserve(device, &device->scratch, scratch_bytes(program, plan), error) &&
         reserve(device, &device->printed, program->prints ? sizeof(xpu_printed) * XPU_GPU_PRINT_CAPACITY : 0,
                 error) &&
         pass_buffer(module, STATUS_PARAMETER, device->status, error) &&
         pass_buffer(module, SCRATCH_PARAMETER, device->scratch.memory, error) &&
         pass_buffer(module, PRINTED_PARAMETER, device->printed.memory, error);
}

static bool run_passes(opencl_device *device, const xpu_module *module, const xpu_program *program,
                       xpu_opencl_launch plan, xpu_error *error) {
  const size_t group = (size_t)program->threads;
  const size_t items_of_pass[] = {[XPU_OPENCL_RUN] = program->teams ? plan.items * group : plan.items,
                                  [XPU_OPENCL_GATHER] = plan.bundles,
                                  [XPU_OPENCL_TOTAL] = program->accumulators > 0,
                                  [XPU_OPENCL_STORE] = program->scans ? plan.items : 0};
  for (plan.pass = XPU_OPENCL_RUN; plan.pass <= XPU_OPENCL_STORE; plan.pass++) {
    const size_t items = xpu_divide_up(items_of_pass[plan.pass], group) * group;
    if (items == 0) continue;
    if (!pass_bytes(module, LAUNCH_PARAMETER, &plan, sizeof plan, error)) return false;
    cl_int status =
        opencl.EnqueueNDRangeKernel(device->queue, module->kernel, 1, NULL, &items, &group, 0, NULL, NULL);
    if (!opencl_check(status, "launch the kernel", error)) return false;
  }
  return opencl_check(opencl.Flush(device->queue), "launch the kernel", error);
}

static bool fetch_printed(xpu_device *base, void *to, size_t size, xpu_error *error) {
  opencl_device *device = (opencl_device *)base;
  return opencl_fetch(device, to, (opencl_place){device->printed.memory, 0}, size, error);
}

static bool collect(opencl_device *device, xpu_launch *launch, xpu_error *error) {
  xpu_gpu_state state;
  if (!opencl_wait(device, error) ||
      !opencl_fetch(device, &state, (opencl_place){device->status, 0}, sizeof state, error) ||
      !xpu_read_state(&device->base, &state, fetch_printed, launch, error))
    return false;
  device->status_clean = !launch->fault.site && !launch->printed;
  return opencl_fetch(device, launch->results, (opencl_place){device->scratch.memory, 0},
                      sizeof(xpu_slot) * (size_t)launch->program->results, error);
}

bool opencl_launch(xpu_device *base, xpu_module *module, xpu_launch *launch, xpu_error *error) {
  opencl_device *device = opencl_enter(base, error);
  if (!device) return false;
  const xpu_program *program = launch->program;
  const xpu_opencl_launch plan = divide_range(device, launch);
  /* A driver may finish compiling during the first launch, and the process must not exit under it. */
  bool waits =
      program->can_fault || program->prints || program->results || program->uneven || !module->has_run;
  opencl_buffer block = {0};
  pthread_mutex_lock(&module->lock);
  launch->begun = pass_own_buffers(device, module, program, &plan, error) &&
                  pass_block(device, module, launch, &block, error);
  bool done = launch->begun && run_passes(device, module, program, plan, error);
  pthread_mutex_unlock(&module->lock);
  done = done && (!waits || collect(device, launch, error));
  if (done) module->has_run = true;
  device->status_clean &= done;
  opencl_discard(&block);
  if (device->scratch.size > KEPT_SCRATCH_BYTES) opencl_discard(&device->scratch);
  return opencl_leave(device, done);
}
