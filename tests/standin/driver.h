/* A stand-in for libcuda.so.1 and, with hip.c, libamdhip64, for tests on machines without a GPU. It is built
 * against the real cuda.h and found through LD_LIBRARY_PATH alone. Where the documentation allows the driver
 * a choice, it makes the less forgiving one: work stays queued until something waits for it, and freeing
 * waits for nothing.
 *
 * It shows that the calls and the kernels' logic are right. It cannot show speed, races between threads that
 * truly run at once, missing memory fences, or the last bits of the GPU's maths library. */
#ifndef STANDIN_DRIVER_H
#define STANDIN_DRIVER_H

#include "protocol.h"

#include <cuda.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

/* Streams, modules, functions and allocations start with this, so that handles can be checked. */
typedef struct object {
  struct object *next;
} object;

/* A device and its primary context. */
struct CUctx_st {
  const char *name, *amd_architecture;
  int architecture, multiprocessors;
  size_t capacity, used;
  bool retained;
  int channel;      /* to the process that plays the device */
  CUresult failure; /* once set, every call in the context returns it */
  CUstream running; /* whose first piece of work the device is busy with */
  object *streams, *modules, *allocations;
};

struct CUmod_st {
  object link;
  trailer tail;
  char *source, *symbol;
  unsigned shared_limit; /* of dynamic shared memory */
  loaded kernel;         /* set once the function has been looked up; the module doubles as that function */
};

void remember(object **list, void *item);
bool is_listed(object *list, const void *item);
void forget(object **list, void *item);

/* Both hold the lock until the call returns, and set `context` to the current one. The second needs it to be
 * usable. */
#define LOCKED __attribute__((cleanup(unlock), unused)) CUcontext context = lock()
#define IN_CONTEXT                                                                                           \
  LOCKED;                                                                                                    \
  if (context_status(context)) return context_status(context)
CUcontext lock(void);
void unlock(CUcontext *unused);
CUresult context_status(CUcontext context);

extern int memory_file;

/* Both fail the context if the device is gone. */
CUresult tell_device(CUcontext context, const request *order, size_t data_size);
CUresult hear_device(CUcontext context, void *answer, size_t size);
/* Waits a moment for the kernel that is running, and is CUDA_ERROR_NOT_READY if that goes on. */
CUresult watch_running(CUcontext context);

/* Where the host reaches these bytes of one allocation, or NULL. */
char *reach(CUcontext context, CUdeviceptr address, size_t size);

#pragma GCC visibility pop

#endif
