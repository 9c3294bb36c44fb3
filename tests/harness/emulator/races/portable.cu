// Twins for both engines: each kernel is right, and races if `fault` is set. The two accesses are marked with its name.
// Each is launched as 4 blocks of 64 threads, on zeros.
#include <cooperative_groups.h>
#include <cuda_pipeline.h>
namespace cg = cooperative_groups;

#define TWINS int* data, int* flags, int fault
#define T threadIdx.x
#define B blockIdx.x

__global__ void barrier(TWINS) {
  __shared__ int tile[64];
  tile[T] = T;  // barrier
  if (!fault) __syncthreads();
  data[B * 64 + T] = tile[63 - T];  // barrier
}

__global__ void refill(TWINS) {
  __shared__ int tile[64];
  int sum = 0;
#pragma unroll 1
  for (int step = 0; step < 3; ++step) {
    tile[T] = T + step;  // refill
    __syncthreads();
    for (int i = 0; i < 64; ++i) sum += tile[i];  // refill
    if (!fault) __syncthreads();
  }
  data[B * 64 + T] = sum;
}

__global__ void warp_barrier_for_a_block(TWINS) {
  __shared__ int tile[64];
  tile[T] = T;  // warp_barrier_for_a_block
  if (fault) __syncwarp(); else __syncthreads();
  data[B * 64 + T] = tile[T ^ 32];  // warp_barrier_for_a_block
}

__global__ void narrow_mask(TWINS) {
  __shared__ int tile[64];
  tile[T] = T;  // narrow_mask
  __syncwarp(fault ? 0xff << (T & 24) : 0xffff << (T & 16));
  data[B * 64 + T] = tile[T ^ 8];  // narrow_mask
}

__global__ void vote_as_fence(TWINS) {
  __shared__ int tile[64];
  tile[T] = T;  // vote_as_fence
  const unsigned odd = __ballot_sync(~0u, T % 2);
  if (!fault) __syncwarp();
  data[B * 64 + T] = tile[T ^ 1] + odd;  // vote_as_fence
}

__global__ void volatile_exchange(TWINS) {
  __shared__ volatile int tile[64];
  tile[T] = T;  // volatile_exchange
  if (!fault) __syncwarp();
  data[B * 64 + T] = tile[T ^ 1];  // volatile_exchange
}

__global__ void deserter(TWINS) {
  __shared__ int tile[64];
  tile[T] = T;  // deserter
  if (fault && T >= 32) return;
  __syncthreads();
  if (T < 32) data[B * 64 + T] = tile[T + 32];  // deserter
}

__global__ void plain_sum(TWINS) {
  if (!fault) atomicAdd(data + T, 1);
  else data[T] += 1;  // plain_sum plain_sum
}

__global__ void block_scope(TWINS) {
  if (!fault) atomicAdd(data + T, 1);
  else atomicAdd_block(data + T, 1);  // block_scope block_scope
}

__global__ void zeroed_by_a_block(TWINS) {
  if (fault && B == 0) data[T] = flags[0];  // zeroed_by_a_block
  atomicAdd(data + T, 1);  // zeroed_by_a_block
}

__global__ void bins_not_cleared_first(TWINS) {
  __shared__ int bins[4];
  if (T < 4) bins[T] = 0;  // bins_not_cleared_first
  if (!fault) __syncthreads();
  atomicAdd(bins + T % 4, 1);  // bins_not_cleared_first
  __syncthreads();
  data[B * 64 + T] = bins[T % 4];
}

__global__ void bins_read_early(TWINS) {
  __shared__ int bins[4];
  if (T < 4) bins[T] = 0;
  __syncthreads();
  atomicAdd(bins + T % 4, 1);  // bins_read_early
  if (!fault) __syncthreads();
  data[B * 64 + T] = bins[T % 4];  // bins_read_early
}

__global__ void halo_in_place(TWINS) {
  const int at = B * 64 + T, next = data[(at + 64) % 256];  // halo_in_place
  (fault ? data : flags)[at] = next + 1;  // halo_in_place
}

// Neighbouring bytes are different memory.
__global__ void bytes_of_a_word(TWINS) {
  ((char*)data)[B * 64 + (fault ? T / 2 : T)] = T;  // bytes_of_a_word bytes_of_a_word
}

__global__ void same_value(TWINS) {
  data[B] = fault ? T : 7;  // same_value same_value
}

// The last block to finish also sets the counter back.
#define LAST_BLOCK(release, acquire, read)                          \
  __shared__ bool is_last;                                          \
  __syncthreads();                                                  \
  if (T == 0) {                                                     \
    release;                                                        \
    is_last = atomicAdd(flags, 1) == gridDim.x - 1;                 \
    acquire;                                                        \
  }                                                                 \
  __syncthreads();                                                  \
  if (is_last && T == 0) *flags = 0;                                \
  if (is_last) flags[1 + T] = read

__global__ void no_release(TWINS) {
  data[B * 64 + T] = T;  // no_release
  LAST_BLOCK(if (!fault) __threadfence(), __threadfence(), data[T] + data[192 + T]);  // no_release
}

__global__ void no_acquire(TWINS) {
  data[B * 64 + T] = T;  // no_acquire
  LAST_BLOCK(__threadfence(), if (!fault) __threadfence(), data[T] + data[192 + T]);  // no_acquire
}

__global__ void fence_of_a_block(TWINS) {
  data[B * 64 + T] = T;  // fence_of_a_block
  LAST_BLOCK(fault ? __threadfence_block() : __threadfence(), __threadfence(), data[T] + data[192 + T]);  // fence_of_a_block
}

__global__ void lock(TWINS) {
  if (T) return;
  while (atomicCAS(flags, 0, 1)) {}
  __threadfence();
  data[0] += 1;  // lock lock
  if (!fault) __threadfence();
  atomicExch(flags, 0);
}

__global__ void volatile_flag(TWINS) {
  __shared__ int value;
  __shared__ volatile int ready;
  if (T == 0) ready = 0;
  __syncthreads();
  if (T == 32) {
    value = *flags;  // volatile_flag
    if (!fault) __threadfence_block();
    ready = 1;
  } else if (T == 0) {
    while (!ready) {}
    __threadfence_block();
    data[B] = value;  // volatile_flag
  }
}

// The plain read only guesses what the compare-and-swap will find.
__global__ void swap_loop(TWINS) {
  if (fault) return void(*data = *data * 3 + 1);  // swap_loop swap_loop
  for (int seen = *data, assumed = ~seen; seen != assumed;) assumed = seen, seen = atomicCAS(data, assumed, assumed * 3 + 1);
}

__global__ void copy_not_awaited(TWINS) {
  __shared__ int tile[64];
  __pipeline_memcpy_async(tile + T, flags + T, 4);  // copy_not_awaited
  __pipeline_commit();
  if (!fault) __pipeline_wait_prior(0);
  __syncthreads();
  data[B * 64 + T] = tile[63 - T];  // copy_not_awaited
}

__global__ void copy_of_another_thread(TWINS) {
  __shared__ int tile[64];
  __pipeline_memcpy_async(tile + T, flags + T, 4);  // copy_of_another_thread
  __pipeline_commit();
  __pipeline_wait_prior(0);
  if (!fault) __syncthreads();
  data[B * 64 + T] = tile[63 - T];  // copy_of_another_thread
}

__global__ void tile_too_small(TWINS) {
  __shared__ int tile[64];
  const auto eight = cg::tiled_partition<8>(cg::this_thread_block());
  tile[T] = T;  // tile_too_small
  eight.sync();
  data[B * 64 + T] = tile[T ^ (fault ? 8 : 4)];  // tile_too_small
}

__device__ int table[64];
__global__ void device_variable(TWINS) {
  if (fault || B == 0) table[T] += B + 1;  // device_variable device_variable
}

__global__ void wide_read(TWINS) {
  __shared__ __align__(16) int tile[64];
  tile[T] = T;  // wide_read
  if (!fault) __syncwarp();
  const int4 four = ((int4*)tile)[T / 4];  // wide_read
  data[B * 64 + T] = four.x + four.y + four.z + four.w;
}

extern "C" __global__ void add_one(int* data) { data[B * 64 + T] += 1; }

extern "C" __global__ void unwritten(const float* x, float* y) {
  __shared__ float tile[64];
  if (T < 63) tile[T] = x[T];
  __syncthreads();
  y[T] = tile[63 - T];  // unwritten
}
