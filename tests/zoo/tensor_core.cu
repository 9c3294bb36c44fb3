// Four warps of wmma make a 32 x 32 tile. B is column-major. fp32 inputs are taken as tf32.
#include <mma.h>

#include "common.cuh"
using namespace nvcuda;

template <class T> struct Operand { using Type = T; static constexpr int STEP = 16; };
template <> struct Operand<float> { using Type = wmma::precision::tf32; static constexpr int STEP = 8; };
using Accumulator = Sum;
constexpr int SIDE = 32, STEP = Operand<In>::STEP, DEPTH = 2 * STEP;

__global__ void gemm(GEMM_PARAMETERS) {
  __shared__ __align__(32) In a_tile[2][SIDE][STEP], b_tile[2][SIDE][STEP];
  __shared__ __align__(32) Accumulator c_tile[SIDE][SIDE];
  const int warp = threadIdx.x / 32, down = warp / 2 * 16, across = warp % 2 * 16;
  const Index top = blockIdx.y * SIDE, left = blockIdx.x * SIDE;

  wmma::fragment<wmma::accumulator, 16, 16, STEP, Accumulator> sums;
  wmma::fill_fragment(sums, 0);
  for (int start = 0; start < k; start += DEPTH) {
    for (int at = threadIdx.x; at < SIDE * DEPTH; at += blockDim.x) {
      const int line = at / DEPTH, i = at % DEPTH;
      a_tile[i / STEP][line][i % STEP] = top + line < m && start + i < k ? a[(top + line) * lda + start + i] : In(0);
      b_tile[i / STEP][line][i % STEP] = left + line < n && start + i < k ? b[(left + line) * ldb + start + i] : In(0);
    }
    __syncthreads();  // the tiles are loaded
    for (int half = 0; half < 2; ++half) {
      wmma::fragment<wmma::matrix_a, 16, 16, STEP, Operand<In>::Type, wmma::row_major> x;
      wmma::fragment<wmma::matrix_b, 16, 16, STEP, Operand<In>::Type, wmma::col_major> y;
      wmma::load_matrix_sync(x, &a_tile[half][down][0], STEP);
      wmma::load_matrix_sync(y, &b_tile[half][across][0], STEP);
      wmma::mma_sync(sums, x, y, sums);
    }
    __syncthreads();
  }

  wmma::store_matrix_sync(&c_tile[down][across], sums, SIDE, wmma::mem_row_major);
  __syncthreads();  // the sums are stored
  for (int at = threadIdx.x; at < SIDE * SIDE; at += blockDim.x) {
    const int i = at / SIDE, j = at % SIDE;
    if (top + i < m && left + j < n) finish(c[(top + i) * ldc + left + j], alpha * Sum(c_tile[i][j]), beta);
  }
}
