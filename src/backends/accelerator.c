/* Waiting, filling, and reading how a launch went: see accelerator.h. */
#include "backends/accelerator.h"
#include "base/clock.h"

#include "base/interrupt.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* A wait first only polls, which notices the end soonest. Then it also watches for Ctrl-C, and at last it
 * sleeps between polls, once that adds about 1% at most. */
enum { WATCH_AFTER_NS = 200 * 1000, SLEEP_AFTER_NS = 10 * 1000 * 1000, SLEEP_NS = 50 * 1000 };
enum { FILL_SEED_BYTES = 1 << 14 };
/* Kept for the threads of a team to exchange partial results. */
enum { FRAME_SHARED_BYTES = 2 << 10 };

static size_t least(size_t a, size_t b) { return a < b ? a : b; }

bool xpu_wait_while(bool (*is_busy)(void *context), void (*stop)(void *context), void *context) {
  const int64_t start = xpu_now();
  do
    if (!is_busy(context)) return true;
  while (xpu_now() - start < WATCH_AFTER_NS);

  xpu_watch watch = xpu_watch_start();
  while (is_busy(context)) {
    /* Again at every poll, since a reset of the state may still be on its way. */
    if (xpu_watch_interrupted(watch)) stop(context);
    if (xpu_now() - start < SLEEP_AFTER_NS)
      sched_yield();
    else
      nanosleep(&(struct timespec){.tv_nsec = SLEEP_NS}, NULL);
  }
  return !xpu_watch_end(watch);
}

bool xpu_fill_by_doubling(xpu_device *device, char *to, const void *pattern, size_t size, size_t count,
                          xpu_error *error) {
  const size_t total = size * count;
  if (total == 0) return true;
  unsigned char seed[FILL_SEED_BYTES];
  size_t done = 0;
  for (; done + size <= least(total, sizeof seed); done += size) memcpy(seed + done, pattern, size);
  if (!device->backend->upload(device, to, done ? seed : pattern, done ? done : size, error)) return false;
  for (done = done ? done : size; done < total; done *= 2)
    if (!device->backend->copy(device, to + done, to, least(done, total - done), error)) return false;
  return true;
}

static void decode_fault(const xpu_gpu_state *state, xpu_fault *fault) {
  uint64_t words[1 + XPU_FAULT_VALUES] = {0};
  for (int k = 0; k < XPU_GPU_FAULT_BYTES; k++) words[k / 8] |= (state->fault[k] & 0xff) << (k % 8 * 8);
  fault->iteration = (xpu_int)(state->fault[0] >> 8) - 1;
  fault->site = (xpu_int)words[0];
  memcpy(fault->values, words + 1, sizeof fault->values);
}

bool xpu_read_state(xpu_device *device, const xpu_gpu_state *state, xpu_fetch_printed *fetch,
                    xpu_launch *launch, xpu_error *error) {
  if (state->fault[0] != UINT64_MAX) decode_fault(state, &launch->fault);
  size_t count = state->last_printed + 1, kept = least(count, XPU_GPU_PRINT_CAPACITY);
  if (count == 0) return true;
  xpu_printed *printed = malloc(kept * sizeof *printed);
  if (!printed) return xpu_fail_memory(error, "out of memory for what the kernel printed");
  if (!fetch(device, printed, kept * sizeof *printed, error)) {
    free(printed);
    return false;
  }
  launch->printed = printed;
  launch->printed_count = kept;
  launch->printed_lost = count - kept;
  return true;
}

bool xpu_fits_accelerator(const xpu_target *target, const xpu_program *program, xpu_error *error) {
  if (program->link && *program->link)
    return xpu_fail(error, "a GPU kernel cannot link the library '%s'; run it on \"cpu\"", *program->link);
  size_t limit = target->shared_limit - FRAME_SHARED_BYTES;
  return program->shared_bytes <= limit || xpu_fail(error,
                                                    "each team needs %zu bytes of shared memory, and the "
                                                    "limit on this GPU is %zu; use smaller arrays",
                                                    program->shared_bytes, limit);
}
