// A few warps draw elements of C from a counter, and each sums its element with shuffles. B is column-major.
#include "common.cuh"

__device__ unsigned drawn, finished;

__global__ void gemm(GEMM_PARAMETERS) {
  const int lane = threadIdx.x;
  for (;;) {
    const unsigned element = __shfl_sync(~0u, lane == 0 ? atomicAdd(&drawn, 1) : 0, 0);
    if (element >= m * n) break;
    const Index row = element / n, column = element % n;
    Sum sum = 0;
    for (int i = lane; i < k; i += 32) sum += Sum(a[row * lda + i]) * Sum(b[column * ldb + i]);
    for (int offset = 16; offset; offset /= 2) sum += __shfl_down_sync(~0u, sum, offset);
    if (lane == 0) finish(c[row * ldc + column], alpha * sum, beta);
  }
  if (lane == 0 && atomicInc(&finished, gridDim.x - 1) == gridDim.x - 1) drawn = 0;
}
