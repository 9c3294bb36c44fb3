// fp32 with two buffers of asynchronous 16-byte copies, and 4 x 4 elements for each of 64 threads.
// Row-major; N and K are multiples of 4.
#include <cuda_pipeline.h>

#include "common.cuh"

constexpr int SIDE = 32, DEPTH = 8;

__global__ void gemm(GEMM_PARAMETERS) {
  __shared__ __align__(16) float a_tiles[2][SIDE][DEPTH], b_tiles[2][DEPTH][SIDE];
  const int t = threadIdx.x, tiles = (k + DEPTH - 1) / DEPTH;
  const Index top = blockIdx.y * SIDE, left = blockIdx.x * SIDE;

  const auto copy = [](float* to, const float* from, bool inside) {
    if (inside) __pipeline_memcpy_async(to, from, 16);
    else *(float4*)to = make_float4(0, 0, 0, 0);
  };
  const auto load = [&](int tile) {
    const Index row = top + t / 2, along = tile * DEPTH + t % 2 * 4;
    copy(&a_tiles[tile % 2][t / 2][t % 2 * 4], a + row * lda + along, row < m && along < k);
    const Index down = tile * DEPTH + t / 8, column = left + t % 8 * 4;
    copy(&b_tiles[tile % 2][t / 8][t % 8 * 4], b + down * ldb + column, down < k && column < n);
    __pipeline_commit();
  };

  float sums[4][4] = {};
  const auto multiply = [&](int buffer) {
    for (int i = 0; i < DEPTH; ++i)
      for (int r = 0; r < 4; ++r)
        for (int s = 0; s < 4; ++s) sums[r][s] += a_tiles[buffer][t / 8 * 4 + r][i] * b_tiles[buffer][i][t % 8 * 4 + s];
  };

  load(0);
  for (int tile = 0; tile + 1 < tiles; ++tile) {
    load(tile + 1);
    __pipeline_wait_prior(1);
    __syncthreads();
    multiply(tile % 2);
    __syncthreads();  // before the next copy lands here
  }
  __pipeline_wait_prior(0);
  __syncthreads();
  multiply((tiles - 1) % 2);

  for (int r = 0; r < 4; ++r) {
    const Index row = top + t / 8 * 4 + r, column = left + t % 8 * 4;
    if (row >= m || column >= n) continue;
    for (int s = 0; s < 4; ++s) finish(c[row * ldc + column + s], alpha * sums[r][s], beta);
  }
}
