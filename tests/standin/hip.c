/* The stand-in as a HIP runtime: the same two devices behind HIP's calls, one with wavefronts of 64 and one
 * of 32. As in HIP, there is no context to manage: each thread has a current device, at first device 0. */
#include "driver.h"

#include <string.h>

enum { MULTIPROCESSOR_COUNT = 63, COHERENT = 0x40000000, ARCHITECTURE_AT = 1160 };

static _Thread_local int current;

static CUresult enter(void) {
  CUcontext context;
  CUresult status = cuInit(0);
  if (!status) status = cuDevicePrimaryCtxRetain(&context, current);
  return status ? status : cuCtxPushCurrent(context);
}

static CUresult leave(CUresult status) {
  cuCtxPopCurrent(NULL);
  return status;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define AS_CUDA(name, parameters, call)                                                                      \
  CUresult name parameters { return call; }
#define ON_DEVICE(name, parameters, call)                                                                    \
  CUresult name parameters {                                                                                 \
    CUresult status = enter();                                                                               \
    return status ? status : leave(call);                                                                    \
  }
/* NOLINTEND(bugprone-macro-parentheses) */

/* clang-format off */
AS_CUDA(hipInit, (unsigned flags), cuInit(flags))
AS_CUDA(hipGetDeviceCount, (int *count), cuDeviceGetCount(count))
AS_CUDA(hipDeviceGet, (int *device, int ordinal), cuDeviceGet(device, ordinal))
AS_CUDA(hipDeviceGetName, (char *name, int size, int device), cuDeviceGetName(name, size, device))
AS_CUDA(hipDeviceTotalMem, (size_t *bytes, int device), cuDeviceTotalMem(bytes, device))
ON_DEVICE(hipStreamCreateWithFlags, (CUstream *stream, unsigned flags), cuStreamCreate(stream, flags))
ON_DEVICE(hipStreamDestroy, (CUstream stream), cuStreamDestroy(stream))
ON_DEVICE(hipStreamQuery, (CUstream stream), cuStreamQuery(stream))
ON_DEVICE(hipStreamSynchronize, (CUstream stream), cuStreamSynchronize(stream))
ON_DEVICE(hipMalloc, (CUdeviceptr *address, size_t size), cuMemAlloc(address, size))
ON_DEVICE(hipFree, (CUdeviceptr address), cuMemFree(address))
ON_DEVICE(hipHostMalloc, (void **host, size_t size, unsigned flags), cuMemHostAlloc(host, size, flags & ~COHERENT))
ON_DEVICE(hipHostFree, (void *host), cuMemFreeHost(host))
ON_DEVICE(hipHostGetDevicePointer, (CUdeviceptr *address, void *host, unsigned flags),
          cuMemHostGetDevicePointer(address, host, flags))
ON_DEVICE(hipMemcpyHtoDAsync, (CUdeviceptr to, void *from, size_t size, CUstream stream),
          cuMemcpyHtoDAsync(to, from, size, stream))
ON_DEVICE(hipMemcpyDtoHAsync, (void *to, CUdeviceptr from, size_t size, CUstream stream),
          cuMemcpyDtoHAsync(to, from, size, stream))
ON_DEVICE(hipMemcpyDtoDAsync, (CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream),
          cuMemcpyDtoDAsync(to, from, size, stream))
ON_DEVICE(hipMemsetD8Async, (CUdeviceptr to, unsigned char byte, size_t size, CUstream stream),
          cuMemsetD8Async(to, byte, size, stream))
ON_DEVICE(hipModuleLoadData, (CUmodule *module, const void *image), cuModuleLoadData(module, image))
ON_DEVICE(hipModuleUnload, (CUmodule module), cuModuleUnload(module))
ON_DEVICE(hipModuleGetFunction, (CUfunction *function, CUmodule module, const char *name),
          cuModuleGetFunction(function, module, name))
/* HIP counts a launch's threads in 32 bits on each axis. */
ON_DEVICE(hipModuleLaunchKernel, (CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
          unsigned by, unsigned bz, unsigned shared, CUstream stream, void **values, void **extra),
          (uint64_t)gx * bx >> 32 ? CUDA_ERROR_INVALID_VALUE
                                  : cuLaunchKernel(function, gx, gy, gz, bx, by, bz, shared, stream, values, extra))
/* clang-format on */

CUresult hipDriverGetVersion(int *version) {
  *version = 70000000;
  return CUDA_SUCCESS;
}

const char *hipGetErrorString(CUresult status) {
  const char *text;
  return cuGetErrorString(status, &text) ? "unknown error" : text;
}

CUresult hipDeviceGetAttribute(int *value, unsigned attribute, int device) {
  if (attribute != MULTIPROCESSOR_COUNT) return CUDA_ERROR_INVALID_VALUE;
  return cuDeviceGetAttribute(value, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
}

CUresult hipGetDevicePropertiesR0600(char *properties, int device) {
  CUcontext context;
  CUresult status = cuDevicePrimaryCtxRetain(&context, device);
  if (status) return status;
  stpcpy(properties, "A name with gfx0 in it");
  stpcpy(stpcpy(properties + ARCHITECTURE_AT, context->amd_architecture), ":xnack-");
  return CUDA_SUCCESS;
}

CUresult hipGetDevice(int *device) {
  *device = current;
  return CUDA_SUCCESS;
}

CUresult hipSetDevice(int device) {
  CUdevice found;
  CUresult status = cuDeviceGet(&found, device);
  if (!status) current = found;
  return status;
}
