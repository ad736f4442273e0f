/* NVIDIA's GPUs: the tables that make the GPU back end speak to the CUDA driver and NVRTC. */
#include "backends/gpu/gpu.h"

#define SYMBOL(result, name, parameters, cuda, suffix) #cuda #suffix,
#define CONSTANT(name, cuda, value) .name = (value),

static const char *const driver_symbols[] = {GPU_DRIVER_FUNCTIONS(SYMBOL) NULL};
static const char *const rtc_symbols[] = {GPU_RTC_FUNCTIONS(SYMBOL) NULL};

enum { EXACT = 1 << XPU_MATH_EXACT, FAST = 1 << XPU_MATH_FAST, ALWAYS = EXACT | 1 << XPU_MATH_FUSED | FAST };

/* By default NVRTC fuses, keeps subnormal numbers, and rounds divisions and square roots correctly. */
static const gpu_option options[] = {
    {"--std=c++17", ALWAYS, 0},
    {"--device-as-default-execution-space", ALWAYS, 0},
    {"--disable-warnings", ALWAYS, 0},
    {"--minimal", ALWAYS, 12040},  /* compiles sooner */
    {"--no-cache", ALWAYS, 12090}, /* xpu has its own, and NVRTC's would start the driver */
    {"--fmad=false", EXACT, 0},
    {"--use_fast_math", FAST, 0},
    {0},
};

extern const xpu_backend xpu_cuda_backend;

static gpu_vendor nvidia = {
    .backend = &xpu_cuda_backend,
    .title = "CUDA",
    .dialect = XPU_DIALECT_CUDA,
    .driver_library = {"the NVIDIA driver", "install NVIDIA's driver", {{"libcuda.so.1", 0}}, driver_symbols},
    .rtc_library = {"NVRTC",
                    "install it from the CUDA toolkit and set CUDA_HOME",
                    {{"libnvrtc.so.13", 13000}, {"libnvrtc.so.12", 12000}},
                    rtc_symbols},
    .toolkit_variables = {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"},
    .toolkit = "/usr/local/cuda",
    .rtc_companion = "libnvrtc-builtins.so",
    .architecture_option = "--gpu-architecture=",
    .options = options,
    .constants = {GPU_CONSTANTS(CONSTANT)},
    .native_prefix = "sm_",
    .portable_prefix = "compute_",
    .least_architecture = 70, /* for __grid_constant__ */
    .parameters = {.bytes = 4096, .more_bytes = 32764, .more_version = 12010},
    .lock = PTHREAD_MUTEX_INITIALIZER,
};

static xpu_device *open_device(int index, xpu_error *error) { return gpu_open(&nvidia, index, error); }

static bool describe_target(xpu_device *device, const char *architecture, xpu_target *target,
                            xpu_error *error) {
  return gpu_target(&nvidia, device, architecture, target, error);
}

static bool fingerprint(const xpu_target *target, const xpu_program *program, char *text, size_t size,
                        xpu_error *error) {
  return gpu_fingerprint(&nvidia, target, program, text, size, error);
}

static bool compile(const xpu_target *target, const xpu_program *program, xpu_binary *binary,
                    xpu_error *error) {
  return gpu_compile(&nvidia, target, program, binary, error);
}

const xpu_backend xpu_cuda_backend = {
    .name = "cuda",
    .open = open_device,
    .allocate = gpu_allocate,
    .release = gpu_release,
    .fill = gpu_fill,
    .upload = gpu_upload,
    .download = gpu_download,
    .copy = gpu_copy,
    .synchronize = gpu_synchronize,
    .target = describe_target,
    .fingerprint = fingerprint,
    .compile = compile,
    .load = gpu_load,
    .unload = gpu_unload,
    .launch = gpu_launch,
};
