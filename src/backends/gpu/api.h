/* What xpu uses of the makers' drivers, run-time compilers and BLAS, declared by hand so that building needs
 * no toolkit. These lists are the only declarations; tests/gpu_declarations.cpp holds them against the
 * real headers. After xpu's own name for each thing come CUDA's and HIP's. */
#ifndef XPU_BACKENDS_GPU_API_H
#define XPU_BACKENDS_GPU_API_H

#include <stddef.h>

/* clang-format off */
/*  X(type, what it is) */
#define GPU_TYPES(X) \
  X(gpu_status, unsigned) \
  X(gpu_attribute, unsigned) \
  X(gpu_handle, int) \
  X(gpu_address, unsigned long long) \
  X(gpu_context, struct gpu_context_ *) \
  X(gpu_stream, struct gpu_stream_ *) \
  X(gpu_module, struct gpu_module_ *) \
  X(gpu_function, struct gpu_function_ *) \
  X(gpu_rtc_status, unsigned) \
  X(gpu_program, struct gpu_program_ *) \
  X(gpu_blas_status, unsigned) \
  X(gpu_operation, unsigned) \
  X(gpu_blas_handle, struct gpu_blas_handle_ *)

/*  X(name, CUDA's, its value, HIP's, its value) */
#define GPU_CONSTANTS(X) \
  X(out_of_memory, CUDA_ERROR_OUT_OF_MEMORY, 2, hipErrorOutOfMemory, 2) \
  X(no_device, CUDA_ERROR_NO_DEVICE, 100, hipErrorNoDevice, 100) \
  X(not_ready, CUDA_ERROR_NOT_READY, 600, hipErrorNotReady, 600) \
  X(multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16, hipDeviceAttributeMultiprocessorCount, 63) \
  X(ordinary_stream, CU_STREAM_DEFAULT, 0, hipStreamDefault, 0) \
  X(independent_stream, CU_STREAM_NON_BLOCKING, 1, hipStreamNonBlocking, 1) \
  X(mapped, CU_MEMHOSTALLOC_DEVICEMAP, 2, hipHostMallocMapped | hipHostMallocCoherent, 0x40000002)

/*  X(name, CUDA's, its value) */
#define GPU_CUDA_CONSTANTS(X) \
  X(GPU_STUB_LIBRARY, CUDA_ERROR_STUB_LIBRARY, 34) \
  X(GPU_DYNAMIC_SHARED_LIMIT, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
  X(GPU_SHARED_LIMIT, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
  X(GPU_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75) \
  X(GPU_MINOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)

/* More than a hipDeviceProp_t, whose layout differs between releases. */
enum { GPU_PROPERTIES_BYTES = 4096 };

/* A status of 0 is success. A suffix is what the header's macros add to the name of the symbol.
 *   BOTH(result, name, parameters, CUDA's, suffix, HIP's)
 *   CUDA(result, name, parameters, CUDA's, suffix)
 *   HIP(result, name, parameters, HIP's, suffix); releases without the suffix's symbol have the plain one */
#define GPU_DRIVER_FUNCTIONS(BOTH, CUDA, HIP) \
  BOTH(gpu_status, init, (unsigned), cuInit, , hipInit) \
  BOTH(gpu_status, version, (int *), cuDriverGetVersion, , hipDriverGetVersion) \
  CUDA(gpu_status, describe, (gpu_status, const char **), cuGetErrorString, ) \
  HIP(const char *, description, (gpu_status), hipGetErrorString, ) \
  BOTH(gpu_status, device_count, (int *), cuDeviceGetCount, , hipGetDeviceCount) \
  BOTH(gpu_status, device, (gpu_handle *, int), cuDeviceGet, , hipDeviceGet) \
  BOTH(gpu_status, device_name, (char *, int, gpu_handle), cuDeviceGetName, , hipDeviceGetName) \
  BOTH(gpu_status, device_memory, (size_t *, gpu_handle), cuDeviceTotalMem, _v2, hipDeviceTotalMem) \
  BOTH(gpu_status, device_attribute, (int *, gpu_attribute, gpu_handle), cuDeviceGetAttribute, , \
       hipDeviceGetAttribute) \
  HIP(gpu_status, device_properties, (void *, int), hipGetDeviceProperties, R0600) \
  CUDA(gpu_status, retain_context, (gpu_context *, gpu_handle), cuDevicePrimaryCtxRetain, ) \
  CUDA(gpu_status, push_context, (gpu_context), cuCtxPushCurrent, _v2) \
  CUDA(gpu_status, pop_context, (gpu_context *), cuCtxPopCurrent, _v2) \
  HIP(gpu_status, current_device, (int *), hipGetDevice, ) \
  HIP(gpu_status, select_device, (int), hipSetDevice, ) \
  BOTH(gpu_status, create_stream, (gpu_stream *, unsigned), cuStreamCreate, , hipStreamCreateWithFlags) \
  BOTH(gpu_status, destroy_stream, (gpu_stream), cuStreamDestroy, _v2, hipStreamDestroy) \
  BOTH(gpu_status, query, (gpu_stream), cuStreamQuery, , hipStreamQuery) \
  BOTH(gpu_status, synchronize, (gpu_stream), cuStreamSynchronize, , hipStreamSynchronize) \
  BOTH(gpu_status, allocate, (gpu_address *, size_t), cuMemAlloc, _v2, hipMalloc) \
  BOTH(gpu_status, release, (gpu_address), cuMemFree, _v2, hipFree) \
  BOTH(gpu_status, allocate_pinned, (void **, size_t, unsigned), cuMemHostAlloc, , hipHostMalloc) \
  BOTH(gpu_status, release_pinned, (void *), cuMemFreeHost, , hipHostFree) \
  BOTH(gpu_status, pinned_address, (gpu_address *, void *, unsigned), cuMemHostGetDevicePointer, _v2, \
       hipHostGetDevicePointer) \
  BOTH(gpu_status, upload, (gpu_address, const void *, size_t, gpu_stream), cuMemcpyHtoDAsync, _v2, \
       hipMemcpyHtoDAsync) \
  BOTH(gpu_status, download, (void *, gpu_address, size_t, gpu_stream), cuMemcpyDtoHAsync, _v2, \
       hipMemcpyDtoHAsync) \
  BOTH(gpu_status, copy, (gpu_address, gpu_address, size_t, gpu_stream), cuMemcpyDtoDAsync, _v2, \
       hipMemcpyDtoDAsync) \
  BOTH(gpu_status, fill, (gpu_address, unsigned char, size_t, gpu_stream), cuMemsetD8Async, , hipMemsetD8Async) \
  BOTH(gpu_status, load_module, (gpu_module *, const void *), cuModuleLoadData, , hipModuleLoadData) \
  BOTH(gpu_status, unload_module, (gpu_module), cuModuleUnload, , hipModuleUnload) \
  BOTH(gpu_status, find_function, (gpu_function *, gpu_module, const char *), cuModuleGetFunction, , \
       hipModuleGetFunction) \
  CUDA(gpu_status, set_function_attribute, (gpu_function, gpu_attribute, int), cuFuncSetAttribute, ) \
  BOTH(gpu_status, launch, (gpu_function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
       gpu_stream, void **, void **), cuLaunchKernel, , hipModuleLaunchKernel)

#define GPU_RTC_FUNCTIONS(BOTH, CUDA, HIP) \
  BOTH(gpu_rtc_status, version, (int *, int *), nvrtcVersion, , hiprtcVersion) \
  BOTH(const char *, describe, (gpu_rtc_status), nvrtcGetErrorString, , hiprtcGetErrorString) \
  CUDA(gpu_rtc_status, architecture_count, (int *), nvrtcGetNumSupportedArchs, ) \
  CUDA(gpu_rtc_status, architectures, (int *), nvrtcGetSupportedArchs, ) \
  BOTH(gpu_rtc_status, create, (gpu_program *, const char *, const char *, int, const char *const *, \
       const char *const *), nvrtcCreateProgram, , hiprtcCreateProgram) \
  BOTH(gpu_rtc_status, destroy, (gpu_program *), nvrtcDestroyProgram, , hiprtcDestroyProgram) \
  BOTH(gpu_rtc_status, compile, (gpu_program, int, const char *const *), nvrtcCompileProgram, , \
       hiprtcCompileProgram) \
  BOTH(gpu_rtc_status, log_size, (gpu_program, size_t *), nvrtcGetProgramLogSize, , hiprtcGetProgramLogSize) \
  BOTH(gpu_rtc_status, log, (gpu_program, char *), nvrtcGetProgramLog, , hiprtcGetProgramLog) \
  BOTH(gpu_rtc_status, native_size, (gpu_program, size_t *), nvrtcGetCUBINSize, , hiprtcGetCodeSize) \
  BOTH(gpu_rtc_status, native, (gpu_program, char *), nvrtcGetCUBIN, , hiprtcGetCode) \
  CUDA(gpu_rtc_status, portable_size, (gpu_program, size_t *), nvrtcGetPTXSize, ) \
  CUDA(gpu_rtc_status, portable, (gpu_program, char *), nvrtcGetPTX, )

/* As GPU_CONSTANTS. */
#define GPU_BLAS_CONSTANTS(X) \
  X(as_it_is, CUBLAS_OP_N, 0, HIPBLAS_OP_N, 111) \
  X(transposed, CUBLAS_OP_T, 1, HIPBLAS_OP_T, 112)

/* NOLINTBEGIN(bugprone-macro-parentheses): the argument is a type. */
#define GPU_GEMM(element) \
  (gpu_blas_handle, gpu_operation, gpu_operation, int, int, int, const element *, const element *, int, \
   const element *, int, const element *, element *, int)
/* NOLINTEND(bugprone-macro-parentheses) */

#define GPU_BLAS_FUNCTIONS(BOTH) \
  BOTH(gpu_blas_status, create, (gpu_blas_handle *), cublasCreate, _v2, hipblasCreate) \
  BOTH(gpu_blas_status, destroy, (gpu_blas_handle), cublasDestroy, _v2, hipblasDestroy) \
  BOTH(gpu_blas_status, set_stream, (gpu_blas_handle, gpu_stream), cublasSetStream, _v2, hipblasSetStream) \
  BOTH(gpu_blas_status, sgemm, GPU_GEMM(float), cublasSgemm, _v2, hipblasSgemm) \
  BOTH(gpu_blas_status, dgemm, GPU_GEMM(double), cublasDgemm, _v2, hipblasDgemm) \
  BOTH(gpu_blas_status, cgemm, GPU_GEMM(void), cublasCgemm, _v2, hipblasCgemm) \
  BOTH(gpu_blas_status, zgemm, GPU_GEMM(void), cublasZgemm, _v2, hipblasZgemm)
/* clang-format on */

#define GPU_SKIP(...)

#endif
