/* erf and erfc, after accurate.h. */

/* clang-format off */
/* The Taylor series of erf(x) / x in x^2. */
XPU_TABLE double xpu_erf_terms[] = {
    0x1.20dd750429b6dp+0, -0x1.812746b0379e7p-2, 0x1.ce2f21a042be2p-4, -0x1.b82ce31288b51p-6,
    0x1.565bcd0e6a53fp-8, -0x1.c02db40040b86p-11, 0x1.f9a326f9b89b7p-14, -0x1.f4d25c3e0c2ebp-17,
    0x1.b9e6c9dc651a3p-20, -0x1.5f742ec43e71ap-23, 0x1.fcc5720624c1cp-27, -0x1.51d7181c5d36dp-30,
    0x1.9e6ad5e55a73p-34};
XPU_TABLE double xpu_erf_terms_rests[] = {0x1.1ae3a914fed8p-56};
/* With u = 4 / (x + 4), the polynomial in u - 1/2 that equals erfc(x) exp(x^2) / u at Chebyshev's nodes, for
 * x from 0.5 to 27.3. */
XPU_TABLE double xpu_erfc_terms[] = {
    0x1.18932bf08e154p-2, 0x1.f3fe31ecb49bfp-2, 0x1.8be202d26c704p-1, 0x1.14eacb1ad034ap+0,
    0x1.52cac237102dfp+0, 0x1.645fd8a4bbb52p+0, 0x1.38dbd2c8d58a2p+0, 0x1.b00c052c4fa7fp-1,
    0x1.908f473088ec8p-2, 0x1.269b521ac7c9ap-5, -0x1.dd284bc5ff03fp-4, -0x1.72cda95c082e7p-4,
    -0x1.e7d8567fdcb05p-9, 0x1.3c6f2c3b78ac8p-5, 0x1.3aeedc0316ff3p-6, -0x1.7e5ed8dc65c6fp-7,
    -0x1.c47c3fa644afcp-7, 0x1.46554aaec40c4p-9, 0x1.0107e0bcb11cbp-7, -0x1.5c712e94f8395p-13,
    -0x1.a3da2519dab8bp-9};
XPU_TABLE double xpu_erfc_terms_rests[] = {
    0x1.0a3fab9adf676p-56, 0x1.38178c95a8f42p-58};
/* clang-format on */

/* erf, up to 0.5 in size. */
XPU_EXPANDED double xpu_erf_centre(double x) {
  const xpu_twofold ratio = XPU_WHOLE_SERIES(xpu_erf_terms, xpu_lone(x * x));
  return fma(x, ratio.high, x * ratio.low);
}

/* erfc, from 0.5 on. */
XPU_EXPANDED double xpu_erf_tail(double x) {
  if (x > 27.3) return 0;
  int power;
  const xpu_twofold bell = xpu_twofold_exp(xpu_exact_product(-x, x), &power);
  const xpu_twofold u = xpu_over(xpu_lone(4), xpu_exact_sum(x, 4));
  const xpu_twofold rest = xpu_times(u, XPU_WHOLE_SERIES(xpu_erfc_terms, xpu_plus(u, xpu_lone(-0.5))));
  return xpu_times_two_to(xpu_rounded(xpu_times(bell, rest)), power);
}

XPU_ACCURATE double xpu_accurate_erf(double x) {
  return copysign(fabs(x) >= 0.5 ? 1 - xpu_erf_tail(fabs(x)) : xpu_erf_centre(x), x);
}

XPU_ACCURATE double xpu_accurate_erfc(double x) {
  if (!(fabs(x) >= 0.5)) return 1 - xpu_erf_centre(x);
  const double tail = xpu_erf_tail(fabs(x));
  return x < 0 ? 2 - tail : tail;
}
