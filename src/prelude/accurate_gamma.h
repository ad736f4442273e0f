/* gamma and lgamma, after accurate.h. With x = n + z for the nearest integer n, gamma(x) is gamma(1 + z)
 * times or over a product of exact factors. Far from 0, lgamma is Stirling's series. */

/* clang-format off */
/* The Taylor series of 1 / gamma(1 + z). Up to 1/2, 22 terms give 58 bits, and all give 106. */
XPU_TABLE double xpu_gamma_terms[] = {
    1, 0x1.2788cfc6fb619p-1, -0x1.4fcf4026afa2ep-1, -0x1.5815e8fa27048p-5, 0x1.5512320b43fbep-3,
    -0x1.59af103c34092p-5, -0x1.3b4af28483e21p-7, 0x1.d919c527f60b2p-8, -0x1.317112ce3a2a8p-10,
    -0x1.c364fe6f1563dp-13, 0x1.0c8a78cd9f9d2p-13, -0x1.51ce8af47eabep-16, -0x1.4fad41fc34fbbp-20,
    0x1.302509dbc0de3p-20, -0x1.b9986666c225dp-23, 0x1.a44b7ba22d629p-28, 0x1.57bc3fc384334p-28,
    -0x1.44b4cedca388fp-30, 0x1.cae7675c18607p-34, 0x1.11d065bfaf067p-37, -0x1.0423bac8ca3fbp-38,
    0x1.1f20151323cdp-41, -0x1.72cb88ea5ae6ep-46, -0x1.815f72a05f16fp-48, 0x1.6198491a83bcdp-50,
    -0x1.10613dde57a89p-53, 0x1.5e3fee81de0eap-60, 0x1.a0dc770fb8a4ap-60, -0x1.0f635344a29eap-62,
    0x1.43d79a4b90ce8p-66, 0x1.435a100c67b42p-73, -0x1.f0aee5efb2fccp-73, 0x1.089cd2aab3897p-75,
    -0x1.0c11b581fb5bap-79};
XPU_TABLE double xpu_gamma_terms_rests[] = {
    0, -0x1.6cb90701fbfabp-58, 0x1.8a3db7a90c42ap-56, 0x1.b85ea59bc3638p-60, 0x1.77e9bfd84d0f8p-57,
    -0x1.ef8da0241c465p-59, -0x1.38dbcf40c139bp-61, -0x1.a91714b11611fp-62, 0x1.0b48922be53b9p-64,
    0x1.6707f71f86f2ep-69, -0x1.6193e5e682992p-67, 0x1.26de8c501cb48p-75, -0x1.01776ab160dc8p-75,
    -0x1.bf09003481b1ap-75, -0x1.d12e45de59d01p-79, -0x1.4d6f19c81365fp-82, -0x1.30a82205f48c5p-86,
    -0x1.f1c4c0ce1c9c5p-84, -0x1.d04082c7c66aap-89};
XPU_TABLE double xpu_stirling_terms[] = {
    1.0 / 12, -1.0 / 360, 1.0 / 1260, -1.0 / 1680, 1.0 / 1188, -691.0 / 360360, 1.0 / 156};
/* The first four negative zeros of lgamma as pairs, each with two terms of the Taylor series there. No double
 * is so near another zero that 106 bits fall short. */
XPU_TABLE double xpu_lgamma_zeros[][4] = {
    {-0x1.3a7fc9600f86cp+1, -0x1.55f64f98af8dp-55, 0x1.83fe966af535fp+0, 0x1.36eebb002f55dp+2},
    {-0x1.5fb410a1bd901p+1, 0x1.a19a96d2e6f85p-54, -0x1.ea12da904b18cp+0, 0x1.3267f3c265a52p+3},
    {-0x1.9260dbc9e59afp+1, -0x1.f717cd335a7b3p-53, 0x1.f20a65f2fac55p+2, 0x1.9d4d2977150efp+4},
    {-0x1.fa471547c2fe5p+1, -0x1.70d4561291237p-56, -0x1.4b99d966c5647p+4, 0x1.f76deae0436bep+7}};
/* clang-format on */

XPU_EXPANDED xpu_twofold xpu_inverse_gamma(double z) {
  return xpu_series(xpu_gamma_terms, 22, xpu_gamma_terms_rests, 3, xpu_lone(z));
}

/* `start` times the factors from x down to 1 + z, without x, or from x up to z. */
XPU_EXPANDED xpu_twofold xpu_gamma_factors(xpu_twofold start, double x, int n) {
  for (int k = 1; k < n; k++) start = xpu_scaled(start, x - k);
  for (int k = 0; k <= -n; k++) start = xpu_scaled(start, x + k);
  return start;
}

XPU_APART double xpu_accurate_tgamma(double x) {
  const double n = rint(x), z = x - n, scale = 0x1p-200; /* which keeps the product finite */
  if (!(fabs(x) > 0x1p-60)) return 1 / x;
  if (x > 172) return XPU_INFINITY;
  if (x < 0 && n == x) return XPU_INFINITY * 0;
  if (x < -190) return (rint(n / 2) == n / 2) == (z > 0) ? 0.0 : -0.0;
  const xpu_twofold inverse = xpu_inverse_gamma(z), factors = xpu_gamma_factors(xpu_lone(scale), x, (int)n);
  if (n > 0) return xpu_rounded(xpu_over(factors, inverse)) / scale;
  return xpu_rounded(xpu_over(xpu_lone(1), xpu_times(factors, inverse))) * scale;
}

XPU_EXPANDED xpu_twofold xpu_size_of(xpu_twofold a) { return a.high < 0 ? xpu_negated(a) : a; }

/* lgamma from 12 on. */
XPU_EXPANDED double xpu_stirling(double x) {
  const xpu_twofold slope = xpu_plus(xpu_twofold_log(x, 1), xpu_lone(-1));
  const double inverse = 1 / x, offset = 0x1.acfe390c97d69p-2; /* (log(2 pi) - 1) / 2 */
  const double series = xpu_polynomial(xpu_stirling_terms, XPU_LENGTH(xpu_stirling_terms), inverse * inverse);
  return fma(x, slope.high, fma(x, slope.low, fma(-0.5, slope.high, fma(series, inverse, offset))));
}

XPU_APART double xpu_accurate_lgamma(double x) {
#ifdef XPU_HAS_GLIBC
  if (x > 0) return lgamma_r(x, &(int){0}); /* which strays only near the negative zeros */
#endif
  const double n = rint(x), z = x - n;
  if (x != x) return x;
  if (n == x && (x <= 0 || x == XPU_INFINITY)) return XPU_INFINITY;
  if (fabs(x) < 0x1p-60) return -xpu_rounded(xpu_twofold_log(fabs(x), 1));
  const double far = x >= 12 || x < -30 ? xpu_stirling(fabs(x)) : 0;
  if (x >= 12) return far;
  const int cancels = -30 <= x && x < -2;
  for (int k = 0; cancels && k < XPU_LENGTH(xpu_lgamma_zeros); k++) {
    XPU_IN_TABLE double *zero = xpu_lgamma_zeros[k];
    const double distance = x - zero[0] - zero[1];
    if (fabs(distance) < 0x1p-36) return distance * fma(distance, zero[3], zero[2]);
  }
  xpu_twofold above = xpu_lone(1),
              below = cancels ? XPU_WHOLE_SERIES(xpu_gamma_terms, xpu_lone(z)) : xpu_inverse_gamma(z);
  if (x < -30) /* gamma(x) gamma(-x) is gamma(1 + z) gamma(1 - z) / (x z) in size */
    below = xpu_times(xpu_times(below, xpu_inverse_gamma(-z)), xpu_exact_product(x, z));
  else if (n > 0)
    above = xpu_gamma_factors(above, x, (int)n);
  else
    below = xpu_gamma_factors(below, x, (int)n);
  const xpu_twofold near = xpu_log_of_ratio(above, xpu_size_of(below), 0, 1);
  return near.high - far + near.low;
}
