/* What the core asks of a kind of device. Any thread may call any of it at any time. */
#ifndef XPU_BACKENDS_BACKEND_H
#define XPU_BACKENDS_BACKEND_H

#include "base/error.h"
#include "base/target.h"
#include "prelude/abi.h"

/* A back end extends this with its own state. Devices last as long as the process. */
typedef struct xpu_device {
  const struct xpu_backend *backend;
  int index;
  char spec[24];  /* "cpu", "cuda:0" */
  char name[256]; /* the maker's name for it */
  uint64_t memory;
} xpu_device;

/* Bytes from malloc. */
typedef struct xpu_binary {
  void *data;
  size_t size;
} xpu_binary;

/* A loaded kernel; each back end has its own contents. */
typedef struct xpu_module xpu_module;

typedef struct xpu_launch {
  const xpu_program *program;
  const char *block; /* the argument block, which the caller may reuse once `launch` returns */
  size_t block_size;
  int64_t iterations; /* 0 only in a reduction, which still finishes */
  xpu_slot *results;  /* receives program->results slots */
  xpu_fault fault;    /* zeroed by the caller */
  /* Receives what the kernel printed, from malloc, in order within each iteration. */
  xpu_printed *printed;
  size_t printed_count, printed_lost;
} xpu_launch;

typedef struct xpu_backend {
  const char *name;
  bool host_memory; /* the host can use its addresses */

  /* Fails with what was looked for when there is no such device. Equal indices give the same device. */
  xpu_device *(*open)(int index, xpu_error *error);

  /* Memory is aligned to 64 bytes at least. Everything on one device happens in the order of the calls, so
   * the caller may release or reuse memory while launches on it are under way. */
  void *(*allocate)(xpu_device *device, size_t size, xpu_error *error);
  void (*release)(xpu_device *device, void *memory, size_t size);
  /* Repeats the `size` bytes of `pattern` `count` times. */
  bool (*fill)(xpu_device *device, void *to, const void *pattern, size_t size, size_t count,
               xpu_error *error);
  /* Host memory may be reused or read when these return. */
  bool (*upload)(xpu_device *device, void *to, const void *from, size_t size, xpu_error *error);
  bool (*download)(xpu_device *device, void *to, const void *from, size_t size, xpu_error *error);
  /* Between parts of the device's memory that do not overlap. */
  bool (*copy)(xpu_device *device, void *to, const void *from, size_t size, xpu_error *error);
  bool (*synchronize)(xpu_device *device, xpu_error *error);

  /* Describes `device` or, if that is NULL, the named architecture of a device that need not be there. */
  bool (*target)(xpu_device *device, const char *architecture, xpu_target *target, xpu_error *error);
  /* Writes everything besides the source that decides the binary: compiler, version, flags, processor. */
  bool (*fingerprint)(const xpu_target *target, const xpu_program *program, char *text, size_t size,
                      xpu_error *error);
  bool (*compile)(const xpu_target *target, const xpu_program *program, xpu_binary *binary, xpu_error *error);
  xpu_module *(*load)(xpu_device *device, const xpu_program *program, const xpu_binary *binary,
                      xpu_error *error);
  void (*unload)(xpu_device *device, xpu_module *module);
  /* Behaves as if the kernel had finished. A fault is reported in `launch`; false means that the device
   * failed or that the user interrupted. */
  bool (*launch)(xpu_device *device, xpu_module *module, xpu_launch *launch, xpu_error *error);
} xpu_backend;

/* The back end with this name, or NULL. */
const xpu_backend *xpu_backend_named(const char *name, size_t length);
/* All of them, ending in NULL, in order of preference for the default device. */
extern const xpu_backend *const xpu_backends[];

#endif
