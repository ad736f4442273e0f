/* The elementary functions to which OpenCL allows more than 4 ulp, after accurate.h. */

/* The library has the cases whose results the standard lists. */
XPU_ACCURATE double xpu_accurate_pow(double x, double y) {
  if (x == 0 || !isfinite(x) || !isfinite(y) || (x < 0 && rint(y) != y)) return pow(x, y);
  const xpu_twofold exponent = xpu_scaled(xpu_twofold_log(fabs(x), 3), y);
  const double sign = x < 0 && rint(y / 2) != y / 2 ? -1 : 1;
  if (fabs(exponent.high) > 800) return sign * (exponent.high > 0 ? XPU_INFINITY : 0);
  int power;
  const double size = xpu_rounded(xpu_twofold_exp(exponent, &power));
  return sign * xpu_times_two_to(size, power);
}

XPU_ACCURATE double xpu_accurate_tanh(double x) {
  if (!(fabs(x) > 0x1p-27)) return x;
  int power;
  const xpu_twofold fraction = xpu_twofold_exp(xpu_lone(2 * fmin(fabs(x), 20.0)), &power);
  const xpu_twofold e = xpu_scaled(fraction, xpu_two_to(power));
  return copysign(xpu_rounded(xpu_over(xpu_plus(e, xpu_lone(-1)), xpu_plus(e, xpu_lone(1)))), x);
}

XPU_ACCURATE double xpu_accurate_atanh(double x) {
  if (!(fabs(x) > 0x1p-27)) return x;
  if (fabs(x) >= 1) return fabs(x) == 1 ? x * XPU_INFINITY : NAN;
  return xpu_rounded(xpu_log_of_ratio(xpu_exact_sum(1, x), xpu_exact_sum(1, -x), 0, 1)) / 2;
}

XPU_ACCURATE double xpu_accurate_atan2(double y, double x) {
  if (x != x || y != y) return x + y;
  const double least = fmin(fabs(x), fabs(y)), most = fmax(fabs(x), fabs(y));
  const double slope = least == most ? least != 0 : least / most;
  const bool turned = slope > 0.4142, steep = fabs(y) > fabs(x), backward = signbit(x);
  const xpu_twofold s =
      turned ? xpu_over(xpu_exact_sum(slope, -1), xpu_exact_sum(slope, 1)) : xpu_lone(slope);
  const xpu_twofold angle = xpu_times(s, XPU_WHOLE_SERIES(xpu_odd_terms, xpu_times(s, xpu_negated(s))));
  const int ahead = steep ? 2 - turned : turned, eighths = backward ? 4 - ahead : ahead;
  const xpu_twofold start = xpu_scaled(xpu_twofold_of(0x1.921fb54442d18p-1, 0x1.1a62633145c07p-55), eighths);
  return copysign(xpu_rounded(xpu_plus(start, steep == backward ? angle : xpu_negated(angle))), y);
}

XPU_ACCURATE double xpu_accurate_atan(double x) { return xpu_accurate_atan2(x, 1); }

/* clang-format off */
/* 1 / pi, with 128 bits before the point. */
XPU_TABLE ulong xpu_over_pi[] = {
    0, 0, 0x517cc1b727220a94, 0xfe13abe8fa9a6ee0, 0x6db14acc9e21c820, 0xff28b1d5ef5de2b0, 0xdb92371d2126e970,
    0x0324977504e8c90e, 0x7f0ef58e5894d39f, 0x74411afa975da242, 0x74ce38135a2fbf20, 0x9cc8eb1cc1a99cfa,
    0x4e422fc5defc941d, 0x8ffc4bffef02cc07, 0xf79788c5ad05368f, 0xb69b3f6793e584db, 0xa7a31fb34f2ff516,
    0xba93dd63f5f2f8bd, 0x9e839cfbc5294975, 0x35fdafd88fc6ae84, 0x2b0198237e3db5d5};
/* The Taylor series of sin(pi z) / z in z^2. */
XPU_TABLE double xpu_sine_terms[] = {
    0x1.921fb54442d18p+1, -0x1.4abbce625be53p+2, 0x1.466bc6775aae2p+1, -0x1.32d2cce62bd86p-1,
    0x1.50783487ee782p-4, -0x1.e3074fde8871fp-8, 0x1.e8f434d018d63p-12, -0x1.6fadb9f155744p-16,
    0x1.aaec32af93359p-21, -0x1.8a404211f9547p-26, 0x1.2877020d52cfp-31, -0x1.7215f879e1ac9p-37};
XPU_TABLE double xpu_sine_terms_rests[] = {0x1.1a62633145c07p-53, 0x1.05511c68476a8p-52};
/* clang-format on */

XPU_EXPANDED ulong xpu_bits_over_pi(int from) {
  return xpu_over_pi[from / 64] << from % 64 | xpu_over_pi[from / 64 + 1] >> 1 >> (63 - from % 64);
}

/* sin(pi z) for the z from 0 to 1/2 that has these 128 bits after the point. */
XPU_EXPANDED xpu_twofold xpu_sine_of_bits(ulong high, ulong low) {
  const xpu_twofold z =
      xpu_plus(xpu_exact_sum((high >> 32) * 0x1p-32, (uint)high * 0x1p-64), xpu_lone(low * 0x1p-128));
  return xpu_times(z, XPU_WHOLE_SERIES(xpu_sine_terms, xpu_times(z, z)));
}

/* The fraction of x / pi comes from the 192 bits of 1 / pi that matter to it. No double brings it within
 * 2^-63 of a multiple of 1/2. */
XPU_ACCURATE double xpu_accurate_tan(double x) {
  if (!isfinite(x)) return x - x;
  if (fabs(x) < 0x1p-27) return x;
  const ulong bits = xpu_encoding_of(fabs(x)), digits = bits << 12 >> 12 | 1UL << 52;
  const int from = (int)(bits >> 52) - 1075 + 128;
  const ulong middle = xpu_bits_over_pi(from + 64), carried = mul_hi(digits, xpu_bits_over_pi(from + 128));
  const ulong low = digits * middle + carried;
  const ulong high = digits * xpu_bits_over_pi(from) + mul_hi(digits, middle) + (low < carried);
  const ulong mirror = -(high >> 63); /* beyond 1/2, the tangent is that of 1 - z, negated */
  const xpu_twofold sine = xpu_sine_of_bits(high ^ mirror, low ^ mirror);
  const xpu_twofold cosine = xpu_sine_of_bits(~(high ^ mirror) << 1 >> 1, ~(low ^ mirror));
  return copysign(xpu_rounded(xpu_over(sine, cosine)), mirror ? -x : x);
}
