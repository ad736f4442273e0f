/* The packed copy of one loop's body (emit/packed.c): its operations. Its vectors are a
 * register full of XPU_PACKED_ELEMENT, with XPU_PACKING lanes in place of each usual one. */

#define xpu_packed XPU_OF_LOOP(xpu_packed)
#define xpu_packed_natural XPU_OF_LOOP(xpu_packed_natural)

#define XPU_PACKED_LANES (XPU_LANES * XPU_PACKING)
#define XPU_PACKED_BITS (64 / XPU_PACKING)
#define XPU_PACKED_OF(T) XPU_VECTOR_OF(T, XPU_PACKED_LANES)
typedef XPU_PACKED_OF(XPU_PACKED_ELEMENT) xpu_packed;
typedef XPU_PACKED_OF(XPU_PACKED_NATURAL) xpu_packed_natural;

#define XPU_PACKED_SPLAT(x) ((xpu_packed){0} + (XPU_PACKED_ELEMENT)(x))
#define XPU_CHOOSE(mask, yes, no) (((xpu_packed)(mask) & (yes)) | (~(xpu_packed)(mask) & (no)))
#define XPU_FLOATS(x) ((XPU_PACKED_OF(XPU_PACKED_FLOAT))(x))
#define XPU_FLOATS_SPLAT(x) ((xpu_packed)((XPU_PACKED_FLOAT)(x)-XPU_FLOATS((xpu_packed){0})))
#if defined(__AVX2__) && XPU_LANES == 4
#define XPU_PACKED_ANY(mask)                                                                                 \
  ({                                                                                                         \
    const xpu_vi xpu_tested = (xpu_vi)(mask);                                                                \
    const xpu_int xpu_known = xpu_tested[0] | xpu_tested[1] | xpu_tested[2] | xpu_tested[3];                 \
    __builtin_constant_p(xpu_known) ? xpu_known != 0 : !__builtin_ia32_ptestz256(xpu_tested, xpu_tested);    \
  })
#else
#define XPU_PACKED_ANY(mask) xpu_any(xpu_vb_of_vi((xpu_vi)(mask)))
#endif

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
#define XPU_PACKED_BY(instruction, a, b, otherwise)                                                          \
  ({                                                                                                         \
    xpu_packed xpu_made;                                                                                     \
    __asm__(instruction " %1, %2, %0" : "=v"(xpu_made) : "v"(a), "v"(b));                                    \
    xpu_made;                                                                                                \
  })
#else
#define XPU_PACKED_BY(instruction, a, b, otherwise) (otherwise)
#define XPU_PACKED_WIDEN(instruction, T, address) XPU_PACKED_LOAD(T, address)
#endif
/* GCC 12 narrows well only by half. */
#define XPU_PACKED_STORE(T, address, x)                                                                      \
  XPU_PACKED_AT(T, address) =                                                                                \
      sizeof(XPU_PACKED_ELEMENT) == 4 * sizeof(T)                                                            \
          ? __builtin_convertvector(__builtin_convertvector(x, XPU_PACKED_OF(short)), XPU_PACKED_OF(T))      \
          : __builtin_convertvector(x, XPU_PACKED_OF(T))

#define XPU_PACKED_STORE_LIVE(instruction, T, address, x)                                                    \
  ({                                                                                                         \
    xpu_uint xpu_on;                                                                                         \
    __asm__("vpmov" XPU_PACKED_SIZE "2m %1, %0" : "=k"(xpu_on) : "v"(live));                                 \
    __asm__(instruction " %1, %0%{%2%}" : "+m"(XPU_PACKED_AT(T, address)) : "v"(x), "Yk"(xpu_on));           \
  })

/* ---- Arithmetic ---- */

#define XPU_PACKED_AS(T, x) __builtin_convertvector(x, XPU_PACKED_OF(T))
#undef XPU_PACKED_EXTREME
#if XPU_PACKING == 1
#define XPU_PACKED_EXTREME(name, beats, a, b) xpu_##name##_vi(a, b)
#else
#define XPU_PACKED_EXTREME(name, beats, a, b)                                                                \
  XPU_PACKED_BY("vp" #name XPU_PACKED_SUFFIX, a, b, XPU_CHOOSE(b beats a, b, a))
#endif
#define XPU_PACKED_ABS(x) ((XPU_PACKED_ELEMENT)-1 < 0 ? XPU_PACKED_EXTREME(max, >, x, -x) : x)
#define XPU_FLOATS_EXTREME(name, beats, a, b)                                                                \
  XPU_PACKED_BY("v" #name XPU_FLOATS_SUFFIX, a, b, XPU_CHOOSE(XPU_FLOATS(b) beats XPU_FLOATS(a), b, a))
#define XPU_SATURATED_SUM(a, b)                                                                              \
  XPU_PACKED_BY("vpaddus" XPU_PACKED_SIZE, a, b, (a + b) | (xpu_packed)(a + b < a))

/* The sum of the lanes in each word, after XPU_PACKED_BIAS has made each of them a natural number. */
#define XPU_PACKED_BIAS ((XPU_PACKED_ELEMENT)-1 < 0 ? 1ULL << (XPU_PACKED_BITS - 1) : 0)
#define XPU_PACKED_SIGN XPU_PACKED_SPLAT(XPU_PACKED_BIAS)
#define XPU_HALVES_ADDED(words)                                                                              \
  ({                                                                                                         \
    xpu_vu xpu_sums = (xpu_vu)(words);                                                                       \
    _Pragma("GCC unroll 3") for (int bits = XPU_PACKED_BITS; bits < 64; bits *= 2) {                         \
      const xpu_uint low = ~0ULL / ((1ULL << bits) + 1);                                                     \
      xpu_sums = (xpu_sums & low) + (xpu_sums >> bits & low);                                                \
    }                                                                                                        \
    xpu_sums;                                                                                                \
  })
#define XPU_WORD_SUMS(x)                                                                                     \
  ({                                                                                                         \
    const xpu_packed xpu_biased = (x) ^ XPU_PACKED_SIGN;                                                     \
    XPU_PACKED_BITS == 8                                                                                     \
        ? (xpu_vu)XPU_PACKED_BY("vpsadbw", xpu_biased, (xpu_packed){0}, XPU_HALVES_ADDED(xpu_biased))        \
        : XPU_HALVES_ADDED(xpu_biased);                                                                      \
  })

/* Unsigned bytes are multiplied in words, the even ones and the odd ones apart. A product that does not fit
 * spoils both lanes of its word. */
#define XPU_WORDS(x) ((XPU_VECTOR_OF(unsigned short, XPU_PACKED_LANES / 2))(x))
#define XPU_EVEN_PRODUCTS(a, b) ((XPU_WORDS(a) & 0xff) * (XPU_WORDS(b) & 0xff))
#define XPU_ODD_PRODUCTS(a, b) ((XPU_WORDS(a) >> 8) * (XPU_WORDS(b) >> 8))
#define XPU_BYTE_PRODUCT(a, b) (xpu_packed)(XPU_EVEN_PRODUCTS(a, b) | XPU_ODD_PRODUCTS(a, b) << 8)
#define XPU_SPOILED_BYTES(a, b)                                                                              \
  (xpu_packed)((XPU_VECTOR_OF(short, XPU_PACKED_LANES / 2))(                                                 \
                   (XPU_EVEN_PRODUCTS(a, b) | XPU_ODD_PRODUCTS(a, b)) >> 8) > 0)

/* The upper half of a product of lanes of 16 or 32 bits. `u` is "u" and `sign` unsigned, or "" and signed. */
#undef XPU_HIGH_PRODUCT
#if XPU_PACKED_BITS == 16
#define XPU_HIGH_PRODUCT(u, sign, a, b) XPU_PACKED_BY("vpmulh" u "w", a, b, XPU_WIDE_PRODUCT(sign int, a, b))
#elif defined(__AVX2__)
#define XPU_HIGH_PRODUCT(u, sign, a, b)                                                                      \
  (xpu_packed)((xpu_vu)XPU_PACKED_BY("vpmul" u "dq", a, b, ) >> 32 |                                         \
               (xpu_vu)XPU_PACKED_BY("vpmul" u "dq", (xpu_vu)a >> 32, (xpu_vu)b >> 32, ) & -1ULL << 32)
#else
#define XPU_HIGH_PRODUCT(u, sign, a, b) XPU_WIDE_PRODUCT(sign long long, a, b)
#endif
/* Where a product of signed lanes of 32 bits wraps round, or is within the rounding of singles of that. */
#define XPU_HUGE_PRODUCT(a, b)                                                                               \
  (((xpu_packed)(XPU_PACKED_AS(float, a) * XPU_PACKED_AS(float, b)) & 0x7fffffff) >                          \
   XPU_FLOATS_SPLAT(0x1p31 - 0x1p10))
#define XPU_WIDE_PRODUCT(T, a, b)                                                                            \
  XPU_PACKED_AS(XPU_PACKED_ELEMENT, XPU_PACKED_AS(T, a) * XPU_PACKED_AS(T, b) >> XPU_PACKED_BITS)

/* Granlund and Montgomery's way to divide by a scalar from 1 up. The halved sum stands for the top bit of the
 * multiplier. The quotient of a negative number is the complement of that of its complement. */
#define xpu_reciprocal XPU_OF_LOOP(xpu_reciprocal)
#define xpu_reciprocal_of XPU_OF_LOOP(xpu_reciprocal_of)
#define xpu_packed_quotient XPU_OF_LOOP(xpu_packed_quotient)
#if XPU_PACKED_BITS == 16 || XPU_PACKED_BITS == 32
typedef struct {
  xpu_packed_natural multiplier;
  unsigned short halving, shift;
} xpu_reciprocal;

XPU_INLINE xpu_reciprocal xpu_reciprocal_of(xpu_int divisor) {
  const xpu_uint d = divisor < 1 ? 1 : divisor, log = 63 - __builtin_clzll(2 * d - 1);
  const xpu_packed multiplier = XPU_PACKED_SPLAT((((1ULL << log) - d) << XPU_PACKED_BITS) / d + 1);
  return (xpu_reciprocal){(xpu_packed_natural)multiplier, log > 0, log - (log > 0)};
}

XPU_INLINE xpu_packed xpu_packed_quotient(xpu_packed x, xpu_reciprocal by) {
  const xpu_packed_natural sign = (xpu_packed_natural)(x < 0), natural = (xpu_packed_natural)x ^ sign;
  const __auto_type high = (xpu_packed_natural)XPU_HIGH_PRODUCT("u", unsigned, natural, by.multiplier);
  return (xpu_packed)((((natural - high) >> by.halving) + high) >> by.shift ^ sign);
}
#endif
