// The functions that the vendors add to <math.h>, and NVIDIA's own intrinsics.
#pragma once

#define GK_EXTRA(name, result)                                  \
    inline double name(double x) { return result; }             \
    inline float name(float x) { return name(double(x)); }      \
    inline float name##f(float x) { return name(double(x)); }
GK_EXTRA(normcdf, erfc(-x * M_SQRT1_2) / 2) GK_EXTRA(rcbrt, 1 / cbrt(x))
#if !defined(__GLIBC__) || !__GLIBC_PREREQ(2, 41)
GK_EXTRA(sinpi, sin(M_PI * x)) GK_EXTRA(cospi, cos(M_PI * x))
#endif
#if !defined(__GLIBC__) || !__GLIBC_PREREQ(2, 42)
GK_EXTRA(rsqrt, 1 / sqrt(x))
#endif
inline void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline float fdividef(float a, float b) { return a / b; }

// Mixed integers take the usual conversions. Floats ignore a NaN, as fmin and fmax do. The plain overloads
// are preferred to std::min and std::max where a source uses that namespace.
#define GK_EXTREME_OF(name, wins, Number) \
    inline constexpr Number name(Number a, Number b) { return b wins a || a != a ? b : a; }
#define GK_EXTREME(name, wins)                                                                                  \
    GK_EXTREME_OF(name, wins, int) GK_EXTREME_OF(name, wins, unsigned) GK_EXTREME_OF(name, wins, long)          \
    GK_EXTREME_OF(name, wins, unsigned long) GK_EXTREME_OF(name, wins, long long)                               \
    GK_EXTREME_OF(name, wins, unsigned long long) GK_EXTREME_OF(name, wins, float) GK_EXTREME_OF(name, wins, double) \
    template <class One, class Other,                                                                           \
              gk_hip::If<__is_arithmetic(One) && __is_arithmetic(Other) && !std::is_same<One, Other>::value, int> = 0> \
    constexpr auto name(One a, Other b) { return name(decltype(a + b)(a), decltype(a + b)(b)); }
GK_EXTREME(min, <) GK_EXTREME(max, >)
inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }

// Directed rounding, of a result that a double holds exactly or nearly so.
namespace gpukernel::emulator {
inline float rounded(double exact, double towards) {
    const float nearest = exact;
    return nearest != exact && (nearest < exact) == (nearest < towards) ? nextafterf(nearest, towards) : nearest;
}
}  // namespace gpukernel::emulator
#define GK_DIRECTED(mode, towards)                                                                              \
    inline float __double2float_##mode(double x) { return gpukernel::emulator::rounded(x, towards); }           \
    inline float __fadd_##mode(float a, float b) { return __double2float_##mode(double(a) + b); }               \
    inline float __fsub_##mode(float a, float b) { return __double2float_##mode(double(a) - b); }               \
    inline float __fmul_##mode(float a, float b) { return __double2float_##mode(double(a) * b); }               \
    inline float __fdiv_##mode(float a, float b) { return __double2float_##mode(double(a) / b); }               \
    inline float __fmaf_##mode(float a, float b, float c) { return __double2float_##mode(double(a) * b + c); }
GK_DIRECTED(rz, 0) GK_DIRECTED(ru, INFINITY) GK_DIRECTED(rd, -INFINITY)

#define GK_DOT(Word, Byte, Vector)                                                               \
    inline Word __dp4a(Word a, Word b, Word sum) {                                               \
        for (int shift = 0; shift < 32; shift += 8) sum += Byte(a >> shift) * Byte(b >> shift);  \
        return sum;                                                                              \
    }                                                                                            \
    inline Word __dp4a(Vector a, Vector b, Word sum) {                                           \
        return __dp4a(__builtin_bit_cast(Word, a), __builtin_bit_cast(Word, b), sum);            \
    }
GK_DOT(int, int8_t, char4) GK_DOT(unsigned, uint8_t, uchar4)

GK_INLINE float2 atomicAdd(float2* at, float2 by) { return {atomicAdd(&at->x, by.x), atomicAdd(&at->y, by.y)}; }
GK_INLINE float4 atomicAdd(float4* at, float4 by) {
    return {atomicAdd(&at->x, by.x), atomicAdd(&at->y, by.y), atomicAdd(&at->z, by.z), atomicAdd(&at->w, by.w)};
}

template <class Value> Value __ldlu(const Value* address) { return *address; }
template <class Value> Value __ldcv(const Value* address) { return gpukernel::emulator::note_idle_atomic(), *address; }
GK_STORE(__stwb)
