// The inputs of a GEMM and its reference, as pure functions of a recipe. docs/checks.md gives the reasons.
//
// Each row of A is one of 61 random patterns, with a sign of its own; each column of B is one of 59.
// So a small table of products gives the exact result for every element of C, however large C is.
#pragma once

#include "matrix.cuh"

constexpr unsigned A_PATTERNS = 61, B_PATTERNS = 59, SCALE_PATTERNS = 3, SCALE_BLOCK = 128;

enum Kind : Index { INTEGERS, REAL, EXTREME };
enum Scales : Index { NONE, TENSOR, ROW, BLOCK };
enum Operand : Index { A, B, C, BIAS, SCALE_A, SCALE_B, SIGN_A, SIGN_B };

// As in recipes.py.
struct Recipe {
  Index seed;
  Kind kind;
  Index amplitude, addend_amplitude;  // of integers: in A and B, and in C and the bias
  Index period, stagger;              // a row of A has one non-zero in each period, staggered by its pattern
  Index lowest, highest;              // the exponents over which one operand's patterns are spread
  Index nonfinite;
  double idle;                        // the size of C's elements where beta is zero
  double per_norm, per_sum, per_term; // the error allowed
};

struct Problem {
  Index m, n, k, a_patterns, b_patterns, scale_patterns, has_bias;
  Scales scales;
  double alpha, beta;
  Format in, out;
  Recipe recipe;
  double *a, *b;  // the patterns, K values each
  double* table;  // for each pair of them: the sum of products, and of their squares

  __device__ unsigned random(Operand operand, unsigned first, unsigned second = 0) const {
    return mixed(mixed(unsigned(recipe.seed) + 0x9e3779b9 * (8 * second + unsigned(operand))) + first);
  }

  // Never zero, so that every product counts.
  static __device__ double integer(unsigned bits, Index amplitude) {
    return double(int(1 + (bits >> 1) % unsigned(amplitude))) * (bits & 1 ? -1 : 1);
  }

  // From 1/4 to 2 in size, with every bit of the mantissa in use.
  static __device__ double real(unsigned bits) {
    const Index mantissa = Index(mixed(bits + 1) >> 12) << 32 | mixed(bits + 2);
    return __longlong_as_double(Index(bits & 1) << 63 | Index(1021 + (bits >> 1) % 3) << 52 | mantissa);
  }

  __device__ Index first_term(Index pattern) const { return (pattern * recipe.stagger + recipe.seed) % recipe.period; }

  __device__ double pattern_value(Operand operand, Index pattern, Index depth) const {
    if (recipe.nonfinite && pattern % 8 == 1 + 2 * operand && depth == (pattern & 8 ? k - 1 : 0))
      return operand == B && in.specials == IEEE && out.specials == IEEE ? infinite() : not_a_number();
    if (operand == A && recipe.period > 1 && depth % recipe.period != first_term(pattern)) return 0;
    const unsigned bits = random(operand, depth, pattern);
    const bool is_strained = operand == (n > m ? B : A);  // one at a time, so that products stay in range
    if (recipe.kind == EXTREME) return is_strained ? -128 + int(bits % 32) : 127 - int(bits % 32);
    if (recipe.kind == INTEGERS || in.specials == INTEGER) return integer(bits, recipe.amplitude);
    if (recipe.lowest == recipe.highest || !is_strained) return rounded(real(bits), in);
    if (depth > 0 && mixed(bits + 3) % 16 == 0) return 0;
    const Index exponent = recipe.lowest + (pattern * 7 + recipe.seed) % (recipe.highest - recipe.lowest + 1);
    return rounded(real(bits) * power_of_two(exponent), in);
  }

  __device__ double sign(Operand operand, unsigned line) const {
    return recipe.kind != EXTREME && random(operand, line) & 1 ? -1 : 1;
  }

  __device__ double addend(unsigned bits) const {
    return recipe.kind == REAL && out.specials != INTEGER ? rounded(real(bits), out) : integer(bits, recipe.addend_amplitude);
  }

  // `row` and `column` count through the whole batch.
  __device__ double first_c(unsigned row, unsigned j) const {
    const unsigned bits = random(C, j, row);
    return beta != 0 ? addend(bits) : bits & 1 ? -recipe.idle : recipe.idle;
  }

  __device__ double bias(unsigned j) const { return has_bias ? addend(random(BIAS, j)) : 0; }

  __device__ double scale(Operand operand, unsigned line, unsigned block = 0) const {
    const unsigned bits = random(operand, scales == TENSOR ? 0 : line, block);
    if (recipe.kind == REAL) return float(1 + fabs(real(bits))) / 2;
    if (scales == TENSOR) return operand == SCALE_A ? 4 : 0.5;
    return 2 - (recipe.seed % 2 ? bits : line + block) % 2;  // an even seed makes all neighbours differ
  }

  __device__ unsigned scale_pattern(Index b, Index block_of_columns) const { return (b + block_of_columns) % SCALE_PATTERNS; }

  __device__ double element(Operand operand, Index batch, Index i, Index j) const {
    const unsigned row = batch * m + i, column = batch * n + j;
    switch (operand) {
      case A: return sign(SIGN_A, row) * a[row % A_PATTERNS * k + j] + 0.0;
      case B: return sign(SIGN_B, column) * b[column % B_PATTERNS * k + i] + 0.0;
      case C: return first_c(row, j);
      case BIAS: return bias(j);
      case SCALE_A: return scales == BLOCK ? scale(SCALE_A, row % A_PATTERNS, j) : scale(SCALE_A, row);
      default: return scales == BLOCK ? scale(SCALE_B, scale_pattern(batch, j), i) : scale(SCALE_B, column);
    }
  }

  __device__ double* entry(unsigned of_scale, unsigned of_a, unsigned of_b) const {
    return table + 2 * ((of_scale * A_PATTERNS + of_a) * B_PATTERNS + of_b);
  }
};

__device__ inline void make_patterns(const Problem& p) {
  for_each(p.scale_patterns, 2 * A_PATTERNS * B_PATTERNS, [&](Index line, Index first, Index end) {
    for (Index at = first; at < end; at += blockDim.x) p.entry(line, 0, 0)[at] = 0;
  });
  for_each(p.a_patterns + p.b_patterns, p.k, [&](Index line, Index first, Index end) {
    const Operand operand = line < p.a_patterns ? A : B;
    const Index pattern = operand == A ? line : line - p.a_patterns;
    for (Index depth = first; depth < end; depth += blockDim.x)
      (operand == A ? p.a : p.b)[pattern * p.k + depth] = p.pattern_value(operand, pattern, depth);
  });
}

__device__ inline void make_table(const Problem& p) {
  const Index period = p.recipe.nonfinite ? 1 : p.recipe.period;  // zero times infinity counts
  for_each(p.scale_patterns * p.a_patterns * p.b_patterns, (p.k + period - 1) / period, [&](Index line, Index first, Index end) {
    const unsigned of_b = line % p.b_patterns, of_a = line / p.b_patterns % p.a_patterns;
    const unsigned of_scale = line / p.b_patterns / p.a_patterns;
    const double *a = p.a + of_a * p.k, *b = p.b + of_b * p.k;
    double sum = 0, squares = 0;
    const Index stop = end * period < p.k ? end * period : p.k;
    for (Index depth = first * period + p.first_term(of_a) % period; depth < stop; depth += blockDim.x * period) {
      double product = a[depth] * b[depth];
      if (p.scales == BLOCK) product *= p.scale(SCALE_A, of_a, depth / SCALE_BLOCK) * p.scale(SCALE_B, of_scale, depth / SCALE_BLOCK);
      sum += product;
      squares += product * product;
    }
    if (squares == 0) return;
    atomicAdd(p.entry(of_scale, of_a, of_b), sum);
    atomicAdd(p.entry(of_scale, of_a, of_b) + 1, squares);
  });
}

__device__ inline void fill(const Problem& p, Operand operand, const Matrix& matrix) {
  for_each_element(matrix, [&](Index b, Index i, Index j) { store(matrix.at(b, i, j), p.element(operand, b, i, j), matrix.format); });
}
