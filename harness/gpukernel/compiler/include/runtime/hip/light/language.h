// Qualifiers, built-in variables and barriers.
#pragma once
#include <stddef.h>
#include <stdint.h>

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
#define __managed__ __attribute__((managed))
#define __forceinline__ inline __attribute__((always_inline))
#define __align__(bytes) __attribute__((aligned(bytes)))

#define GK_BOUNDS_1(threads) __attribute__((amdgpu_flat_work_group_size(1, threads)))
#define GK_BOUNDS_2(threads, waves) GK_BOUNDS_1(threads) __attribute__((amdgpu_waves_per_eu(waves)))
#define GK_THIRD(first, second, third, ...) third
#define __launch_bounds__(...) GK_THIRD(__VA_ARGS__, GK_BOUNDS_2, GK_BOUNDS_1, )(__VA_ARGS__)

#include "basics.h"

struct dim3 {
  uint32_t x, y, z;
  constexpr __host__ __device__ dim3(uint32_t x = 1, uint32_t y = 1, uint32_t z = 1) : x(x), y(y), z(z) {}
};

namespace gk_hip {

// The hidden arguments that follow a kernel's own, as LLVM's AMDGPU guide lists them for code object version 5.
template <class Value> GK_DEVICE Value hidden_argument(int offset) {
  return *(const Value*)((const char*)__builtin_amdgcn_implicitarg_ptr() + offset);
}

#define GK_AXIS(axis, value)                         \
  __declspec(property(get = get_##axis)) uint32_t axis; \
  GK_DEVICE uint32_t get_##axis() { return value; }
#define GK_BUILTIN(Name, along_x, along_y, along_z)                        \
  struct Name {                                                            \
    GK_AXIS(x, along_x) GK_AXIS(y, along_y) GK_AXIS(z, along_z)            \
    __device__ operator dim3() const { return {get_x(), get_y(), get_z()}; } \
  };
#define GK_AXES(Name, builtin) GK_BUILTIN(Name, builtin##_x(), builtin##_y(), builtin##_z())
GK_AXES(ThreadIndex, __builtin_amdgcn_workitem_id)
GK_AXES(BlockIndex, __builtin_amdgcn_workgroup_id)
GK_BUILTIN(GridSize, hidden_argument<uint32_t>(0), hidden_argument<uint32_t>(4), hidden_argument<uint32_t>(8))
GK_BUILTIN(BlockSize, hidden_argument<uint16_t>(12), hidden_argument<uint16_t>(14), hidden_argument<uint16_t>(16))

}  // namespace gk_hip

static constexpr __device__ gk_hip::ThreadIndex threadIdx{};
static constexpr __device__ gk_hip::BlockIndex blockIdx{};
static constexpr __device__ gk_hip::BlockSize blockDim{};
static constexpr __device__ gk_hip::GridSize gridDim{};

GK_DEVICE void __threadfence_block() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "workgroup"); }
GK_DEVICE void __threadfence() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "agent"); }
GK_DEVICE void __threadfence_system() { __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, ""); }

GK_DEVICE void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

GK_DEVICE int __syncthreads_count(int predicate) {
  __shared__ int count;
  count = 0;
  __syncthreads();
  if (predicate) __hip_atomic_fetch_add(&count, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_WORKGROUP);
  __syncthreads();
  const int total = count;
  __syncthreads();  // before the next call clears it
  return total;
}
GK_DEVICE int __syncthreads_or(int predicate) { return __syncthreads_count(predicate) != 0; }
GK_DEVICE int __syncthreads_and(int predicate) { return !__syncthreads_or(!predicate); }

GK_DEVICE long long clock64() { return __builtin_readcyclecounter(); }
GK_DEVICE long long clock() { return clock64(); }
GK_DEVICE long long wall_clock64() { return __builtin_readsteadycounter(); }
