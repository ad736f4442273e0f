/* What the GPU back end and the GPU frame agree on, beyond abi.h, which comes first.
 *
 * A kernel takes an xpu_gpu_launch and then the argument block or its address. It runs in blocks of the
 * program's number of threads. */
#ifndef XPU_PRELUDE_GPU_ABI_H
#define XPU_PRELUDE_GPU_ABI_H

typedef unsigned XPU_LONG xpu_gpu_bits;

enum {
  XPU_GPU_AXES = 8,
  XPU_GPU_PRINT_CAPACITY = 1 << 16,
  /* A fault's site and values, cut into bytes. */
  XPU_GPU_FAULT_BYTES = 8 * (1 + XPU_FAULT_VALUES)
};

/* Lives in device memory. Every bit is set between launches, so that one fill resets it.
 *
 * A fault's rank is its iteration plus 1. Each of its bytes is offered to `fault`, below the rank, by an
 * atomic minimum: so the lowest fault wins every word, and no thread waits for a lock. */
typedef struct xpu_gpu_state {
  xpu_gpu_bits
      horizon; /* iterations from this one on are no longer needed; the host clears it to interrupt */
  xpu_gpu_bits fault[XPU_GPU_FAULT_BYTES];
  xpu_gpu_bits last_printed; /* the index of the latest record, even if it did not fit */
  unsigned last_block;       /* counts the blocks that have delivered their partial result, likewise */
  unsigned combine_unfaulted;
} xpu_gpu_state;

/* Lives in host memory that the device writes, so that the host needs no copy to learn how a launch went. */
typedef struct xpu_gpu_report {
  xpu_int state_changed; /* by a fault or a print */
  /* The results follow. */
} xpu_gpu_report;

/* n / count is (2n * multiplier) >> (64 + shift) for n below 2^63. For n below 2^31 it is also
 * (2n * narrow_multiplier) >> (32 + shift). */
typedef struct xpu_gpu_divisor {
  xpu_gpu_bits multiplier;
  unsigned narrow_multiplier, shift;
} xpu_gpu_divisor;

typedef struct xpu_gpu_launch {
  xpu_gpu_bits iterations;
  xpu_gpu_state *state;
  xpu_gpu_report *report;
  /* In a reduction, slot k of block b is at k * blocks + b. In a scan they start as zeros: a counter, and
   * then for each node of a tree over the tiles two words for each slot of its partial result. */
  xpu_slot *partials;
  xpu_printed *printed;
  xpu_gpu_bits share;          /* the most iterations that one block runs: whole tiles */
  xpu_gpu_bits strips_per_row; /* if a tile is a patch of several rows, else 0 */
  xpu_gpu_divisor by_strips;
  xpu_gpu_divisor divisors[XPU_GPU_AXES - 1]; /* by the count of each axis but the first */
} xpu_gpu_launch;

#endif
