/* What xpu uses of a GPU maker's driver and run-time compiler, declared by hand so that building needs no
 * toolkit. These lists are the only declarations; tests/standin/declarations.c holds them against the real
 * headers. After xpu's own name for each thing comes CUDA's. */
#ifndef XPU_BACKENDS_GPU_API_H
#define XPU_BACKENDS_GPU_API_H

#include <stddef.h>

/* clang-format off */
/*  X(type, what it is, CUDA's) */
#define GPU_TYPES(X) \
  X(gpu_status, unsigned, CUresult) \
  X(gpu_attribute, unsigned, CUdevice_attribute) \
  X(gpu_handle, int, CUdevice) \
  X(gpu_address, unsigned long long, CUdeviceptr) \
  X(gpu_context, struct gpu_context *, CUcontext) \
  X(gpu_stream, struct gpu_stream *, CUstream) \
  X(gpu_module, struct gpu_module *, CUmodule) \
  X(gpu_function, struct gpu_function *, CUfunction) \
  X(gpu_rtc_status, unsigned, nvrtcResult) \
  X(gpu_program, struct gpu_program *, nvrtcProgram)

/*  X(name, CUDA's, its value) */
#define GPU_CONSTANTS(X) \
  X(out_of_memory, CUDA_ERROR_OUT_OF_MEMORY, 2) \
  X(stub_library, CUDA_ERROR_STUB_LIBRARY, 34) \
  X(no_device, CUDA_ERROR_NO_DEVICE, 100) \
  X(not_ready, CUDA_ERROR_NOT_READY, 600) \
  X(multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16) \
  X(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76) \
  X(ordinary_stream, CU_STREAM_DEFAULT, 0) \
  X(independent_stream, CU_STREAM_NON_BLOCKING, 1) \
  X(mapped, CU_MEMHOSTALLOC_DEVICEMAP, 2)

/*  X(result, name, parameters, CUDA's, the suffix that cuda.h gives its symbol); a status of 0 is success. */
#define GPU_DRIVER_FUNCTIONS(X) \
  X(gpu_status, init, (unsigned), cuInit, ) \
  X(gpu_status, version, (int *), cuDriverGetVersion, ) \
  X(gpu_status, describe, (gpu_status, const char **), cuGetErrorString, ) \
  X(gpu_status, device_count, (int *), cuDeviceGetCount, ) \
  X(gpu_status, device, (gpu_handle *, int), cuDeviceGet, ) \
  X(gpu_status, device_name, (char *, int, gpu_handle), cuDeviceGetName, ) \
  X(gpu_status, device_memory, (size_t *, gpu_handle), cuDeviceTotalMem, _v2) \
  X(gpu_status, device_attribute, (int *, gpu_attribute, gpu_handle), cuDeviceGetAttribute, ) \
  X(gpu_status, retain_context, (gpu_context *, gpu_handle), cuDevicePrimaryCtxRetain, ) \
  X(gpu_status, push_context, (gpu_context), cuCtxPushCurrent, _v2) \
  X(gpu_status, pop_context, (gpu_context *), cuCtxPopCurrent, _v2) \
  X(gpu_status, create_stream, (gpu_stream *, unsigned), cuStreamCreate, ) \
  X(gpu_status, query, (gpu_stream), cuStreamQuery, ) \
  X(gpu_status, synchronize, (gpu_stream), cuStreamSynchronize, ) \
  X(gpu_status, allocate, (gpu_address *, size_t), cuMemAlloc, _v2) \
  X(gpu_status, release, (gpu_address), cuMemFree, _v2) \
  X(gpu_status, allocate_pinned, (void **, size_t, unsigned), cuMemHostAlloc, ) \
  X(gpu_status, release_pinned, (void *), cuMemFreeHost, ) \
  X(gpu_status, pinned_address, (gpu_address *, void *, unsigned), cuMemHostGetDevicePointer, _v2) \
  X(gpu_status, upload, (gpu_address, const void *, size_t, gpu_stream), cuMemcpyHtoDAsync, _v2) \
  X(gpu_status, download, (void *, gpu_address, size_t, gpu_stream), cuMemcpyDtoHAsync, _v2) \
  X(gpu_status, copy, (gpu_address, gpu_address, size_t, gpu_stream), cuMemcpyDtoDAsync, _v2) \
  X(gpu_status, fill, (gpu_address, unsigned char, size_t, gpu_stream), cuMemsetD8Async, ) \
  X(gpu_status, load_module, (gpu_module *, const void *), cuModuleLoadData, ) \
  X(gpu_status, unload_module, (gpu_module), cuModuleUnload, ) \
  X(gpu_status, find_function, (gpu_function *, gpu_module, const char *), cuModuleGetFunction, ) \
  X(gpu_status, launch, (gpu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
                         gpu_stream, void **, void **), cuLaunchKernel, )

#define GPU_RTC_FUNCTIONS(X) \
  X(gpu_rtc_status, version, (int *, int *), nvrtcVersion, ) \
  X(const char *, describe, (gpu_rtc_status), nvrtcGetErrorString, ) \
  X(gpu_rtc_status, architecture_count, (int *), nvrtcGetNumSupportedArchs, ) \
  X(gpu_rtc_status, architectures, (int *), nvrtcGetSupportedArchs, ) \
  X(gpu_rtc_status, create, (gpu_program *, const char *, const char *, int, const char *const *, \
                             const char *const *), nvrtcCreateProgram, ) \
  X(gpu_rtc_status, destroy, (gpu_program *), nvrtcDestroyProgram, ) \
  X(gpu_rtc_status, compile, (gpu_program, int, const char *const *), nvrtcCompileProgram, ) \
  X(gpu_rtc_status, log_size, (gpu_program, size_t *), nvrtcGetProgramLogSize, ) \
  X(gpu_rtc_status, log, (gpu_program, char *), nvrtcGetProgramLog, ) \
  X(gpu_rtc_status, native_size, (gpu_program, size_t *), nvrtcGetCUBINSize, ) \
  X(gpu_rtc_status, native, (gpu_program, char *), nvrtcGetCUBIN, ) \
  X(gpu_rtc_status, portable_size, (gpu_program, size_t *), nvrtcGetPTXSize, ) \
  X(gpu_rtc_status, portable, (gpu_program, char *), nvrtcGetPTX, )
/* clang-format on */

#endif
