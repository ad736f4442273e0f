/* What the OpenCL back end and the OpenCL frame agree on, beyond gpu_abi.h, which comes first.
 *
 * A kernel takes an xpu_opencl_launch, buffers for an xpu_opencl_status, scratch slots and printed records,
 * the argument block or its buffer, and then a buffer for each array. In the block, an array's address is an
 * offset in its buffer.
 *
 * Work-groups cannot wait for each other, so a reduction or scan runs its kernel several times. */
#ifndef XPU_PRELUDE_OPENCL_ABI_H
#define XPU_PRELUDE_OPENCL_ABI_H

enum {
  XPU_OPENCL_RUN,    /* each work-item runs its iterations, and leaves their total */
  XPU_OPENCL_GATHER, /* only if there are bundles: a work-item combines the totals in each */
  XPU_OPENCL_TOTAL,  /* one work-item combines what is left */
  XPU_OPENCL_STORE   /* in a scan, each work-item hands its iterations their totals */
};

enum { XPU_OPENCL_BUNDLE = 256 /* work-items */, XPU_OPENCL_OWN_PARAMETERS = 5 };

/* The scratch slots are the results; then a partial result for each work-item, for each bundle and, in a
 * scan, for each iteration. With teams, they are the program's `team_slots` for each work-group. */
typedef struct xpu_opencl_launch {
  xpu_gpu_bits pass, iterations;
  xpu_gpu_bits items;   /* that have iterations; with teams, work-groups */
  xpu_gpu_bits stretch; /* the work-items take so many consecutive iterations in turn */
  xpu_gpu_bits bundles;
} xpu_opencl_launch;

typedef struct xpu_opencl_status {
  xpu_gpu_state state;
  xpu_gpu_report report;
} xpu_opencl_status;

#endif
