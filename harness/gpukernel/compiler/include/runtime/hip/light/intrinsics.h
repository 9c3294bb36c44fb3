// Integer intrinsics, casts, conversions with a rounding mode, and loads with a cache hint.
#pragma once
#include "conversions.h"

GK_DEVICE gk_hip::BitCount __popc(unsigned x) { return __builtin_popcount(x); }
GK_DEVICE gk_hip::BitCount __popcll(unsigned long long x) { return __builtin_popcountll(x); }
GK_DEVICE int __clz(int x) { return x ? __builtin_clz(x) : 32; }
GK_DEVICE int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
GK_DEVICE gk_hip::BitCount __ffs(int x) { return __builtin_ffs(x); }
GK_DEVICE gk_hip::BitCount __ffsll(long long x) { return __builtin_ffsll(x); }
GK_DEVICE unsigned __brev(unsigned x) { return __builtin_bitreverse32(x); }
GK_DEVICE unsigned long long __brevll(unsigned long long x) { return __builtin_bitreverse64(x); }

GK_DEVICE int __mul24(int a, int b) { return unsigned(int(unsigned(a) << 8) >> 8) * (int(unsigned(b) << 8) >> 8); }
GK_DEVICE unsigned __umul24(unsigned a, unsigned b) { return (a & 0xffffff) * (b & 0xffffff); }
GK_DEVICE int __mulhi(int a, int b) { return (long long)a * b >> 32; }
GK_DEVICE unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
GK_DEVICE long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
GK_DEVICE unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}
GK_DEVICE int __hadd(int a, int b) { return ((long long)a + b) >> 1; }
GK_DEVICE int __rhadd(int a, int b) { return ((long long)a + b + 1) >> 1; }
GK_DEVICE unsigned __sad(int a, int b, unsigned sum) { return sum + (a < b ? unsigned(b) - a : unsigned(a) - b); }
GK_DEVICE unsigned __usad(unsigned a, unsigned b, unsigned sum) { return sum + (a < b ? b - a : a - b); }

namespace gk_hip {
GK_DEVICE uint64_t joined(unsigned low, unsigned high) { return uint64_t(high) << 32 | low; }
}  // namespace gk_hip

GK_DEVICE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return gk_hip::joined(low, high) << (shift & 31) >> 32;
}
GK_DEVICE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return gk_hip::joined(low, high) >> (shift & 31);
}
GK_DEVICE unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= (gk_hip::joined(low, high) >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
  return result;
}

#define GK_CAST(name, To, From) GK_DEVICE To name(From x) { return __builtin_bit_cast(To, x); }
GK_CAST(__float_as_int, int, float) GK_CAST(__int_as_float, float, int)
GK_CAST(__float_as_uint, unsigned, float) GK_CAST(__uint_as_float, float, unsigned)
GK_CAST(__double_as_longlong, long long, double) GK_CAST(__longlong_as_double, double, long long)
GK_DEVICE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
GK_DEVICE int __double2loint(double x) { return __double_as_longlong(x); }
GK_DEVICE double __hiloint2double(int high, int low) { return __longlong_as_double(gk_hip::joined(low, high)); }

#define GK_CONVERSIONS(Real, f, name, Integer)                                                             \
  GK_DEVICE Integer __##Real##2##name##_rn(Real x) { return gk_hip::whole<Integer>(__builtin_rint##f(x)); }  \
  GK_DEVICE Integer __##Real##2##name##_rz(Real x) { return gk_hip::whole<Integer>(x); }                     \
  GK_DEVICE Integer __##Real##2##name##_rd(Real x) { return gk_hip::whole<Integer>(__builtin_floor##f(x)); } \
  GK_DEVICE Integer __##Real##2##name##_ru(Real x) { return gk_hip::whole<Integer>(__builtin_ceil##f(x)); }  \
  GK_DEVICE Real __##name##2##Real##_rn(Integer x) { return x; }
#define GK_ALL_CONVERSIONS(Real, f)                                           \
  GK_CONVERSIONS(Real, f, int, int) GK_CONVERSIONS(Real, f, uint, unsigned)   \
  GK_CONVERSIONS(Real, f, ll, long long) GK_CONVERSIONS(Real, f, ull, unsigned long long)
GK_ALL_CONVERSIONS(float, f) GK_ALL_CONVERSIONS(double, )
GK_DEVICE float __double2float_rn(double x) { return x; }

// These are rounded one by one, never fused with their neighbours.
#define GK_ROUNDED(name, Real, op) \
  GK_DEVICE Real name(Real a, Real b) { _Pragma("clang fp contract(off)") return a op b; }
GK_ROUNDED(__fadd_rn, float, +) GK_ROUNDED(__fsub_rn, float, -)
GK_ROUNDED(__fmul_rn, float, *) GK_ROUNDED(__fdiv_rn, float, /)
GK_ROUNDED(__dadd_rn, double, +) GK_ROUNDED(__dsub_rn, double, -)
GK_ROUNDED(__dmul_rn, double, *) GK_ROUNDED(__ddiv_rn, double, /)
GK_DEVICE float __fmaf_rn(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
GK_DEVICE double __fma_rn(double a, double b, double c) { return __builtin_fma(a, b, c); }
GK_DEVICE float __frcp_rn(float x) { return 1 / x; }
GK_DEVICE double __drcp_rn(double x) { return 1 / x; }
GK_DEVICE float __fsqrt_rn(float x) { return __builtin_sqrtf(x); }
GK_DEVICE double __dsqrt_rn(double x) { return __builtin_sqrt(x); }
GK_DEVICE float __frsqrt_rn(float x) { return __builtin_amdgcn_rsqf(x); }

// The fast forms are single instructions.
GK_DEVICE float __expf(float x) { return __builtin_amdgcn_exp2f(x * 1.44269504f); }
GK_DEVICE float __exp10f(float x) { return __builtin_amdgcn_exp2f(x * 3.32192809f); }
GK_DEVICE float __log2f(float x) { return __builtin_amdgcn_logf(x); }
GK_DEVICE float __logf(float x) { return __log2f(x) * 0.693147181f; }
GK_DEVICE float __log10f(float x) { return __log2f(x) * 0.301029996f; }
GK_DEVICE float __powf(float x, float y) { return __builtin_amdgcn_exp2f(y * __log2f(x)); }
GK_DEVICE float __sinf(float x) { return __builtin_sinf(x); }
GK_DEVICE float __cosf(float x) { return __builtin_cosf(x); }
GK_DEVICE float __tanf(float x) { return __sinf(x) / __cosf(x); }
GK_DEVICE void __sincosf(float x, float* sine, float* cosine) { *sine = __sinf(x), *cosine = __cosf(x); }
GK_DEVICE float __fdividef(float a, float b) { return gk_hip::IS_NVIDIA && __builtin_fabsf(b) > 0x1p126f ? a * (0 / b) : a / b; }
GK_DEVICE float __saturatef(float x) { return gk_hip::lesser(gk_hip::greater(x, 0.f), 1.f); }

#define GK_LOAD(name) template <class Value> GK_DEVICE Value name(const Value* address) { return *address; }
#define GK_STORE(name) \
  template <class Value> GK_DEVICE void name(Value* address, gk_hip::Same<Value> value) { *address = value; }
GK_LOAD(__ldg) GK_LOAD(__ldca) GK_LOAD(__ldcg) GK_LOAD(__ldcs) GK_STORE(__stcg) GK_STORE(__stcs) GK_STORE(__stwt)
