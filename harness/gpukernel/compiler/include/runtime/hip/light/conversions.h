// Where a GPU's arithmetic differs from the host's. On a real GPU these are its own instructions.
#pragma once

namespace gk_hip {

#if defined(GPUKERNEL_EMULATED) && !GPUKERNEL_AMD
constexpr bool IS_NVIDIA = true;
#else
constexpr bool IS_NVIDIA = false;
#endif

// A conversion clamps. NaN becomes 0, or on NVIDIA's GPUs the top bit alone if either side has 64 bits.
template <class Whole, class Real> static __host__ __device__ __forceinline__ Whole whole(Real x) {
#ifdef GPUKERNEL_EMULATED
  constexpr Whole top = Whole(1ull << (8 * sizeof(Whole) - 1)), least = top < 0 ? top : 0, most = Whole(~least);
  if (x != x) return IS_NVIDIA && (sizeof(Whole) == 8 || sizeof(Real) == 8) ? top : 0;
  if (x <= Real(least) || x >= Real(most)) return x < 1 ? least : most;
#endif
  return Whole(x);
}

// -0 is less than +0, and a NaN is passed over.
#ifdef GPUKERNEL_EMULATED
template <class Real> constexpr Real greater(Real a, Real b) { return b > a || a != a || (a == b && __builtin_signbit(a)) ? b : a; }
template <class Real> constexpr Real lesser(Real a, Real b) { return b < a || a != a || (a == b && __builtin_signbit(b)) ? b : a; }
#else
template <class = float> static __host__ __device__ __forceinline__ float greater(float a, float b) { return __builtin_fmaxf(a, b); }
template <class = float> static __host__ __device__ __forceinline__ float lesser(float a, float b) { return __builtin_fminf(a, b); }
#endif

}  // namespace gk_hip
