/* The partial result of one loop, as a struct with a field for each accumulator and as slots. */

typedef struct xpu_partial {
  XPU_EACH_ACCUMULATOR(XPU_FIELD)
#if !XPU_ACCUMULATORS
  char none;
#endif
} xpu_partial;

#if XPU_REDUCES
XPU_INLINE xpu_partial xpu_identity(void) {
  xpu_partial partial;
  XPU_EACH_ACCUMULATOR(XPU_FIELD_IDENTITY)
  return partial;
}

XPU_INLINE void xpu_pack(const xpu_partial *partial, xpu_slot *slots){XPU_EACH_ACCUMULATOR(XPU_FIELD_PACK)}

XPU_INLINE xpu_partial xpu_unpack(const xpu_slot *slots) {
  xpu_partial partial;
  XPU_EACH_ACCUMULATOR(XPU_FIELD_UNPACK)
  return partial;
}
#endif
