// Uses a wide sample of HIP's kernel language.
#include <hip/hip_runtime.h>
#include <hip/hip_bf16.h>
#include <hip/hip_bfloat16.h>
#include <hip/hip_cooperative_groups.h>
#include <hip/hip_fp16.h>
#include <hip/hip_fp8.h>

#include <cassert>
#include <cfloat>
#include <cstdint>

namespace cg = cooperative_groups;

__constant__ float weights[4] = {1, 2, 3, 4};

template <class T> __device__ T wave_sum(T value) {
  for (int offset = warpSize / 2; offset; offset /= 2) value += __shfl_down(value, offset);
  return value + __shfl(value, 0) + __shfl_xor(value, 1, 16) + __shfl_up(value, 1);
}

__device__ float small_floats(const __half2* halves, __hip_bfloat162* pairs, hip_bfloat16* old, uint8_t* bytes) {
  const __half2 product = __hfma2(halves[0], halves[1], __float2half2_rn(0.5f)) * halves[2];
  __half one = __hadd(__low2half(product), hexp(__high2half(product)));
  if (one > __float2half(1.0f)) one = __hmax(-one, __ushort_as_half(0x3c00));
  pairs[0] = __hmul2(pairs[1], __float22bfloat162_rn(__half22float2(product)));
  pairs[2].x = __float2bfloat16(__bfloat162float(pairs[2].y) + 1) * pairs[3].x;
  old[0] = old[1] * hip_bfloat16(float(one));
  bytes[0] = __hip_cvt_float_to_fp8(old[2], __HIP_SATFINITE, __HIP_E4M3_FNUZ);
  const float4 four = __hip_fp8x4_e5m2(make_float4(one, 2, 3, 4));
  return float(__hip_fp8_e4m3(four.x)) + float(__hip_fp8_e5m2_fnuz(four.w));
}

__device__ double functions(float x, double y, int n) {
  float sine, cosine;
  sincosf(x, &sine, &cosine);
  const float floats = expf(x) + logf(x) + tanhf(x) + erff(x) + rsqrtf(x) + powf(x, 1.5f) + __expf(x) +
                       fmaxf(x, -FLT_MAX) + __fdividef(sine, cosine) + fmodf(x, 3) + (isnan(x) ? INFINITY : 0);
  return floats + exp(y) + sqrt(y) + pow(y, n) + atan2(y, 2.0) + min(n, 3) + max(x, 0.0f) + abs(n);
}

template <int BLOCK>
__global__ void __launch_bounds__(BLOCK)
    ordinary(int64_t n, float4* vectors, double* sums, unsigned* counts, __half2* halves, __hip_bfloat162* pairs,
             hip_bfloat16* old, uint8_t* bytes) {
  __shared__ float4 tile[BLOCK];
  extern __shared__ int extra[];
  const int64_t i = blockIdx.x * blockDim.x + hipThreadIdx_x;
  assert(gridDim.y == 1);
  tile[threadIdx.x] = i < n ? __ldg(vectors + i) * 2.0f + float4(weights[i % 4]) : make_float4(0, 0, 0, 0);
  extra[threadIdx.x] = __popcll(__ballot(i < n)) + __any(i == 3) + __clz(i) + __byte_perm(i, n, 0x5140);
  if (__syncthreads_or(i == n)) printf("the end is in block %d\n", int(blockIdx.x));

  const auto group = cg::tiled_partition<16>(cg::this_thread_block());
  const float x = wave_sum(tile[BLOCK - 1 - threadIdx.x].y) + group.shfl_down(float(extra[0]), 1);
  atomicAdd(sums, wave_sum(functions(x, sums[1], n)));
  atomicAdd(&vectors->x, small_floats(halves, pairs, old, bytes));
  __threadfence();
  atomicMax(counts, atomicInc(counts + 1, 7) + atomicCAS(counts + 2, 0u, __float_as_uint(x)));
}
