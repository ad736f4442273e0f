/* From generated source to an OpenCL kernel. Drivers keep their own caches of binaries, and some compile
 * twice when asked for one, so what xpu calls a binary is here the source, and loading builds it. */
#include "backends/opencl/opencl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define OPTIONS "-cl-std=CL1.2 -w -cl-fp32-correctly-rounded-divide-sqrt"

bool opencl_fingerprint(const xpu_target *target, const xpu_program *program, char *text, size_t size,
                        xpu_error *error) {
  snprintf(text, size, "%s", OPTIONS);
  /* Checked here, since a source in the cache is not compiled again, whatever the device. */
  return xpu_fits_accelerator(target, program, error);
}

bool opencl_compile(const xpu_target *target, const xpu_program *program, xpu_binary *binary,
                    xpu_error *error) {
  (void)target;
  *binary = (xpu_binary){strdup(program->source), strlen(program->source)};
  return binary->data || xpu_fail_memory(error, "out of memory for the kernel");
}

static void explain(const opencl_device *device, cl_program built, xpu_error *error) {
  size_t size = 0;
  opencl.GetProgramBuildInfo(built, device->id, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
  char *log = calloc(size + 1, 1);
  if (!log) return;
  opencl.GetProgramBuildInfo(built, device->id, CL_PROGRAM_BUILD_LOG, size, log, NULL);
  xpu_fail(error, "OpenCL could not compile the kernel%s:\n%s",
           strstr(log, "address space")
               ? "; there, a C function must mark each pointer into an array with XPU_GLOBAL"
               : "",
           log);
  free(log);
}

static cl_kernel build(const opencl_device *device, const xpu_binary *source, const char *symbol,
                       xpu_error *error) {
  cl_int status;
  const char *text = source->data;
  cl_program built = opencl.CreateProgramWithSource(device->context, 1, &text, &source->size, &status);
  if (!status) status = opencl.BuildProgram(built, 1, &device->id, OPTIONS, NULL, NULL);
  cl_kernel kernel = status ? NULL : opencl.CreateKernel(built, symbol, &status);
  opencl_check(status, "build the kernel", error);
  if (status == CL_BUILD_PROGRAM_FAILURE) explain(device, built, error);
  if (built) opencl.ReleaseProgram(built);
  return kernel;
}

xpu_module *opencl_load(xpu_device *base, const xpu_program *program, const xpu_binary *binary,
                        xpu_error *error) {
  size_t list_size = (size_t)program->descriptor_count * sizeof *program->descriptors;
  xpu_module *module = calloc(1, sizeof *module + list_size);
  if (!module) return xpu_fail_memory(error, "out of memory for the kernel"), NULL;
  pthread_mutex_init(&module->lock, NULL);
  module->array_count = program->descriptor_count;
  if (list_size) memcpy(module->descriptors, program->descriptors, list_size);
  /* Building needs only the context, and should not keep others from the queue. */
  opencl_device *device = opencl_enter(base, error);
  if (device && opencl_leave(device, true)) module->kernel = build(device, binary, program->symbol, error);
  if (module->kernel) return module;
  free(module);
  return NULL;
}

void opencl_unload(xpu_device *base, xpu_module *module) {
  xpu_error ignored;
  opencl_device *device = opencl_enter(base, &ignored);
  if (device) {
    opencl.Finish(device->queue);
    opencl.ReleaseKernel(module->kernel);
    opencl_leave(device, true);
  }
  free(module);
}
