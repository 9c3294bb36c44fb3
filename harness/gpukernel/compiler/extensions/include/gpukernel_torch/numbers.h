// torch's small floats, which compute in fp32.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>
#include <stdint.h>

#define C10_HOST_DEVICE __host__ __device__
#define C10_DEVICE __device__
#define C10_HOST __host__

namespace gk_torch {
template <class T> struct IsNumber {};
#define GK_NUMBER(T, Wide) template <> struct IsNumber<T> { typedef Wide wide; };
GK_NUMBER(float, float) GK_NUMBER(double, double) GK_NUMBER(int, float) GK_NUMBER(long, float) GK_NUMBER(unsigned, float)
GK_NUMBER(long long, float) GK_NUMBER(unsigned long, float)
#undef GK_NUMBER
template <class Number, class Small> struct Promoted { typedef Small type; };
template <class Small> struct Promoted<float, Small> { typedef float type; };
template <class Small> struct Promoted<double, Small> { typedef double type; };
}  // namespace gk_torch

// With an integer the result keeps the small type, and with a float or a double it takes that one.
#define GK_TORCH_OPERATOR(Small, op)                                                                                    \
  friend C10_HOST_DEVICE Small operator op(Small a, Small b) { return float(a) op float(b); }                           \
  friend C10_HOST_DEVICE Small& operator op##=(Small& a, Small b) { return a = a op b; }                                \
  template <class N, class W = typename gk_torch::IsNumber<N>::wide, class R = typename gk_torch::Promoted<N, Small>::type> \
  friend C10_HOST_DEVICE R operator op(Small a, N b) { return W(float(a)) op W(R(b)); }                                 \
  template <class N, class W = typename gk_torch::IsNumber<N>::wide, class R = typename gk_torch::Promoted<N, Small>::type> \
  friend C10_HOST_DEVICE R operator op(N a, Small b) { return W(R(a)) op W(float(b)); }

#define GK_TORCH_FLOAT(Small, Cuda, Bits, ...)                                       \
  struct alignas(sizeof(Bits)) Small {                                               \
    Bits x;                                                                          \
    struct from_bits_t {};                                                           \
    static constexpr C10_HOST_DEVICE from_bits_t from_bits() { return {}; }          \
    Small() = default;                                                               \
    constexpr C10_HOST_DEVICE Small(Bits bits, from_bits_t) : x(bits) {}             \
    C10_HOST_DEVICE Small(float value) : Small(Cuda(value)) {}                       \
    C10_HOST_DEVICE Small(const Cuda& value) { memcpy(&x, &value, sizeof x); }       \
    C10_HOST_DEVICE Cuda as_cuda() const {                                           \
      Cuda value;                                                                    \
      return memcpy((void*)&value, &x, sizeof x), value;                             \
    }                                                                                \
    C10_HOST_DEVICE operator float() const { return float(as_cuda()); }              \
    __VA_ARGS__ C10_HOST_DEVICE operator Cuda() const { return as_cuda(); }          \
    friend C10_HOST_DEVICE Small operator-(Small a) { return -float(a); }            \
    GK_TORCH_OPERATOR(Small, +) GK_TORCH_OPERATOR(Small, -) GK_TORCH_OPERATOR(Small, *) GK_TORCH_OPERATOR(Small, /) \
  };

namespace c10 {
GK_TORCH_FLOAT(Half, __half, uint16_t, )
GK_TORCH_FLOAT(BFloat16, __nv_bfloat16, uint16_t, explicit)
GK_TORCH_FLOAT(Float8_e4m3fn, __nv_fp8_e4m3, uint8_t, explicit)
GK_TORCH_FLOAT(Float8_e5m2, __nv_fp8_e5m2, uint8_t, explicit)
struct Float8_e4m3fnuz { uint8_t x; };
struct Float8_e5m2fnuz { uint8_t x; };
}  // namespace c10
#undef GK_TORCH_FLOAT
#undef GK_TORCH_OPERATOR

namespace at { using namespace c10; }
namespace torch {
using namespace at;
namespace headeronly { using namespace c10; }
}

#ifndef __CUDACC_RTC__
#include <limits>
#define GK_LIMITS(Small, sign, largest, smallest, step, infinite, not_a_number)                                 \
  template <> struct numeric_limits<c10::Small> {                                                               \
    static constexpr bool is_specialized = true, is_signed = true, is_integer = false, has_infinity = infinite != 0; \
    static constexpr c10::Small max() { return {largest, c10::Small::from_bits()}; }                            \
    static constexpr c10::Small lowest() { return {sign | largest, c10::Small::from_bits()}; }                  \
    static constexpr c10::Small min() { return {smallest, c10::Small::from_bits()}; }                           \
    static constexpr c10::Small epsilon() { return {step, c10::Small::from_bits()}; }                           \
    static constexpr c10::Small infinity() { return {infinite, c10::Small::from_bits()}; }                      \
    static constexpr c10::Small quiet_NaN() { return {not_a_number, c10::Small::from_bits()}; }                 \
  };
namespace std {
GK_LIMITS(Half, 0x8000, 0x7BFF, 0x0400, 0x1400, 0x7C00, 0x7E00)
GK_LIMITS(BFloat16, 0x8000, 0x7F7F, 0x0080, 0x3C00, 0x7F80, 0x7FC0)
GK_LIMITS(Float8_e4m3fn, 0x80, 0x7E, 0x08, 0x20, 0, 0x7F)
GK_LIMITS(Float8_e5m2, 0x80, 0x7B, 0x04, 0x34, 0x7C, 0x7F)
}  // namespace std
#undef GK_LIMITS
#endif
