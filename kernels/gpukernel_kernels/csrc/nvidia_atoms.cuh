// Warp tiles on NVIDIA's tensor cores. target.cuh describes the interface.
#pragma once

#ifdef GPUKERNEL_SOURCE_ENGINE
#include <sm80_twins.cuh>
#else
#include "nvidia_ptx.cuh"
#endif

namespace gemm {

constexpr bool ASYNC_COPY = __CUDA_ARCH__ >= 800;

GEMM_INLINE void favour_this_wave(bool) {}  // warps have no priorities

// Larger warp tiles are several of these. In bytes, all dtypes have the same layout: a register is
// a lane's four bytes of a matrix of 8 lines by one chunk.
template <class T, int WARP_M, int WARP_N, int WARP_K> struct MatrixAtom {
  static constexpr bool EIGHT_BIT_FLOAT = SAME<T, fp8> || SAME<T, bf8>;
  static constexpr bool EXISTS = EIGHT_BIT_FLOAT ? __CUDA_ARCH__ >= 890
                                                 : __CUDA_ARCH__ >= 800 && (sizeof(T) == 2 || SAME<T, int8>);
  static constexpr int M = 16, N = smaller(WARP_N, 16), K = WARP_K;
  static constexpr int VALUES = N / 2, RUN = 2;
  static constexpr bool LOSES_BITS = EIGHT_BIT_FLOAT;

  static constexpr int PER_CHUNK = CHUNK / sizeof(T), STEPS = K / (2 * PER_CHUNK);
  using A = Pack<Pack<unsigned, 4>, STEPS>;
  using B = Pack<Pack<unsigned, N / 4>, STEPS>;

  static GEMM_INLINE unsigned row(unsigned lane, int value) { return lane / 4 + value / 2 % 2 * 8; }
  static GEMM_INLINE unsigned column(unsigned lane, int value) { return lane % 4 * 2 + value % 2 + value / 4 * 8; }

  template <class Tile> static GEMM_INLINE A load_a(Tile tile, unsigned first_row, unsigned k, unsigned lane) {
    return load<4, true>(tile, first_row, k, lane);
  }
  template <class Tile> static GEMM_INLINE B load_b(Tile tile, unsigned first_column, unsigned k, unsigned lane) {
    return load<N / 4, false>(tile, first_column, k, lane);
  }

  static GEMM_INLINE void multiply(const A& a, const B& b, Pack<AccumulatorOf<T>, VALUES>& sums) {
#pragma unroll
    for (int step = 0; step < STEPS; ++step) {
#pragma unroll
      for (int half = 0; half < N / 8; ++half) mma<T>(&a[step][0], &b[step][2 * half], &sums[4 * half]);
    }
  }

 private:
  // mma wants the matrices of A going down first, and those of B going along K first.
  template <int COUNT, bool IS_A, class Tile>
  static GEMM_INLINE Pack<Pack<unsigned, COUNT>, STEPS> load(Tile tile, unsigned outer, unsigned k, unsigned lane) {
    const auto outer_of = [&](unsigned matrix) { return outer + (IS_A ? matrix % 2 : matrix / 2) * 8; };
    const auto k_of = [&](unsigned matrix) { return k + (IS_A ? matrix / 2 : matrix % 2) * PER_CHUNK; };
    Pack<Pack<unsigned, COUNT>, STEPS> registers;
#pragma unroll
    for (int step = 0; step < STEPS; ++step, k += 2 * PER_CHUNK) {
      const unsigned matrix = lane / 8 % COUNT, line = lane % 8;
      if constexpr (Tile::K_MAJOR) {
        registers[step] = load_matrices<COUNT, false>(tile.at(outer_of(matrix) + line, k_of(matrix)));
      } else if constexpr (sizeof(T) == 2) {
        registers[step] = load_matrices<COUNT, true>(tile.at(outer_of(matrix), k_of(matrix) + line));
      } else {  // ldmatrix cannot transpose bytes
#pragma unroll
        for (int i = 0; i < COUNT; ++i) {
          registers[step][i] = bit_cast<unsigned>(tile.template read<4>(outer_of(i) + lane / 4, k_of(i) + lane % 4 * 4));
        }
      }
    }
    return registers;
  }
};

}  // namespace gemm
