// The element types, under the names that Python gives them, and conversions between them.
//
// The vendors' headers each lack some of these types, and take longer to compile than our kernels do.
#pragma once

#include "basics.cuh"

namespace gemm {

// IEEE has infinities; FN has none, and one NaN of each sign; FNUZ has its only NaN where -0 would be.
enum class Specials { IEEE, FN, FNUZ };

template <int EXPONENT_BITS, int MANTISSA_BITS, int BIAS, Specials SPECIALS> struct Minifloat {
  static constexpr unsigned SIGN = 1u << (EXPONENT_BITS + MANTISSA_BITS);
  static constexpr unsigned TOP_EXPONENT = SIGN - (1u << MANTISSA_BITS);
  static constexpr unsigned NOT_A_NUMBER = SPECIALS == Specials::FNUZ ? SIGN : SIGN - 1;
  static constexpr unsigned INFINITE = SPECIALS == Specials::IEEE ? TOP_EXPONENT : NOT_A_NUMBER;
  static constexpr unsigned OVERFLOWED = SIGN > 128 ? INFINITE : INFINITE - 1;  // 8-bit floats saturate
  static constexpr int DROPPED_BITS = 23 - MANTISSA_BITS;
  static constexpr unsigned FLOAT_INFINITY = 0x7f800000;

  using Bits = Select<(SIGN > 128), unsigned short, unsigned char>;
  Bits bits;

  GEMM_INLINE float decode() const {
    const unsigned magnitude = bits & (SIGN - 1);
    const unsigned shifted = (bits & SIGN ? 0x80000000 : 0) | magnitude << DROPPED_BITS;
    if (EXPONENT_BITS == 8) return bit_cast<float>(shifted);
    const bool special = SPECIALS == Specials::FNUZ ? bits == SIGN : magnitude >= INFINITE;
    if (special) return bit_cast<float>(shifted | FLOAT_INFINITY | (SPECIALS == Specials::FNUZ));
    return bit_cast<float>(shifted) * bit_cast<float>((254u - BIAS) << 23);
  }

  // Rounds to nearest, ties to even.
  static GEMM_INLINE Minifloat encode(float value) {
    const unsigned magnitude = bit_cast<unsigned>(value) & 0x7fffffff;
    unsigned rounded;
    if (magnitude >= FLOAT_INFINITY) {
      rounded = magnitude == FLOAT_INFINITY ? INFINITE : NOT_A_NUMBER;
    } else if (magnitude < (128u - BIAS) << 23) {
      // The last bit of this power of two is worth one subnormal, so adding it does the rounding.
      const unsigned power = (128u - BIAS + DROPPED_BITS) << 23;
      rounded = bit_cast<unsigned>(bit_cast<float>(magnitude) + bit_cast<float>(power)) - power;
    } else {
      const unsigned tie = (1u << (DROPPED_BITS - 1)) - 1 + (magnitude >> DROPPED_BITS & 1);
      rounded = smaller((magnitude - ((127u - BIAS) << 23) + tie) >> DROPPED_BITS, OVERFLOWED);
    }
    const bool negative = bit_cast<int>(value) < 0 && (SPECIALS != Specials::FNUZ || rounded != 0);
    return {Bits(negative ? rounded | SIGN : rounded)};
  }
};

using fp64 = double;
using fp32 = float;
using fp16 = Minifloat<5, 10, 15, Specials::IEEE>;
using bf16 = Minifloat<8, 7, 127, Specials::IEEE>;
using fp8 = Minifloat<4, 3, 7, Specials::FN>;
using bf8 = Minifloat<5, 2, 15, Specials::IEEE>;
using fp8_fnuz = Minifloat<4, 3, 8, Specials::FNUZ>;
using bf8_fnuz = Minifloat<5, 2, 16, Specials::FNUZ>;
using int8 = signed char;
using int32 = int;

#if defined(GEMM_REAL_PTX) && __CUDA_ARCH__ >= 800
template <> GEMM_INLINE float fp16::decode() const {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}
template <> GEMM_INLINE fp16 fp16::encode(float value) {
  fp16 result;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
}
template <> GEMM_INLINE bf16 bf16::encode(float value) {
  bf16 result;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
  return result;
}
#elif defined(__AMDGCN__) && !defined(GPUKERNEL_SOURCE_ENGINE)
template <> GEMM_INLINE float fp16::decode() const { return bit_cast<_Float16>(bits); }
template <> GEMM_INLINE fp16 fp16::encode(float value) { return bit_cast<fp16>(_Float16(value)); }
#endif

template <class T> constexpr bool INTEGER = SAME<T, int8> || SAME<T, int32>;
template <class T> constexpr bool MINIFLOAT = !INTEGER<T> && sizeof(T) <= 2;

// The type in which products of T are summed.
template <class T> using AccumulatorOf = Select<INTEGER<T>, int, Select<SAME<T, fp64>, double, float>>;

// The same value as a type that has arithmetic.
template <class T> GEMM_INLINE AccumulatorOf<T> widen(T value) {
  if constexpr (MINIFLOAT<T>) return value.decode();
  else return value;
}

// Rounds towards zero and sets the last bit if anything was lost, so that rounding again does no harm.
GEMM_INLINE float round_to_odd(double value) {
  const float nearest = float(value);
  if (!(nearest < value || nearest > value)) return nearest;
  const bool grew = value < 0 ? nearest < value : nearest > value;
  return bit_cast<float>((bit_cast<unsigned>(nearest) - grew) | 1);
}
GEMM_INLINE float round_to_odd(float value) { return value; }

// The T nearest to `value`. Integers and 8-bit floats saturate.
template <class T, class Real> GEMM_INLINE T narrow(Real value) {
  if constexpr (MINIFLOAT<T>) {
    return T::encode(round_to_odd(value));
  } else if constexpr (INTEGER<T>) {
    constexpr double LARGEST = SAME<T, int8> ? 127 : 2147483647;
    return T(smaller(larger(-LARGEST - 1, rint(double(value))), LARGEST));
  } else {
    return T(value);
  }
}

// Integer sums wrap, as they do in the matrix instructions.
GEMM_INLINE int multiply_add(int a, int b, int sum) { return int(unsigned(a) * b + sum); }
GEMM_INLINE float multiply_add(float a, float b, float sum) { return a * b + sum; }
GEMM_INLINE double multiply_add(double a, double b, double sum) { return a * b + sum; }

}  // namespace gemm
