/* What xpu uses of OpenCL 1.2, declared by hand so that building needs no SDK. These lists are the only
 * declarations; tests/opencl_declarations.c holds them against CL/cl.h. */
#ifndef XPU_BACKENDS_OPENCL_API_H
#define XPU_BACKENDS_OPENCL_API_H

#include <stddef.h>
#include <stdint.h>

/* clang-format off */
/*  X(type, what it is) */
#define OPENCL_TYPES(X) \
  X(cl_int, int32_t) \
  X(cl_uint, uint32_t) \
  X(cl_ulong, uint64_t) \
  X(cl_platform_id, struct _cl_platform_id *) \
  X(cl_device_id, struct _cl_device_id *) \
  X(cl_context, struct _cl_context *) \
  X(cl_command_queue, struct _cl_command_queue *) \
  X(cl_mem, struct _cl_mem *) \
  X(cl_program, struct _cl_program *) \
  X(cl_kernel, struct _cl_kernel *) \
  X(cl_event, struct _cl_event *)

/*  X(name after CL_, value) */
#define OPENCL_CONSTANTS(X) \
  X(COMPLETE, 0) \
  X(MEM_OBJECT_ALLOCATION_FAILURE, -4) \
  X(OUT_OF_HOST_MEMORY, -6) \
  X(BUILD_PROGRAM_FAILURE, -11) \
  X(INVALID_BUFFER_SIZE, -61) \
  X(DEVICE_TYPE_CPU, 2) \
  X(DEVICE_TYPE_GPU, 4) \
  X(DEVICE_TYPE_ACCELERATOR, 8) \
  X(DEVICE_TYPE, 0x1000) \
  X(DEVICE_MAX_COMPUTE_UNITS, 0x1002) \
  X(DEVICE_MAX_PARAMETER_SIZE, 0x1017) \
  X(DEVICE_SINGLE_FP_CONFIG, 0x101B) \
  X(DEVICE_GLOBAL_MEM_SIZE, 0x101F) \
  X(DEVICE_LOCAL_MEM_SIZE, 0x1023) \
  X(DEVICE_NAME, 0x102B) \
  X(DEVICE_EXTENSIONS, 0x1030) \
  X(FP_DENORM, 1) \
  X(FP_CORRECTLY_ROUNDED_DIVIDE_SQRT, 128) \
  X(MEM_READ_WRITE, 1) \
  X(MEM_USE_HOST_PTR, 8) \
  X(MEM_COPY_HOST_PTR, 32) \
  X(PROGRAM_BUILD_LOG, 0x1183) \
  X(EVENT_COMMAND_EXECUTION_STATUS, 0x11D3)

#define OPENCL_EVENTS cl_uint, const cl_event *, cl_event *
#define OPENCL_ANSWER cl_uint, size_t, void *, size_t *

/*  X(result, name after cl, parameters) */
#define OPENCL_FUNCTIONS(X) \
  X(cl_int, GetPlatformIDs, (cl_uint, cl_platform_id *, cl_uint *)) \
  X(cl_int, GetDeviceIDs, (cl_platform_id, cl_ulong, cl_uint, cl_device_id *, cl_uint *)) \
  X(cl_int, GetDeviceInfo, (cl_device_id, OPENCL_ANSWER)) \
  X(cl_context, CreateContext, (const intptr_t *, cl_uint, const cl_device_id *, \
                                void (*)(const char *, const void *, size_t, void *), void *, cl_int *)) \
  X(cl_command_queue, CreateCommandQueue, (cl_context, cl_device_id, cl_ulong, cl_int *)) \
  X(cl_int, ReleaseCommandQueue, (cl_command_queue)) \
  X(cl_int, Flush, (cl_command_queue)) \
  X(cl_int, Finish, (cl_command_queue)) \
  X(cl_int, EnqueueMarkerWithWaitList, (cl_command_queue, OPENCL_EVENTS)) \
  X(cl_int, GetEventInfo, (cl_event, OPENCL_ANSWER)) \
  X(cl_int, ReleaseEvent, (cl_event)) \
  X(cl_mem, CreateBuffer, (cl_context, cl_ulong, size_t, void *, cl_int *)) \
  X(cl_int, ReleaseMemObject, (cl_mem)) \
  X(cl_int, EnqueueReadBuffer, (cl_command_queue, cl_mem, cl_uint, size_t, size_t, void *, OPENCL_EVENTS)) \
  X(cl_int, EnqueueWriteBuffer, (cl_command_queue, cl_mem, cl_uint, size_t, size_t, const void *, OPENCL_EVENTS)) \
  X(cl_int, EnqueueCopyBuffer, (cl_command_queue, cl_mem, cl_mem, size_t, size_t, size_t, OPENCL_EVENTS)) \
  X(cl_int, EnqueueFillBuffer, (cl_command_queue, cl_mem, const void *, size_t, size_t, size_t, OPENCL_EVENTS)) \
  X(cl_program, CreateProgramWithSource, (cl_context, cl_uint, const char **, const size_t *, cl_int *)) \
  X(cl_int, BuildProgram, (cl_program, cl_uint, const cl_device_id *, const char *, \
                           void (*)(cl_program, void *), void *)) \
  X(cl_int, GetProgramBuildInfo, (cl_program, cl_device_id, OPENCL_ANSWER)) \
  X(cl_int, ReleaseProgram, (cl_program)) \
  X(cl_kernel, CreateKernel, (cl_program, const char *, cl_int *)) \
  X(cl_int, SetKernelArg, (cl_kernel, cl_uint, size_t, const void *)) \
  X(cl_int, ReleaseKernel, (cl_kernel)) \
  X(cl_int, EnqueueNDRangeKernel, (cl_command_queue, cl_kernel, cl_uint, const size_t *, const size_t *, \
                                   const size_t *, OPENCL_EVENTS))
/* clang-format on */

#endif
