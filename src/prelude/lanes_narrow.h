/* Masks, comparisons and masked memory for AVX2, with four or eight lanes, and for any processor, with two. A
 * mask is a register of integers with all bits set in the lanes that are on. */

#define XPU_AVX2 (XPU_LANES > 2)
#if XPU_PIECES == 1
typedef xpu_vi xpu_vb;
#else
typedef xpu_v32 xpu_vb;
#endif
#define XPU_ALL (~XPU_NONE)
#define XPU_NONE ((xpu_vb){0})
#define XPU_HAS_FMA XPU_AVX2
#define XPU_HAS_DIVISION 0

#define XPU_BIT_OF_LANE(lane, mask) bits |= mask[lane] & 1 << lane
XPU_INLINE unsigned xpu_bits(xpu_vb mask) {
  unsigned bits = 0;
  XPU_LANE_LIST(XPU_BIT_OF_LANE, mask);
#if XPU_PIECES == 2
  if (!__builtin_constant_p(bits)) return __builtin_ia32_movmskps256((xpu_vf)mask);
#elif XPU_AVX2
  if (!__builtin_constant_p(bits)) return __builtin_ia32_movmskpd256((xpu_vd)mask);
#elif defined(__SSE2__)
  if (!__builtin_constant_p(bits)) return __builtin_ia32_movmskpd((xpu_vd)mask);
#endif
  return bits;
}

#define XPU_LANE_BIT(lane, ...) 1 << lane
XPU_INLINE xpu_vb xpu_mask_of(unsigned bits) {
  const xpu_vb own = {XPU_LANE_LIST(XPU_LANE_BIT, )};
  return (xpu_vb)((own & (int)bits) == own);
}

#if XPU_LANES == 4 && !defined(__clang__)
/* GCC converts vectors of narrow integers in halves, or one lane at a time. */
#define xpu_mask_of_halves(x) __builtin_ia32_pmovsxdq256(x)
#define XPU_CONVERTS_BADLY(T) (XPU_IS_INTEGER(T) && sizeof(T) < 8)
typedef XPU_VECTOR_OF(char, 16) xpu_bytes;
typedef XPU_VECTOR_OF(short, 8) xpu_shorts;
typedef XPU_VECTOR_OF(int, 8) xpu_halves;

XPU_INLINE xpu_vi xpu_widen(const void *elements, int size, xpu_bool is_signed) {
  const XPU_VECTOR_OF(xpu_int, 2)
      x = {size == 1 ? XPU_AT(const unsigned, elements) : XPU_AT(const xpu_int, elements)};
  if (size == 1)
    return is_signed ? __builtin_ia32_pmovsxbq256((xpu_bytes)x) : __builtin_ia32_pmovzxbq256((xpu_bytes)x);
  if (size == 2)
    return is_signed ? __builtin_ia32_pmovsxwq256((xpu_shorts)x) : __builtin_ia32_pmovzxwq256((xpu_shorts)x);
  const xpu_v32 whole = XPU_IN_MEMORY(int, elements);
  return is_signed ? __builtin_ia32_pmovsxdq256(whole) : __builtin_ia32_pmovzxdq256(whole);
}

XPU_INLINE xpu_v32 xpu_low_halves(xpu_vi x) {
  return __builtin_ia32_si_si256(__builtin_shuffle((xpu_halves)x, (xpu_halves){0, 2, 4, 6, 0, 2, 4, 6}));
}

/* The lanes as integers of this size, at the start of the result. */
XPU_INLINE xpu_v32 xpu_narrow(xpu_vi x, int size) {
  const xpu_bytes kept = size == 1 ? (xpu_bytes){0, 4, 8, 12} : (xpu_bytes){0, 1, 4, 5, 8, 9, 12, 13};
  return size == 4 ? xpu_low_halves(x) : (xpu_v32)__builtin_shuffle((xpu_bytes)xpu_low_halves(x), kept);
}
#else
#define xpu_mask_of_halves(x) __builtin_convertvector(x, xpu_vb)
#define XPU_CONVERTS_BADLY(T) 0
#define xpu_widen(...) XPU_NONE
#define xpu_low_halves(x) __builtin_convertvector(x, xpu_v32)
#define xpu_narrow(x, size) xpu_low_halves(x)
#endif

#if defined(__SSE2__) && !XPU_AVX2 && !defined(__clang__)
/* SSE2 cannot compare 64-bit integers, and GCC 12 crashes on some choices that it derives from such masks. */
#define XPU_HIDE(mask) __asm__("" : "+x"(mask));
#else
#define XPU_HIDE(mask)
#endif
#define XPU_COMPARE_PIECES(t, operator)                                                                      \
  xpu_vi holds;                                                                                              \
  XPU_EACH_PIECE(t, XPU_PIECE(vi, holds) = (xpu_piece_vi)(XPU_PIECE(t, a) operator XPU_PIECE(t, b)))         \
  XPU_HIDE(holds)                                                                                            \
  return __builtin_convertvector(holds, xpu_vb)
#define XPU_COMPARISON(name, operator)                                                                       \
  XPU_INLINE xpu_vb xpu_##name##_vi(xpu_vi a, xpu_vi b) { XPU_COMPARE_PIECES(vi, operator); }                \
  XPU_INLINE xpu_vb xpu_##name##_vd(xpu_vd a, xpu_vd b) { XPU_COMPARE_PIECES(vd, operator); }                \
  XPU_INLINE xpu_vb xpu_##name##_vf(xpu_vf a, xpu_vf b) {                                                    \
    return xpu_mask_of_halves((xpu_v32)(a operator b));                                                      \
  }
XPU_COMPARISON(eq, ==)
XPU_COMPARISON(lt, <)
XPU_COMPARISON(le, <=)

XPU_INLINE xpu_vd xpu_select_vd(xpu_vb mask, xpu_vd yes, xpu_vd no) {
#if XPU_AVX2
  const xpu_vd on = (xpu_vd) __builtin_convertvector(mask, xpu_vi);
  XPU_EACH_PIECE(vd, XPU_PIECE(vd, no) =
                         __builtin_ia32_blendvpd256(XPU_PIECE(vd, no), XPU_PIECE(vd, yes), XPU_PIECE(vd, on)))
  return no;
#else
  return (xpu_vd)((mask & (xpu_vi)yes) | (~mask & (xpu_vi)no));
#endif
}
XPU_INLINE xpu_vi xpu_select_vi(xpu_vb mask, xpu_vi yes, xpu_vi no) {
  return (xpu_vi)xpu_select_vd(mask, (xpu_vd)yes, (xpu_vd)no);
}
XPU_INLINE xpu_vf xpu_select_vf(xpu_vb mask, xpu_vf yes, xpu_vf no) {
  const xpu_v32 narrow = xpu_low_halves(mask);
  return (xpu_vf)((narrow & (xpu_v32)yes) | (~narrow & (xpu_v32)no));
}

#if XPU_AVX2
XPU_INSTRUCTION(floor, vd, "vroundpd $9,")
XPU_INSTRUCTION(floor, vf, "vroundps $9,")
XPU_INSTRUCTION(ceil, vd, "vroundpd $10,")
XPU_INSTRUCTION(ceil, vf, "vroundps $10,")

/* No instruction converts 64-bit integers. Each half goes into the significand of a power of two, and the
 * one inexact step is the last addition. */
XPU_INLINE xpu_vd xpu_vd_of_vi(xpu_vi x) {
  const xpu_vd low = (xpu_vd)((x & 0xffffffff) | 0x4330000000000000);
  xpu_vd high = (xpu_vd)(((xpu_vu)x >> 32) ^ 0x4530000080000000);
  return (high - (0x1p84 + 0x1p63 + 0x1p52)) + low;
}

XPU_INSTRUCTION(truncate, vd, "vroundpd $11,")
XPU_INLINE xpu_bool xpu_is_small_vd(xpu_vd x) {
  const xpu_vd size = (xpu_vd)((xpu_vi)x & 0x7fffffffffffffff);
  return !XPU_RARELY(!xpu_all(xpu_lt_vd(size, xpu_splat_vd(0x1p51))));
}
XPU_INLINE xpu_vi xpu_vi_of_whole(xpu_vd x) {
  if (xpu_is_small_vd(x)) return xpu_small_of_vd(x);
  const xpu_vd high = xpu_truncate_vd(x * 0x1p-32);
  return ((xpu_vi)(high + 0x1.8p52) << 32) + xpu_small_of_vd(x - high * 0x1p32);
}
#define xpu_vi_of_vd(x) xpu_vi_of_whole(xpu_truncate_vd(x))
#else
#define XPU_LANE_BY_LANE(name, t)                                                                            \
  XPU_INLINE xpu_v##t xpu_##name##_v##t(xpu_v##t x) {                                                        \
    return (xpu_v##t){xpu_##name##_##t(x[0]), xpu_##name##_##t(x[1])};                                       \
  }
XPU_LANE_BY_LANE(floor, d)
XPU_LANE_BY_LANE(floor, f)
XPU_LANE_BY_LANE(ceil, d)
XPU_LANE_BY_LANE(ceil, f)
XPU_LANE_BY_LANE(sqrt, d)
XPU_LANE_BY_LANE(sqrt, f)
#define xpu_vd_of_vi(x) __builtin_convertvector(x, xpu_vd)
XPU_INLINE xpu_vi xpu_vi_of_vd(xpu_vd x) { return (xpu_vi){xpu_i_of_d(x[0]), xpu_i_of_d(x[1])}; }
#endif

/* Elements as memory holds them. */
#define XPU_ELEMENTS(T)                                                                                      \
  union {                                                                                                    \
    XPU_VECTOR(T) whole;                                                                                     \
    unsigned word;                                                                                           \
    xpu_uint long_word;                                                                                      \
    xpu_v32 v32;                                                                                             \
    xpu_vf vf;                                                                                               \
    xpu_vd vd;                                                                                               \
  }

/* Two scalars of 8 bytes, and the two that lie so many further on. */
#define xpu_load_halves(t, at, apart)                                                                        \
  ({                                                                                                         \
    typedef XPU_VECTOR_OF(double, 2) __attribute__((aligned(1))) xpu_half;                                   \
    const xpu_half *const xpu_low = (const xpu_half *)(at);                                                  \
    (xpu_v##t) __builtin_ia32_vinsertf128_pd256(XPU_AS_LOWER_HALF(xpu_low[0]), xpu_low[apart / 2], 1);       \
  })
#ifdef __clang__
#define XPU_AS_LOWER_HALF(x) __builtin_shufflevector(x, x, 0, 1, -1, -1)
#else
#define XPU_AS_LOWER_HALF __builtin_ia32_pd256_pd
#endif

/* AVX2 moves elements of 4 and 8 bytes between `at` and `moved` under a mask that has the same layout. */
#if XPU_AVX2
#define XPU_HAS_MASKED_MOVE(T) (sizeof(T) >= 4 && !__builtin_constant_p(bits))
#define XPU_MASKED_MOVE(T, move)                                                                             \
  if (sizeof(T) == 4) {                                                                                      \
    const xpu_vf on = (xpu_vf)xpu_low_halves(mask);                                                          \
    XPU_EACH_PIECE(vf, move(vf, "vmaskmovps"))                                                               \
  } else {                                                                                                   \
    const xpu_vd on = (xpu_vd) __builtin_convertvector(mask, xpu_vi);                                        \
    XPU_EACH_PIECE(vd, move(vd, "vmaskmovpd"))                                                               \
  }
#define XPU_PIECE_AT(t) ((char(*)[sizeof(xpu_piece_##t)])at)[piece]
#define XPU_MOVE_IN(t, instruction)                                                                          \
  __asm__(instruction " %1, %2, %0"                                                                          \
          : "=x"(XPU_PIECE(t, moved.t))                                                                      \
          : "m"(XPU_PIECE_AT(t)), "x"(XPU_PIECE(t, on)))
#define XPU_MOVE_OUT(t, instruction)                                                                         \
  __asm__(instruction " %1, %2, %0"                                                                          \
          : "+m"(XPU_PIECE_AT(t))                                                                            \
          : "x"(XPU_PIECE(t, moved.t)), "x"(XPU_PIECE(t, on)))
#else
#define XPU_HAS_MASKED_MOVE(T) 0
#define XPU_MASKED_MOVE(T, move)
#endif

/* Narrower elements are read all together where that cannot fault: in the page of a lane that is on. */
#define XPU_MAY_READ_BESIDE(T)                                                                               \
  (XPU_AVX2 && sizeof(T) < 4 && sizeof moved.whole <= 8 && !__builtin_constant_p(bits) &&                    \
   !XPU_RARELY(!bits || (xpu_uint)at % 4096 > 4096 - sizeof moved.whole))
#if XPU_AVX2
#define XPU_READ_WORD(T)                                                                                     \
  __asm__("mov %1, %0"                                                                                       \
          : "=r"(__builtin_choose_expr(sizeof moved.whole == 4, moved.word, moved.long_word))                \
          : "m"(XPU_IN_MEMORY(T, at)))
#else
#define XPU_READ_WORD(T)
#endif

/* Otherwise a lane that is masked off reads and writes a spare place instead of branching round its own. The
 * first few lanes, as at the end of a row, are stored one by one: AMD's masked store takes a dozen cycles. */
#define XPU_OWN_OR_SPARE(lane, T) (bits >> lane & 1 ? (T *)at + lane : &spare)
#define XPU_READ_LANE(lane, T) *XPU_OWN_OR_SPARE(lane, T)
#define XPU_WRITE_LANE(lane, T) *XPU_OWN_OR_SPARE(lane, T) = (T)x[lane]
#define XPU_MASKED_MEMORY(kind, T, t)                                                                        \
  XPU_INLINE xpu_v##t xpu_load_##kind(xpu_vb mask, const char *first, int part) {                            \
    const char *at = first + part * XPU_LANES * sizeof(T);                                                   \
    const unsigned bits = xpu_bits(mask);                                                                    \
    XPU_ELEMENTS(T) moved;                                                                                   \
    T spare = 0;                                                                                             \
    if (XPU_HAS_MASKED_MOVE(T)) {                                                                            \
      XPU_MASKED_MOVE(T, XPU_MOVE_IN)                                                                        \
    } else if (XPU_MAY_READ_BESIDE(T)) {                                                                     \
      XPU_READ_WORD(T);                                                                                      \
    } else if (XPU_RARELY(!xpu_all(mask))) {                                                                 \
      return (xpu_v##t){XPU_LANE_LIST(XPU_READ_LANE, T)};                                                    \
    } else {                                                                                                 \
      moved.whole = XPU_IN_MEMORY(T, at);                                                                    \
    }                                                                                                        \
    return XPU_CONVERTS_BADLY(T)                                                                             \
               ? __builtin_convertvector(xpu_widen(&moved, sizeof(T), (T)-1 < 0), xpu_v##t)                  \
               : __builtin_convertvector(moved.whole, xpu_v##t);                                             \
  }                                                                                                          \
  XPU_INLINE void xpu_store_##kind(xpu_vb mask, char *first, int part, xpu_v##t x) {                         \
    char *at = first + part * XPU_LANES * sizeof(T);                                                         \
    const unsigned bits = xpu_bits(mask);                                                                    \
    XPU_ELEMENTS(T) moved;                                                                                   \
    T spare;                                                                                                 \
    if (XPU_CONVERTS_BADLY(T))                                                                               \
      moved.v32 = xpu_narrow(__builtin_convertvector(x, xpu_vi), sizeof(T));                                 \
    else                                                                                                     \
      moved.whole = __builtin_convertvector(x, XPU_VECTOR(T));                                               \
    if (xpu_all(mask)) {                                                                                     \
      XPU_IN_MEMORY(T, at) = moved.whole;                                                                    \
    } else if (XPU_LANES == 4 && !(bits & (bits + 1))) {                                                     \
      if (bits & 1) XPU_AT(T, at) = moved.whole[0];                                                          \
      if (bits & 2) XPU_AT(T, at + sizeof(T)) = moved.whole[1];                                              \
      if (bits & 4) XPU_AT(T, at + 2 * sizeof(T)) = moved.whole[2];                                          \
    } else if (XPU_HAS_MASKED_MOVE(T)) {                                                                     \
      XPU_MASKED_MOVE(T, XPU_MOVE_OUT)                                                                       \
    } else {                                                                                                 \
      XPU_LANE_LIST(XPU_WRITE_LANE, T);                                                                      \
    }                                                                                                        \
  }
XPU_EACH_KIND(XPU_MASKED_MEMORY)
