/* One loop's partial results, in the form that gpu_collective.h takes. Written once for each loop. */

#if XPU_REDUCES
struct XPU_OF_LOOP(xpu_monoid) {
  typedef xpu_partial partial;
  enum { slots = XPU_ACCUMULATORS };
  xpu_context *cx;
  const char *block;

  XPU_INLINE partial identity() { return xpu_identity(); }
  XPU_INLINE void pack(const partial &value, xpu_slot *to) { xpu_pack(&value, to); }
  XPU_INLINE partial unpack(const xpu_slot *from) { return xpu_unpack(from); }

  /* After a fault nobody reads the result, so the thread goes on to meet the others. */
  __device__ __forceinline__ partial join(const partial &earlier, const partial &later) const {
    partial total = earlier;
    if (xpu_combine(cx, block, &total, &later)) return total;
    cx->failed = true;
    return earlier;
  }
};
#endif
