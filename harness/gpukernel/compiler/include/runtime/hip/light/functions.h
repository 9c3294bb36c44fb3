// <math.h> and <cmath> for device code, with min and max. These come before the C++ library's own,
// which clang then leaves to the host.
#pragma once
#include "elementary.h"

#ifndef INFINITY
#define INFINITY (__builtin_inff())
#define NAN (__builtin_nanf(""))
#endif

#define GK_IN_STD(name) namespace std { using ::name; }
#define GK_NUMBERS template <class One, class Other, gk_hip::If<__is_arithmetic(One) && __is_arithmetic(Other), int> = 0>

// Each name comes as name(double), name(float) and namef(float). Other numbers count as double.
#define GK_UNARY(name, of_double, of_float)                      \
  GK_DEVICE double name(double x) { return of_double(x); }       \
  GK_DEVICE float name(float x) { return of_float(x); }          \
  GK_DEVICE float name##f(float x) { return name(x); }           \
  template <class Whole, gk_hip::If<__is_integral(Whole), int> = 0> \
  GK_DEVICE double name(Whole x) { return name(double(x)); }     \
  GK_IN_STD(name) GK_IN_STD(name##f)
#define GK_BINARY(name, of_double, of_float)                                      \
  GK_DEVICE double name(double x, double y) { return of_double(x, y); }           \
  GK_DEVICE float name(float x, float y) { return of_float(x, y); }               \
  GK_DEVICE float name##f(float x, float y) { return name(x, y); }                \
  GK_NUMBERS GK_DEVICE double name(One x, Other y) { return name(double(x), double(y)); } \
  GK_IN_STD(name) GK_IN_STD(name##f)

#define GK_NATIVE(arity, name) arity(name, __builtin_##name, __builtin_##name##f)
GK_NATIVE(GK_UNARY, fabs) GK_NATIVE(GK_UNARY, sqrt) GK_NATIVE(GK_UNARY, floor) GK_NATIVE(GK_UNARY, ceil)
GK_NATIVE(GK_UNARY, trunc) GK_NATIVE(GK_UNARY, rint) GK_NATIVE(GK_UNARY, round) GK_NATIVE(GK_UNARY, nearbyint)
GK_NATIVE(GK_BINARY, fmin) GK_NATIVE(GK_BINARY, fmax) GK_NATIVE(GK_BINARY, fmod) GK_NATIVE(GK_BINARY, copysign)

// The compiler expands these accurately for floats, but not for doubles.
#define GK_NATIVE_FLOAT(name) GK_UNARY(name, gk_hip::name, __builtin_##name##f)
GK_NATIVE_FLOAT(exp) GK_NATIVE_FLOAT(exp2) GK_NATIVE_FLOAT(exp10)
GK_NATIVE_FLOAT(log) GK_NATIVE_FLOAT(log2) GK_NATIVE_FLOAT(log10)

#define GK_SERIES(arity, name) arity(name, gk_hip::name, gk_hip::name)
GK_SERIES(GK_UNARY, expm1) GK_SERIES(GK_UNARY, log1p) GK_SERIES(GK_UNARY, cbrt)
GK_SERIES(GK_UNARY, sin) GK_SERIES(GK_UNARY, cos) GK_SERIES(GK_UNARY, tan)
GK_SERIES(GK_UNARY, asin) GK_SERIES(GK_UNARY, acos) GK_SERIES(GK_UNARY, atan)
GK_SERIES(GK_UNARY, sinh) GK_SERIES(GK_UNARY, cosh) GK_SERIES(GK_UNARY, tanh)
GK_SERIES(GK_UNARY, asinh) GK_SERIES(GK_UNARY, acosh) GK_SERIES(GK_UNARY, atanh)
GK_SERIES(GK_UNARY, sinpi) GK_SERIES(GK_UNARY, cospi)
GK_SERIES(GK_UNARY, erf) GK_SERIES(GK_UNARY, erfc) GK_SERIES(GK_UNARY, normcdf)
GK_SERIES(GK_BINARY, pow) GK_SERIES(GK_BINARY, hypot) GK_SERIES(GK_BINARY, atan2)
GK_UNARY(rsqrt, 1 / __builtin_sqrt, 1 / __builtin_sqrtf)

#define GK_OTHERS(Real, suffix, f)                                                                  \
  GK_DEVICE Real fma##suffix(Real a, Real b, Real c) { return __builtin_fma##f(a, b, c); }          \
  GK_DEVICE Real fdim##suffix(Real a, Real b) { return a <= b ? 0 : a - b; }                        \
  GK_DEVICE Real ldexp##suffix(Real x, int twos) { return __builtin_ldexp##f(x, twos); }            \
  GK_DEVICE Real scalbn##suffix(Real x, int twos) { return __builtin_ldexp##f(x, twos); }           \
  GK_DEVICE Real frexp##suffix(Real x, int* twos) { return __builtin_frexp##f(x, twos); }           \
  GK_DEVICE Real modf##suffix(Real x, Real* whole) {                                                \
    return *whole = trunc(x), copysign(__builtin_isinf(x) ? Real(0) : x - *whole, x);               \
  }                                                                                                 \
  GK_DEVICE long lrint##suffix(Real x) { return rint(x); }                                          \
  GK_DEVICE long lround##suffix(Real x) { return round(x); }                                        \
  GK_DEVICE long long llrint##suffix(Real x) { return rint(x); }                                    \
  GK_DEVICE long long llround##suffix(Real x) { return round(x); }                                  \
  GK_DEVICE void sincos##suffix(Real x, Real* sine, Real* cosine) { *sine = sin(x), *cosine = cos(x); } \
  GK_DEVICE void sincospi##suffix(Real x, Real* sine, Real* cosine) { *sine = sinpi(x), *cosine = cospi(x); }
GK_OTHERS(double, , ) GK_OTHERS(float, , f) GK_OTHERS(float, f, f)
GK_DEVICE double nan(const char*) { return __builtin_nan(""); }
GK_DEVICE float nanf(const char*) { return __builtin_nanf(""); }
GK_DEVICE float fdividef(float a, float b) { return a / b; }
GK_IN_STD(fma) GK_IN_STD(fmaf) GK_IN_STD(fdim) GK_IN_STD(ldexp) GK_IN_STD(scalbn) GK_IN_STD(frexp) GK_IN_STD(modf)
GK_IN_STD(lrint) GK_IN_STD(lround) GK_IN_STD(llrint) GK_IN_STD(llround) GK_IN_STD(nan) GK_IN_STD(nanf)

#define GK_CLASS(name)                                              \
  GK_DEVICE bool name(float x) { return __builtin_##name(x); }      \
  GK_DEVICE bool name(double x) { return __builtin_##name(x); }     \
  GK_IN_STD(name)
GK_CLASS(isnan) GK_CLASS(isinf) GK_CLASS(isfinite) GK_CLASS(isnormal) GK_CLASS(signbit)
GK_DEVICE int __isnanf(float x) { return isnan(x); }
GK_DEVICE int __isinff(float x) { return isinf(x); }

GK_DEVICE int abs(int x) { return __builtin_abs(x); }
GK_DEVICE long abs(long x) { return __builtin_labs(x); }
GK_DEVICE long long abs(long long x) { return __builtin_llabs(x); }
GK_DEVICE float abs(float x) { return fabs(x); }
GK_DEVICE double abs(double x) { return fabs(x); }
GK_DEVICE long labs(long x) { return abs(x); }
GK_DEVICE long long llabs(long long x) { return abs(x); }
GK_IN_STD(abs) GK_IN_STD(labs) GK_IN_STD(llabs)

// Mixed integers take the usual conversions. Floats ignore a NaN, as fmin and fmax do.
#define GK_EXTREME(name, wins)                                                                   \
  GK_NUMBERS GK_BOTH auto name(One a, Other b) {                                                 \
    const decltype(a + b) first = a, second = b;                                                 \
    return second wins first || first != first ? second : first;                                 \
  }                                                                                              \
  GK_BOTH int name(int a, int b) { return b wins a ? b : a; }                                    \
  GK_BOTH float name(float a, float b) { return __builtin_f##name##f(a, b); }                    \
  GK_BOTH double name(double a, double b) { return __builtin_f##name(a, b); }
GK_EXTREME(min, <) GK_EXTREME(max, >)
