/* One loop's partial results, in rows of global memory. Written once for each loop. */

#if XPU_REDUCES
/* After a fault nobody reads the result, so the work-item goes on to meet the others. */
XPU_INLINE xpu_partial xpu_join(xpu_context *cx, const XPU_IN_BLOCK char *block, xpu_partial earlier,
                                xpu_partial later) {
  xpu_partial total = earlier;
  if (xpu_combine(cx, block, &total, &later)) return total;
  cx->failed = true;
  return earlier;
}

XPU_INLINE xpu_partial xpu_fetch(const __global xpu_slot *row, xpu_gpu_bits at) {
  xpu_slot slots[XPU_ACCUMULATORS];
  for (int k = 0; k < XPU_ACCUMULATORS; k++) slots[k] = row[at * XPU_ACCUMULATORS + k];
  return xpu_unpack(slots);
}

XPU_INLINE void xpu_publish(__global xpu_slot *row, xpu_gpu_bits at, xpu_partial value) {
  xpu_slot slots[XPU_ACCUMULATORS];
  xpu_pack(&value, slots);
  for (int k = 0; k < XPU_ACCUMULATORS; k++) row[at * XPU_ACCUMULATORS + k] = slots[k];
}

/* Adds part of a row to `total`, in order. If `replaces`, each entry becomes the total before it. */
XPU_INLINE xpu_partial xpu_fold(xpu_context *cx, const XPU_IN_BLOCK char *block, xpu_partial total,
                                __global xpu_slot *row, uint first, uint end, bool replaces) {
#pragma unroll 1
  for (uint at = first; at < end; at++) {
    const xpu_partial next = xpu_fetch(row, at);
    if (replaces) xpu_publish(row, at, total);
    total = xpu_join(cx, block, total, next);
  }
  return total;
}
#endif
