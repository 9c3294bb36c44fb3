// The four 8-bit floats, alone and in twos and fours. Every target gets all of them, converted in software.
#pragma once
#include "hip_bf16.h"

enum __hip_fp8_interpretation_t { __HIP_E4M3, __HIP_E5M2, __HIP_E4M3_FNUZ, __HIP_E5M2_FNUZ };
enum __hip_saturation_t { __HIP_NOSAT, __HIP_SATFINITE };
typedef unsigned char __hip_fp8_storage_t;
typedef unsigned short __hip_fp8x2_storage_t;
typedef unsigned __hip_fp8x4_storage_t;

namespace gk_hip {

struct Float8 {
  int mantissa_bits, bias;
  unsigned largest, overflow, nan;  // as bits without the sign

  GK_MEMBER constexpr Float8(__hip_fp8_interpretation_t kind)
      : mantissa_bits(kind % 2 ? 2 : 3),
        bias((kind % 2 ? 15 : 7) + (kind >= __HIP_E4M3_FNUZ)),
        largest(kind == __HIP_E4M3 ? 0x7e : kind == __HIP_E5M2 ? 0x7b : 0x7f),
        overflow(largest + 1),
        nan(kind >= __HIP_E4M3_FNUZ ? 0x80 : 0x7f) {}

  GK_MEMBER float decode(unsigned bits) const {
    const unsigned size = bits == nan ? nan : bits & 0x7f;
    const int exponent = size >> mantissa_bits, steps = size - ((exponent ? exponent - 1 : 0) << mantissa_bits);
    float value = steps * __builtin_bit_cast(float, ((exponent ? exponent : 1) - bias - mantissa_bits + 127) << 23);
    if (size > largest) value = size == overflow && overflow != nan ? __builtin_inff() : __builtin_nanf("");
    return bits & 0x80 ? -value : value;
  }

  // To nearest, ties to even. CUDA saturates an infinity too; ROCm leaves it to become what the type has for one.
  GK_MEMBER unsigned encode(float value, __hip_saturation_t saturation) const {
    const unsigned bits = __builtin_bit_cast(unsigned, value), sign = bits >> 31 << 7;
    if (value != value) return IS_NVIDIA ? nan : sign | nan;
    if (__builtin_isinf(value)) return sign | (IS_NVIDIA && saturation == __HIP_SATFINITE ? largest : overflow);
    const int own = int(bits >> 23 & 0xff) - 127, exponent = own < 1 - bias ? 1 - bias : own;
    const float steps = __builtin_rintf(__builtin_ldexpf(__builtin_fabsf(value), mantissa_bits - exponent));
    unsigned size = ((exponent + bias - 1) << mantissa_bits) + unsigned(steps);
    if (size > largest) size = saturation == __HIP_SATFINITE ? largest : overflow;
    return size == 0 && nan == 0x80 ? 0 : sign | size;
  }
};

}  // namespace gk_hip

#define GK_TO_FP8(name, From, as_float)                                                                       \
  GK_SMALL __hip_fp8_storage_t __hip_cvt_##name##_to_fp8(From value, __hip_saturation_t saturation,           \
                                                         __hip_fp8_interpretation_t kind) {                   \
    return gk_hip::Float8(kind).encode(as_float(value), saturation);                                          \
  }
GK_TO_FP8(float, float, float) GK_TO_FP8(double, double, gk_hip::rounded_to_odd)
GK_TO_FP8(halfraw, __half_raw, __half) GK_TO_FP8(bfloat16raw, __hip_bfloat16_raw, __hip_bfloat16)

GK_SMALL __hip_fp8x2_storage_t __hip_cvt_float2_to_fp8x2(float2 value, __hip_saturation_t saturation,
                                                         __hip_fp8_interpretation_t kind) {
  return __hip_cvt_float_to_fp8(value.x, saturation, kind) | __hip_cvt_float_to_fp8(value.y, saturation, kind) << 8;
}
GK_SMALL __half_raw __hip_cvt_fp8_to_halfraw(__hip_fp8_storage_t bits, __hip_fp8_interpretation_t kind) {
  return __half(gk_hip::Float8(kind).decode(bits));
}
GK_SMALL __half2_raw __hip_cvt_fp8x2_to_halfraw2(__hip_fp8x2_storage_t bits, __hip_fp8_interpretation_t kind) {
  return __half2(__hip_cvt_fp8_to_halfraw(bits, kind), __hip_cvt_fp8_to_halfraw(bits >> 8, kind));
}

#define GK_FP8(name, kind)                                                                                    \
  struct __hip_fp8_##name {                                                                                   \
    __hip_fp8_storage_t __x;                                                                                  \
    static constexpr __hip_saturation_t __default_saturation = __HIP_SATFINITE;                               \
    static constexpr __hip_fp8_interpretation_t __default_interpret = kind;                                   \
    __hip_fp8_##name() = default;                                                                             \
    template <class Number, gk_hip::IfNumber<Number> = 0>                                                     \
    GK_MEMBER __hip_fp8_##name(Number value) : __x(__hip_cvt_double_to_fp8(value, __HIP_SATFINITE, kind)) {}  \
    GK_MEMBER __hip_fp8_##name(float value) : __x(__hip_cvt_float_to_fp8(value, __HIP_SATFINITE, kind)) {}    \
    GK_MEMBER explicit __hip_fp8_##name(__half value) : __hip_fp8_##name(float(value)) {}                     \
    GK_MEMBER explicit __hip_fp8_##name(__hip_bfloat16 value) : __hip_fp8_##name(float(value)) {}             \
    GK_MEMBER operator float() const { return gk_hip::Float8(kind).decode(__x); }                             \
  };                                                                                                          \
  struct __hip_fp8x2_##name {                                                                                 \
    __hip_fp8x2_storage_t __x;                                                                                \
    __hip_fp8x2_##name() = default;                                                                           \
    GK_MEMBER __hip_fp8x2_##name(float2 pair) : __x(__hip_cvt_float2_to_fp8x2(pair, __HIP_SATFINITE, kind)) {} \
    GK_MEMBER __hip_fp8x2_##name(__half2 pair) : __hip_fp8x2_##name(__half22float2(pair)) {}                  \
    GK_MEMBER __hip_fp8x2_##name(__hip_bfloat162 pair) : __hip_fp8x2_##name(__bfloat1622float2(pair)) {}      \
    GK_MEMBER operator __half2() const { return __hip_cvt_fp8x2_to_halfraw2(__x, kind); }                     \
    GK_MEMBER operator float2() const { return __half22float2(__hip_cvt_fp8x2_to_halfraw2(__x, kind)); }      \
  };                                                                                                          \
  struct __hip_fp8x4_##name {                                                                                 \
    __hip_fp8x4_storage_t __x;                                                                                \
    __hip_fp8x4_##name() = default;                                                                           \
    GK_MEMBER __hip_fp8x4_##name(float4 four)                                                                 \
        : __x(__hip_fp8x2_##name(make_float2(four.x, four.y)).__x |                                           \
              unsigned(__hip_fp8x2_##name(make_float2(four.z, four.w)).__x) << 16) {}                         \
    GK_MEMBER operator float4() const {                                                                       \
      const gk_hip::Float8 format(kind);                                                                      \
      return make_float4(format.decode(__x & 0xff), format.decode(__x >> 8 & 0xff),                           \
                         format.decode(__x >> 16 & 0xff), format.decode(__x >> 24));                          \
    }                                                                                                         \
  };
GK_FP8(e4m3, __HIP_E4M3) GK_FP8(e5m2, __HIP_E5M2)
GK_FP8(e4m3_fnuz, __HIP_E4M3_FNUZ) GK_FP8(e5m2_fnuz, __HIP_E5M2_FNUZ)
