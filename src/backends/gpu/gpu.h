/* The GPU back end: what its files share.
 *
 * All work for a device goes into one stream of its primary context, so it happens in the order of the calls
 * and the host waits only for what it must read. A queue's stream is a second gpu_device, with a stream and
 * buffers of its own. A thread uses either between gpu_enter and gpu_leave, which hold its lock and leave the
 * thread's current context as it was. */
#ifndef XPU_BACKENDS_GPU_GPU_H
#define XPU_BACKENDS_GPU_GPU_H

#include "backends/accelerator.h"
#include "backends/gpu/vendor.h"

/* Memory that the back end keeps for itself, and grows on demand. */
typedef struct gpu_buffer {
  gpu_address address;
  char *host; /* set when it is pinned host memory */
  size_t size;
} gpu_buffer;

struct gpu_device {
  xpu_device base;
  gpu_vendor *vendor;
  const gpu_driver *driver;
  gpu_handle handle;
  int multiprocessors;

  pthread_mutex_t lock; /* guards the rest, which is made on first use: a context takes time and memory */
  bool ready;
  gpu_context context; /* these two serve the maker's `select` */
  int displaced;
  gpu_stream stream;
  gpu_stream interrupt_stream; /* one for a GPU: streams beyond its few hardware queues hold each other up */
  gpu_blas_handle blas;
  bool state_dirty; /* the xpu_gpu_state must be reset before the next launch */
  gpu_buffer state, arguments, partials, printed;
  /* Pinned. Copies pass through `staging`, after a word of zeros that interrupts copy. */
  gpu_buffer report, staging;
  size_t staged;
};

enum {
  GPU_STAGING_START = 64,
  GPU_STAGING_HALF = 2 << 20,
  GPU_STAGING_BYTES = GPU_STAGING_START + 2 * GPU_STAGING_HALF
};

/* NOLINTNEXTLINE(performance-no-int-to-ptr): the driver's addresses are integers. */
static inline void *gpu_pointer(gpu_address address) { return (void *)(uintptr_t)address; }
static inline gpu_address gpu_address_of(const void *pointer) { return (uintptr_t)pointer; }

/* ---- Devices (device.c) ---- */

xpu_device *gpu_open(gpu_vendor *vendor, int index, xpu_error *error);
bool gpu_synchronize(xpu_device *base, xpu_error *error);
xpu_device *gpu_open_stream(xpu_device *base, xpu_error *error);
void gpu_close_stream(xpu_device *base);
bool gpu_foreign_handle(xpu_device *base, void **handle, xpu_error *error);

/* NULL on failure. gpu_leave returns `succeeded`. */
gpu_device *gpu_enter(xpu_device *base, xpu_error *error);
bool gpu_leave(gpu_device *device, bool succeeded);
/* Waits for all work. Ctrl-C stops the kernels that are under way, and the wait then fails. */
bool gpu_wait(gpu_device *device, xpu_error *error);
/* Waits for all work, where nobody could be told of a failure. The driver repeats it at the next wait. */
void gpu_drain(gpu_device *device);

/* ---- Memory (memory.c) ---- */

void *gpu_allocate(xpu_device *base, size_t size, xpu_error *error);
void gpu_release(xpu_device *base, void *memory, size_t size);
bool gpu_fill(xpu_device *base, void *to, const void *pattern, size_t size, size_t count, xpu_error *error);
bool gpu_upload(xpu_device *base, void *to, const void *from, size_t size, xpu_error *error);
bool gpu_download(xpu_device *base, void *to, const void *from, size_t size, xpu_error *error);
bool gpu_copy(xpu_device *base, void *to, const void *from, size_t size, xpu_error *error);

/* For a device that has been entered. A buffer that grows loses its contents. */
bool gpu_reserve(gpu_device *device, gpu_buffer *buffer, size_t size, bool pinned, xpu_error *error);
void gpu_discard(gpu_device *device, const gpu_buffer *buffer);
bool gpu_send(gpu_device *device, gpu_address to, const void *from, size_t size, xpu_error *error);
bool gpu_fetch(gpu_device *device, void *to, gpu_address from, size_t size, xpu_error *error);

/* ---- Compiling (compile.c) ---- */

bool gpu_target(gpu_vendor *vendor, xpu_device *base, const char *architecture, xpu_target *target,
                xpu_error *error);
bool gpu_fingerprint(gpu_vendor *vendor, const xpu_target *target, const xpu_program *program, char *text,
                     size_t size, xpu_error *error);
bool gpu_compile(gpu_vendor *vendor, const xpu_target *target, const xpu_program *program, xpu_binary *binary,
                 xpu_error *error);

/* ---- Grids (divide.c) ---- */

typedef struct gpu_grid {
  unsigned blocks, threads;
} gpu_grid;

/* Also tells the kernel, in a header that has the number of iterations. */
gpu_grid gpu_divide(const gpu_device *device, const xpu_launch *launch, xpu_gpu_launch *header);
/* The bytes that the blocks pass to each other. */
size_t gpu_partial_bytes(const xpu_launch *launch, gpu_grid grid);

/* ---- Kernels (launch.c) ---- */

xpu_module *gpu_load(xpu_device *base, const xpu_program *program, const xpu_binary *binary,
                     xpu_error *error);
void gpu_unload(xpu_device *base, xpu_module *module);
bool gpu_launch(xpu_device *base, xpu_module *module, xpu_launch *launch, xpu_error *error);

/* ---- Matrix products (blas.c) ---- */

bool gpu_multiply(xpu_device *base, const xpu_product *product, bool *done, xpu_error *error);

/* The room for an argument block among this many bytes of a kernel's parameters. */
static inline size_t gpu_argument_limit(size_t parameters) {
  return (parameters - sizeof(xpu_gpu_launch)) / 8 * 8;
}

/* Defines the back end `symbol` for the maker `vendor`, a variable. */
#define GPU_DEFINE_BACKEND(symbol, spec, vendor)                                                             \
  static xpu_device *open_device(int index, xpu_error *error) { return gpu_open(&(vendor), index, error); }  \
  static void survey(xpu_report *report, void *context) { gpu_survey(&(vendor), report, context); }          \
  static bool find_target(xpu_device *device, const char *name, xpu_target *target, xpu_error *error) {      \
    return gpu_target(&(vendor), device, name, target, error);                                               \
  }                                                                                                          \
  static bool fingerprint(const xpu_target *target, const xpu_program *program, char *text, size_t size,     \
                          xpu_error *error) {                                                                \
    return gpu_fingerprint(&(vendor), target, program, text, size, error);                                   \
  }                                                                                                          \
  static bool compile(const xpu_target *target, const xpu_program *program, xpu_binary *binary,              \
                      xpu_error *error) {                                                                    \
    return gpu_compile(&(vendor), target, program, binary, error);                                           \
  }                                                                                                          \
  const xpu_backend symbol = {.name = (spec),                                                                \
                              .open = open_device,                                                           \
                              .survey = survey,                                                              \
                              .allocate = gpu_allocate,                                                      \
                              .release = gpu_release,                                                        \
                              .fill = gpu_fill,                                                              \
                              .upload = gpu_upload,                                                          \
                              .download = gpu_download,                                                      \
                              .copy = gpu_copy,                                                              \
                              .synchronize = gpu_synchronize,                                                \
                              .target = find_target,                                                         \
                              .fingerprint = fingerprint,                                                    \
                              .compile = compile,                                                            \
                              .load = gpu_load,                                                              \
                              .unload = gpu_unload,                                                          \
                              .launch = gpu_launch,                                                          \
                              .multiply = gpu_multiply,                                                      \
                              .open_stream = gpu_open_stream,                                                \
                              .close_stream = gpu_close_stream,                                              \
                              .handle = gpu_foreign_handle}

#endif
