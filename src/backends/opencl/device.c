/* OpenCL devices and their streams: finding them through the ICD loader, taking turns at them, and waiting
 * for their work. They are numbered over all platforms, GPUs first. One that cannot give Lua's results gets
 * no number. */
#include "backends/opencl/opencl.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LOADER "libOpenCL.so.1"

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 32, GPU_GROUP_SIZE = 64, PAGE_BYTES = 4096 };

opencl_functions opencl;

static pthread_once_t started = PTHREAD_ONCE_INIT;
static pid_t starter;
static opencl_device devices[MOST_DEVICES];
static int device_count;
static xpu_error shortfall; /* why there are no more devices, if there is a reason */

bool opencl_check(cl_int status, const char *action, xpu_error *error) {
  if (status == 0) return true;
  if (status == CL_MEM_OBJECT_ALLOCATION_FAILURE || status == CL_OUT_OF_HOST_MEMORY)
    return xpu_fail_memory(error, "out of memory: OpenCL could not %s", action);
  return xpu_fail(error, "OpenCL could not %s (error %d)", action, status);
}

static bool bind(void *library, const char *name, void *function) {
  void *found = dlsym(library, name);
  memcpy(function, &found, sizeof found);
  return found || xpu_fail(&shortfall, LOADER " is too old: it has no %s", name);
}

static bool load_library(void) {
  void *library = dlopen(LOADER, RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return xpu_fail(&shortfall, LOADER " was not found on the library path; install an OpenCL driver");
#define X(result, name, parameters) &&bind(library, "cl" #name, &opencl.name)
  return true OPENCL_FUNCTIONS(X);
#undef X
}

/* The answer keeps its zeros if the driver has none. */
#define ASK(id, question, answer) opencl.GetDeviceInfo(id, question, sizeof(answer), &(answer), NULL)

/* The first thing that kernels need and the device lacks, or NULL. */
static const char *lacking(cl_device_id id) {
  static const char *const needed[] = {"cl_khr_fp64", "cl_khr_int64_base_atomics",
                                       "cl_khr_int64_extended_atomics"};
  char extensions[1 << 14] = "";
  cl_ulong singles = 0;
  ASK(id, CL_DEVICE_EXTENSIONS, extensions);
  ASK(id, CL_DEVICE_SINGLE_FP_CONFIG, singles);
  for (size_t k = 0; k < sizeof needed / sizeof *needed; k++)
    if (!strstr(extensions, needed[k])) return needed[k];
  if (!(singles & CL_FP_DENORM)) return "subnormal singles";
  return singles & CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT ? NULL : "correctly rounded division of singles";
}

static void add_device(cl_device_id id) {
  opencl_device *device = &devices[device_count];
  *device = (opencl_device){.base = {.backend = &xpu_opencl_backend, .index = device_count}, .id = id};
  ASK(id, CL_DEVICE_NAME, device->base.name);
  const char *lack = lacking(id);
  if (lack) {
    xpu_fail(&shortfall, "%s lacks %s", device->base.name, lack);
    return;
  }
  cl_ulong type = 0, shared_bytes = 0;
  size_t parameter_bytes = 0;
  ASK(id, CL_DEVICE_TYPE, type);
  ASK(id, CL_DEVICE_GLOBAL_MEM_SIZE, device->base.memory);
  ASK(id, CL_DEVICE_LOCAL_MEM_SIZE, shared_bytes);
  ASK(id, CL_DEVICE_MAX_COMPUTE_UNITS, device->compute_units);
  ASK(id, CL_DEVICE_MAX_PARAMETER_SIZE, parameter_bytes);
  /* A processor runs the work-items of a group one after another, so groups would only add to its work. */
  const char *as_gpu = getenv("XPU_OPENCL_AS_GPU");
  device->target = (xpu_target){.dialect = XPU_DIALECT_OPENCL,
                                .argument_limit = parameter_bytes - sizeof(xpu_opencl_launch) -
                                                  XPU_OPENCL_OWN_PARAMETERS * sizeof(cl_ulong),
                                .warp_size = type & CL_DEVICE_TYPE_CPU && !as_gpu ? 1 : GPU_GROUP_SIZE,
                                .shared_limit = shared_bytes};
  snprintf(device->base.spec, sizeof device->base.spec, "opencl:%d", device_count++);
  pthread_mutex_init(&device->lock, NULL);
}

static void add_devices(cl_ulong types) {
  cl_platform_id platforms[MOST_PLATFORMS] = {0};
  opencl.GetPlatformIDs(MOST_PLATFORMS, platforms, NULL);
  for (int platform = 0; platform < MOST_PLATFORMS && platforms[platform]; platform++) {
    cl_device_id ids[MOST_DEVICES] = {0};
    opencl.GetDeviceIDs(platforms[platform], types, MOST_DEVICES, ids, NULL);
    for (int k = 0; k < MOST_DEVICES && ids[k] && device_count < MOST_DEVICES; k++) add_device(ids[k]);
  }
}

static void start(void) {
  starter = getpid();
  if (!load_library()) return;
  add_devices(CL_DEVICE_TYPE_GPU);
  add_devices(CL_DEVICE_TYPE_ACCELERATOR | CL_DEVICE_TYPE_CPU);
}

static xpu_device *open_device(int index, xpu_error *error) {
  pthread_once(&started, start);
  if (index >= 0 && index < device_count) return &devices[index].base;
  const char *cause = *shortfall.message || device_count ? shortfall.message : "install an OpenCL driver";
  xpu_fail(error, "OpenCL has %d usable device%s%s%s", device_count, device_count == 1 ? "" : "s",
           *cause ? ": " : "", cause);
  return NULL;
}

/* After a failure, the next call goes on from where this one stopped. */
static bool prepare(opencl_device *device, xpu_error *error) {
  cl_int status = 0;
  if (!device->context) device->context = opencl.CreateContext(NULL, 1, &device->id, NULL, NULL, &status);
  if (!status && !device->queue)
    device->queue = opencl.CreateCommandQueue(device->context, device->id, 0, &status);
  if (!opencl_check(status, "start the device", error)) return false;
  /* Drivers use the host's memory in place only if it is whole pages. */
  if (!device->status_on_host) device->status_on_host = aligned_alloc(PAGE_BYTES, PAGE_BYTES);
  if (!device->status_on_host) return xpu_fail_memory(error, "out of memory for the device");
  device->status = opencl_new_buffer(device, PAGE_BYTES, CL_MEM_USE_HOST_PTR, device->status_on_host, error);
  return device->status != NULL;
}

opencl_device *opencl_enter(xpu_device *base, xpu_error *error) {
  opencl_device *device = (opencl_device *)base;
  /* The driver's threads are not there, so it would wait for ever. */
  if (getpid() != starter)
    return xpu_fail(error, "a process forked after OpenCL started cannot use it"), NULL;
  pthread_mutex_lock(&device->lock);
  return device->status || prepare(device, error) || opencl_leave(device, false) ? device : NULL;
}

bool opencl_leave(opencl_device *device, bool succeeded) {
  pthread_mutex_unlock(&device->lock);
  return succeeded;
}

typedef struct waiting {
  opencl_device *device;
  cl_event end;
  cl_int status; /* positive while there is work, and negative after an error */
} waiting;

static bool is_busy(void *context) {
  waiting *wait = context;
  cl_int failure = opencl.GetEventInfo(wait->end, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof wait->status,
                                       &wait->status, NULL);
  if (failure) wait->status = failure;
  return wait->status > CL_COMPLETE;
}

/* No command can reach a running kernel. A device that works on its own copy of the status runs to the end.
 */
static void stop_kernels(void *context) {
  opencl_device *device = ((waiting *)context)->device;
  __atomic_store_n(&device->status_on_host->state.horizon, 0, __ATOMIC_RELAXED);
}

bool opencl_wait(opencl_device *device, xpu_error *error) {
  waiting wait = {.device = device};
  wait.status = opencl.EnqueueMarkerWithWaitList(device->queue, 0, NULL, &wait.end);
  if (!wait.status) wait.status = opencl.Flush(device->queue);
  bool interrupted = !wait.status && !xpu_wait_while(is_busy, stop_kernels, &wait);
  if (wait.end) opencl.ReleaseEvent(wait.end);
  if (interrupted) device->status_clean = false;
  return opencl_check(wait.status, "finish its work", error) &&
         (!interrupted || xpu_fail(error, "interrupted"));
}

static bool synchronize(xpu_device *base, xpu_error *error) {
  opencl_device *device = (opencl_device *)base;
  if (getpid() != starter) return true;
  pthread_mutex_lock(&device->lock);
  return opencl_leave(device, !device->status || opencl_wait(device, error));
}

static xpu_device *open_stream(xpu_device *base, xpu_error *error) {
  opencl_device *parent = opencl_enter(base, error);
  if (!parent) return NULL;
  opencl_leave(parent, true);
  opencl_device *stream = malloc(sizeof *stream);
  if (!stream) return xpu_fail_memory(error, "out of memory for a queue"), NULL;
  *stream = (opencl_device){
      .base = *base, .id = parent->id, .compute_units = parent->compute_units, .context = parent->context};
  stream->base.parent = base;
  pthread_mutex_init(&stream->lock, NULL);
  return &stream->base;
}

static void close_stream(xpu_device *base) {
  opencl_device *stream = (opencl_device *)base;
  if (getpid() != starter) return;
  opencl_discard(&stream->scratch);
  opencl_discard(&stream->printed);
  if (stream->status) opencl.ReleaseMemObject(stream->status);
  if (stream->queue) opencl.ReleaseCommandQueue(stream->queue);
  pthread_mutex_destroy(&stream->lock);
  free(stream->status_on_host);
  free(stream);
}

static bool foreign_handle(xpu_device *base, void **handle, xpu_error *error) {
  opencl_device *device = opencl_enter(base, error);
  if (device) *handle = base->parent ? (void *)device->queue : (void *)device->context;
  return device && opencl_leave(device, true);
}

static bool find_target(xpu_device *base, const char *architecture, xpu_target *target, xpu_error *error) {
  if (!base)
    return xpu_fail(error, "unknown target \"opencl:%s\": OpenCL compiles only for a device that is there",
                    architecture);
  *target = ((opencl_device *)base)->target;
  return true;
}

const xpu_backend xpu_opencl_backend = {.name = "opencl",
                                        .opaque_memory = true,
                                        .open = open_device,
                                        .allocate = opencl_allocate,
                                        .release = opencl_release,
                                        .fill = opencl_fill,
                                        .upload = opencl_upload,
                                        .download = opencl_download,
                                        .copy = opencl_copy,
                                        .synchronize = synchronize,
                                        .target = find_target,
                                        .fingerprint = opencl_fingerprint,
                                        .compile = opencl_compile,
                                        .load = opencl_load,
                                        .unload = opencl_unload,
                                        .launch = opencl_launch,
                                        .open_stream = open_stream,
                                        .close_stream = close_stream,
                                        .handle = foreign_handle};
