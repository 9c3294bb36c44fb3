// The GEMM to read first: one thread for each element of C, and square tiles in shared memory.
#include "problem.cuh"

namespace gemm {

constexpr int TILE = GEMM_TILE;  // a block is TILE x TILE threads
static_assert(SCALE_BLOCK % TILE == 0, "a tile lies within one block of scales");

__global__ void __launch_bounds__(TILE* TILE)
    plain_gemm(const In* a, const In* b, Out* c, const Bias* bias, const float* scale_a, const float* scale_b,
               const Problem problem) {
  __shared__ Accumulator a_tile[TILE][TILE];
  __shared__ Accumulator b_tile[TILE][TILE];
  const Extras extras{problem, bias, scale_a, scale_b};
  const int x = threadIdx.x, y = threadIdx.y;
  const Index tiles_m = cdiv<Index>(problem.m, TILE), tiles_n = cdiv<Index>(problem.n, TILE);

  // There may be more tiles than a grid has blocks.
  for (Index tile = blockIdx.x; tile < problem.batch * tiles_m * tiles_n; tile += gridDim.x) {
    const Index batch = tile / tiles_n / tiles_m;
    const Index row = tile / tiles_n % tiles_m * TILE + y;
    const Index column = tile % tiles_n * TILE + x;

    Sum sum = 0;
    for (Index k = 0; k < problem.k; k += TILE) {
      // Zeros stand in for what lies beyond the edges.
      a_tile[y][x] = row < problem.m && k + x < problem.k ? widen(a[problem.a.at(batch, row, k + x)]) : 0;
      b_tile[y][x] = k + y < problem.k && column < problem.n ? widen(b[problem.b.at(batch, k + y, column)]) : 0;
      __syncthreads();

      Accumulator part = 0;
      for (int i = 0; i < TILE; ++i) part = multiply_add(a_tile[y][i], b_tile[i][x], part);
      Sum scale = 1;
      if (SCALES == Scales::BLOCK) {
        scale = Sum(extras.block_scale_a(batch, row, k)) * extras.block_scale_b(batch, k, column);
      }
      sum = multiply_add(Sum(part), scale, sum);
      __syncthreads();
    }

    if (row < problem.m && column < problem.n) {
      Out& element = c[problem.c.at(batch, row, column)];
      element = extras.finish(sum, extras.reads_c() ? element : Out{}, batch, row, column);
    }
  }
}

}  // namespace gemm
