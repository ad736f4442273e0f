/* The stand-in's devices and contexts, and the line to each device's process. */
#include "driver.h"
#include "folder.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { DEVICES = 2, MAX_NESTING = 64 };

/* The second is newer than any NVRTC, so it can only take PTX. */
static struct CUctx_st devices[DEVICES] = {
    {.name = "Stand-in GPU",
     .amd_architecture = "gfx90a",
     .architecture = 90,
     .multiprocessors = 9,
     .capacity = (size_t)8 << 30},
    {.name = "Stand-in future GPU",
     .amd_architecture = "gfx1030",
     .architecture = 990,
     .multiprocessors = 1,
     .capacity = (size_t)1 << 30},
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Atomic pid_t started_in; /* a forked child cannot use the driver */
static _Thread_local CUcontext stack[MAX_NESTING];
static _Thread_local int depth;
int memory_file;

void remember(object **list, void *item) {
  ((object *)item)->next = *list;
  *list = item;
}

bool is_listed(object *list, const void *item) {
  while (list && list != item) list = list->next;
  return list != NULL;
}

void forget(object **list, void *item) {
  while (*list != item) list = &(*list)->next;
  *list = (*list)->next;
  free(item);
}

CUcontext lock(void) {
  pthread_mutex_lock(&mutex);
  return depth ? stack[depth - 1] : NULL;
}

void unlock(CUcontext *unused) {
  (void)unused;
  pthread_mutex_unlock(&mutex);
}

static CUresult device_status(CUdevice device) {
  if (started_in != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
  return device >= 0 && device < DEVICES ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult context_status(CUcontext context) {
  if (device_status(0)) return device_status(0);
  return context ? context->failure : CUDA_ERROR_INVALID_CONTEXT;
}

CUresult tell_device(CUcontext context, const request *order, size_t data_size) {
  ssize_t sent = TEMP_FAILURE_RETRY(send(context->channel, order, sizeof *order + data_size, MSG_NOSIGNAL));
  return sent > 0 ? CUDA_SUCCESS : (context->failure = CUDA_ERROR_ILLEGAL_ADDRESS);
}

CUresult hear_device(CUcontext context, void *answer, size_t size) {
  ssize_t received = TEMP_FAILURE_RETRY(recv(context->channel, answer, size, 0));
  return received > 0 ? CUDA_SUCCESS : (context->failure = CUDA_ERROR_ILLEGAL_ADDRESS);
}

static bool start_device(CUcontext context) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends)) return false;
  /* Above the numbers that they are about to get, so that neither replaces the other. */
  int channel = fcntl(ends[1], F_DUPFD_CLOEXEC, MEMORY_FD + 1);
  int memory = fcntl(memory_file, F_DUPFD_CLOEXEC, MEMORY_FD + 1);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, channel, CHANNEL_FD);
  posix_spawn_file_actions_adddup2(&actions, memory, MEMORY_FD);
  char path[PATH_MAX], *arguments[] = {in_own_folder(path, "device"), NULL}, *environment[] = {NULL};
  pid_t process;
  int failed = posix_spawn(&process, path, &actions, NULL, arguments, environment);
  posix_spawn_file_actions_destroy(&actions);
  close(channel);
  close(memory);
  close(ends[1]);
  context->channel = ends[0];
  return !failed;
}

CUresult cuDriverGetVersion(int *version) {
  *version = 13000;
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
  switch (error) {
  case CUDA_ERROR_INVALID_VALUE: *text = "invalid argument"; break;
  case CUDA_ERROR_OUT_OF_MEMORY: *text = "out of memory"; break;
  case CUDA_ERROR_NOT_INITIALIZED: *text = "initialization error"; break;
  case CUDA_ERROR_ILLEGAL_ADDRESS: *text = "an illegal memory access was encountered"; break;
  default: *text = NULL; return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags) {
  LOCKED;
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  if (flags) return CUDA_ERROR_INVALID_VALUE;
  if (visible && !*visible) return CUDA_ERROR_NO_DEVICE;
  if (started_in) return device_status(0);
  memory_file = memfd_create("device memory", MFD_CLOEXEC);
  if (memory_file < 0 || ftruncate(memory_file, FILE_BYTES)) return CUDA_ERROR_OPERATING_SYSTEM;
  started_in = getpid();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
  *count = DEVICES;
  return device_status(0);
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  *device = ordinal;
  return device_status(ordinal);
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
  if (!device_status(device)) snprintf(name, (size_t)size, "%s", devices[device].name);
  return device_status(device);
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  if (!device_status(device)) *bytes = devices[device].capacity;
  return device_status(device);
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  if (device_status(device)) return device_status(device);
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: *value = devices[device].architecture / 10; break;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: *value = devices[device].architecture % 10; break;
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: *value = MAX_SHARED_BYTES; break;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: *value = devices[device].multiprocessors; break;
  default: return CUDA_ERROR_INVALID_VALUE;
  }
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *primary, CUdevice device) {
  LOCKED;
  if (device_status(device)) return device_status(device);
  if (!devices[device].retained && !start_device(&devices[device])) return CUDA_ERROR_OPERATING_SYSTEM;
  devices[device].retained = true;
  *primary = &devices[device];
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  if (device_status(0)) return device_status(0);
  if ((context != &devices[0] && context != &devices[1]) || !context->retained)
    return CUDA_ERROR_INVALID_CONTEXT;
  if (depth == MAX_NESTING) return CUDA_ERROR_OUT_OF_MEMORY;
  stack[depth++] = context;
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
  if (depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  depth--;
  if (context) *context = stack[depth];
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  *context = depth ? stack[depth - 1] : NULL;
  return device_status(0);
}

/* NVRTC's own cache asks any driver that it finds for this. */
CUresult cuGetExportTable(const void **table, const CUuuid *id) {
  (void)id;
  *table = NULL;
  return CUDA_ERROR_NOT_SUPPORTED;
}
