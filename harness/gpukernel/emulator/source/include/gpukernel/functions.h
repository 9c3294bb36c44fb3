// The functions that the vendors add to <math.h>, and NVIDIA's own intrinsics.
#pragma once

#define GK_EXTRA(name, result)                                  \
    inline double name(double x) { return result; }             \
    inline float name(float x) { return name(double(x)); }      \
    inline float name##f(float x) { return name(double(x)); }
GK_EXTRA(normcdf, erfc(-x * M_SQRT1_2) / 2) GK_EXTRA(rcbrt, 1 / cbrt(x))
#if !defined(__GLIBC__) || !__GLIBC_PREREQ(2, 41)
// Whole turns are taken off exactly, so zeros are exact at any size.
GK_EXTRA(sinpi, x == rint(x) ? x * 0 : sin(M_PI * remainder(x, 2))) GK_EXTRA(cospi, sinpi(0.5 - fabs(remainder(x, 2))))
#endif
#if !defined(__GLIBC__) || !__GLIBC_PREREQ(2, 42)
GK_EXTRA(rsqrt, 1 / sqrt(x))
#endif
inline void sincos(float x, float* sine, float* cosine) { sincosf(x, sine, cosine); }
inline float fdividef(float a, float b) { return a / b; }

// Mixed integers take the usual conversions. Floats ignore a NaN, as fmin and fmax do. The plain overloads
// are preferred to std::min and std::max where a source uses that namespace.
#define GK_EXTREME_OF(name, wins, Number) inline constexpr Number name(Number a, Number b) { return b wins a ? b : a; }
#define GK_EXTREME(name, wins, of_reals)                                                                                  \
    GK_EXTREME_OF(name, wins, int) GK_EXTREME_OF(name, wins, unsigned) GK_EXTREME_OF(name, wins, long)          \
    GK_EXTREME_OF(name, wins, unsigned long) GK_EXTREME_OF(name, wins, long long)                               \
    GK_EXTREME_OF(name, wins, unsigned long long) \
    inline constexpr float name(float a, float b) { return gk_hip::of_reals(a, b); }                            \
    inline constexpr double name(double a, double b) { return gk_hip::of_reals(a, b); }                         \
    template <class One, class Other,                                                                           \
              gk_hip::If<__is_arithmetic(One) && __is_arithmetic(Other) && !std::is_same<One, Other>::value, int> = 0> \
    constexpr auto name(One a, Other b) { return name(decltype(a + b)(a), decltype(a + b)(b)); }
GK_EXTREME(min, <, lesser) GK_EXTREME(max, >, greater)
// These take the place of the C library's, which leave the sign of a zero open.
#define GK_OWN_EXTREME(name, Real, which) \
    extern "C" inline __attribute__((gnu_inline, always_inline)) Real name(Real a, Real b) noexcept { return gk_hip::which(a, b); }
GK_OWN_EXTREME(fminf, float, lesser) GK_OWN_EXTREME(fmaxf, float, greater)
GK_OWN_EXTREME(fmin, double, lesser) GK_OWN_EXTREME(fmax, double, greater)
// These saturate, where the host's give the least number.
#define GK_OWN_WHOLE(name, Whole, Real, whole)                                                 \
    extern "C" inline __attribute__((gnu_inline, always_inline)) Whole name(Real x) noexcept { \
        return fabs(x) < 0x1p63 ? int64_t(whole(x)) : x > 0 ? INT64_MAX : INT64_MIN;           \
    }
#define GK_OWN_WHOLES(whole)                                                                        \
    GK_OWN_WHOLE(l##whole, long, double, whole) GK_OWN_WHOLE(ll##whole, long long, double, whole)   \
    GK_OWN_WHOLE(l##whole##f, long, float, whole) GK_OWN_WHOLE(ll##whole##f, long long, float, whole)
GK_OWN_WHOLES(rint) GK_OWN_WHOLES(round)
inline unsigned umin(unsigned a, unsigned b) { return min(a, b); }
inline unsigned umax(unsigned a, unsigned b) { return max(a, b); }

// Directed rounding is the host's own. The empty assembly keeps the work between the two changes of mode.
namespace gpukernel::emulator {
template <class Work, class... Values> inline auto rounded(int mode, Work work, Values... values) {
    fesetround(mode);
    ([&] { asm volatile("" : "+m"(values)); }(), ...);
    auto result = work(values...);
    asm volatile("" : "+m"(result));
    fesetround(FE_TONEAREST);
    return result;
}
}  // namespace gpukernel::emulator
#define GK_DIRECTED_AS(name, mode, To, From, result)                                                        \
    template <class = void> To name(From a, From b = 0, From c = 0) {                                       \
        return gpukernel::emulator::rounded(mode, [](From a, From b, From c) { return To(result); }, a, b, c); \
    }
#define GK_DIRECTED_IN(Real, f, suffix, mode)                                                                            \
    GK_DIRECTED_AS(__##f##add##suffix, mode, Real, Real, a + b) GK_DIRECTED_AS(__##f##sub##suffix, mode, Real, Real, a - b) \
    GK_DIRECTED_AS(__##f##mul##suffix, mode, Real, Real, a * b) GK_DIRECTED_AS(__##f##div##suffix, mode, Real, Real, a / b) \
    GK_DIRECTED_AS(__##f##rcp##suffix, mode, Real, Real, 1 / a) GK_DIRECTED_AS(__##f##sqrt##suffix, mode, Real, Real, sqrt(a)) \
    GK_DIRECTED_AS(__ll2##Real##suffix, mode, Real, long long, a) GK_DIRECTED_AS(__ull2##Real##suffix, mode, Real, unsigned long long, a)
#define GK_DIRECTED(suffix, mode)                                                                                     \
    GK_DIRECTED_IN(float, f, suffix, mode) GK_DIRECTED_IN(double, d, suffix, mode)                                    \
    GK_DIRECTED_AS(__fmaf##suffix, mode, float, float, fmaf(a, b, c)) GK_DIRECTED_AS(__fma##suffix, mode, double, double, fma(a, b, c)) \
    GK_DIRECTED_AS(__int2float##suffix, mode, float, int, a) GK_DIRECTED_AS(__uint2float##suffix, mode, float, unsigned, a) \
    GK_DIRECTED_AS(__double2float##suffix, mode, float, double, a)
GK_DIRECTED(_rz, FE_TOWARDZERO) GK_DIRECTED(_ru, FE_UPWARD) GK_DIRECTED(_rd, FE_DOWNWARD)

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
