/* Masks, comparisons and masked memory for AVX-512: 8 or 16 lanes, and a mask is a bit for each. */

#if XPU_LANES == 8
typedef unsigned char xpu_vb;
#define XPU_COMPARE_FLOATS(a, b, how) __builtin_ia32_cmpps256_mask(a, b, how, XPU_ALL)
#define XPU_BLEND_FLOATS(...) XPU_BLEND(ps, 256, __VA_ARGS__)
#else
typedef unsigned short xpu_vb;
#define XPU_COMPARE_FLOATS(a, b, how) __builtin_ia32_cmpps512_mask(a, b, how, XPU_ALL, 4)
#define XPU_BLEND_FLOATS(...) XPU_BLEND(ps, 512, __VA_ARGS__)
#endif
#define XPU_ALL ((xpu_vb)-1)
#define XPU_NONE ((xpu_vb)0)
#define XPU_PIECE_MASK ((xpu_vb)(mask >> 8 * piece))
#define XPU_HAS_FMA 1

XPU_INLINE unsigned xpu_bits(xpu_vb mask) { return mask; }
XPU_INLINE xpu_vb xpu_mask_of(unsigned bits) { return (xpu_vb)bits; }

#define XPU_COMPARE_PIECES(t, builtin, ...)                                                                  \
  xpu_vb holds = 0;                                                                                          \
  XPU_EACH_PIECE(t, holds |= builtin(XPU_PIECE(t, a), XPU_PIECE(t, b), __VA_ARGS__) << 8 * piece)            \
  return holds
#define XPU_COMPARISON(name, of_integers, of_floats)                                                         \
  XPU_INLINE xpu_vb xpu_##name##_vi(xpu_vi a, xpu_vi b) {                                                    \
    XPU_COMPARE_PIECES(vi, __builtin_ia32_cmpq512_mask, of_integers, 0xff);                                  \
  }                                                                                                          \
  XPU_INLINE xpu_vb xpu_##name##_vd(xpu_vd a, xpu_vd b) {                                                    \
    XPU_COMPARE_PIECES(vd, __builtin_ia32_cmppd512_mask, of_floats, 0xff, 4);                                \
  }                                                                                                          \
  XPU_INLINE xpu_vb xpu_##name##_vf(xpu_vf a, xpu_vf b) { return XPU_COMPARE_FLOATS(a, b, of_floats); }
XPU_COMPARISON(eq, 0, 0)
XPU_COMPARISON(lt, 1, 17)
XPU_COMPARISON(le, 2, 18)

#ifdef __clang__
/* Clang must not see how `yes` came about: it can give a masked vpternlog the wrong table (LLVM bug 157929).
 */
#define XPU_BLEND(lanes, bits, mask, yes, no)                                                                \
  ({                                                                                                         \
    __auto_type xpu_chosen = yes;                                                                            \
    __asm__("" : "+v"(xpu_chosen));                                                                          \
    __builtin_ia32_select##lanes##_##bits(mask, xpu_chosen, no);                                             \
  })
#else
#define XPU_BLEND(lanes, bits, mask, yes, no) __builtin_ia32_blendm##lanes##_##bits##_mask(no, yes, mask)
#endif
#define XPU_KNOWN_ALL(mask) (__builtin_constant_p(mask) && mask == XPU_ALL)
#define XPU_SELECT(t, blend, ...)                                                                            \
  XPU_INLINE xpu_##t xpu_select_##t(xpu_vb mask, xpu_##t yes, xpu_##t no) {                                  \
    if (__builtin_constant_p(mask) && mask == XPU_NONE) return no;                                           \
    if (XPU_KNOWN_ALL(mask)) return yes;                                                                     \
    XPU_EACH_PIECE(t, XPU_PIECE(t, no) = blend(__VA_ARGS__, XPU_PIECE(t, yes), XPU_PIECE(t, no)))            \
    return no;                                                                                               \
  }
XPU_SELECT(vi, XPU_BLEND, q, 512, XPU_PIECE_MASK)
XPU_SELECT(vd, XPU_BLEND, pd, 512, XPU_PIECE_MASK)
XPU_SELECT(vf, XPU_BLEND_FLOATS, mask)

XPU_INSTRUCTION(floor, vd, "vrndscalepd $9,")
XPU_INSTRUCTION(floor, vf, "vrndscaleps $9,")
XPU_INSTRUCTION(ceil, vd, "vrndscalepd $10,")
XPU_INSTRUCTION(ceil, vf, "vrndscaleps $10,")

#define xpu_vd_of_vi(x) __builtin_convertvector(x, xpu_vd)
#define xpu_low_halves(x) __builtin_convertvector(x, xpu_v32)

/* The processor touches no memory for a lane that is masked off. Even a full mask slows a move beyond the
 * cache. */
#define XPU_MASKED_MEMORY(kind, T, t, load, store)                                                           \
  XPU_INLINE xpu_v##t xpu_load_##kind(xpu_vb mask, const char *first, int part) {                            \
    const T(*at)[XPU_LANES / XPU_PIECES_OF(v##t)] = (const void *)(first + part * XPU_LANES * sizeof(T));    \
    xpu_v##t x;                                                                                              \
    if (sizeof *at == sizeof x && XPU_KNOWN_ALL(mask)) return XPU_IN_MEMORY(xpu_##t, at);                    \
    if (XPU_KNOWN_ALL(mask))                                                                                 \
      XPU_EACH_PIECE(v##t, __asm__(load " %1, %0" : "=v"(XPU_PIECE(v##t, x)) : "m"(at[piece])))              \
    else                                                                                                     \
      XPU_EACH_PIECE(v##t, __asm__(load " %1, %0%{%2%}%{z%}"                                                 \
                                   : "=v"(XPU_PIECE(v##t, x))                                                \
                                   : "m"(at[piece]), "Yk"(XPU_PIECE_MASK)))                                  \
    return x;                                                                                                \
  }                                                                                                          \
  XPU_INLINE void xpu_store_##kind(xpu_vb mask, char *first, int part, xpu_v##t x) {                         \
    T(*at)[XPU_LANES / XPU_PIECES_OF(v##t)] = (void *)(first + part * XPU_LANES * sizeof(T));                \
    if (sizeof *at == sizeof x && XPU_KNOWN_ALL(mask))                                                       \
      XPU_IN_MEMORY(xpu_##t, at) = x;                                                                        \
    else if (XPU_KNOWN_ALL(mask))                                                                            \
      XPU_EACH_PIECE(v##t, __asm__(store " %1, %0" : "=m"(at[piece]) : "v"(XPU_PIECE(v##t, x))))             \
    else                                                                                                     \
      XPU_EACH_PIECE(v##t, __asm__(store " %1, %0%{%2%}"                                                     \
                                   : "+m"(at[piece])                                                         \
                                   : "v"(XPU_PIECE(v##t, x)), "Yk"(XPU_PIECE_MASK)))                         \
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

XPU_INLINE xpu_vi xpu_vi_of_vd(xpu_vd x) {
  xpu_vi whole;
  XPU_EACH_PIECE(vi, __asm__("vcvttpd2qq %1, %0" : "=v"(XPU_PIECE(vi, whole)) : "v"(XPU_PIECE(vd, x))))
  return whole;
}

XPU_INLINE xpu_vi xpu_divide(xpu_vi a, xpu_vi b) {
  const xpu_vd divisor = xpu_vd_of_vi(b);
  const xpu_vi rough = xpu_vi_of_vd(xpu_vd_of_vi(a) * (1.0 / divisor));
  xpu_vd exact = xpu_vd_of_vi(a - rough * b);
  /* "fast" would multiply by the reciprocal. */
  XPU_EACH_PIECE(vd, __asm__("vdivpd %1, %0, %0" : "+v"(XPU_PIECE(vd, exact)) : "v"(XPU_PIECE(vd, divisor))))
  return rough + xpu_vi_of_vd(xpu_floor_vd(exact));
}

/* The mask of a vector that starts at a `scalar` of the lanes' records, for the `wanted` ones of their
 * `fields`. It is `whole` if all lanes are live. */
XPU_INLINE xpu_vb xpu_record_mask(xpu_vb live, int fields, int scalar, unsigned wanted, unsigned whole) {
  if (XPU_KNOWN_ALL(live)) return whole;
  const xpu_uint first_fields = ((1ULL << 48 / fields * fields) - 1) / ((1 << fields) - 1);
  return __builtin_ia32_pdep_di(live >> scalar / fields, first_fields) * wanted >> scalar % fields;
}
