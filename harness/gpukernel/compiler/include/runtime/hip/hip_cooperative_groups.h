// Cooperative groups within one block: the block itself, and tiles of a wave.
#pragma once
#ifndef __HIPCC_RTC__
#include "hip_runtime.h"

namespace cooperative_groups {

struct thread_block {
  GK_DEVICE void sync() { __syncthreads(); }
  GK_DEVICE dim3 group_index() { return blockIdx; }
  GK_DEVICE dim3 thread_index() { return threadIdx; }
  GK_DEVICE dim3 group_dim() { return blockDim; }
  GK_DEVICE unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
  GK_DEVICE unsigned num_threads() { return size(); }
  GK_DEVICE unsigned thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
};
GK_DEVICE thread_block this_thread_block() { return {}; }

template <unsigned Size, class Parent = void> struct thread_block_tile {
  static_assert(Size <= warpSize && (Size & (Size - 1)) == 0, "a tile is a power of two within a wave");
  unsigned parent_rank, parent_size;

  GK_DEVICE void sync() { __syncwarp(); }
  GK_DEVICE constexpr unsigned size() { return Size; }
  GK_DEVICE constexpr unsigned num_threads() { return Size; }
  GK_DEVICE unsigned thread_rank() { return __lane_id() % Size; }
  __device__ unsigned meta_group_rank() const { return parent_rank / Size; }
  __device__ unsigned meta_group_size() const { return (parent_size + Size - 1) / Size; }

  template <class Value> GK_DEVICE Value shfl(Value value, int source) { return __shfl(value, source, Size); }
  template <class Value> GK_DEVICE Value shfl_up(Value value, int delta) { return __shfl_up(value, delta, Size); }
  template <class Value> GK_DEVICE Value shfl_down(Value value, int delta) { return __shfl_down(value, delta, Size); }
  template <class Value> GK_DEVICE Value shfl_xor(Value value, int flipped) { return __shfl_xor(value, flipped, Size); }
  GK_DEVICE unsigned long long ballot(int predicate) {
    return __ballot(predicate) >> (__lane_id() & -Size) & ~0ull >> (64 - Size);
  }
  GK_DEVICE int any(int predicate) { return ballot(predicate) != 0; }
  GK_DEVICE int all(int predicate) { return ballot(!predicate) == 0; }
};

template <unsigned Size, class Parent> GK_DEVICE thread_block_tile<Size> tiled_partition(const Parent& parent) {
  return {parent.thread_rank(), parent.size()};
}
template <class Group> GK_DEVICE void sync(const Group& group) { group.sync(); }

}  // namespace cooperative_groups

#endif
