/* What the stand-in's parts tell each other: the compiler's shim, the driver, and the process that plays a
 * device. */
#ifndef STANDIN_PROTOCOL_H
#define STANDIN_PROTOCOL_H

#include <stddef.h>
#include <stdint.h>

/* The shim puts this right after the real binary, and then the source with its final zero. */
typedef struct trailer {
  char magic[8];
  int architecture, portable, fuses;
  char amd_architecture[16]; /* empty for CUDA */
} trailer;
#define TRAILER_MAGIC "standin"

/* All memory is one sparse file. A device maps its allocations at DEVICE_BASE plus their offset in it; the
 * program under test has nothing at those addresses. */
#define DEVICE_BASE ((uint64_t)1 << 45)
#define FILE_BYTES ((uint64_t)1 << 44)

enum {
  CHANNEL_FD = 3,
  MEMORY_FD = 4,
  MAX_PARAMETERS = 32,
  MAX_PARAMETER_BYTES = 32764,
  MAX_THREADS = 1024,
  MAX_SHARED_BYTES = 227 << 10
};

/* A device answers LOAD with a `loaded`, and RUN with one byte when the kernel has ended. If a kernel does
 * what a GPU would not survive, the device's process ends. */
typedef struct request {
  enum { MAP, UNMAP, LOAD, UNLOAD, RUN } kind;
  uint64_t address, size; /* MAP, UNMAP */
  void *library;          /* UNLOAD, RUN */
  unsigned grid[3], block[3], warp_size, shared_bytes;
  _Alignas(16) char data[]; /* a path to LOAD, or the parameters to RUN with */
} request;

/* Each kernel built for the host exports one of these as `standin_parameters`. */
typedef struct parameters {
  unsigned count, size[MAX_PARAMETERS], alignment[MAX_PARAMETERS];
} parameters;

typedef struct loaded {
  void *library;
  parameters layout;
} loaded;

static inline size_t align_up(size_t n, size_t alignment) {
  return (n + alignment - 1) / alignment * alignment;
}

#endif
