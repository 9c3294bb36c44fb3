// The functions that have no instruction, which ROCm takes from its device library.
// They are textbook series in double precision: short and accurate rather than fast.
// This is plain C++ apart from GK_DEVICE, so that the tests can measure it on a CPU.
#pragma once

namespace gk_hip {

// Each LOW is what rounding to a double took from its constant.
constexpr double ln2 = 0x1.62e42fefa39efp-1, ln2_low = 0x1.abc9e3b39803fp-56, ln10 = 0x1.26bb1bbb55516p+1;
constexpr double half_pi = 0x1.921fb54442d18p+0, half_pi_low = 0x1.1a62633145c07p-54;
constexpr double root_pi = 0x1.c5bf891b4ef6bp+0;
constexpr double infinity = __builtin_inf(), not_a_number = __builtin_nan("");

GK_DEVICE double magnitude(double x) { return __builtin_fabs(x); }
GK_DEVICE double clamped(double x, double limit) { return x > limit ? limit : x < -limit ? -limit : x; }

// 1 + z/3 + z^2/5 + ..., which gives both atan and atanh.
GK_DEVICE double odd_reciprocals(double z) {
  double sum = 0;
  for (int n = 25; n > 0; n -= 2) sum = sum * z + 1.0 / n;
  return sum;
}

GK_DEVICE double small_expm1(double x) {
  double sum = 1;
  for (int n = 15; n > 1; --n) sum = 1 + sum * x * (1.0 / n);
  return sum * x;
}

GK_DEVICE double exp(double x) {
  if (x != x) return x;
  x = clamped(x, 800);
  const double twos = __builtin_rint(x * (1 / ln2));
  return __builtin_ldexp(1 + small_expm1(__builtin_fma(-twos, ln2, x) - twos * ln2_low), int(twos));
}

GK_DEVICE double exp2(double x) {
  if (x != x) return x;
  x = clamped(x, 1200);
  const double twos = __builtin_rint(x);
  return __builtin_ldexp(1 + small_expm1((x - twos) * ln2), int(twos));
}

GK_DEVICE double expm1(double x) { return magnitude(x) < 0.5 ? small_expm1(x) : exp(x) - 1; }

// The logarithm of x to the base whose logarithms of 2 and e are given.
GK_DEVICE double logarithm(double x, double of_two, double of_e) {
  if (!(x > 0 && x < infinity)) return x == 0 ? -infinity : x < 0 ? not_a_number : x;
  int twos;
  double rest = __builtin_frexp(x, &twos);
  if (rest < 0.70710678) rest *= 2, --twos;
  const double ratio = (rest - 1) / (rest + 1);
  return twos * of_two + 2 * ratio * odd_reciprocals(ratio * ratio) * of_e;
}
GK_DEVICE double log(double x) { return logarithm(x, ln2, 1); }
GK_DEVICE double log2(double x) { return logarithm(x, 1, 1 / ln2); }
GK_DEVICE double log10(double x) { return logarithm(x, ln2 / ln10, 1 / ln10); }

GK_DEVICE double log1p(double x) {
  const double sum = 1 + x;
  return sum == 1 || x == infinity ? x : log(sum) * (x / (sum - 1));  // undoes the rounding of the sum
}

GK_DEVICE double pow(double x, double y) {
  if (y == 0 || x == 1 || (x == -1 && magnitude(y) == infinity)) return 1;
  const bool whole = y == __builtin_trunc(y), odd = whole && y / 2 != __builtin_trunc(y / 2);
  if (x < 0 && x > -infinity && !whole) return not_a_number;
  if (whole && y > 0 && y <= 64) {  // exact wherever the result is
    double product = 1;
    for (int bits = int(y); bits; bits >>= 1, x *= x) product *= bits & 1 ? x : 1;
    return product;
  }
  const double result = exp2(y * log2(magnitude(x)));
  return odd ? __builtin_copysign(result, x) : result;
}
GK_DEVICE double exp10(double x) { return pow(10, x); }

GK_DEVICE double cbrt(double x) {
  if (x == 0 || magnitude(x) == infinity) return x;
  const double root = __builtin_copysign(exp2(log2(magnitude(x)) / 3), x);
  return root - (root - x / (root * root)) / 3;
}

GK_DEVICE double hypot(double x, double y) {
  const double large = __builtin_fmax(magnitude(x), magnitude(y));
  if (large == infinity) return large;
  if (large == 0) return magnitude(x + y);
  x /= large, y /= large;
  return large * __builtin_sqrt(x * x + y * y);
}

// The sine of x plus so many quarter turns, for x within an eighth of a turn.
GK_DEVICE double turned_sine(double x, double quarters) {
  const double quadrant = quarters - 4 * __builtin_floor(quarters / 4);
  const bool cosine = quadrant == 1 || quadrant == 3;
  double sum = 1;
  for (int n = 18; n > 0; n -= 2) sum = 1 - sum * x * x * (cosine ? 1.0 / (n * (n - 1)) : 1.0 / (n * (n + 1)));
  return (cosine ? sum : sum * x) * (quadrant < 2 ? 1 : -1);
}

GK_DEVICE double shifted_sine(double x, int shift) {
  const double quarters = __builtin_rint(x * (1 / half_pi));
  if (quarters == 0) return turned_sine(x, shift);
  return turned_sine(__builtin_fma(-quarters, half_pi_low, __builtin_fma(-quarters, half_pi, x)), quarters + shift);
}
GK_DEVICE double sin(double x) { return shifted_sine(x, 0); }
GK_DEVICE double cos(double x) { return shifted_sine(x, 1); }
GK_DEVICE double tan(double x) { return sin(x) / cos(x); }

GK_DEVICE double shifted_sinpi(double x, int shift) {
  const double quarters = __builtin_rint(2 * x);
  return turned_sine((2 * x - quarters) * half_pi, quarters + shift);
}
GK_DEVICE double sinpi(double x) { return shifted_sinpi(x, 0); }
GK_DEVICE double cospi(double x) { return shifted_sinpi(x, 1); }

GK_DEVICE double atan(double x) {
  const bool steep = magnitude(x) > 1;
  double slope = steep ? 1 / magnitude(x) : magnitude(x);
  if (slope > 1e-9) {
    for (int halving = 0; halving < 2; ++halving) slope /= 1 + __builtin_sqrt(1 + slope * slope);
    slope *= 4 * odd_reciprocals(-slope * slope);
  }
  return __builtin_copysign(steep ? half_pi - slope : slope, x);
}

GK_DEVICE double atan2(double y, double x) {
  const double rise = magnitude(y), run = magnitude(x);
  const double angle = rise != run ? atan(rise / run) : rise == 0 ? 0 : half_pi / 2;
  return __builtin_copysign(__builtin_copysign(1, x) < 0 ? 2 * half_pi - angle : angle, y);
}
GK_DEVICE double asin(double x) { return atan2(x, __builtin_sqrt((1 - x) * (1 + x))); }
GK_DEVICE double acos(double x) { return atan2(__builtin_sqrt((1 - x) * (1 + x)), x); }

GK_DEVICE double cosh(double x) {
  const double root = exp(magnitude(x) / 2);  // exp itself overflows a little sooner than cosh
  return root / 2 * root + 0.5 / root / root;
}
GK_DEVICE double tanh(double x) {
  const double grown = expm1(2 * clamped(x, 30));
  return grown / (grown + 2);
}
GK_DEVICE double sinh(double x) { return tanh(x) * cosh(x); }
GK_DEVICE double atanh(double x) {
  return __builtin_copysign(log1p(2 * magnitude(x) / (1 - magnitude(x))) / 2, x);
}
GK_DEVICE double acosh(double x) {
  if (x < 1) return not_a_number;
  return x > 1e9 ? log(x) + ln2 : log1p(x - 1 + __builtin_sqrt((x - 1) * (x + 1)));
}
GK_DEVICE double asinh(double x) {
  const double size = magnitude(x);
  return __builtin_copysign(size > 1e9 ? log(size) + ln2 : log1p(size + x * x / (1 + __builtin_sqrt(1 + x * x))), x);
}

// A series serves below this, and a continued fraction above.
constexpr double erf_border = 1.5;

GK_DEVICE double near_erf(double x) {
  double sum = 1;
  _Pragma("nounroll") for (int n = 55; n > 1; n -= 2) sum = 1 + sum * 2 * x * x / n;
  return 2 / root_pi * exp(-x * x) * sum * x;
}
GK_DEVICE double far_erfc(double x) {
  double fraction = x;
  _Pragma("nounroll") for (int n = 100; n > 0; --n) fraction = x + 0.5 * n / fraction;
  return exp(-x * x) / (root_pi * fraction);
}
GK_DEVICE double erf(double x) {
  return magnitude(x) < erf_border ? near_erf(x) : __builtin_copysign(1 - far_erfc(magnitude(x)), x);
}
GK_DEVICE double erfc(double x) { return x > erf_border ? far_erfc(x) : 1 - erf(x); }
GK_DEVICE double normcdf(double x) { return erfc(-x * 0x1.6a09e667f3bcdp-1) / 2; }

}  // namespace gk_hip
