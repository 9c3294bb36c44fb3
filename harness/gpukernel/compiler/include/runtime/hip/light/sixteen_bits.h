// What __half and __hip_bfloat16 have in common, as macros over a type and its pair.
// It stands on the public names alone, so that it also works over hiprtc's built-in header.
#pragma once
#include "conversions.h"

#define GK_SMALL static __host__ __device__ __forceinline__
#ifdef GPUKERNEL_EMULATED
#define GK_SMALL_DEVICE GK_DEVICE
#else
#define GK_SMALL_DEVICE static __device__ __forceinline__
#endif
#define GK_MEMBER __host__ __device__ __forceinline__

namespace gk_hip {

template <bool Condition> struct Requirement {};
template <> struct Requirement<true> { using Type = int; };
template <class Value> using IfNumber = typename Requirement<__is_arithmetic(Value)>::Type;
template <class Value> using IfWhole = typename Requirement<__is_integral(Value)>::Type;

// A float that rounds to any narrower type as `value` would: inexact ones get an odd last bit.
GK_SMALL float rounded_to_odd(double value) {
  const float nearest = float(value);
  if (!(nearest < value || nearest > value)) return nearest;
  const bool too_large = __builtin_fabs(nearest) > __builtin_fabs(value);
  return __builtin_bit_cast(float, (__builtin_bit_cast(unsigned, nearest) - too_large) | 1);
}

// a * b + c, such that it rounds once. A double holds the product exactly, and the sum is rounded to odd.
template <class Wide> GK_SMALL auto fused(float a, float b, float c) {
#ifdef GPUKERNEL_EMULATED
  const double product = double(a) * b, sum = product + c, part = sum - product, error = (product - (sum - part)) + (c - part);
  const bool is_even = !(__builtin_bit_cast(long long, sum) & 1);
  return is_even && (error < 0 || error > 0) ? __builtin_nextafter(sum, error * __builtin_inf()) : sum;
#else
  return __builtin_elementwise_fma(Wide(a), Wide(b), Wide(c));
#endif
}

// From the nearest value's bits, those of the neighbour in a direction: -1, +1, or 0 for towards zero.
GK_SMALL unsigned short directed(unsigned short bits, float nearest, float exact, int direction) {
  if (direction == 0) direction = exact < 0 ? 1 : -1;
  if (!(direction > 0 ? nearest < exact : nearest > exact)) return bits;
  return (direction > 0) == (bits < 0x8000) ? bits + 1 : bits - 1;
}

// Replaces the two bytes at `address`, through the word that holds them.
template <class Small> GK_SMALL_DEVICE Small add_atomically(Small* address, Small value) {
#ifdef GPUKERNEL_EMULATED  // where touching the neighbour would look like a data race
  return gk_fetch_add(address, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
#endif
  unsigned* const word = (unsigned*)((char*)address - ((size_t)address & 2));
  const int shift = ((size_t)address & 2) * 8;
  for (unsigned seen = *word;;) {
    const Small old = __builtin_bit_cast(Small, (unsigned short)(seen >> shift));
    const unsigned sum = __builtin_bit_cast(unsigned short, __hadd(old, value));
    const unsigned found = atomicCAS(word, seen, (seen & ~(0xffffu << shift)) | sum << shift);
    if (found == seen) return old;
    seen = found;
  }
}

}  // namespace gk_hip

// `Wide` is the built-in type in which `One` does its arithmetic.
#define GK_SMALL_ARITHMETIC(One, Two, Wide, name, op)                                     \
  GK_SMALL One __h##name(One a, One b) { return One(Wide(float(a)) op Wide(float(b))); }  \
  GK_SMALL One __h##name##_sat(One a, One b) { return gk_saturated(__h##name(a, b)); }    \
  GK_SMALL Two __h##name##2(Two a, Two b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; }
#define GK_SMALL_COMPARISON(One, Two, name, holds)                                                \
  GK_SMALL bool __h##name(One a, One b) { const float x = a, y = b; return holds; }               \
  GK_SMALL Two __h##name##2(Two a, Two b) { return {One(int(__h##name(a.x, b.x))), One(int(__h##name(a.y, b.y)))}; } \
  GK_SMALL bool __hb##name##2(Two a, Two b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }
#define GK_SMALL_FUNCTION(One, Two, name, of_float)                     \
  GK_SMALL_DEVICE One h##name(One a) { return One(of_float(float(a))); } \
  GK_SMALL_DEVICE Two h2##name(Two a) { return {h##name(a.x), h##name(a.y)}; }
#define GK_SMALL_WHOLE(One, one, name, Whole)                                                       \
  GK_SMALL Whole __##one##2##name##_rn(One a) { return gk_hip::whole<Whole>(__builtin_rintf(a)); }  \
  GK_SMALL Whole __##one##2##name##_rz(One a) { return gk_hip::whole<Whole>(float(a)); }            \
  GK_SMALL Whole __##one##2##name##_rd(One a) { return gk_hip::whole<Whole>(__builtin_floorf(a)); } \
  GK_SMALL Whole __##one##2##name##_ru(One a) { return gk_hip::whole<Whole>(__builtin_ceilf(a)); }  \
  GK_SMALL One __##name##2##one##_rn(Whole a) { return One(a); }
#define GK_SMALL_DIRECTED(One, one, mode, direction)                                                   \
  GK_SMALL One __float2##one##_##mode(float a) {                                                       \
    return __ushort_as_##one(gk_hip::directed(__##one##_as_ushort(One(a)), One(a), a, direction));     \
  }

#if defined(GPUKERNEL_EMULATED) && !GPUKERNEL_AMD
#define GK_SMALL_BINARY(One, Two, name, suffix, result)             \
  GK_SMALL One __h##name##suffix(One a, One b) { return result; }   \
  GK_SMALL Two __h##name##2##suffix(Two a, Two b) { return {__h##name##suffix(a.x, b.x), __h##name##suffix(a.y, b.y)}; }
#define GK_SMALL_FUSED(One, Two, suffix, result)                                                              \
  GK_SMALL One __hfma##suffix(One a, One b, One c) { const float sum = __hfma(a, b, c); return One(result); } \
  GK_SMALL Two __hfma2##suffix(Two a, Two b, Two c) { return {__hfma##suffix(a.x, b.x, c.x), __hfma##suffix(a.y, b.y, c.y)}; }
#define GK_SMALL_EXTRAS(One, Two)                                                                                      \
  GK_SMALL_BINARY(One, Two, add, _rn, __hadd(a, b)) GK_SMALL_BINARY(One, Two, sub, _rn, __hsub(a, b))                  \
  GK_SMALL_BINARY(One, Two, mul, _rn, __hmul(a, b))                                                                    \
  GK_SMALL_BINARY(One, Two, max, _nan, One(__builtin_isunordered(float(a), float(b)) ? NAN : gk_hip::greater<float>(a, b))) \
  GK_SMALL_BINARY(One, Two, min, _nan, One(__builtin_isunordered(float(a), float(b)) ? NAN : gk_hip::lesser<float>(a, b)))  \
  GK_SMALL_FUSED(One, Two, _relu, sum <= 0 ? 0 : sum) GK_SMALL_FUSED(One, Two, _sat, __saturatef(sum))
#else
#define GK_SMALL_EXTRAS(One, Two)
#endif

// `one` is how function names spell the type, as in __float2half.
#define GK_SMALL_FUNCTIONS(One, Two, Wide, one)                                                         \
  GK_SMALL unsigned short __##one##_as_ushort(One a) { return __builtin_bit_cast(unsigned short, a); }  \
  GK_SMALL short __##one##_as_short(One a) { return __builtin_bit_cast(short, a); }                     \
  GK_SMALL One __ushort_as_##one(unsigned short bits) { return __builtin_bit_cast(One, bits); }         \
  GK_SMALL One __short_as_##one(short bits) { return __builtin_bit_cast(One, bits); }                   \
  GK_SMALL float __##one##2float(One a) { return a; }                                                   \
  GK_SMALL One __float2##one(float a) { return One(a); }                                                \
  GK_SMALL One __float2##one##_rn(float a) { return One(a); }                                           \
  GK_SMALL One __double2##one(double a) { return One(a); }                                              \
  GK_SMALL_DIRECTED(One, one, rz, 0) GK_SMALL_DIRECTED(One, one, rd, -1) GK_SMALL_DIRECTED(One, one, ru, 1) \
  GK_SMALL_WHOLE(One, one, short, short) GK_SMALL_WHOLE(One, one, ushort, unsigned short)               \
  GK_SMALL_WHOLE(One, one, int, int) GK_SMALL_WHOLE(One, one, uint, unsigned)                           \
  GK_SMALL_WHOLE(One, one, ll, long long) GK_SMALL_WHOLE(One, one, ull, unsigned long long)             \
                                                                                                        \
  GK_SMALL Two make_##one##2(One x, One y) { return {x, y}; }                                           \
  GK_SMALL Two __halves2##one##2(One x, One y) { return {x, y}; }                                       \
  GK_SMALL Two __##one##2##one##2(One a) { return {a, a}; }                                             \
  GK_SMALL Two __float2##one##2_rn(float a) { return {One(a), One(a)}; }                                \
  GK_SMALL Two __floats2##one##2_rn(float x, float y) { return {One(x), One(y)}; }                      \
  GK_SMALL Two __float22##one##2_rn(float2 a) { return {One(a.x), One(a.y)}; }                          \
  GK_SMALL float2 __##one##22float2(Two a) { return {float(a.x), float(a.y)}; }                         \
  GK_SMALL One __low2##one(Two a) { return a.x; }                                                       \
  GK_SMALL One __high2##one(Two a) { return a.y; }                                                      \
  GK_SMALL float __low2float(Two a) { return a.x; }                                                     \
  GK_SMALL float __high2float(Two a) { return a.y; }                                                    \
  GK_SMALL Two __low2##one##2(Two a) { return {a.x, a.x}; }                                             \
  GK_SMALL Two __high2##one##2(Two a) { return {a.y, a.y}; }                                            \
  GK_SMALL Two __lows2##one##2(Two a, Two b) { return {a.x, b.x}; }                                     \
  GK_SMALL Two __highs2##one##2(Two a, Two b) { return {a.y, b.y}; }                                    \
  GK_SMALL Two __lowhigh2highlow(Two a) { return {a.y, a.x}; }                                          \
                                                                                                        \
  GK_SMALL One gk_saturated(One a) { return One(gk_hip::lesser(gk_hip::greater<float>(a, 0), 1.f)); }           \
  GK_SMALL_ARITHMETIC(One, Two, Wide, add, +) GK_SMALL_ARITHMETIC(One, Two, Wide, sub, -)               \
  GK_SMALL_ARITHMETIC(One, Two, Wide, mul, *) GK_SMALL_ARITHMETIC(One, Two, Wide, div, /)               \
  GK_SMALL Two __h2div(Two a, Two b) { return __hdiv2(a, b); }                                          \
  GK_SMALL One __hfma(One a, One b, One c) { return One(gk_hip::fused<Wide>(a, b, c)); }                \
  GK_SMALL_EXTRAS(One, Two)                                                                             \
  GK_SMALL Two __hfma2(Two a, Two b, Two c) { return {__hfma(a.x, b.x, c.x), __hfma(a.y, b.y, c.y)}; }  \
  GK_SMALL One __hneg(One a) { return __ushort_as_##one(__##one##_as_ushort(a) ^ 0x8000); }             \
  GK_SMALL One __habs(One a) { return __ushort_as_##one(__##one##_as_ushort(a) & 0x7fff); }             \
  GK_SMALL One __hmax(One a, One b) { return One(gk_hip::greater<float>(a, b)); }                       \
  GK_SMALL One __hmin(One a, One b) { return One(gk_hip::lesser<float>(a, b)); }                        \
  GK_SMALL Two __hneg2(Two a) { return {__hneg(a.x), __hneg(a.y)}; }                                    \
  GK_SMALL Two __habs2(Two a) { return {__habs(a.x), __habs(a.y)}; }                                    \
  GK_SMALL Two __hmax2(Two a, Two b) { return {__hmax(a.x, b.x), __hmax(a.y, b.y)}; }                   \
  GK_SMALL Two __hmin2(Two a, Two b) { return {__hmin(a.x, b.x), __hmin(a.y, b.y)}; }                   \
  GK_SMALL bool __hisnan(One a) { return __builtin_isnan(float(a)); }                                   \
  GK_SMALL int __hisinf(One a) { return __builtin_isinf_sign(float(a)); }                               \
  GK_SMALL_COMPARISON(One, Two, eq, x == y) GK_SMALL_COMPARISON(One, Two, ne, x < y || x > y)           \
  GK_SMALL_COMPARISON(One, Two, lt, x < y) GK_SMALL_COMPARISON(One, Two, le, x <= y)                    \
  GK_SMALL_COMPARISON(One, Two, gt, x > y) GK_SMALL_COMPARISON(One, Two, ge, x >= y)                    \
  GK_SMALL_COMPARISON(One, Two, neu, x != y)                                                            \
                                                                                                        \
  GK_SMALL_FUNCTION(One, Two, exp, expf) GK_SMALL_FUNCTION(One, Two, exp2, exp2f)                       \
  GK_SMALL_FUNCTION(One, Two, exp10, exp10f) GK_SMALL_FUNCTION(One, Two, log, logf)                     \
  GK_SMALL_FUNCTION(One, Two, log2, log2f) GK_SMALL_FUNCTION(One, Two, log10, log10f)                   \
  GK_SMALL_FUNCTION(One, Two, sin, sinf) GK_SMALL_FUNCTION(One, Two, cos, cosf)                         \
  GK_SMALL_FUNCTION(One, Two, sqrt, sqrtf) GK_SMALL_FUNCTION(One, Two, rsqrt, rsqrtf)                   \
  GK_SMALL_FUNCTION(One, Two, rcp, 1 / float) GK_SMALL_FUNCTION(One, Two, rint, rintf)                  \
  GK_SMALL_FUNCTION(One, Two, floor, floorf) GK_SMALL_FUNCTION(One, Two, ceil, ceilf)                   \
  GK_SMALL_FUNCTION(One, Two, trunc, truncf)                                                            \
                                                                                                        \
  /* Templates, as many sources bring their own for the ROCm releases that lack these. */               \
  template <class = void> GK_SMALL_DEVICE One atomicAdd(One* address, One value) {                      \
    return gk_hip::add_atomically(address, value);                                                      \
  }                                                                                                     \
  template <class = void> GK_SMALL_DEVICE Two atomicAdd(Two* address, Two value) {                      \
    return {atomicAdd(&address->x, value.x), atomicAdd(&address->y, value.y)};                          \
  }                                                                                                     \
  GK_SMALL_DEVICE One unsafeAtomicAdd(One* address, One value) { return atomicAdd(address, value); }    \
  GK_SMALL_DEVICE Two unsafeAtomicAdd(Two* address, Two value) { return atomicAdd(address, value); }

#define GK_SMALL_OPERATOR(One, Two, op, name)                                      \
  GK_SMALL One operator op(One a, One b) { return __h##name(a, b); }               \
  GK_SMALL Two operator op(Two a, Two b) { return __h##name##2(a, b); }            \
  GK_SMALL One& operator op##=(One& a, One b) { return a = a op b; }               \
  GK_SMALL Two& operator op##=(Two& a, Two b) { return a = a op b; }
#define GK_SMALL_RELATION(One, Two, op, name)                          \
  GK_SMALL bool operator op(One a, One b) { return __h##name(a, b); }  \
  GK_SMALL bool operator op(Two a, Two b) { return __hb##name##2(a, b); }
#define GK_SMALL_OPERATORS(One, Two)                                                \
  GK_SMALL_OPERATOR(One, Two, +, add) GK_SMALL_OPERATOR(One, Two, -, sub)           \
  GK_SMALL_OPERATOR(One, Two, *, mul) GK_SMALL_OPERATOR(One, Two, /, div)           \
  GK_SMALL_RELATION(One, Two, ==, eq) GK_SMALL_RELATION(One, Two, !=, neu)          \
  GK_SMALL_RELATION(One, Two, <, lt) GK_SMALL_RELATION(One, Two, <=, le)            \
  GK_SMALL_RELATION(One, Two, >, gt) GK_SMALL_RELATION(One, Two, >=, ge)            \
  GK_SMALL One operator+(One a) { return a; }                                       \
  GK_SMALL One operator-(One a) { return __hneg(a); }                               \
  GK_SMALL Two operator-(Two a) { return __hneg2(a); }

#define GK_SMALL_PAIR(One, Two)                                     \
  struct Two##_raw { unsigned short x, y; };                        \
  struct alignas(4) Two {                                           \
    One x, y;                                                       \
    Two() = default;                                                \
    GK_MEMBER constexpr Two(One x, One y) : x(x), y(y) {}           \
    GK_MEMBER Two(Two##_raw raw) : x(One##_raw{raw.x}), y(One##_raw{raw.y}) {} \
    GK_MEMBER operator Two##_raw() const { return __builtin_bit_cast(Two##_raw, *this); } \
  };
