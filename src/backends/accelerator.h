/* What the back ends of devices with memory of their own have in common. */
#ifndef XPU_BACKENDS_ACCELERATOR_H
#define XPU_BACKENDS_ACCELERATOR_H

#include "backends/backend.h"
#include "prelude/gpu_abi.h"

/* Waits while `is_busy`. After Ctrl-C it calls `stop` at every poll, and returns false at the end. */
bool xpu_wait_while(bool (*is_busy)(void *context), void (*stop)(void *context), void *context);

/* A back end's `fill`, made of its `upload` and `copy`. */
bool xpu_fill_by_doubling(xpu_device *device, char *to, const void *pattern, size_t size, size_t count,
                          xpu_error *error);

/* Copies the start of the device's buffer of printed records. */
typedef bool xpu_fetch_printed(xpu_device *device, void *to, size_t size, xpu_error *error);
/* Gives a launch its fault and what it printed, from the state that it left. */
bool xpu_read_state(xpu_device *device, const xpu_gpu_state *state, xpu_fetch_printed *fetch,
                    xpu_launch *launch, xpu_error *error);

/* Refuses a program that needs a library of the host's, or more shared memory than the target has. */
bool xpu_fits_accelerator(const xpu_target *target, const xpu_program *program, xpu_error *error);

static inline uint64_t xpu_divide_up(uint64_t n, uint64_t d) { return (n + d - 1) / d; }

#endif
