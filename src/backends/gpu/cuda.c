/* NVIDIA's GPUs: what makes the GPU back end speak to the CUDA driver and NVRTC. */
#include "backends/gpu/gpu.h"

#include <stdio.h>
#include <string.h>

#define SYMBOL(table, name, cuda) {cuda, NULL, offsetof(table, name)},
#define OF_DRIVER(result, name, parameters, cuda, suffix, ...) SYMBOL(gpu_driver, name, #cuda #suffix)
#define OF_RTC(result, name, parameters, cuda, ...) SYMBOL(gpu_rtc, name, #cuda)
#define OF_BLAS(result, name, parameters, cuda, suffix, ...) SYMBOL(gpu_blas, name, #cuda #suffix)
#define SHARED_CONSTANT(name, cuda, value, ...) .name = (value),
#define OWN_CONSTANT(name, cuda, value) name = (value),

enum { GPU_CUDA_CONSTANTS(OWN_CONSTANT) };

enum {
  LEAST_ARCHITECTURE = 70, /* for __grid_constant__ */
  MAX_ARCHITECTURES = 64,
  MOST_SHARED_BYTES = 227 << 10, /* of any GPU so far */
  PARAMETER_BYTES = 4096,
  MORE_PARAMETER_BYTES = 32764,
  MORE_PARAMETERS_SINCE = 12010
};

static const gpu_symbol driver_symbols[] = {GPU_DRIVER_FUNCTIONS(OF_DRIVER, OF_DRIVER, GPU_SKIP){0}};
static const gpu_symbol blas_symbols[] = {GPU_BLAS_FUNCTIONS(OF_BLAS){0}};
static const gpu_symbol rtc_symbols[] = {GPU_RTC_FUNCTIONS(OF_RTC, OF_RTC, GPU_SKIP){0}};

/* By default NVRTC fuses, keeps subnormal numbers, and rounds divisions and square roots correctly. */
static const gpu_option options[] = {
    {"--std=c++17", GPU_ALWAYS, 0},
    {"--device-as-default-execution-space", GPU_ALWAYS, 0},
    {"--disable-warnings", GPU_ALWAYS, 0},
    {"--minimal", GPU_ALWAYS, 12040},  /* compiles sooner */
    {"--no-cache", GPU_ALWAYS, 12090}, /* xpu has its own, and NVRTC's would start the driver */
    {"--fmad=false", GPU_EXACT, 0},
    {"--use_fast_math", GPU_FAST, 0},
    {0},
};

static const char *cause_of(const gpu_vendor *vendor, gpu_status status) {
  if (status == GPU_STUB_LIBRARY)
    return "libcuda.so.1 is the toolkit's stub, not a driver; take its folder off the library path";
  const char *cause = NULL;
  vendor->driver.describe(status, &cause);
  return cause ? cause : "unknown cause";
}

static gpu_status push_context(gpu_device *device) {
  gpu_status status = device->context ? 0 : device->driver->retain_context(&device->context, device->handle);
  return status ? status : device->driver->push_context(device->context);
}

static void pop_context(gpu_device *device) {
  gpu_context popped;
  device->driver->pop_context(&popped);
}

static gpu_status allow_shared(const gpu_device *device, gpu_function function, unsigned bytes) {
  return device->driver->set_function_attribute(function, GPU_DYNAMIC_SHARED_LIMIT, (int)bytes);
}

/* A cubin is for one architecture; the driver translates PTX for any later one. */
static void describe(const gpu_vendor *vendor, int architecture, bool portable, bool present,
                     xpu_target *target) {
  bool more = vendor->rtc_loaded.version >= MORE_PARAMETERS_SINCE &&
              (!present || vendor->driver_loaded.version >= MORE_PARAMETERS_SINCE);
  *target = (xpu_target){.dialect = XPU_DIALECT_CUDA,
                         .warp_size = 32,
                         .shared_limit = MOST_SHARED_BYTES,
                         .argument_limit = gpu_argument_limit(more ? MORE_PARAMETER_BYTES : PARAMETER_BYTES)};
  snprintf(target->architecture, sizeof target->architecture, "%s%d",
           portable ? vendor->portable_prefix : "sm_", architecture);
}

static bool target_of_device(const gpu_device *device, const int *known, xpu_target *target,
                             xpu_error *error) {
  int major = 0, minor = 0, shared = 0, best = 0;
  gpu_status status = device->driver->device_attribute(&major, GPU_MAJOR, device->handle);
  if (!status) status = device->driver->device_attribute(&minor, GPU_MINOR, device->handle);
  if (!status) status = device->driver->device_attribute(&shared, GPU_SHARED_LIMIT, device->handle);
  if (!gpu_check(device->vendor, status, "describe the device", error)) return false;
  int own = 10 * major + minor;
  for (const int *next = known; *next && *next <= own; next++) best = *next;
  if (!best)
    return xpu_fail(error, "%s (sm_%d) is too old: with %s, xpu needs sm_%d or later", device->base.name, own,
                    device->vendor->rtc_loaded.path, *known);
  describe(device->vendor, best, best != own, true, target);
  target->shared_limit = (size_t)shared;
  return true;
}

static bool target_named(const gpu_vendor *vendor, const char *name, const int *known, xpu_target *target,
                         xpu_error *error) {
  char list[16 * MAX_ARCHITECTURES] = "";
  for (size_t length = 0; *known; known++) {
    for (int portable = 0; portable < 2; portable++) {
      describe(vendor, *known, portable, false, target);
      if (strcmp(target->architecture, name) == 0) return true;
    }
    length += (size_t)snprintf(list + length, sizeof list - length, "%ssm_%d", length ? ", " : "", *known);
  }
  return xpu_fail(error, "unknown CUDA architecture '%s'; NVRTC knows %s", name, list);
}

static bool choose_target(const gpu_vendor *vendor, const gpu_device *device, const char *name,
                          xpu_target *target, xpu_error *error) {
  int all[MAX_ARCHITECTURES] = {0}, count = 0; /* ascending, and ending in 0 */
  if (vendor->rtc.architecture_count(&count) || count >= MAX_ARCHITECTURES || vendor->rtc.architectures(all))
    return xpu_fail(error, "%s does not say which GPUs it supports", vendor->rtc_loaded.path);
  const int *known = all;
  while (*known && *known < LEAST_ARCHITECTURE) known++;
  return device ? target_of_device(device, known, target, error)
                : target_named(vendor, name, known, target, error);
}

extern const xpu_backend xpu_cuda_backend;

static gpu_vendor nvidia = {
    .backend = &xpu_cuda_backend,
    .title = "CUDA",
    .driver_library = {"the NVIDIA driver", "install NVIDIA's driver", {{"libcuda.so.1", 0}}, driver_symbols},
    .rtc_library = {"NVRTC",
                    "install it from the CUDA toolkit and set CUDA_HOME",
                    {{"libnvrtc.so.13", 13000}, {"libnvrtc.so.12", 12000}},
                    rtc_symbols},
    .blas_library = {"cuBLAS",
                     "install it from the CUDA toolkit",
                     {{"libcublas.so.13", 13000}, {"libcublas.so.12", 12000}},
                     blas_symbols},
    .toolkit_variables = {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"},
    .toolkit = "/usr/local/cuda",
    .rtc_companion = "libnvrtc-builtins.so",
    .architecture_option = "--gpu-architecture=",
    .portable_prefix = "compute_",
    .options = options,
    .constants = {GPU_CONSTANTS(SHARED_CONSTANT)},
    .blas_constants = {GPU_BLAS_CONSTANTS(SHARED_CONSTANT)},
    .cause = cause_of,
    .select = push_context,
    .deselect = pop_context,
    .allow_shared = allow_shared,
    .target = choose_target,
    .lock = PTHREAD_MUTEX_INITIALIZER,
};

GPU_DEFINE_BACKEND(xpu_cuda_backend, "cuda", nvidia);
