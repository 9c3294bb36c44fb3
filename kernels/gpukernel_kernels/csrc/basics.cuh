// What a standard library would give us. NVRTC and hiprtc have none, and going without compiles faster.
#pragma once

#define GEMM_INLINE __device__ __forceinline__

#if defined(__CUDA_ARCH__) && !defined(GPUKERNEL_SOURCE_ENGINE)
#define GEMM_REAL_PTX
#endif

namespace gemm {

using Index = long long;

template <bool CONDITION, class Yes, class No> struct Selection { using Type = Yes; };
template <class Yes, class No> struct Selection<false, Yes, No> { using Type = No; };
template <bool CONDITION, class Yes, class No> using Select = typename Selection<CONDITION, Yes, No>::Type;

template <class T, class U> constexpr bool SAME = false;
template <class T> constexpr bool SAME<T, T> = true;

template <class T> __host__ __device__ constexpr T smaller(T a, T b) { return a < b ? a : b; }
template <class T> __host__ __device__ constexpr T larger(T a, T b) { return a < b ? b : a; }
template <class T> __host__ __device__ constexpr T cdiv(T a, T b) { return (a + b - 1) / b; }
__host__ __device__ constexpr int gcd(int a, int b) { return b == 0 ? a : gcd(b, a % b); }

// The largest divisor of `number` that does not exceed `limit`; at least 1.
__host__ __device__ constexpr int divisor_up_to(int number, int limit) {
  int divisor = larger(1, smaller(number, limit));
  while (number % divisor != 0) --divisor;
  return divisor;
}

// A few values that live in registers.
template <class T, int COUNT> struct Pack {
  T values[COUNT];
  GEMM_INLINE T& operator[](int i) { return values[i]; }
  GEMM_INLINE const T& operator[](int i) const { return values[i]; }
};

template <class To, class From> GEMM_INLINE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From), "a bit cast keeps the size");
  To to;
#ifdef GEMM_REAL_PTX
  memcpy(&to, &from, sizeof(To));
#else
  __builtin_memcpy(&to, &from, sizeof(To));
#endif
  return to;
}

// The widest access that one instruction makes, and the unit in which tiles are copied and swizzled.
constexpr int CHUNK = 16;

template <int BYTES> struct alignas(BYTES) Words { unsigned words[BYTES / 4]; };
template <> struct Words<2> { unsigned short half_word; };
template <> struct Words<1> { unsigned char byte; };

// One load or store of up to a chunk, at an address aligned to the size of T.
template <class T> GEMM_INLINE T load_whole(const void* from) {
  const Words<sizeof(T)> words = *static_cast<const Words<sizeof(T)>*>(from);
  return bit_cast<T>(words);
}

template <class T> GEMM_INLINE void store_whole(void* to, const T& value) {
  *static_cast<Words<sizeof(T)>*>(to) = bit_cast<Words<sizeof(T)>>(value);
}

GEMM_INLINE bool is_aligned(const void* pointer, unsigned bytes) {
  return reinterpret_cast<unsigned long long>(pointer) % bytes == 0;
}

}  // namespace gemm
