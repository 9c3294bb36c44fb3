// Kernels whose results are the same on a card and on the emulator.
#include <cooperative_groups.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

namespace cg = cooperative_groups;

__global__ void shuffles(int* out) {
  const int lane = threadIdx.x;
  int* mine = out + 8 * lane;
  mine[0] = __shfl_sync(~0u, lane, 5);
  mine[1] = __shfl_up_sync(~0u, lane, 3, 8);
  mine[2] = __shfl_down_sync(~0u, lane, 3, 16);
  mine[3] = __shfl_xor_sync(~0u, double(lane), 9);
  mine[4] = __ballot_sync(~0u, lane % 3 == 0);
  mine[5] = __any_sync(~0u, lane == 7) + 2 * __all_sync(~0u, lane < 31);
  mine[6] = lane % 2 ? __shfl_xor_sync(0xaaaaaaaa, lane, 2) : -1;
  mine[7] = cg::tiled_partition<4>(cg::this_thread_block()).shfl(lane, 1);
}

__global__ void atomics(int* whole, float* real, __half* small, __nv_bfloat16* brain) {
  __shared__ unsigned turns;
  if (threadIdx.x == 0) turns = 0;
  __syncthreads();
  const int id = blockIdx.x * blockDim.x + threadIdx.x;
  atomicAdd(whole, id);
  atomicMax(whole + 1, id);
  atomicOr(whole + 2, 1 << id % 8);
  atomicInc(&turns, 9);
  if (atomicCAS(whole + 3, 0, 1) == 0) atomicAdd(whole + 4, 1);
  atomicAdd(real, 0.5f);
  atomicAdd(small + 1, __float2half(1));
  atomicAdd(brain, __float2bfloat16(1));
  whole[5] = __syncthreads_count(threadIdx.x % 4 == 0) + 100 * turns;
}

template <class Small> __global__ void convert(int n, const float* in, Small* narrowed, float* widened) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) widened[i] = float(narrowed[i] = Small(in[i]));
}

struct Pair { float first, second; };
template <class T, int N> struct Row { T values[N]; };
__shared__ int outside[32];

// Shared memory in the spellings that people use.
template <int N> __global__ void __launch_bounds__(N, 2) spellings(float* __restrict__ out) {
  static __shared__ float plain[N], other[2][N];
  __shared__ __align__(16) Row<Pair, N> row;
  alignas(16) __shared__ union { float4 wide[N / 4]; float narrow[N]; } either;
  extern __shared__ __align__(16) float extra[];
  const int i = threadIdx.x;
  const auto fill = [=] { plain[i] = other[1][i] = row.values[i].second = either.narrow[i] = extra[i] = outside[i] = i; };
  fill();
  __syncthreads();
  const int j = N - 1 - i;
  out[i] = plain[j] + other[1][j] + row.values[j].second + either.wide[j / 4].x + extra[j] + outside[j];
}

// The reduction of NVIDIA's old tutorial, which counts on a warp moving in step.
__global__ void in_step(float* out) {
  __shared__ float sums[64];
  sums[threadIdx.x] = threadIdx.x;
  __syncthreads();
  volatile float* seen = sums;
  if (threadIdx.x < 32)
    for (int offset = 32; offset; offset /= 2) seen[threadIdx.x] += seen[threadIdx.x + offset];
  if (threadIdx.x == 0) *out = seen[0];
}

// Each block waits for the one after it, which an emulator that ran blocks one by one would never start.
__global__ void relay(int* turn, int* order) {
  const int mine = gridDim.x - 1 - blockIdx.x;
  while (atomicAdd(turn, 0) != mine) {}
  order[mine] = blockIdx.x;
  __threadfence();
  atomicAdd(turn, 1);
}

__global__ void greet(int n) { printf("thread %d of %d: %.1f\n", int(threadIdx.x), n, 0.5); }
