// __half and __half2, converted in software: not every host compiler has _Float16, and its calls are slow.
#pragma once
#include <hip/hip_runtime.h>
#include <hip/light/sixteen_bits.h>

struct __half_raw { unsigned short x; };

struct __half {
    unsigned short __x;

    __half() = default;
    constexpr __half(float value) : __x(nearest(__builtin_bit_cast(unsigned, value))) {}
    __half(double value) : __half(gk_hip::rounded_to_odd(value)) {}
    template <class Whole, gk_hip::IfWhole<Whole> = 0> constexpr __half(Whole value) : __half(float(value)) {}
    constexpr __half(__half_raw raw) : __x(raw.x) {}
#ifdef __FLT16_MAX__
    __half(_Float16 value) : __x(__builtin_bit_cast(unsigned short, value)) {}
#endif

    constexpr operator float() const {
        const unsigned size = __x & 0x7fff, shifted = (__x & 0x8000u) << 16 | size << 13;
        if (size >= 0x7c00) return __builtin_bit_cast(float, shifted | 0x7f800000);
        if (size >= 0x400) return __builtin_bit_cast(float, shifted + (112 << 23));
        return __x & 0x8000 ? size * -0x1p-24f : size * 0x1p-24f;
    }
    constexpr operator __half_raw() const { return {__x}; }

  private:
    static constexpr unsigned short nearest(unsigned bits) {
        const unsigned size = bits & 0x7fffffff, sign = bits >> 16 & 0x8000;
        if (size >= 0x477ff000) return sign | (size > 0x7f800000 ? 0x7e00 : 0x7c00);
        if (size >= 0x38800000) return sign | (size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13;
        // The last bit of 0.5 is worth one subnormal, so adding it does the rounding.
        return sign | (__builtin_bit_cast(unsigned, __builtin_bit_cast(float, size) + 0.5f) - 0x3f000000);
    }
};
GK_SMALL_PAIR(__half, __half2)
using half = __half;
using half2 = __half2;

GK_SMALL_FUNCTIONS(__half, __half2, float, half)
#if !defined(__HIP_NO_HALF_OPERATORS__) && !defined(__CUDA_NO_HALF_OPERATORS__)
GK_SMALL_OPERATORS(__half, __half2)
#endif
