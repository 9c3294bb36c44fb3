// The pipelined matrix-core GEMM that a KernelConfig describes, for NVIDIA and AMD.
//
// Read tiling.cuh for the names, mainloop.cuh for the pipeline and epilogue.cuh for the way out.
#include "epilogue.cuh"
#include "mainloop.cuh"

namespace gemm {

// Tiles are taken column by column within bands of this many rows of tiles, so that the blocks that run
// at the same time find each other's rows of A and columns of B in the L2 cache.
constexpr int BAND = 8;

GEMM_INLINE Origin tile_origin(Index tile, Index tiles_m, Index tiles_n) {
  const Index batch = tile / (tiles_m * tiles_n), in_batch = tile - batch * tiles_m * tiles_n;
  const Index band_start = in_batch / (BAND * tiles_n) * BAND, in_band = in_batch - band_start * tiles_n;
  const Index band_height = smaller<Index>(BAND, tiles_m - band_start), column = in_band / band_height;
  return {batch, (band_start + in_band - column * band_height) * TILE_M, column * TILE_N};
}

__global__ void __launch_bounds__(THREADS)
    tiled_gemm(const In* a, const In* b, Out* c, const Bias* bias, const float* scale_a, const float* scale_b,
               const Problem problem) {
#ifdef __CUDA_ARCH__
  extern __shared__ __align__(16) unsigned char shared[];  // only dynamic memory may exceed 48 KiB
#else
  __shared__ __attribute__((aligned(16))) unsigned char shared[SHARED_BYTES];
#endif
  const Extras extras{problem, bias, scale_a, scale_b};
  const Index tiles_m = cdiv<Index>(problem.m, TILE_M), tiles_n = cdiv<Index>(problem.n, TILE_N);
  constexpr int PASSES_M = TILE_M / PASS_M, PASSES_N = TILE_N / PASS_N;

  // There may be more tiles than a grid has blocks.
#pragma unroll 1
  for (Index tile = blockIdx.x; tile < problem.batch * tiles_m * tiles_n; tile += gridDim.x) {
    const Origin corner = tile_origin(tile, tiles_m, tiles_n);
#pragma unroll 1
    for (int pass = 0; pass < PASSES_M * PASSES_N; ++pass) {
      const Origin origin{corner.batch, corner.row + pass / PASSES_N * PASS_M, corner.column + pass % PASSES_N * PASS_N};
      if (origin.row >= problem.m || origin.column >= problem.n) continue;
      Sums sums = multiply_pass(a, b, origin, extras, shared);
      store_pass(sums, c, extras, origin, shared);
    }
  }
}

}  // namespace gemm
