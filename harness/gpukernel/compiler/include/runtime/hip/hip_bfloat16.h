// hip_bfloat16, the older of HIP's two bfloat16 types.
#pragma once
#ifndef __HIPCC_RTC__
#include "hip_runtime.h"

struct hip_bfloat16 {
  uint16_t data;

  enum truncate_t { truncate };
  hip_bfloat16() = default;
  __host__ __device__ explicit hip_bfloat16(float value) {
    const unsigned bits = __builtin_bit_cast(unsigned, value);
    data = (value != value ? bits | 0x400000 : bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  __host__ __device__ explicit hip_bfloat16(float value, truncate_t)
      : data(__builtin_bit_cast(unsigned, value) >> 16 | (value != value) << 6) {}
  __host__ __device__ hip_bfloat16& operator=(float value) { return *this = hip_bfloat16(value); }
  __host__ __device__ operator float() const { return __builtin_bit_cast(float, unsigned(data) << 16); }

  GK_BOTH hip_bfloat16 round_to_bfloat16(float value) { return hip_bfloat16(value); }
  GK_BOTH hip_bfloat16 round_to_bfloat16(float value, truncate_t) { return hip_bfloat16(value, truncate); }
};

// Comparisons go through the conversion to float.
#define GK_BFLOAT_OPERATOR(op)                                                                                  \
  GK_BOTH hip_bfloat16 operator op(hip_bfloat16 a, hip_bfloat16 b) { return hip_bfloat16(float(a) op float(b)); } \
  GK_BOTH hip_bfloat16& operator op##=(hip_bfloat16& a, hip_bfloat16 b) { return a = a op b; }
GK_BFLOAT_OPERATOR(+) GK_BFLOAT_OPERATOR(-) GK_BFLOAT_OPERATOR(*) GK_BFLOAT_OPERATOR(/)
GK_BOTH hip_bfloat16 operator-(hip_bfloat16 a) { return a.data ^= 0x8000, a; }

#endif
