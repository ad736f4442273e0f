/* A maker of GPUs, as data: everything in which one differs from another, and its libraries once loaded.
 * The rest of the GPU back end names no maker. */
#ifndef XPU_BACKENDS_GPU_VENDOR_H
#define XPU_BACKENDS_GPU_VENDOR_H

#include "backends/backend.h"
#include "backends/gpu/api.h"

#include <pthread.h>

#define X(type, definition, ...) typedef definition type;
GPU_TYPES(X)
#undef X

/* NOLINTBEGIN(bugprone-macro-parentheses): these arguments are parts of a declarator. */
#define X(result, name, parameters, ...) result(*name) parameters;
typedef struct gpu_driver {
  GPU_DRIVER_FUNCTIONS(X)
} gpu_driver;

typedef struct gpu_rtc {
  GPU_RTC_FUNCTIONS(X)
} gpu_rtc;
#undef X
/* NOLINTEND(bugprone-macro-parentheses) */

/* Versions are 1000 * major + 10 * minor. */
typedef struct gpu_library_file {
  const char *name;
  int least_driver; /* older drivers cannot run what it makes */
} gpu_library_file;

typedef struct gpu_library {
  const char *title, *advice;
  gpu_library_file files[4];  /* best first, ending in one with no name */
  const char *const *symbols; /* in the order of its list, ending in NULL */
} gpu_library;

typedef struct gpu_option {
  const char *text;
  unsigned math_modes; /* a bit for each xpu_math_mode that it serves */
  int least_version;   /* of the compiler */
} gpu_option;

/* Each library is looked for once, and a failure is remembered. */
typedef struct gpu_loaded {
  bool tried, usable;
  int version;
  const char *path;
  xpu_error failure;
} gpu_loaded;

typedef struct gpu_vendor {
  const xpu_backend *backend;
  const char *title;
  xpu_dialect dialect;
  gpu_library driver_library, rtc_library;
  /* Where else the compiler may be: below the folders that these variables name, and then the usual one. */
  const char *toolkit_variables[4], *toolkit;
  const char *rtc_companion; /* a library that the compiler opens by name; its version follows */
  const char *architecture_option;
  const gpu_option *options; /* ending in one with no text */
  struct {
#define X(name, ...) unsigned name;
    GPU_CONSTANTS(X)
#undef X
  } constants;
  /* Machine code is for one architecture; the driver translates portable code for any later one. */
  const char *native_prefix, *portable_prefix;
  int least_architecture;
  /* The bytes of a kernel's parameters, and the greater limit that newer drivers and compilers have. */
  struct {
    size_t bytes, more_bytes;
    int more_version;
  } parameters;

  pthread_mutex_t lock; /* guards what follows, which never changes once it is set */
  gpu_loaded driver_loaded, rtc_loaded, started;
  gpu_driver driver;
  gpu_rtc rtc;
  int architectures[64], architecture_count; /* that the compiler knows, ascending */
  struct gpu_device *devices;
  int device_count;
} gpu_vendor;

/* Each makes its table of functions usable, or says what is missing. Starting the driver counts devices. */
bool gpu_start_driver(gpu_vendor *vendor, xpu_error *error);
bool gpu_load_rtc(gpu_vendor *vendor, xpu_error *error);

/* Whether a call of the driver succeeded. If not, fails with "CUDA could not <action>: <cause>". */
bool gpu_check(const gpu_vendor *vendor, gpu_status status, const char *action, xpu_error *error);

#endif
