/* What the packed copy of one loop's body needs: a register full of XPU_PACKED_ELEMENT, which has XPU_PACKING
 * lanes in place of each usual one. See emit/packed.c. */

#define xpu_packed XPU_OF_LOOP(xpu_packed)
#define xpu_packed_body XPU_OF_LOOP(xpu_packed_body)
#define xpu_packed_combine XPU_OF_LOOP(xpu_packed_combine)

#define XPU_PACKED_LANES (XPU_LANES * XPU_PACKING)
#define XPU_PACKED_OF(T) XPU_VECTOR_OF(T, XPU_PACKED_LANES)
typedef XPU_PACKED_OF(XPU_PACKED_ELEMENT) xpu_packed;

#define XPU_PACKED_SPLAT(x) ((xpu_packed){0} + (XPU_PACKED_ELEMENT)(x))
#define XPU_CHOOSE(mask, yes, no) (((xpu_packed)(mask) & (yes)) | (~(xpu_packed)(mask) & (no)))
#define XPU_SINGLES(x) ((XPU_PACKED_OF(float))(x))
#define XPU_PACKED_ANY(mask) xpu_any(xpu_vb_of_vi((xpu_vi)(mask)))

/* Whether an index is within a dimension in the first lane and in the last. */
#define XPU_PACKED_INSIDE(dim, first, stride)                                                                \
  ((xpu_uint)(first) - (dim).lower < (xpu_uint)(dim).extent &&                                               \
   (xpu_uint)(first) + (XPU_PACKED_LANES - 1) * (stride) - (dim).lower < (xpu_uint)(dim).extent)

#define XPU_PACKED_AT(T, address)                                                                            \
  (((struct __attribute__((packed, may_alias)) { XPU_PACKED_OF(T) whole; } *)(address))->whole)
#define XPU_PACKED_LOAD(T, address) __builtin_convertvector(XPU_PACKED_AT(T, address), xpu_packed)
#ifdef __AVX2__
/* GCC 12 would widen half a vector at a time, or one lane at a time. */
#define XPU_PACKED_WIDEN(instruction, T, address)                                                            \
  ({                                                                                                         \
    xpu_packed xpu_wide;                                                                                     \
    __asm__(instruction " %1, %0" : "=v"(xpu_wide) : "m"(XPU_PACKED_AT(T, address)));                        \
    xpu_wide;                                                                                                \
  })
#define XPU_PACKED_EXTREME(instruction, a, b, beats)                                                         \
  ({                                                                                                         \
    xpu_packed xpu_best;                                                                                     \
    __asm__(instruction XPU_PACKED_SUFFIX " %2, %1, %0" : "=v"(xpu_best) : "v"(a), "v"(b));                  \
    xpu_best;                                                                                                \
  })
#else
#define XPU_PACKED_EXTREME(instruction, a, b, beats) XPU_CHOOSE(b beats a, b, a)
#define XPU_PACKED_WIDEN(instruction, T, address) XPU_PACKED_LOAD(T, address)
#endif
/* GCC 12 narrows well only by half. */
#define XPU_PACKED_STORE(T, address, x)                                                                      \
  XPU_PACKED_AT(T, address) =                                                                                \
      sizeof(XPU_PACKED_ELEMENT) == 4 * sizeof(T)                                                            \
          ? __builtin_convertvector(__builtin_convertvector(x, XPU_PACKED_OF(short)), XPU_PACKED_OF(T))      \
          : __builtin_convertvector(x, XPU_PACKED_OF(T))
