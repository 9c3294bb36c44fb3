// What both kernels compute: C = alpha * (scaled A) (scaled B) + beta * C + bias.
//
// The launcher defines GEMM_IN, GEMM_OUT and GEMM_BIAS as type names, GEMM_HAS_BIAS, and GEMM_SCALES.
#pragma once

#include "numbers.cuh"

namespace gemm {

// OUTER scales, per tensor or per row, apply to the finished sum. BLOCK scales change along K.
enum class Scales { NONE, OUTER, BLOCK };

using In = GEMM_IN;
using Out = GEMM_OUT;
using Bias = GEMM_BIAS;
constexpr bool HAS_BIAS = GEMM_HAS_BIAS;
constexpr Scales SCALES = Scales::GEMM_SCALES;
constexpr int SCALE_BLOCK = 128;

using Accumulator = AccumulatorOf<In>;
// A whole sum over K. Block scales make it real, even for integer inputs.
using Sum = Select<SCALES == Scales::BLOCK && INTEGER<In>, double, Accumulator>;
// The epilogue's arithmetic. A double holds every int32 exactly.
using Real = Select<SAME<Sum, float> && !SAME<Out, int32> && !SAME<Out, fp64>, float, double>;

// In elements; 0 repeats a value along that axis.
struct Strides {
  Index batch, row, column;

  GEMM_INLINE Index at(Index which, Index i, Index j) const { return which * batch + i * row + j * column; }
};

// _launch.py has the same record.
struct Problem {
  Index m, n, k, batch;
  Strides a, b, c, scale_a, scale_b, bias;
  double alpha, beta;
};

// The operands that do not go through shared memory.
struct Extras {
  const Problem& problem;
  const Bias* bias;
  const float* scale_a;
  const float* scale_b;

  // The block scales of A at (row, k) and of B at (k, column). Beyond the edge, the nearest one.
  GEMM_INLINE float block_scale_a(Index batch, Index row, Index k) const {
    return scale_a[problem.scale_a.at(batch, smaller(row, problem.m - 1), block_of(k, problem.k))];
  }
  GEMM_INLINE float block_scale_b(Index batch, Index k, Index column) const {
    return scale_b[problem.scale_b.at(batch, block_of(k, problem.k), block_of(column, problem.n))];
  }

  // Turns a sum into an element of C. `old` counts only if beta is not 0.
  GEMM_INLINE Out finish(Sum sum, Out old, Index batch, Index row, Index column) const {
    Real value = Real(problem.alpha) * sum;
    if (SCALES == Scales::OUTER) {
      value *= Real(scale_a[problem.scale_a.at(batch, row, 0)]) * scale_b[problem.scale_b.at(batch, 0, column)];
    }
    if (reads_c()) value += Real(problem.beta) * widen(old);
    if (HAS_BIAS) value += widen(bias[problem.bias.at(batch, 0, column)]);
    return narrow<Out>(value);
  }

  GEMM_INLINE bool reads_c() const { return Real(problem.beta) != 0; }

  static GEMM_INLINE Index block_of(Index position, Index size) { return smaller(position, size - 1) / SCALE_BLOCK; }
};

}  // namespace gemm
