/* What the engine and generated code agree on. It includes nothing, so that every dialect can take it.
 *
 * A kernel's inputs are one argument block, aligned to 8 bytes: an xpu_axis for each dimension of the
 * range, then captured numbers, struct values and array descriptors at fixed offsets, then captured lists. */
#ifndef XPU_PRELUDE_ABI_H
#define XPU_PRELUDE_ABI_H

/* In OpenCL C, `long long` has 128 bits. */
#ifdef __OPENCL_C_VERSION__
#define XPU_LONG long
#else
#define XPU_LONG long long
#endif
typedef XPU_LONG xpu_int;

/* Iterations are numbered from 0 with the last axis fastest; an index is first + position * step. */
typedef struct xpu_axis {
  xpu_int first, step, count;
} xpu_axis;

/* An array descriptor is the address of its first element, then one of these for each dimension. */
typedef struct xpu_dim {
  xpu_int lower, extent, stride; /* the stride is in bytes */
} xpu_dim;

/* A value on its way to the host. Booleans are the integers 0 and 1, and every float is a double. */
typedef union xpu_slot {
  xpu_int i;
  double f;
} xpu_slot;

enum { XPU_FAULT_VALUES = 3, XPU_PRINT_VALUES = 16 };

/* The fault of the lowest iteration. Faults while combining results count as iteration -1. */
typedef struct xpu_fault {
  xpu_int iteration;
  xpu_int site; /* 0 while there is none */
  xpu_slot values[XPU_FAULT_VALUES];
} xpu_fault;

/* One call of `print`. */
typedef struct xpu_printed {
  xpu_int iteration, site;
  xpu_slot values[XPU_PRINT_VALUES];
} xpu_printed;

#endif
