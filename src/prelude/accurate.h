/* The base of the maths functions that xpu supplies where a library may be more than 4 ulp off: arithmetic on
 * pairs of doubles, and exp and log to more than a double's precision. It and the other accurate_*.h need no
 * other prelude. They are C, CUDA C++ and OpenCL C, and are part of the host too. */

#if defined(__OPENCL_C_VERSION__)
#define XPU_ACCURATE static
#define XPU_TABLE static __constant
#define XPU_IN_TABLE __constant
#elif defined(__cplusplus)
#define XPU_ACCURATE static __device__
#define XPU_TABLE static __device__ constexpr
#define XPU_IN_TABLE const
#else
#define XPU_ACCURATE static __attribute__((unused))
#define XPU_TABLE static const
#define XPU_IN_TABLE const
/* NOLINTNEXTLINE(readability-redundant-declaration): a kernel has no <math.h> */
double fma(double, double, double), fabs(double), rint(double), copysign(double, double),
    lgamma_r(double, int *);
#define XPU_HAS_GLIBC
#endif
#if defined(__GNUC__) && !defined(__clang__) && !defined(__CUDACC_RTC__)
#define XPU_UNROLLED _Pragma("GCC unroll 40")
#else
#define XPU_UNROLLED _Pragma("unroll")
#endif
#define XPU_EXPANDED XPU_ACCURATE inline __attribute__((always_inline))
#define XPU_APART XPU_ACCURATE __attribute__((noinline))
#define XPU_LENGTH(table) (int)(sizeof(table) / sizeof *(table))

/* A pair: the number high + low, where low is within a few ulp of high. */
typedef struct xpu_twofold {
  double high, low;
} xpu_twofold;

typedef union xpu_encoding {
  unsigned long bits;
  double value;
} xpu_encoding;

#define XPU_INFINITY (xpu_two_to(1024))

/* For k from -1022 to 1024. */
XPU_EXPANDED double xpu_two_to(int k) {
  const xpu_encoding power = {(unsigned long)(k + 1023) << 52};
  return power.value;
}

XPU_EXPANDED unsigned long xpu_encoding_of(double x) {
  xpu_encoding number;
  number.value = x;
  return number.bits;
}

/* In two steps, of which only the second can round. */
XPU_EXPANDED double xpu_times_two_to(double x, int k) {
  return x * xpu_two_to(k / 2) * xpu_two_to(k - k / 2);
}

XPU_EXPANDED xpu_twofold xpu_twofold_of(double high, double low) {
  const xpu_twofold pair = {high, low};
  return pair;
}

XPU_EXPANDED xpu_twofold xpu_lone(double x) { return xpu_twofold_of(x, 0); }
XPU_EXPANDED xpu_twofold xpu_negated(xpu_twofold a) { return xpu_twofold_of(-a.high, -a.low); }
XPU_EXPANDED double xpu_rounded(xpu_twofold a) { return a.high + a.low; }

XPU_EXPANDED xpu_twofold xpu_exact_sum(double a, double b) {
  const double sum = a + b, of_b = sum - a;
  return xpu_twofold_of(sum, (a - (sum - of_b)) + (b - of_b));
}

/* Under math = "fused", a plain a * b could be merged into a later sum, and so not be rounded. */
XPU_EXPANDED xpu_twofold xpu_exact_product(double a, double b) {
  const double product = fma(a, b, 0.0);
  return xpu_twofold_of(product, fma(a, b, -product));
}

XPU_EXPANDED xpu_twofold xpu_plus(xpu_twofold a, xpu_twofold b) {
  const xpu_twofold sum = xpu_exact_sum(a.high, b.high);
  const double low = sum.low + (a.low + b.low), high = sum.high + low;
  return xpu_twofold_of(high, low - (high - sum.high));
}

XPU_EXPANDED xpu_twofold xpu_scaled(xpu_twofold a, double b) {
  const xpu_twofold product = xpu_exact_product(a.high, b);
  return xpu_twofold_of(product.high, fma(a.low, b, product.low));
}

XPU_EXPANDED xpu_twofold xpu_times(xpu_twofold a, xpu_twofold b) {
  const xpu_twofold product = xpu_scaled(a, b.high);
  return xpu_twofold_of(product.high, fma(a.high, b.low, product.low));
}

XPU_EXPANDED xpu_twofold xpu_over(xpu_twofold a, xpu_twofold b) {
  const double inverse = 1 / b.high, quotient = fma(a.high, inverse, 0.0);
  return xpu_twofold_of(quotient, fma(-quotient, b.low, fma(-quotient, b.high, a.high) + a.low) * inverse);
}

/* Every other term makes a sum of its own, which halves the wait. */
XPU_EXPANDED double xpu_polynomial(XPU_IN_TABLE double *coefficients, int count, double z) {
  double sums[2] = {coefficients[count - 1], coefficients[count - 2]};
  XPU_UNROLLED for (int k = 2; k < count - 1; k++) sums[k % 2] =
      fma(sums[k % 2], z * z, coefficients[count - 1 - k]);
  return fma(fma(sums[(count - 1) % 2], z, sums[count % 2]), z, coefficients[0]);
}

/* A polynomial whose first `paired` terms are added as pairs. `rests` has what their coefficients lack. */
XPU_EXPANDED xpu_twofold xpu_series(XPU_IN_TABLE double *coefficients, int count, XPU_IN_TABLE double *rests,
                                    int paired, xpu_twofold z) {
  xpu_twofold sum = xpu_lone(xpu_polynomial(coefficients + paired, count - paired, z.high));
  XPU_UNROLLED for (int k = paired - 1; k >= 0; k--) {
    const xpu_twofold product = xpu_times(sum, z), next = xpu_exact_sum(coefficients[k], product.high);
    sum = xpu_twofold_of(next.high, product.low + (next.low + rests[k]));
  }
  return sum;
}
#define XPU_WHOLE_SERIES(table, z)                                                                           \
  xpu_series(table, XPU_LENGTH(table), table##_rests, XPU_LENGTH(table##_rests), z)

#define XPU_LOG_OF_2 xpu_twofold_of(0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56)

/* clang-format off */
XPU_TABLE double xpu_exp_terms[] = {
    1, 1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120, 1.0 / 720, 1.0 / 5040, 1.0 / 40320, 1.0 / 362880,
    1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800, 1.0 / 87178291200};
XPU_TABLE double xpu_exp_terms_rests[] = {0, 0};
/* Those of atanh(s) / s in s^2, and of atan(s) / s in -s^2. */
XPU_TABLE double xpu_odd_terms[] = {
    1, 1.0 / 3, 1.0 / 5, 1.0 / 7, 1.0 / 9, 1.0 / 11, 1.0 / 13, 1.0 / 15, 1.0 / 17, 1.0 / 19, 1.0 / 21,
    1.0 / 23, 1.0 / 25, 1.0 / 27, 1.0 / 29, 1.0 / 31, 1.0 / 33, 1.0 / 35, 1.0 / 37, 1.0 / 39, 1.0 / 41};
XPU_TABLE double xpu_odd_terms_rests[] = {0, 0x1.5555555555555p-56, -0x1.999999999999ap-57};
/* clang-format on */

/* exp(x) is the result times 2 to the `power`. x is under 1400 in size. */
XPU_EXPANDED xpu_twofold xpu_twofold_exp(xpu_twofold x, int *power) {
  const double k = rint(x.high * (1 / XPU_LOG_OF_2.high));
  *power = (int)k;
  return XPU_WHOLE_SERIES(
      xpu_exp_terms, xpu_exact_sum(fma(-k, XPU_LOG_OF_2.high, x.high), fma(-k, XPU_LOG_OF_2.low, x.low)));
}

/* log(a / b * 2^power), however near 0 it is: to 57 bits with 1 term `paired`, and to 66 with 3. a, b and a /
 * b are positive and normal. */
XPU_EXPANDED xpu_twofold xpu_log_of_ratio(xpu_twofold a, xpu_twofold b, int power, int paired) {
  const int k = (int)(xpu_encoding_of(a.high / b.high * 1.4142135623730951) >> 52) - 1023;
  b = xpu_twofold_of(b.high * xpu_two_to(k), b.low * xpu_two_to(k));
  const xpu_twofold s = xpu_over(xpu_plus(a, xpu_negated(b)), xpu_plus(a, b));
  const xpu_twofold series = xpu_series(xpu_odd_terms, 13, xpu_odd_terms_rests, paired, xpu_times(s, s));
  return xpu_plus(xpu_scaled(XPU_LOG_OF_2, k + power), xpu_times(xpu_plus(s, s), series));
}

/* x is positive and finite. */
XPU_EXPANDED xpu_twofold xpu_twofold_log(double x, int paired) {
  const int power = x < 1 ? -64 : 64;
  return xpu_log_of_ratio(xpu_lone(x * xpu_two_to(-power)), xpu_lone(1), power, paired);
}
