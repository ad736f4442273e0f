/* What the core asks of a kind of device. Any thread may call any of it at any time. */
#ifndef XPU_BACKENDS_BACKEND_H
#define XPU_BACKENDS_BACKEND_H

#include "backends/product.h"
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
  struct xpu_device *parent; /* set only in a stream (see open_stream) */
} xpu_device;

/* Bytes from malloc. */
typedef struct xpu_binary {
  void *data;
  size_t size;
} xpu_binary;

/* A loaded kernel; each back end has its own contents. */
typedef struct xpu_module xpu_module;

/* How to launch a hand-written kernel. Of its program only `source` and `symbol` are set. */
typedef struct xpu_native_launch {
  unsigned grid[3], block[3], shared_bytes;
  int parameter_count;
  const struct xpu_parameter {
    size_t offset, size; /* in the argument block */
    bool is_address;
  } * parameters;
} xpu_native_launch;

typedef struct xpu_launch {
  const xpu_native_launch *native; /* NULL for a generated kernel */
  const xpu_program *program;
  const char *block; /* the argument block, which the caller may reuse once `launch` returns */
  size_t block_size;
  int64_t iterations; /* 0 only in a reduction, which still finishes */
  int64_t cost;       /* of each, where the caller knows better than the program; else 0 */
  bool any_shape;     /* see xpu_prove_any_shape */
  xpu_slot *results;  /* receives program->results slots */
  xpu_fault fault;    /* zeroed by the caller */
  bool begun;         /* likewise; set once the kernel may have run, so that it cannot be tried again */
  /* Receives what the kernel printed, from malloc, in order within each iteration. */
  xpu_printed *printed;
  size_t printed_count, printed_lost;
} xpu_launch;

/* Zeroing a whole launch would take a string instruction, which is slow to start. */
static inline void xpu_start_launch(xpu_launch *launch, const char *block, size_t size, int64_t iterations) {
  launch->native = NULL;
  launch->program = NULL;
  launch->cost = launch->fault.site = 0;
  launch->any_shape = launch->begun = false;
  launch->results = NULL;
  launch->printed = NULL;
  launch->printed_count = launch->printed_lost = 0;
  launch->block = block;
  launch->block_size = size;
  launch->iterations = iterations;
}

/* Receives a compiler or library that a back end uses: which one was found, or else what to install. */
typedef void xpu_report(void *context, const char *title, bool found, const char *text);

typedef struct xpu_backend {
  const char *name;
  bool host_memory;   /* the host can use its addresses, so it needs no fill, upload, download or copy */
  bool opaque_memory; /* its addresses are made up, and mean nothing to other libraries */

  /* Fails with what was looked for when there is no such device. Equal indices give the same device. */
  xpu_device *(*open)(int index, xpu_error *error);
  /* Optional, for `xpu info`. Looks for each thing that the back end needs, and reports it. */
  void (*survey)(xpu_report *report, void *context);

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

  /* The rest is NULL where the device has no streams; one thread then serves all its queues.
   *
   * A stream stands for its parent in fill, upload, download, copy, launch and synchronize, on the parent's
   * memory and modules. Its calls are in order among themselves, and neither wait for nor hold up those of
   * the parent or of other streams. They may block: each stream is driven by a thread of its own. The core
   * orders work across streams, and synchronizes a stream before it releases what that used, or closes it. */
  xpu_device *(*open_stream)(xpu_device *device, xpu_error *error);
  void (*close_stream)(xpu_device *stream);
  /* For other libraries: the vendor's own stream of a stream, and context of a device. */
  bool (*handle)(xpu_device *device, void **handle, xpu_error *error);

  /* Optional. Multiplies by the maker's BLAS, or sets `done` to false if that is not installed. */
  bool (*multiply)(xpu_device *device, const xpu_product *product, bool *done, xpu_error *error);
} xpu_backend;

/* The back end with this name, or NULL. */
const xpu_backend *xpu_backend_named(const char *name, size_t length);
/* All of them, ending in NULL, in order of preference for the default device. */
extern const xpu_backend *const xpu_backends[];

#endif
