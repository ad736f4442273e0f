/* Lua's arithmetic in lanes, on top of what the instruction set's header defines. Every
 * function gives a live lane just what its scalar namesake would. Other lanes hold anything. */

/* ---- Masks ---- */

XPU_INLINE xpu_vb xpu_splat_vb(xpu_bool on) { return on ? XPU_ALL : XPU_NONE; }
XPU_INLINE xpu_bool xpu_lane_vb(xpu_vb mask, int lane) { return xpu_bits(mask) >> lane & 1; }
XPU_INLINE xpu_vb xpu_with_lane_vb(xpu_vb mask, int lane, xpu_bool on) {
  return xpu_mask_of((xpu_bits(mask) & ~(1u << lane)) | (unsigned)on << lane);
}
XPU_INLINE xpu_vb xpu_first_lanes(xpu_int count) {
  return count >= XPU_LANES ? XPU_ALL : count <= 0 ? XPU_NONE : xpu_mask_of((1u << count) - 1);
}
XPU_INLINE xpu_vb xpu_select_vb(xpu_vb mask, xpu_vb yes, xpu_vb no) { return (mask & yes) | (~mask & no); }
XPU_INLINE xpu_vb xpu_eq_vb(xpu_vb a, xpu_vb b) { return ~(a ^ b); }

/* ---- Arithmetic ---- */

XPU_INLINE xpu_vi xpu_ramp(xpu_int first, xpu_int stride, int part) {
  return first + (XPU_IOTA + part * XPU_LANES) * stride;
}

#define xpu_vb_of_vi(x) ((xpu_vb)~xpu_eq_vi(x, xpu_splat_vi(0)))
#define xpu_vi_of_vb(x) xpu_select_vi(x, xpu_splat_vi(1), xpu_splat_vi(0))
#define xpu_vi_of_vf(x) xpu_vi_of_vd(xpu_vd_of_vf(x))
#if defined(__AVX2__) && XPU_PIECES == 1 && !defined(__clang__)
/* GCC 12 would widen half a vector at a time. */
XPU_INLINE xpu_vd xpu_vd_of_vf(xpu_vf x) {
  xpu_vd wide;
  __asm__("vcvtps2pd %1, %0" : "=v"(wide) : "vm"(x));
  return wide;
}
#else
#define xpu_vd_of_vf(x) __builtin_convertvector(x, xpu_vd)
#endif
#define xpu_vf_of_vi(x) __builtin_convertvector(x, xpu_vf)
#define xpu_vf_of_vd(x) __builtin_convertvector(x, xpu_vf)
#define xpu_vd_of_vd(x) (x)
#define xpu_vf_of_vf(x) (x)

#define XPU_MIN_MAX(t)                                                                                       \
  XPU_INLINE xpu_##t xpu_min_##t(xpu_##t a, xpu_##t b) { return xpu_select_##t(xpu_lt_##t(b, a), b, a); }    \
  XPU_INLINE xpu_##t xpu_max_##t(xpu_##t a, xpu_##t b) { return xpu_select_##t(xpu_lt_##t(a, b), b, a); }
/* The processor's own give the same for zeros and NaN, and a running extreme waits less long for them. */
#define XPU_EXTREME(name, t, instruction)                                                                    \
  XPU_INLINE xpu_##t xpu_##name##_##t(xpu_##t a, xpu_##t b) {                                                \
    XPU_EACH_PIECE(t, __asm__(instruction " %1, %2, %0"                                                      \
                              : "=v"(XPU_PIECE(t, a))                                                        \
                              : "v"(XPU_PIECE(t, a)), "v"(XPU_PIECE(t, b))))                                 \
    return a;                                                                                                \
  }
#define XPU_EXTREMES(t, prefix, suffix)                                                                      \
  XPU_EXTREME(min, t, prefix "min" suffix) XPU_EXTREME(max, t, prefix "max" suffix)
#if XPU_HAS_FMA
XPU_EXTREMES(vd, "v", "pd")
XPU_EXTREMES(vf, "v", "ps")
#else
XPU_MIN_MAX(vd)
XPU_MIN_MAX(vf)
#endif
#ifdef __AVX512F__
XPU_EXTREMES(vi, "vp", "sq")
#else
XPU_MIN_MAX(vi)
#endif

XPU_INLINE xpu_vi xpu_abs_vi(xpu_vi x) { return xpu_max_vi(x, -x); }

#define XPU_SIGN_FUNCTIONS(t, bits, magnitude)                                                               \
  XPU_INLINE xpu_##t xpu_abs_##t(xpu_##t x) { return (xpu_##t)((bits)x & magnitude); }                       \
  XPU_INLINE xpu_##t xpu_copysign_##t(xpu_vb mask, xpu_##t x, xpu_##t sign) {                                \
    return (xpu_##t)(((bits)x & magnitude) | ((bits)sign & ~magnitude));                                     \
  }
XPU_SIGN_FUNCTIONS(vd, xpu_vi, 0x7fffffffffffffff)
XPU_SIGN_FUNCTIONS(vf, xpu_v32, 0x7fffffff)

/* A function of the live lanes, one at a time. */
#define XPU_BY_LANE(name, t, parameters, value)                                                              \
  XPU_OUT_OF_LINE __attribute__((const)) xpu_##t xpu_##name##_##t parameters {                               \
    xpu_##t result = {0};                                                                                    \
    XPU_EACH_LANE(mask) result[lane] = value;                                                                \
    return result;                                                                                           \
  }
#define XPU_LANE_MATH_1(name, t, scalar) XPU_BY_LANE(name, t, (xpu_vb mask, xpu_##t a), scalar(a[lane]))
#define XPU_LANE_MATH_2(name, t, scalar)                                                                     \
  XPU_BY_LANE(name, t, (xpu_vb mask, xpu_##t a, xpu_##t b), scalar(a[lane], b[lane]))

/* libmvec takes a slow path if any lane is special. So idle lanes get a `tame` value, and so do those whose
 * NaN is their result, which is common where data are missing. Only 0 and infinity could outweigh one. */
#define XPU_TAMED(t, x, tame) xpu_select_##t(mask, x, xpu_splat_##t(tame))
#define XPU_VECTOR_MATH_1(name, t, symbol, tame)                                                             \
  __attribute__((const)) xpu_piece_##t symbol(xpu_piece_##t);                                                \
  XPU_INLINE xpu_##t xpu_##name##_##t(xpu_vb mask, xpu_##t a) {                                              \
    mask &= xpu_eq_##t(a, a);                                                                                \
    if (!xpu_any(mask)) return a;                                                                            \
    xpu_##t x = XPU_TAMED(t, a, tame);                                                                       \
    XPU_EACH_PIECE(t, XPU_PIECE(t, x) = symbol(XPU_PIECE(t, x)))                                             \
    return xpu_select_##t(mask, x, a);                                                                       \
  }
#define XPU_VECTOR_MATH_2(name, t, symbol, tame)                                                             \
  __attribute__((const)) xpu_piece_##t symbol(xpu_piece_##t, xpu_piece_##t);                                 \
  XPU_INLINE xpu_##t xpu_##name##_##t(xpu_vb mask, xpu_##t a, xpu_##t b) {                                   \
    mask &= xpu_eq_##t(a, a) | xpu_eq_##t(b, b + b);                                                         \
    if (!xpu_any(mask)) return a;                                                                            \
    xpu_##t x = XPU_TAMED(t, a, tame);                                                                       \
    b = XPU_TAMED(t, b, tame);                                                                               \
    XPU_EACH_PIECE(t, XPU_PIECE(t, x) = symbol(XPU_PIECE(t, x), XPU_PIECE(t, b)))                            \
    return xpu_select_##t(mask, x, a);                                                                       \
  }

XPU_LANE_MATH_2(slow_rem, vd, xpu_rem_d)
XPU_LANE_MATH_2(slow_rem, vf, xpu_rem_f)

#if XPU_HAS_FMA
XPU_INSTRUCTION(sqrt, vd, "vsqrtpd")
XPU_INSTRUCTION(sqrt, vf, "vsqrtps")

#define XPU_PRODUCT_OF_HALVES(name, instruction)                                                             \
  XPU_INLINE xpu_vi name(xpu_vi a, xpu_vi b) {                                                               \
    xpu_vi product;                                                                                          \
    XPU_EACH_PIECE(vi, __asm__(instruction " %2, %1, %0"                                                     \
                               : "=v"(XPU_PIECE(vi, product))                                                \
                               : "v"(XPU_PIECE(vi, a)), "v"(XPU_PIECE(vi, b))))                              \
    return product;                                                                                          \
  }
XPU_PRODUCT_OF_HALVES(xpu_mul32_vi, "vpmuludq")
XPU_PRODUCT_OF_HALVES(xpu_mul_signed32_vi, "vpmuldq")

/* A short factor has no upper half. GCC would take a dozen shifts and additions for some constants. */
XPU_INLINE xpu_vi xpu_mul_vi(xpu_vi a, xpu_bool a_is_short, xpu_vi b, xpu_bool b_is_short) {
  xpu_vi upper = {0};
  if (!a_is_short) upper += xpu_mul32_vi((xpu_vi)((xpu_vu)a >> 32), b);
  if (!b_is_short) upper += xpu_mul32_vi(a, (xpu_vi)((xpu_vu)b >> 32));
  return xpu_mul32_vi(a, b) + (upper << 32);
}

/* While the quotient is a whole number that the type holds, one fused operation gives the exact remainder. A
 * quotient that was rounded up to a whole number shows in its sign. */
#define XPU_FUSED_FUNCTIONS(t, instruction, whole_numbers)                                                   \
  XPU_INLINE xpu_##t xpu_fma_##t(xpu_vb mask, xpu_##t a, xpu_##t b, xpu_##t c) {                             \
    XPU_EACH_PIECE(t, __asm__(instruction " %2, %1, %0"                                                      \
                              : "+v"(XPU_PIECE(t, c))                                                        \
                              : "v"(XPU_PIECE(t, a)), "v"(XPU_PIECE(t, b))))                                 \
    return c;                                                                                                \
  }                                                                                                          \
  XPU_INLINE xpu_##t xpu_rem_##t(xpu_vb mask, xpu_##t a, xpu_##t b) {                                        \
    const xpu_##t x = xpu_abs_##t(a), y = xpu_abs_##t(b), zero = {0}, quotient = xpu_floor_##t(x / y);       \
    const xpu_##t first = xpu_fma_##t(mask, -quotient, y, x);                                                \
    const xpu_##t rest =                                                                                     \
        xpu_select_##t(xpu_lt_##t(first, zero), xpu_fma_##t(mask, 1 - quotient, y, x), first);               \
    const xpu_vb exact =                                                                                     \
        xpu_lt_##t(quotient, xpu_splat_##t(whole_numbers)) & xpu_le_##t(zero, rest) & xpu_lt_##t(rest, y);   \
    return XPU_RARELY(xpu_any(mask & ~exact)) ? xpu_slow_rem_##t(mask, a, b)                                 \
                                              : xpu_copysign_##t(mask, rest, a);                             \
  }
XPU_FUSED_FUNCTIONS(vd, "vfmadd231pd", 0x1p52)
XPU_FUSED_FUNCTIONS(vf, "vfmadd231ps", 0x1p23f)
#else
#define xpu_mul32_vi(a, b) (((a)&0xffffffff) * ((b)&0xffffffff))
#define xpu_rem_vd xpu_slow_rem_vd
#define xpu_rem_vf xpu_slow_rem_vf
XPU_BY_LANE(fma, vd, (xpu_vb mask, xpu_vd a, xpu_vd b, xpu_vd c), XPU_LIBM(fma)(a[lane], b[lane], c[lane]))
XPU_BY_LANE(fma, vf, (xpu_vb mask, xpu_vf a, xpu_vf b, xpu_vf c), XPU_LIBM(fmaf)(a[lane], b[lane], c[lane]))
#endif

#define XPU_FLOAT_MOD(t)                                                                                     \
  XPU_INLINE xpu_##t xpu_mod_##t(xpu_vb mask, xpu_##t a, xpu_##t b) {                                        \
    const xpu_##t rest = xpu_rem_##t(mask, a, b), zero = {0};                                                \
    const xpu_vb apart =                                                                                     \
        (xpu_lt_##t(zero, rest) & xpu_lt_##t(b, zero)) | (xpu_lt_##t(rest, zero) & xpu_lt_##t(zero, b));     \
    return xpu_select_##t(apart, rest + b, rest);                                                            \
  }
XPU_FLOAT_MOD(vd)
XPU_FLOAT_MOD(vf)

#if XPU_HAS_DIVISION
XPU_LANE_MATH_2(slow_idiv, vi, xpu_idiv_i)
XPU_INLINE xpu_vi xpu_wide_idiv_vi(xpu_vb mask, xpu_vi a, xpu_vi b) {
  return XPU_RARELY(!xpu_can_divide(mask, b)) ? xpu_slow_idiv_vi(mask, a, b) : xpu_divide(a, b);
}
#else
/* Written out, so that the compiler turns a constant divisor into a multiplication. */
#define XPU_DIVIDE_LANE(lane, ...) xpu_idiv_i(a[lane], b[lane])
XPU_INLINE xpu_vi xpu_wide_idiv_vi(xpu_vb mask, xpu_vi a, xpu_vi b) {
  return (xpu_vi){XPU_LANE_LIST(XPU_DIVIDE_LANE, )};
}
#endif

/* Whether they are within 2^48 of zero. */
XPU_INLINE xpu_bool xpu_are_small(xpu_vb mask, xpu_vi a, xpu_vi b) {
  const xpu_vi beyond = (xpu_vi)((xpu_vu)((a + (1LL << 48)) | (b + (1LL << 48))) >> 49);
  return XPU_HAS_FMA && !xpu_any(mask & ~xpu_eq_vi(beyond, xpu_splat_vi(0)));
}

/* (a + 1/2) / b rounds down as a / b does, and for a small `a` it is too far from a whole number for three
 * roundings to matter. So a reciprocal will do, which is worked out once if all lanes and steps share `b`. */
XPU_INLINE xpu_vd xpu_small_quotient(xpu_vd a, xpu_vd b) {
  return xpu_floor_vd((a + xpu_copysign_vd(XPU_ALL, xpu_splat_vd(0.5), b)) * (1.0 / b));
}

XPU_INLINE xpu_vi xpu_small_idiv_vi(xpu_vi a, xpu_vi b) {
  return xpu_small_of_vd(xpu_small_quotient(xpu_vd_of_small(a), xpu_vd_of_vi(b)));
}

XPU_INLINE xpu_vi xpu_small_mod_vi(xpu_vi a, xpu_vi b) {
  const xpu_vd x = xpu_vd_of_small(a), y = xpu_vd_of_small(b);
  return xpu_small_of_vd(x - xpu_small_quotient(x, y) * y);
}

XPU_INLINE xpu_vi xpu_idiv_vi(xpu_vb mask, xpu_vi a, xpu_vi b) {
  return xpu_are_small(mask, a, a) ? xpu_small_idiv_vi(a, b) : xpu_wide_idiv_vi(mask, a, b);
}

/* AVX2 multiplies and converts 64-bit integers slowly, so it stays with doubles where it can. */
XPU_INLINE xpu_vi xpu_mod_vi(xpu_vb mask, xpu_vi a, xpu_vi b) {
  if (!xpu_any(mask)) return a;
  if (XPU_HAS_DIVISION || __builtin_constant_p(b[0])) return a - xpu_idiv_vi(mask, a, b) * b;
  return xpu_are_small(mask, a, b) ? xpu_small_mod_vi(a, b) : a - xpu_wide_idiv_vi(mask, a, b) * b;
}

XPU_INLINE xpu_vi xpu_near_mod_vi(xpu_vb mask, xpu_vi a, xpu_vi b) {
  const xpu_vi zero = {0};
  const xpu_vi near = xpu_select_vi(xpu_lt_vi(a, zero), a + b, xpu_select_vi(xpu_lt_vi(a, b), a, a - b));
  return XPU_RARELY(xpu_any(mask & ~(xpu_le_vi(zero, near) & xpu_lt_vi(near, b)))) ? xpu_mod_vi(mask, a, b)
                                                                                   : near;
}

XPU_INLINE xpu_vi xpu_rem_vi(xpu_vb mask, xpu_vi a, xpu_vi b) {
  const xpu_vi rest = xpu_mod_vi(mask, a, b), zero = {0};
  return xpu_select_vi(xpu_lt_vi(a ^ b, zero) & ~xpu_eq_vi(rest, zero), rest - b, rest);
}

/* The indices on one axis of the iterations with these numbers. */
XPU_INLINE xpu_vi xpu_indices(const xpu_axis *axes, int rank, int axis, xpu_bool unit_step, xpu_vi position) {
  for (int later = rank - 1; later > axis; later--)
    position = xpu_idiv_vi(XPU_ALL, position, xpu_splat_vi(axes[later].count));
  if (axis > 0) position = xpu_mod_vi(XPU_ALL, position, xpu_splat_vi(axes[axis].count));
  return axes[axis].first + (unit_step ? position : position * axes[axis].step);
}

/* The lanes with these numbers of `a` followed by `b`; or with the numbers f(lane, ...). */
#ifdef __clang__
#define XPU_PICK(indices, a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#elif defined(__AVX512F__)
/* GCC 12 takes some constant shuffles, such as {0, 1, 2, 6, 4, 5, 6, 7}, for ones within pairs of lanes. It
 * moves the lanes of a vector of two registers one by one. */
#define XPU_PICK(indices, a, b, ...)                                                                         \
  __builtin_shuffle(a, b, ({                                                                                 \
                      indices xpu_hidden = {__VA_ARGS__};                                                    \
                      if (sizeof xpu_hidden <= sizeof(xpu_piece_vi)) __asm__("" : "+v"(xpu_hidden));         \
                      xpu_hidden;                                                                            \
                    }))
#else
#define XPU_PICK(indices, a, b, ...) __builtin_shuffle(a, b, (indices){__VA_ARGS__})
#endif
#define XPU_INDICES_i xpu_vi
#define XPU_INDICES_d xpu_vi
#define XPU_INDICES_f xpu_v32
#define XPU_SHUFFLE(indices, a, b, ...) XPU_PICK(indices, a, b, XPU_LANE_LIST(__VA_ARGS__))

/* Moves every lane up by a constant `distance`, and takes the first ones from `fill`. */
#define XPU_SHIFTED_LANE(lane, distance) (lane < distance ? XPU_LANES + lane : lane - distance)
#define XPU_SHIFT(indices, x, fill, distance) XPU_SHUFFLE(indices, x, fill, XPU_SHIFTED_LANE, distance)
#define xpu_shift_vi(...) XPU_SHIFT(xpu_vi, __VA_ARGS__)
#define xpu_shift_vd(...) XPU_SHIFT(xpu_vi, __VA_ARGS__)
#define xpu_shift_vf(...) XPU_SHIFT(xpu_v32, __VA_ARGS__)
#define xpu_shift_vb(x, fill, distance)                                                                      \
  xpu_vb_of_vi(xpu_shift_vi(xpu_vi_of_vb(x), xpu_vi_of_vb(fill), distance))

/* ---- Faults ---- */

/* One comparison of unsigned numbers, made of a signed one by turning their top bits over. */
XPU_INLINE xpu_vb xpu_is_among(xpu_vi x, xpu_vi first, xpu_vi count) {
  return xpu_lt_vi((xpu_vi)((xpu_vu)x - (xpu_vu)(first ^ XPU_LEAST)), count ^ XPU_LEAST);
}

#define xpu_slot_vb xpu_vi_of_vb
#define xpu_slot_vi(x) (x)
#define xpu_slot_vd(x) ((xpu_vi)(x))
#define xpu_slot_vf(x) ((xpu_vi)xpu_vd_of_vf(x))
#define xpu_unslot_vb xpu_vb_of_vi
#define xpu_unslot_vi(x) (x)
#define xpu_unslot_vd(x) ((xpu_vd)(x))
#define xpu_unslot_vf(x) xpu_vf_of_vd((xpu_vd)(x))

XPU_OUT_OF_LINE __attribute__((cold)) void xpu_report_lanes(xpu_vb mask, xpu_context *cx, xpu_int first,
                                                            xpu_int site, xpu_vi a, xpu_vi b, xpu_vi c) {
  if (!xpu_any(mask)) return;
  const int lane = __builtin_ctz(xpu_bits(mask));
  xpu_report(cx, first + lane, site, xpu_slot_i(a[lane]), xpu_slot_i(b[lane]), xpu_slot_i(c[lane]));
}
