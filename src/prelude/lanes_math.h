/* exp, log, pow, sin, cos, tanh and hypot in lanes, for a vector of one register, with fused multiply-adds
 * and no tables. This comes once for doubles and once for floats, as XPU_SINGLES says. XPU_MATH declares a
 * function.
 *
 * A lane whose arguments are not ordinary gets the result of xpu_library_NAME, so none depends on its
 * neighbours. Under "fused" and "fast" the compiler finds nothing to fuse that would spoil an exact step.
 *
 * A series starts with its constant term. It interpolates the function beside it at the Chebyshev nodes of
 * its range, in exact arithmetic, and was then rounded. Each part of ln 2 and of pi/2 is the nearest number
 * to what the earlier ones leave. */

#undef XPU_BY_TYPE
#if XPU_SINGLES
#define XPU_BY_TYPE(of_doubles, of_floats) of_floats
#else
#define XPU_BY_TYPE(of_doubles, of_floats) of_doubles
#endif
#define XPU_OWN(name) XPU_BY_TYPE(xpu_##name##_vd, xpu_##name##_vf)
#define xpu_real XPU_BY_TYPE(double, float)
#define xpu_reals XPU_BY_TYPE(xpu_vd, xpu_vf)
#define xpu_word XPU_BY_TYPE(xpu_uint, unsigned)
#define xpu_words XPU_OWN(words)
#define xpu_constants XPU_OWN(constants)
typedef XPU_VECTOR(xpu_word) xpu_words;

static const struct {
  xpu_real ln2[2], half_pi[3];
  xpu_real exp[XPU_BY_TYPE(10, 5)]; /* (exp(r) - 1 - r) / r^2, for |r| <= ln(2) / 2 */
  xpu_real log[XPU_BY_TYPE(8, 4)];  /* (2 atanh(s) - 2 s) / s^3, in s^2 <= 0.02944 */
  xpu_real sin[XPU_BY_TYPE(6, 3)];  /* (sin(r) - r) / r^3, in r^2 <= 0.618, or 0.625 for floats */
  xpu_real cos[XPU_BY_TYPE(7, 4)];  /* (cos(r) - 1) / r^2, likewise */
} xpu_constants = {
#if XPU_SINGLES
    {0x1.62e43p-1, -0x1.05c61p-29},
    {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50},
    {0x1p-1, 0x1.5554dcp-3, 0x1.55551ap-5, 0x1.120b6cp-7, 0x1.6d1106p-10},
    {0x1.555556p-1, 0x1.9999ecp-2, 0x1.245c4p-2, 0x1.ddcf66p-3},
    {-0x1.555552p-3, 0x1.110c08p-7, -0x1.9ab7d4p-13},
    {-0x1p-1, 0x1.55554cp-5, -0x1.6c0dcep-10, 0x1.9a5c2p-16},
#else
    {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56},
    {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110},
    {0x1.0000000000001p-1, 0x1.5555555555556p-3, 0x1.5555555553d64p-5, 0x1.11111111109b4p-7,
     0x1.6c16c1788b646p-10, 0x1.a01a01a7c3d59p-13, 0x1.a019b90eefe8ep-16, 0x1.71de0daf7a6ccp-19,
     0x1.2891834686c7ep-22, 0x1.af38a71a18cb9p-26},
    {0x1.5555555555555p-1, 0x1.9999999999a38p-2, 0x1.2492492476c8bp-2, 0x1.c71c720160332p-3,
     0x1.745cf9019656p-3, 0x1.3b1c35fbecd93p-3, 0x1.0fbe84f5caccap-3, 0x1.0c044ccf380aap-3},
    {-0x1.5555555555555p-3, 0x1.1111111110ba5p-7, -0x1.a01a019e80a28p-13, 0x1.71de37929c28bp-19,
     -0x1.ae6006eb75111p-26, 0x1.5e09a111e6d69p-33},
    {-0x1p-1, 0x1.5555555555551p-5, -0x1.6c16c16c15d56p-10, 0x1.a01a019ddcf31p-16, -0x1.27e4f8e0f3f7ap-22,
     0x1.1eea7c3b0351bp-29, -0x1.8ff81c88d879fp-37},
#endif
};

#define XPU_FRACTION_BITS XPU_BY_TYPE(52, 23)
#define XPU_SIGN_BIT XPU_BY_TYPE(63, 31)
#define XPU_EXPONENT_BIAS XPU_BY_TYPE(1023, 127)
/* Added to this, a small number is rounded to a whole one, which is in the low bits of the sum. */
#define XPU_ROUNDER XPU_BY_TYPE(0x1.8p52, 0x1.8p23f)

/* Not the instruction, as in xpu_fma_vd: the compiler must see that two calls have work in common. */
#undef XPU_FUSE
#if __clang_major__ >= 17
#define XPU_FUSE __builtin_elementwise_fma
#elif XPU_LANES == (XPU_SINGLES ? 16 : 8)
#define XPU_FUSE(...)                                                                                        \
  XPU_BY_TYPE(__builtin_ia32_vfmaddpd512_mask, __builtin_ia32_vfmaddps512_mask)(__VA_ARGS__, -1, 4)
#elif XPU_LANES == (XPU_SINGLES ? 8 : 4)
#define XPU_FUSE XPU_BY_TYPE(__builtin_ia32_vfmaddpd256, __builtin_ia32_vfmaddps256)
#else
#define XPU_FUSE __builtin_ia32_vfmaddps
#endif

/* A vector from a vector or a scalar. */
#define XPU_REALS(x) ((x) - (xpu_reals){0})
#define XPU_FMA(a, b, c) XPU_FUSE(XPU_REALS(a), XPU_REALS(b), XPU_REALS(c))
#define XPU_BELOW(a, b) XPU_OWN(lt)(XPU_REALS(a), XPU_REALS(b))
#define XPU_WITHIN(x, limit) XPU_BELOW(XPU_OWN(abs)(x), (xpu_real)(limit))
#define XPU_IS_POSITIVE_NORMAL(x)                                                                            \
  (XPU_BELOW(XPU_BY_TYPE(0x1p-1022, 0x1p-126f), x) & XPU_BELOW(x, (xpu_real)__builtin_inf()))
#define XPU_HAS_NORMAL_EXP(x) XPU_WITHIN(x, XPU_BY_TYPE(708, 87))

#define XPU_OR_LIBRARY(ordinary, result, name, ...)                                                          \
  const xpu_vb others = mask & ~(ordinary);                                                                  \
  return XPU_RARELY(xpu_any(others))                                                                         \
             ? XPU_OWN(select)(others, XPU_OWN(library_##name)(others, __VA_ARGS__), result)                 \
             : result

/* Takes up to ten terms in pairs, which halves the chain of operations that wait for each other. Clang would
 * not unroll a loop. */
#define XPU_TAKE_PAIR(k)                                                                                     \
  if (k < last) sum = XPU_FMA(sum, x * x, XPU_FMA(x, terms[k + 1], terms[k]))
XPU_INLINE xpu_reals XPU_OWN(series)(xpu_reals x, const xpu_real *terms, int count) {
  const int last = (count - 1) & ~1;
  xpu_reals sum = count & 1 ? XPU_REALS(terms[last]) : XPU_FMA(x, terms[last + 1], terms[last]);
  XPU_TAKE_PAIR(6);
  XPU_TAKE_PAIR(4);
  XPU_TAKE_PAIR(2);
  XPU_TAKE_PAIR(0);
  return sum;
}
#define XPU_SERIES(name, x)                                                                                  \
  XPU_OWN(series)(x, xpu_constants.name, sizeof xpu_constants.name / sizeof(xpu_real))

/* ---- exp, log and pow ---- */

/* x = n ln2[0] + r exactly, for the whole number n that brings r nearest to 0. Adding `scale` to the bits of
 * a number multiplies it by 2^n. */
#define XPU_REDUCE_EXP(x)                                                                                    \
  const xpu_reals rounded = XPU_FMA(x, 1 / xpu_constants.ln2[0], XPU_ROUNDER), n = rounded - XPU_ROUNDER;    \
  const xpu_reals r = XPU_FMA(n, -xpu_constants.ln2[0], x);                                                  \
  const xpu_words scale = (xpu_words)rounded << XPU_FRACTION_BITS

XPU_MATH xpu_reals XPU_OWN(exp)(xpu_vb mask, xpu_reals x) {
  XPU_REDUCE_EXP(x);
  const xpu_reals t = XPU_FMA(n, -xpu_constants.ln2[1], r);
  const xpu_reals power = (xpu_reals)((xpu_words)(1 + XPU_FMA(t * t, XPU_SERIES(exp, t), t)) + scale);
  /* The tails of a Gaussian are common, and slow in the library. */
  const xpu_vb vanishes = XPU_BELOW(x, XPU_BY_TYPE(-746.0, -104.0f));
  const xpu_reals result = XPU_OWN(select)(vanishes, (xpu_reals){0}, power);
  XPU_OR_LIBRARY(XPU_HAS_NORMAL_EXP(x) | vanishes, result, exp, x);
}

/* x = 2^k (1 + f) exactly, with 1 + f from sqrt(1/2) to sqrt(2). Then log(1 + f) = 2 atanh(s). */
#define XPU_REDUCE_LOG(x)                                                                                    \
  const xpu_word least = XPU_BY_TYPE(0x3fe6a09e667f3bcd, 0x3f3504f3),                                        \
                 unit = (xpu_word)1 << XPU_FRACTION_BITS;                                                    \
  const xpu_words moved = (xpu_words)x + (XPU_EXPONENT_BIAS * unit - least);                                 \
  const xpu_reals m = (xpu_reals)((moved & (unit - 1)) + least), f = m - 1, s = f / (m + 1), z = s * s;      \
  const xpu_reals k = (xpu_reals)(moved >> XPU_FRACTION_BITS | (xpu_words)XPU_REALS(XPU_ROUNDER)) -          \
                      (XPU_ROUNDER + XPU_EXPONENT_BIAS)

XPU_MATH xpu_reals XPU_OWN(log)(xpu_vb mask, xpu_reals x) {
  XPU_REDUCE_LOG(x);
  /* 2 s = f - s f, in which the error of s counts for little. */
  const xpu_reals rest = XPU_FMA(s, XPU_FMA(z, XPU_SERIES(log, z), -f), k * xpu_constants.ln2[1]);
  const xpu_reals result = XPU_FMA(k, xpu_constants.ln2[0], f + rest);
  if (!XPU_RARELY(xpu_any(mask & ~XPU_IS_POSITIVE_NORMAL(x)))) return result;
  const xpu_vb is_zero = XPU_OWN(eq)(x, (xpu_reals){0});
  const xpu_reals or_least = XPU_OWN(select)(is_zero, XPU_REALS((xpu_real)-__builtin_inf()), result);
  XPU_OR_LIBRARY(XPU_IS_POSITIVE_NORMAL(x) | is_zero, or_least, log, x);
}

/* exp(y log(x)), with what each large term loses to rounding in a `_low` beside it. So a power that the type
 * can hold comes out exact. The tail of the logarithm has no such part, and y must not magnify its error. */
XPU_MATH xpu_reals XPU_OWN(pow)(xpu_vb mask, xpu_reals x, xpu_reals y) {
  const xpu_reals size = XPU_OWN(abs)(x), zero = {0};
  XPU_REDUCE_LOG(size);
  const xpu_reals twice = s + s, residue = XPU_FMA(-s, f, f - twice);
  const xpu_reals head = XPU_FMA(k, xpu_constants.ln2[0], twice);
  const xpu_reals head_low =
      XPU_FMA(residue, XPU_FMA(s, s, 1 - s),
              XPU_FMA(k, xpu_constants.ln2[1], XPU_FMA(k, xpu_constants.ln2[0], -head) + twice));
  const xpu_reals tail = XPU_FMA(s * z, XPU_SERIES(log, z), head_low);
  const xpu_reals log = head + tail, log_low = head - log + tail;
  const xpu_reals product = y * log, product_low = XPU_FMA(y, log_low, XPU_FMA(y, log, -product));
  XPU_REDUCE_EXP(product);
  const xpu_reals r_low = XPU_FMA(n, -xpu_constants.ln2[1], product_low), t = r + r_low, sum = 1 + r;
  const xpu_reals power = sum + XPU_FMA(t * t, XPU_SERIES(exp, t), 1 - sum + r + r_low);
  const xpu_reals result = (xpu_reals)((xpu_words)power + scale);
  const xpu_vb is_sound = XPU_HAS_NORMAL_EXP(product) & XPU_WITHIN(y * tail, 0.25);
  if (!XPU_RARELY(xpu_any(mask & ~(is_sound & XPU_IS_POSITIVE_NORMAL(x))))) return result;
  /* Powers of 0 and whole powers of negative numbers are common, and slow in the library. */
  const xpu_vb is_whole = XPU_OWN(eq)(XPU_OWN(floor)(y), y),
               is_odd = is_whole & XPU_BELOW(XPU_OWN(floor)(y / 2), y / 2),
               vanishes = XPU_OWN(eq)(x, zero) & XPU_BELOW(zero, y);
  const xpu_reals unsigned_result = XPU_OWN(select)(vanishes, zero, result);
  const xpu_reals signed_result =
      XPU_OWN(select)(is_odd, XPU_OWN(copysign)(mask, unsigned_result, x), unsigned_result);
  XPU_OR_LIBRARY(vanishes | (is_sound & XPU_IS_POSITIVE_NORMAL(size) & (is_whole | XPU_BELOW(zero, x))),
                 signed_result, pow, x, y);
}

/* ---- tanh and hypot ---- */

/* g / (g + 2), where g = exp(2 |x|) - 1. From `flat` on, that rounds to 1. NaN comes through as it is. */
XPU_MATH xpu_reals XPU_OWN(tanh)(xpu_vb mask, xpu_reals x) {
  const xpu_reals flat = XPU_REALS(XPU_BY_TYPE(20.0, 10.0f)), size = XPU_OWN(min)(XPU_OWN(abs)(x), flat);
  const xpu_reals twice = size + size;
  XPU_REDUCE_EXP(twice);
  const xpu_reals r_low = n * -xpu_constants.ln2[1], t = r + r_low;
  const xpu_reals power = (xpu_reals)((xpu_words)XPU_REALS((xpu_real)1) + scale);
  const xpu_reals growth =
      XPU_FMA(power, XPU_FMA(t * t, XPU_SERIES(exp, t), r_low), XPU_FMA(power, r, power - 1));
  return XPU_OWN(copysign)(mask, growth / (growth + 2), x);
}

/* A sum this large has lost nothing that matters to underflow. */
XPU_MATH xpu_reals XPU_OWN(hypot)(xpu_vb mask, xpu_reals x, xpu_reals y) {
  const xpu_reals sum = XPU_FMA(x, x, y * y), result = XPU_OWN(sqrt)(sum);
  const xpu_vb is_safe =
      XPU_BELOW(XPU_BY_TYPE(0x1p-960, 0x1p-96f), sum) & XPU_BELOW(sum, (xpu_real)__builtin_inf());
  const xpu_vb is_zero = XPU_OWN(eq)(XPU_OWN(abs)(x) + XPU_OWN(abs)(y), (xpu_reals){0});
  XPU_OR_LIBRARY(is_safe | is_zero, result, hypot, x, y);
}

/* ---- sin and cos ---- */

/* sin(|x| + quarters pi/2). The compiler shares all but the last line between a sine and a cosine. */
XPU_INLINE xpu_words XPU_OWN(wave)(xpu_reals x, int quarters) {
  const xpu_real *half_pi = xpu_constants.half_pi;
  const xpu_reals angle = XPU_OWN(abs)(x), rounded = XPU_FMA(angle, 1 / half_pi[0], XPU_ROUNDER),
                  n = rounded - XPU_ROUNDER;
  const xpu_reals r = XPU_FMA(n, -half_pi[2], XPU_FMA(n, -half_pi[1], XPU_FMA(n, -half_pi[0], angle))),
                  z = r * r;
  const xpu_words sine = (xpu_words)XPU_FMA(r * z, XPU_SERIES(sin, z), r);
  const xpu_words cosine = (xpu_words)XPU_FMA(z, XPU_SERIES(cos, z), (xpu_real)1);
  const xpu_words quadrant = (xpu_words)rounded, swap = (sine ^ cosine) & -(quadrant & 1);
  return (quarters ? cosine : sine) ^ swap ^ (quadrant + quarters) >> 1 << XPU_SIGN_BIT;
}
#define XPU_IS_SMALL_ANGLE(x) XPU_WITHIN(x, XPU_BY_TYPE(0x1p40, 0x1p17))

XPU_MATH xpu_reals XPU_OWN(sin)(xpu_vb mask, xpu_reals x) {
  const xpu_reals result = (xpu_reals)(XPU_OWN(wave)(x, 0) ^ ((xpu_words)x & (xpu_word)1 << XPU_SIGN_BIT));
  XPU_OR_LIBRARY(XPU_IS_SMALL_ANGLE(x), result, sin, x);
}

XPU_MATH xpu_reals XPU_OWN(cos)(xpu_vb mask, xpu_reals x) {
  const xpu_reals result = (xpu_reals)XPU_OWN(wave)(x, 1);
  XPU_OR_LIBRARY(XPU_IS_SMALL_ANGLE(x), result, cos, x);
}
