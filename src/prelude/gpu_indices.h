/* From the number of one of `count` iterations to its indices, by division. Written once for each loop that
 * needs it, in CUDA C++ or OpenCL C. */

XPU_INLINE void XPU_OF_LOOP(xpu_divide_indices)(const xpu_axis *axes, xpu_gpu_bits count, xpu_gpu_bits rest,
                                                xpu_int *index) {
#pragma unroll
  for (int k = XPU_RANK - 1; k >= 0; k--) {
    const xpu_gpu_bits extent = axes[k].count, step = XPU_UNIT_STEPS >> k & 1 ? 1 : axes[k].step;
    const xpu_gpu_bits quotient = k == 0        ? 0
                                  : count >> 32 ? rest / extent
                                                : (unsigned)rest / (unsigned)extent;
    index[k] = (xpu_int)(axes[k].first + (rest - quotient * extent) * step);
    rest = quotient;
  }
}
