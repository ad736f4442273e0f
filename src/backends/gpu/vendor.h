/* A maker of GPUs, as everything in which one differs from another, and its libraries once loaded.
 * The rest of the GPU back end names no maker. */
#ifndef XPU_BACKENDS_GPU_VENDOR_H
#define XPU_BACKENDS_GPU_VENDOR_H

#include "backends/backend.h"
#include "backends/gpu/api.h"

#include <limits.h>
#include <pthread.h>

#define X(type, definition) typedef definition type;
GPU_TYPES(X)
#undef X

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are parts of a declarator. */
#define X(result, name, parameters, ...) result(*name) parameters;
typedef struct gpu_driver {
  GPU_DRIVER_FUNCTIONS(X, X, X)
} gpu_driver;

typedef struct gpu_rtc {
  GPU_RTC_FUNCTIONS(X, X, X)
} gpu_rtc;

typedef struct gpu_blas {
  GPU_BLAS_FUNCTIONS(X)
} gpu_blas;
#undef X
/* NOLINTEND(bugprone-macro-parentheses) */

typedef struct gpu_library_file {
  const char *name;
  int least_driver; /* the version, as the driver tells it, that can run what it makes */
} gpu_library_file;

typedef struct gpu_symbol {
  const char *name, *older_name; /* the second may be NULL */
  size_t offset;                 /* in the table of functions */
} gpu_symbol;

typedef struct gpu_library {
  const char *title, *advice;
  gpu_library_file files[5]; /* best first, ending in one with no name */
  const gpu_symbol *symbols; /* likewise */
} gpu_library;

enum {
  GPU_EXACT = 1 << XPU_MATH_EXACT,
  GPU_FUSED = 1 << XPU_MATH_FUSED,
  GPU_FAST = 1 << XPU_MATH_FAST,
  GPU_ALWAYS = GPU_EXACT | GPU_FUSED | GPU_FAST
};

typedef struct gpu_option {
  const char *text;
  unsigned math_modes; /* a bit for each xpu_math_mode that it serves */
  int least_version;   /* of the compiler, as 1000 * major + 10 * minor */
} gpu_option;

/* Each library is looked for once, and a failure is remembered. */
typedef struct gpu_loaded {
  bool tried, usable;
  int version;
  const gpu_library_file *file;
  char path[PATH_MAX];
  xpu_error failure;
} gpu_loaded;

typedef struct gpu_device gpu_device;

typedef struct gpu_vendor {
  const xpu_backend *backend;
  const char *title;
  gpu_library driver_library, rtc_library, blas_library;
  /* Where else they may be: below the folders that these variables name, and then the usual one. */
  const char *toolkit_variables[4], *toolkit;
  const char *rtc_companion; /* a library that the compiler opens by name and version, or NULL */
  const char *architecture_option;
  const char *portable_prefix; /* of architectures whose code the driver translates, or NULL */
  const gpu_option *options;   /* ending in one with no text */
#define X(name, ...) unsigned name;
  struct {
    GPU_CONSTANTS(X)
  } constants;
  struct {
    GPU_BLAS_CONSTANTS(X)
  } blas_constants;
#undef X

  const char *(*cause)(const struct gpu_vendor *vendor, gpu_status status);
  /* Makes the device the thread's current one, and puts back the one that was. */
  gpu_status (*select)(gpu_device *device);
  void (*deselect)(gpu_device *device);
  /* Lets a kernel have this much dynamic shared memory; NULL where that needs no asking. */
  gpu_status (*allow_shared)(const gpu_device *device, gpu_function function, unsigned bytes);
  /* As the back end's `target`, once the compiler is loaded. It refuses what the compiler would not take. */
  bool (*target)(const struct gpu_vendor *vendor, const gpu_device *device, const char *name,
                 xpu_target *target, xpu_error *error);

  pthread_mutex_t lock; /* guards what follows, which never changes once it is set */
  gpu_loaded driver_loaded, rtc_loaded, blas_loaded, started;
  gpu_driver driver;
  gpu_rtc rtc;
  gpu_blas blas;
  gpu_device *devices;
  int device_count;
} gpu_vendor;

/* Each makes its table of functions usable, or says what is missing. Starting the driver counts devices. */
bool gpu_start_driver(gpu_vendor *vendor, xpu_error *error);
bool gpu_load_rtc(gpu_vendor *vendor, xpu_error *error);
bool gpu_load_blas(gpu_vendor *vendor, xpu_error *error);
void gpu_survey(gpu_vendor *vendor, xpu_report *report, void *context);

/* Whether a call of the driver succeeded. If not, fails with "CUDA could not <action>: <cause>". */
bool gpu_check(const gpu_vendor *vendor, gpu_status status, const char *action, xpu_error *error);

#endif
