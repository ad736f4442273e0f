/* Masks, comparisons and masked memory for AVX-512: eight lanes, and a mask is a bit for each. */

typedef unsigned char xpu_vb;
#define XPU_ALL ((xpu_vb)0xff)
#define XPU_NONE ((xpu_vb)0)
#define XPU_HAS_FMA 1

XPU_INLINE unsigned xpu_bits(xpu_vb mask) { return mask; }
XPU_INLINE xpu_vb xpu_mask_of(unsigned bits) { return (xpu_vb)bits; }

#define XPU_COMPARISON(name, of_integers, of_floats)                                                         \
  XPU_INLINE xpu_vb xpu_##name##_vi(xpu_vi a, xpu_vi b) {                                                    \
    return __builtin_ia32_cmpq512_mask(a, b, of_integers, XPU_ALL);                                          \
  }                                                                                                          \
  XPU_INLINE xpu_vb xpu_##name##_vd(xpu_vd a, xpu_vd b) {                                                    \
    return __builtin_ia32_cmppd512_mask(a, b, of_floats, XPU_ALL, 4);                                        \
  }                                                                                                          \
  XPU_INLINE xpu_vb xpu_##name##_vf(xpu_vf a, xpu_vf b) {                                                    \
    return __builtin_ia32_cmpps256_mask(a, b, of_floats, XPU_ALL);                                           \
  }
XPU_COMPARISON(eq, 0, 0)
XPU_COMPARISON(lt, 1, 17)
XPU_COMPARISON(le, 2, 18)

#ifdef __clang__
#define XPU_BLEND(lanes, bits, mask, yes, no) __builtin_ia32_select##lanes##_##bits(mask, yes, no)
#else
#define XPU_BLEND(lanes, bits, mask, yes, no)                                                                \
  (XPU_KNOWN_ALL(mask) ? yes : __builtin_ia32_blendm##lanes##_##bits##_mask(no, yes, mask))
#endif
#define XPU_KNOWN_ALL(mask) (__builtin_constant_p(mask) && mask == XPU_ALL)
XPU_INLINE xpu_vi xpu_select_vi(xpu_vb mask, xpu_vi yes, xpu_vi no) {
  return XPU_BLEND(q, 512, mask, yes, no);
}
XPU_INLINE xpu_vd xpu_select_vd(xpu_vb mask, xpu_vd yes, xpu_vd no) {
  return XPU_BLEND(pd, 512, mask, yes, no);
}
XPU_INLINE xpu_vf xpu_select_vf(xpu_vb mask, xpu_vf yes, xpu_vf no) {
  return XPU_BLEND(ps, 256, mask, yes, no);
}

XPU_INSTRUCTION(floor, vd, "vrndscalepd $9,")
XPU_INSTRUCTION(floor, vf, "vrndscaleps $9,")
XPU_INSTRUCTION(ceil, vd, "vrndscalepd $10,")
XPU_INSTRUCTION(ceil, vf, "vrndscaleps $10,")

#define xpu_vd_of_vi(x) __builtin_convertvector(x, xpu_vd)

/* The processor touches no memory for a lane that is masked off. */
#define XPU_MASKED_MEMORY(kind, T, t, load, store)                                                           \
  XPU_INLINE xpu_v##t xpu_load_##kind(xpu_vb mask, const char *first, int part) {                            \
    const T(*at)[8] = (const T(*)[8])first + part;                                                           \
    xpu_v##t x;                                                                                              \
    if (sizeof *at == sizeof x && XPU_KNOWN_ALL(mask)) return XPU_IN_MEMORY(xpu_##t, at);                    \
    __asm__(load " %1, %0%{%2%}%{z%}" : "=v"(x) : "m"(*at), "Yk"(mask));                                     \
    return x;                                                                                                \
  }                                                                                                          \
  XPU_INLINE void xpu_store_##kind(xpu_vb mask, char *first, int part, xpu_v##t x) {                         \
    T(*at)[8] = (T(*)[8])first + part;                                                                       \
    if (sizeof *at == sizeof x && XPU_KNOWN_ALL(mask))                                                       \
      XPU_IN_MEMORY(xpu_##t, at) = x;                                                                        \
    else                                                                                                     \
      __asm__(store " %1, %0%{%2%}" : "+m"(*at) : "v"(x), "Yk"(mask));                                       \
  }
XPU_MASKED_MEMORY(f64, double, d, "vmovupd", "vmovupd")
XPU_MASKED_MEMORY(f32, float, f, "vmovups", "vmovups")
XPU_MASKED_MEMORY(i64, xpu_int, i, "vmovdqu64", "vmovdqu64")
XPU_MASKED_MEMORY(i32, int, i, "vpmovsxdq", "vpmovqd")
XPU_MASKED_MEMORY(i16, short, i, "vpmovsxwq", "vpmovqw")
XPU_MASKED_MEMORY(i8, char, i, "vpmovsxbq", "vpmovqb")
XPU_MASKED_MEMORY(u32, int, i, "vpmovzxdq", "vpmovqd")
XPU_MASKED_MEMORY(u16, short, i, "vpmovzxwq", "vpmovqw")
XPU_MASKED_MEMORY(u8, char, i, "vpmovzxbq", "vpmovqb")

/* Rounds a / b down in two steps through doubles: the first leaves a remainder that a double holds exactly,
 * and then the quotient of two such integers is on the right side of every whole number. */
#define XPU_HAS_DIVISION 1
XPU_INLINE xpu_bool xpu_can_divide(xpu_vb mask, xpu_vi b) {
  const xpu_vi limit = xpu_splat_vi(1LL << 50);
  return !(mask & (xpu_lt_vi(limit, b) | xpu_lt_vi(b, -limit)));
}

XPU_INLINE xpu_vi xpu_truncate(xpu_vd x) {
  xpu_vi whole;
  __asm__("vcvttpd2qq %1, %0" : "=v"(whole) : "v"(x));
  return whole;
}

XPU_INLINE xpu_vi xpu_divide(xpu_vi a, xpu_vi b) {
  const xpu_vd divisor = xpu_vd_of_vi(b);
  const xpu_vi rough = xpu_truncate(xpu_vd_of_vi(a) * (1.0 / divisor));
  xpu_vd exact = xpu_vd_of_vi(a - rough * b);
  __asm__("vdivpd %1, %0, %0" : "+v"(exact) : "v"(divisor)); /* "fast" would multiply by the reciprocal */
  return rough + xpu_truncate(xpu_floor_vd(exact));
}
