/* AMD's GPUs: what makes the GPU back end speak to the HIP runtime and hipRTC, of ROCm 5 to 7. */
#include "backends/gpu/gpu.h"

#include <stdio.h>
#include <string.h>

#define OF_DRIVER(result, name, parameters, cuda, suffix, hip) {#hip, NULL, offsetof(gpu_driver, name)},
#define OWN(result, name, parameters, hip, suffix) {#hip #suffix, #hip, offsetof(gpu_driver, name)},
#define OF_RTC(result, name, parameters, cuda, suffix, hip) {#hip, NULL, offsetof(gpu_rtc, name)},
#define OF_BLAS(result, name, parameters, cuda, suffix, hip) {#hip, NULL, offsetof(gpu_blas, name)},
#define CONSTANT(name, cuda, cuda_value, hip, value) .name = (value),

/* As hipDriverGetVersion tells them. */
enum { ROCM_5 = 50000000, ROCM_6 = 60000000, ROCM_7 = 70000000 };
enum { PARAMETER_BYTES = 4096, DEVICE_NAME_BYTES = 256 };

static const gpu_symbol driver_symbols[] = {GPU_DRIVER_FUNCTIONS(OF_DRIVER, GPU_SKIP, OWN){0}};
static const gpu_symbol blas_symbols[] = {GPU_BLAS_FUNCTIONS(OF_BLAS){0}};
static const gpu_symbol rtc_symbols[] = {GPU_RTC_FUNCTIONS(OF_RTC, GPU_SKIP, GPU_SKIP){0}};

/* By default hipRTC fuses, keeps subnormal numbers, and rounds divisions and square roots correctly. */
static const gpu_option options[] = {
    {"-std=c++17", GPU_ALWAYS, 0},
    {"-w", GPU_ALWAYS, 0},
    {"-fno-strict-aliasing", GPU_ALWAYS, 0},
    {"-ffp-contract=off", GPU_EXACT, 0},
    {"-fno-hip-fp32-correctly-rounded-divide-sqrt", GPU_FAST, 0},
    {0},
};

/* hipRTC cannot be asked, and ends the process on an architecture that it does not know. */
static const struct {
  const char *name;
  int since;
} architectures[] = {
    {"gfx900", ROCM_5},  {"gfx906", ROCM_5},  {"gfx908", ROCM_5},  {"gfx90a", ROCM_5},  {"gfx942", ROCM_6},
    {"gfx950", ROCM_7},  {"gfx1010", ROCM_5}, {"gfx1030", ROCM_5}, {"gfx1100", ROCM_6}, {"gfx1101", ROCM_6},
    {"gfx1102", ROCM_6}, {"gfx1151", ROCM_7}, {"gfx1200", ROCM_7}, {"gfx1201", ROCM_7}, {0},
};

static const char *cause_of(const gpu_vendor *vendor, gpu_status status) {
  return vendor->driver.description(status);
}

static gpu_status select_device(gpu_device *device) {
  gpu_status status = device->driver->current_device(&device->displaced);
  return status || device->displaced == device->handle ? status
                                                       : device->driver->select_device(device->handle);
}

static void deselect_device(gpu_device *device) {
  if (device->displaced != device->handle) device->driver->select_device(device->displaced);
}

/* Leaves out features such as ":xnack-": code that names none runs with any. */
static bool describe(const char *architecture, xpu_target *target) {
  *target = (xpu_target){.dialect = XPU_DIALECT_CUDA,
                         .warp_size = strncmp(architecture, "gfx1", 4) == 0 ? 32 : 64,
                         .shared_limit = 64 << 10,
                         .argument_limit = gpu_argument_limit(PARAMETER_BYTES)};
  snprintf(target->architecture, sizeof target->architecture, "%.*s", (int)strcspn(architecture, ":"),
           architecture);
  return true;
}

/* In every layout of the properties, the architecture is the only text after the name to start with "gfx". */
static bool target_of_device(const gpu_device *device, xpu_target *target, xpu_error *error) {
  _Alignas(max_align_t) char properties[GPU_PROPERTIES_BYTES] = {0};
  gpu_status status = device->driver->device_properties(properties, device->handle);
  if (!gpu_check(device->vendor, status, "describe the device", error)) return false;
  const char *found = memmem(properties + DEVICE_NAME_BYTES, sizeof properties - DEVICE_NAME_BYTES, "gfx", 3);
  return found ? describe(found, target) : xpu_fail(error, "%s is not an AMD GPU", device->base.name);
}

static bool choose_target(const gpu_vendor *vendor, const gpu_device *device, const char *name,
                          xpu_target *target, xpu_error *error) {
  if (device) return target_of_device(device, target, error);
  char list[sizeof architectures] = "";
  for (size_t k = 0, length = 0; architectures[k].name; k++) {
    const char *known = architectures[k].name;
    if (architectures[k].since > vendor->rtc_loaded.file->least_driver) continue;
    if (strcmp(known, name) == 0) return describe(known, target);
    length += (size_t)snprintf(list + length, sizeof list - length, "%s%s", length ? ", " : "", known);
  }
  return xpu_fail(error, "unknown HIP architecture '%s'; with %s, xpu knows %s", name,
                  vendor->rtc_loaded.file->name, list);
}

extern const xpu_backend xpu_hip_backend;

static gpu_vendor amd = {
    .backend = &xpu_hip_backend,
    .title = "HIP",
    .driver_library = {"the HIP runtime",
                       "install AMD's ROCm and set ROCM_PATH",
                       {{"libamdhip64.so.7", 0}, {"libamdhip64.so.6", 0}, {"libamdhip64.so.5", 0}},
                       driver_symbols},
    .rtc_library = {"hipRTC",
                    "install AMD's ROCm and set ROCM_PATH",
                    {{"libhiprtc.so.7", ROCM_7},
                     {"libhiprtc.so.6", ROCM_6},
                     {"libhiprtc.so.5", ROCM_5},
                     {"libamdhip64.so.5", ROCM_5}},
                    rtc_symbols},
    .blas_library = {"hipBLAS",
                     "install it from AMD's ROCm",
                     {{"libhipblas.so.3", ROCM_7},
                      {"libhipblas.so.2", ROCM_6},
                      {"libhipblas.so.1", ROCM_5},
                      {"libhipblas.so.0", ROCM_5}},
                     blas_symbols},
    .toolkit_variables = {"ROCM_PATH", "CONDA_PREFIX"},
    .toolkit = "/opt/rocm",
    .architecture_option = "--offload-arch=",
    .options = options,
    .constants = {GPU_CONSTANTS(CONSTANT)},
    .blas_constants = {GPU_BLAS_CONSTANTS(CONSTANT)},
    .cause = cause_of,
    .select = select_device,
    .deselect = deselect_device,
    .target = choose_target,
    .lock = PTHREAD_MUTEX_INITIALIZER,
};

GPU_DEFINE_BACKEND(xpu_hip_backend, "hip", amd);
