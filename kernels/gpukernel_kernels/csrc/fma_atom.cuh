// A warp tile made of ordinary multiply-adds: for true fp32, and wherever no matrix instruction exists.
#pragma once

#include "numbers.cuh"

namespace gemm {

template <class T, int TILE_M, int TILE_N, int LANES> struct FmaAtom {
  static constexpr int M = TILE_M, N = TILE_N, K = sizeof(T) == 8 ? 2 : 4;
  static constexpr int VALUES = M * N / LANES, RUN = 1;
  static constexpr bool LOSES_BITS = false;

  // The lanes form a rectangle, which repeats down and across the warp tile.
  static constexpr int LANES_ACROSS = larger(smaller(N, 8), LANES / M), LANES_DOWN = LANES / LANES_ACROSS;
  static constexpr int ROWS = M / LANES_DOWN, COLUMNS = N / LANES_ACROSS;
  static_assert(ROWS * COLUMNS == VALUES && VALUES > 0, "the lanes cover the warp tile");

  template <int COUNT> using Lines = Pack<Pack<AccumulatorOf<T>, K>, COUNT>;
  using A = Lines<ROWS>;
  using B = Lines<COLUMNS>;

  static GEMM_INLINE unsigned row(unsigned lane, int value) { return lane / LANES_ACROSS + value / COLUMNS * LANES_DOWN; }
  static GEMM_INLINE unsigned column(unsigned lane, int value) {
    return lane % LANES_ACROSS + value % COLUMNS * LANES_ACROSS;
  }

  template <class Tile> static GEMM_INLINE A load_a(Tile tile, unsigned first_row, unsigned k, unsigned lane) {
    return load<ROWS>(tile, first_row + row(lane, 0), LANES_DOWN, k);
  }
  template <class Tile> static GEMM_INLINE B load_b(Tile tile, unsigned first_column, unsigned k, unsigned lane) {
    return load<COLUMNS>(tile, first_column + column(lane, 0), LANES_ACROSS, k);
  }

  static GEMM_INLINE void multiply(const A& a, const B& b, Pack<AccumulatorOf<T>, VALUES>& sums) {
#pragma unroll
    for (int k = 0; k < K; ++k) {
#pragma unroll
      for (int v = 0; v < VALUES; ++v) sums[v] = multiply_add(a[v / COLUMNS][k], b[v % COLUMNS][k], sums[v]);
    }
  }

 private:
  template <int COUNT, class Tile>
  static GEMM_INLINE Lines<COUNT> load(Tile tile, unsigned first, unsigned spacing, unsigned k) {
    Lines<COUNT> lines;
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      const Pack<T, K> stored = tile.template read<K>(first + i * spacing, k);
#pragma unroll
      for (int j = 0; j < K; ++j) lines[i][j] = widen(stored[j]);
    }
    return lines;
  }
};

}  // namespace gemm
