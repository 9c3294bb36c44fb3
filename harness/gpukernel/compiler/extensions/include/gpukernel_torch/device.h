// What kernels use of torch.
#pragma once

#include <assert.h>

#define C10_WARP_SIZE 32
#define C10_LAUNCH_BOUNDS_1(threads) __launch_bounds__(threads)
#define C10_LAUNCH_BOUNDS_2(threads, blocks) __launch_bounds__(threads, blocks)
#define C10_RESTRICT __restrict__
#define C10_ALWAYS_INLINE __forceinline__
#define C10_UNUSED [[maybe_unused]]
#define C10_LIKELY(condition) (condition)
#define C10_UNLIKELY(condition) (condition)
#define CUDA_KERNEL_ASSERT(condition) assert(condition)
#define CUDA_KERNEL_LOOP_TYPE(i, n, index_type) \
  for (index_type i = index_type(blockIdx.x) * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)
#define TORCH_VERSION_MAJOR 2
#define TORCH_VERSION_MINOR 8

namespace gk_torch {
template <class T> struct Computed { typedef T type; };
template <> struct Computed<c10::Half> { typedef float type; };
template <> struct Computed<c10::BFloat16> { typedef float type; };
template <class T> struct Summed : Computed<T> {};
#define GK_SUMMED(T) template <> struct Summed<T> { typedef int64_t type; };
GK_SUMMED(int8_t) GK_SUMMED(uint8_t) GK_SUMMED(int16_t) GK_SUMMED(int32_t)
#undef GK_SUMMED
}  // namespace gk_torch

namespace at {
template <class T> using opmath_type = typename gk_torch::Computed<T>::type;
template <class T, bool is_cuda> using acc_type = typename gk_torch::Summed<T>::type;
template <class T> C10_HOST_DEVICE constexpr T ceil_div(T a, T b) { return (a + b - 1) / b; }
template <class T> C10_HOST_DEVICE constexpr T round_up(T a, T b) { return ceil_div(a, b) * b; }

template <class T> struct DefaultPtrTraits { typedef T* PtrType; };
template <class T> struct RestrictPtrTraits { typedef T* __restrict__ PtrType; };

template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct TensorAccessor {
  T* start;
  const Index *sizes_, *strides_;
  C10_HOST_DEVICE Index size(Index axis) const { return sizes_[axis]; }
  C10_HOST_DEVICE Index stride(Index axis) const { return strides_[axis]; }
  C10_HOST_DEVICE T* data() const { return start; }
  C10_HOST_DEVICE decltype(auto) operator[](Index at) const {
    if constexpr (N == 1) return start[at * *strides_];
    else return TensorAccessor<T, N - 1, Traits, Index>{start + at * *strides_, sizes_ + 1, strides_ + 1};
  }
};

// Laid out as torch's is.
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
struct GenericPackedTensorAccessor {
  T* start;
  Index sizes_[N], strides_[N];
  C10_HOST_DEVICE Index size(Index axis) const { return sizes_[axis]; }
  C10_HOST_DEVICE Index stride(Index axis) const { return strides_[axis]; }
  C10_HOST_DEVICE T* data() const { return start; }
  C10_HOST_DEVICE decltype(auto) operator[](Index at) const { return TensorAccessor<T, N, Traits, Index>{start, sizes_, strides_}[at]; }
};
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
using PackedTensorAccessor = GenericPackedTensorAccessor<T, N, Traits, Index>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor32 = GenericPackedTensorAccessor<T, N, Traits, int32_t>;
template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
using PackedTensorAccessor64 = GenericPackedTensorAccessor<T, N, Traits, int64_t>;

namespace cuda {
template <class T> C10_HOST_DEVICE constexpr T ATenCeilDiv(T a, T b) { return ceil_div(a, b); }
}
}  // namespace at

inline __device__ c10::Half __ldg(const c10::Half* address) { return *address; }
inline __device__ c10::BFloat16 __ldg(const c10::BFloat16* address) { return *address; }
inline __device__ c10::Half atomicAdd(c10::Half* address, c10::Half value) { return atomicAdd((__half*)address, value.as_cuda()); }
inline __device__ c10::BFloat16 atomicAdd(c10::BFloat16* address, c10::BFloat16 value) {
  return atomicAdd((__nv_bfloat16*)address, value.as_cuda());
}
inline __device__ int64_t atomicAdd(int64_t* address, int64_t value) { return atomicAdd((unsigned long long*)address, (unsigned long long)value); }
template <class T, class Value> __device__ T gpuAtomicAdd(T* address, Value value) { return atomicAdd(address, T(value)); }
template <class T, class Value> __device__ void gpuAtomicAddNoReturn(T* address, Value value) { gpuAtomicAdd(address, value); }
