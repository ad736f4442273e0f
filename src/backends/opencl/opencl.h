/* The OpenCL back end: what its files share.
 *
 * A device has one in-order command queue, which a thread uses between opencl_enter and opencl_leave. A
 * queue's stream is a second opencl_device in the same context, with a command queue and buffers of its own.
 */
#ifndef XPU_BACKENDS_OPENCL_OPENCL_H
#define XPU_BACKENDS_OPENCL_OPENCL_H

#include "backends/accelerator.h"
#include "backends/opencl/api.h"
#include "prelude/opencl_abi.h"

#include <pthread.h>
#include <stdatomic.h>

/* NOLINTBEGIN(bugprone-macro-parentheses,bugprone-reserved-identifier): parts of OpenCL's declarators. */
#define X(type, definition) typedef definition type;
OPENCL_TYPES(X)
#undef X

#define X(name, value) CL_##name = (value),
enum { OPENCL_CONSTANTS(X) };
#undef X

#define X(result, name, parameters) result(*name) parameters;
typedef struct opencl_functions {
  OPENCL_FUNCTIONS(X)
} opencl_functions;
#undef X
/* NOLINTEND(bugprone-macro-parentheses,bugprone-reserved-identifier) */

/* Filled once, before any device is opened. */
extern opencl_functions opencl;

typedef struct opencl_buffer {
  cl_mem memory;
  size_t size;
} opencl_buffer;

typedef struct opencl_device {
  xpu_device base;
  cl_device_id id;
  xpu_target target;
  cl_uint compute_units;

  bool status_clean;
  pthread_mutex_t lock; /* guards that and the rest, which is made on first use */
  cl_context context;
  cl_command_queue queue;
  cl_mem status;
  xpu_opencl_status *status_on_host; /* the memory under `status`, on devices that can use the host's */
  opencl_buffer scratch, printed;
} opencl_device;

extern const xpu_backend xpu_opencl_backend;

/* ---- Devices (device.c) ---- */

/* Whether a call succeeded. If not, fails with "OpenCL could not <action>". */
bool opencl_check(cl_int status, const char *action, xpu_error *error);
/* NULL on failure. opencl_leave returns `succeeded`. */
opencl_device *opencl_enter(xpu_device *base, xpu_error *error);
bool opencl_leave(opencl_device *device, bool succeeded);
/* Waits for all work. After Ctrl-C it fails. */
bool opencl_wait(opencl_device *device, xpu_error *error);

/* ---- Memory (memory.c) ---- */

void *opencl_allocate(xpu_device *base, size_t size, xpu_error *error);
void opencl_release(xpu_device *base, void *memory, size_t size);
bool opencl_fill(xpu_device *base, void *to, const void *pattern, size_t size, size_t count,
                 xpu_error *error);
bool opencl_upload(xpu_device *base, void *to, const void *from, size_t size, xpu_error *error);
bool opencl_download(xpu_device *base, void *to, const void *from, size_t size, xpu_error *error);
bool opencl_copy(xpu_device *base, void *to, const void *from, size_t size, xpu_error *error);

typedef struct opencl_place {
  cl_mem memory;
  size_t offset;
} opencl_place;

/* For a device that has been entered. `flags` say what becomes of `host`. */
cl_mem opencl_new_buffer(opencl_device *device, size_t size, cl_ulong flags, void *host, xpu_error *error);
bool opencl_locate(const opencl_device *device, const void *address, opencl_place *place, xpu_error *error);
bool opencl_fetch(opencl_device *device, void *to, opencl_place from, size_t size, xpu_error *error);
void opencl_discard(opencl_buffer *buffer);

/* ---- Kernels (build.c, launch.c) ---- */

struct xpu_module {
  pthread_mutex_t lock; /* a kernel holds its arguments, so streams take turns to pass them and launch */
  cl_kernel kernel;
  atomic_bool has_run;
  int array_count;
  int64_t descriptors[];
};

bool opencl_fingerprint(const xpu_target *target, const xpu_program *program, char *text, size_t size,
                        xpu_error *error);
bool opencl_compile(const xpu_target *target, const xpu_program *program, xpu_binary *binary,
                    xpu_error *error);
xpu_module *opencl_load(xpu_device *base, const xpu_program *program, const xpu_binary *binary,
                        xpu_error *error);
void opencl_unload(xpu_device *base, xpu_module *module);
bool opencl_launch(xpu_device *base, xpu_module *module, xpu_launch *launch, xpu_error *error);

#endif
