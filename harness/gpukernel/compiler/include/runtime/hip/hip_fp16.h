// __half and __half2.
#pragma once
#ifndef __HIPCC_RTC__
#include "hip_runtime.h"
#include "light/sixteen_bits.h"

struct __half_raw {
  union {
    unsigned short x;
    _Float16 data;
  };
};

struct __half {
  _Float16 __x;

  __half() = default;
  GK_MEMBER constexpr __half(_Float16 value) : __x(value) {}
  GK_MEMBER constexpr __half(float value) : __x(value) {}
  GK_MEMBER constexpr __half(double value) : __x(value) {}
  template <class Whole, gk_hip::IfWhole<Whole> = 0> GK_MEMBER constexpr __half(Whole value) : __x(value) {}
  GK_MEMBER __half(__half_raw raw) : __x(raw.data) {}

  GK_MEMBER constexpr operator float() const { return __x; }
  GK_MEMBER operator __half_raw() const { return __builtin_bit_cast(__half_raw, __x); }
};
GK_SMALL_PAIR(__half, __half2)
using half = __half;
using half2 = __half2;

GK_SMALL_FUNCTIONS(__half, __half2, _Float16, half)
#ifndef __HIP_NO_HALF_OPERATORS__
GK_SMALL_OPERATORS(__half, __half2)
#endif

#endif
