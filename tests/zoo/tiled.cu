// One thread for each element of C, and square tiles in shared memory. Row-major, and batched along z.
#include "common.cuh"

constexpr int TILE = 16;

__global__ void gemm(GEMM_PARAMETERS) {
  __shared__ Sum a_tile[TILE][TILE], b_tile[TILE][TILE];
  const int x = threadIdx.x, y = threadIdx.y;
  const Index row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
  a += Index(blockIdx.z) * m * lda;
  b += Index(blockIdx.z) * k * ldb;
  c += Index(blockIdx.z) * m * ldc;

  Sum sum = 0;
  for (int start = 0; start < k; start += TILE) {
    a_tile[y][x] = row < m && start + x < k ? Sum(a[row * lda + start + x]) : 0;
    b_tile[y][x] = start + y < k && column < n ? Sum(b[Index(start + y) * ldb + column]) : 0;
    __syncthreads();  // the tiles are loaded
    for (int i = 0; i < TILE; ++i) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();  // the tiles are used
  }
  if (row < m && column < n) finish(c[row * ldc + column], alpha * sum, beta);
}
