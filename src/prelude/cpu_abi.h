/* What the CPU back end and its kernels agree on. It follows abi.h. */
#ifndef XPU_PRELUDE_CPU_ABI_H
#define XPU_PRELUDE_CPU_ABI_H

/* One thread's part in one launch. */
typedef struct xpu_context {
  const char *block;
  const volatile unsigned *signals; /* differs from `signals_before` once the user interrupts */
  unsigned signals_before;
  int streaming;    /* outputs are too large for the cache */
  xpu_slot *copies; /* of accumulated arrays, after a spare slot; or null */
  char *scratch;    /* for local arrays, aligned to 64 bytes */
  xpu_fault fault;
  void (*print)(struct xpu_context *cx, xpu_int iteration, xpu_int site, int count, const xpu_slot *values);
  void *launch; /* the back end's own */
} xpu_context;

/* The functions that a kernel has no use for are null. */
typedef struct xpu_cpu_entry {
  /* Runs the iterations from `begin` up to `end`, or until one faults, and writes their partial result. */
  void (*run)(xpu_context *cx, xpu_int begin, xpu_int end, xpu_slot *partial);
  void (*combine)(xpu_context *cx, xpu_slot *total, const xpu_slot *next);
  void (*finish)(xpu_context *cx, const xpu_slot *total, xpu_slot *results);
  xpu_int (*private_slots)(const char *block);
  void (*clear_private)(xpu_context *cx);
  void (*merge_private)(xpu_context *cx);
  xpu_int width; /* iterations that run together */
  xpu_int scratch_bytes;
} xpu_cpu_entry;

#endif
