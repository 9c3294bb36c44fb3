// Warp tiles on AMD's matrix cores. target.cuh describes the interface.
#pragma once

#include "amd_instructions.cuh"

namespace gemm {

constexpr bool ASYNC_COPY = false;

// Never called, as ASYNC_COPY is false.
__device__ void copy_async(void* to, const void* from, bool present);
__device__ void commit_copies();
template <int PENDING> __device__ void wait_for_copies();

GEMM_INLINE void favour_this_wave(bool favour) {
  if (favour) __builtin_amdgcn_s_setprio(1);
  else __builtin_amdgcn_s_setprio(0);
}

template <class T, int WARP_M, int WARP_N, int WARP_K, bool = WARP_M == WARP_N && Instruction<T, WARP_M>::K != 0>
struct MatrixAtom {
  static constexpr bool EXISTS = false;
};

// A warp tile is one or more instructions along K. A sum does not care in which order K is taken, as
// long as A and B agree, so each lane reads one consecutive run of K and deals it out to the instructions.
template <class T, int SIZE, int WARP_K> struct MatrixAtom<T, SIZE, SIZE, WARP_K, true> {
  using Core = Instruction<T, SIZE>;
  static constexpr bool EXISTS = true, LOSES_BITS = false;
  static constexpr int M = SIZE, N = SIZE, K = WARP_K;
  static constexpr int VALUES = SIZE * SIZE / GEMM_LANES, RUN = 1;

  static constexpr int STEPS = K / Core::K, PER_STEP = sizeof(typename Core::Operand) / sizeof(T);
  static constexpr int PER_LANE = STEPS * PER_STEP;
  static_assert(K % Core::K == 0, "a warp tile is whole instructions");
  using A = Pack<T, PER_LANE>;
  using B = A;

  static GEMM_INLINE unsigned row(unsigned lane, int value) { return result_row<SIZE>(lane, value); }
  static GEMM_INLINE unsigned column(unsigned lane, int) { return lane % SIZE; }

  // On RDNA3 a lane holds all of K, so both halves of the wave read the same run.
  template <class Tile> static GEMM_INLINE A load_a(Tile tile, unsigned first, unsigned k, unsigned lane) {
    return tile.template read<PER_LANE>(first + lane % SIZE, k + lane / SIZE * PER_LANE % K);
  }
  template <class Tile> static GEMM_INLINE B load_b(Tile tile, unsigned first, unsigned k, unsigned lane) {
    return load_a(tile, first, k, lane);
  }

  static GEMM_INLINE void multiply(const A& a, const B& b, Pack<AccumulatorOf<T>, VALUES>& sums) {
    typename Core::Operand a_steps[STEPS], b_steps[STEPS];
    typename Core::Sums result;
    __builtin_memcpy(a_steps, &a, sizeof(a));
    __builtin_memcpy(b_steps, &b, sizeof(b));
    __builtin_memcpy(&result, &sums, sizeof(sums));
#pragma unroll
    for (int step = 0; step < STEPS; ++step) Core::run(a_steps[step], b_steps[step], result);
    __builtin_memcpy(&sums, &result, sizeof(sums));
  }
};

}  // namespace gemm
