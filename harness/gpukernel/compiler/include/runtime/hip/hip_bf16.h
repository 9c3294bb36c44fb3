// __hip_bfloat16 and __hip_bfloat162.
#pragma once
#include <hip/hip_fp16.h>
#include "light/sixteen_bits.h"

struct __hip_bfloat16_raw { unsigned short x; };

struct __hip_bfloat16 {
  unsigned short __x;

  __hip_bfloat16() = default;
  GK_MEMBER constexpr __hip_bfloat16(float value) : __x(nearest(__builtin_bit_cast(unsigned, value))) {}
  GK_MEMBER __hip_bfloat16(double value) : __hip_bfloat16(gk_hip::rounded_to_odd(value)) {}
  template <class Whole, gk_hip::IfWhole<Whole> = 0>
  GK_MEMBER __hip_bfloat16(Whole value) : __hip_bfloat16(double(value)) {}
  GK_MEMBER explicit __hip_bfloat16(__half value) : __hip_bfloat16(float(value)) {}
  GK_MEMBER constexpr __hip_bfloat16(__hip_bfloat16_raw raw) : __x(raw.x) {}

  GK_MEMBER constexpr operator float() const { return __builtin_bit_cast(float, unsigned(__x) << 16); }
  GK_MEMBER constexpr operator __hip_bfloat16_raw() const { return {__x}; }

 private:
  GK_SMALL constexpr unsigned short nearest(unsigned bits) {
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    return (is_nan ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};
GK_SMALL_PAIR(__hip_bfloat16, __hip_bfloat162)

GK_SMALL_FUNCTIONS(__hip_bfloat16, __hip_bfloat162, float, bfloat16)
GK_SMALL_OPERATORS(__hip_bfloat16, __hip_bfloat162)
