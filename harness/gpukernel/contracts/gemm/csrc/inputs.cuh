// The inputs of a GEMM and its reference, as pure functions of a recipe. docs/checks.md gives the reasons.
//
// Each row of A is one of 61 random patterns, with a sign of its own; each column of B is one of 59.
// So a small table of products gives the exact result for every element of C, however large C is.
#pragma once

#include "matrix.cuh"

constexpr unsigned A_PATTERNS = 61, B_PATTERNS = 59, SCALE_PATTERNS = 3, SCALE_BLOCK = 128;

enum Kind : Index { INTEGERS, REAL, EXTREME, LEAST };
enum Zeros : Index { NO_ZEROS, LINES_AND_TILES, WHOLE_OPERAND, NEGATIVE };
enum Scales : Index { NONE, TENSOR, LINE, BLOCK, ALONG_K };
enum Activation : Index { IDENTITY, RELU, GELU, GELU_TANH, SILU };
enum Gating : Index { UNGATED, HALVES, INTERLEAVED };
enum Operand : Index { A, B, C, BIAS, SCALE_A, SCALE_B, SIGN_A, SIGN_B, ZERO_A, ZERO_B, OFFSETS };

// As in recipes.py. Pairs are for A and B.
struct Recipe {
  Index seed;
  Kind kind;
  Index amplitude[2];                 // of integers; zero asks for every value of the type
  Index addend_amplitude;             // in C and the bias
  Index period, stagger;              // a row of A has one non-zero in each period, staggered by its pattern
  Operand strained;                   // one at a time, so that products stay in range
  Index lowest, highest;              // the exponents over which its patterns are spread
  Index shift[2], scale_shift[2];     // exponents added to every value, and to every scale
  Zeros zeros;
  Index nonfinite;
  double idle;                        // the size of C's elements where beta is zero
  double per_norm, per_sum, per_term; // the error allowed
};

// As in formats.py.
struct Input {
  Format format;  // of its values, which may be narrower than its array's
  double least;
  Index is_quantized;  // then it uses all of a lopsided range, so its lines have no signs
  Index has_scales, has_zero_points;
};

struct Problem {
  Index m, n, k, groups, a_patterns, b_patterns, scale_patterns, has_bias;
  Scales scales;
  Index scale_depth;
  Activation activation;
  Gating gating;
  double alpha, beta, activation_slack;
  Input in[2];
  Format out, scale_format;
  double *a, *b;    // the patterns: for each step of K, a value of each
  double* table;    // for each pair of them: the sum of products, and of their squares
  const int* ends;  // of the groups
  Recipe recipe;

  __device__ unsigned random(Index operand, unsigned first, unsigned second = 0) const {
    return mixed(mixed(unsigned(recipe.seed) + 0x9e3779b9 * (16 * second + unsigned(operand))) + first);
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

  // Counts through all matrices of B, and never gives two of them the same patterns.
  __device__ unsigned column(Index matrix, Index j) const { return matrix * (n + (n % B_PATTERNS == 0)) + j; }

  __device__ Index group_of(Index row) const {
    Index first = 0;
    for (Index last = groups - 1; first < last;) {
      const Index middle = (first + last) / 2;
      if (ends[middle] > row) last = middle;
      else first = middle + 1;
    }
    return first;
  }

  __device__ unsigned block_of(Index depth) const { return scale_depth ? unsigned(depth) / unsigned(scale_depth) : 0; }

  // Any value of an integer type that is `margin` or more from its ends.
  static __device__ double anywhere(unsigned bits, const Input& input, Index margin = 0) {
    return input.least + margin + bits % unsigned(input.format.largest - input.least + 1 - 2 * margin);
  }

  __device__ double zero_point(Operand operand, unsigned pattern, unsigned block) const {
    if (!in[operand].has_zero_points) return 0;
    const unsigned bits = random(ZERO_A + operand, scales == TENSOR ? 0 : pattern, block);
    return anywhere(bits, in[operand], recipe.kind == INTEGERS ? recipe.amplitude[operand] : 0);
  }

  __device__ bool is_zero(Operand operand, Index pattern, Index depth, unsigned bits) const {
    if (operand == A && recipe.period > 1 && depth % recipe.period != first_term(pattern)) return true;
    if (recipe.zeros == LINES_AND_TILES) return pattern % 3 == 1 || (operand == A ? depth < k / 2 : depth >= k - k / 4);
    if (recipe.zeros == WHOLE_OPERAND) return operand == recipe.strained;
    if (recipe.zeros == NEGATIVE) return mixed(bits + 3) % 4 == 0;
    return recipe.kind == REAL && operand == recipe.strained && recipe.lowest < recipe.highest && depth > 0 && mixed(bits + 3) % 16 == 0;
  }

  __device__ double pattern_value(Operand operand, Index pattern, Index depth) const {
    const Input& input = in[operand];
    if (recipe.nonfinite && input.format.largest > 6 && input.format.specials != INTEGER &&
        pattern % 8 == 1 + 2 * operand && depth == (pattern & 8 ? k - 1 : 0))
      return operand == B && input.format.specials == IEEE && out.specials == IEEE ? infinite() : not_a_number();
    const unsigned bits = random(operand, depth, pattern);
    const double zero = zero_point(operand, pattern, block_of(depth)), largest = input.format.largest;
    if (is_zero(operand, pattern, depth, bits)) return zero;
    const bool is_strained = operand == recipe.strained;
    const Index amplitude = recipe.amplitude[operand];
    if (input.format.specials == INTEGER) {
      if (recipe.kind == LEAST) return bits % 4 ? input.least : largest;
      const bool is_narrow = largest < 127;
      if (recipe.kind == EXTREME) return is_strained ? input.least + bits % (is_narrow ? 4 : 32) : largest - bits % (is_narrow ? 4 : 32);
      if (!amplitude || (recipe.kind == REAL && input.is_quantized)) return anywhere(bits, input);
      return zero + integer(bits, amplitude);
    }
    if (largest == 6 && (recipe.kind == REAL || !amplitude)) {  // E2M1 has only 0, 0.5, 1, 1.5, 2, 3, 4 and 6
      const unsigned code = bits >> 1 & 7;
      return (code < 4 ? 0.5 * code : code == 7 ? 6 : code - 2.0) * (bits & 1 ? -1 : 1);
    }
    const Index spread = is_strained ? recipe.lowest + (pattern * 7 + recipe.seed) % (recipe.highest - recipe.lowest + 1) : 0;
    const double value = recipe.kind == REAL ? real(bits) : integer(bits, amplitude);
    return rounded(value * power_of_two(recipe.shift[operand] + spread), input.format);
  }

  __device__ bool is_negated(Operand operand, unsigned line) const {
    return random(SIGN_A + operand, line) & (recipe.kind < EXTREME && !in[operand].is_quantized);
  }

  __device__ double sign(Operand operand, unsigned line) const { return is_negated(operand, line) ? -1 : 1; }

  __device__ double addend(unsigned bits) const {
    if (!recipe.addend_amplitude) return 0;
    return recipe.kind == REAL && out.specials != INTEGER ? rounded(real(bits), out) : integer(bits, recipe.addend_amplitude);
  }

  // `row` counts through the whole batch.
  __device__ double first_c(unsigned row, unsigned j) const {
    const unsigned bits = random(C, j, row);
    return beta != 0 ? addend(bits) : bits & 1 ? -recipe.idle : recipe.idle;
  }

  __device__ double bias(Index matrix, unsigned j) const { return has_bias ? addend(random(BIAS, j, groups ? matrix : 0)) : 0; }

  __device__ double scale(Operand operand, unsigned line, unsigned block = 0) const {
    if (!in[operand].has_scales) return 1;
    const unsigned bits = random(SCALE_A + operand, line, block);
    const double size = power_of_two(recipe.scale_shift[operand]);
    if (recipe.kind == REAL && !scale_format.mantissa_bits) return size * power_of_two(Index(bits % 4) - 2);
    if (recipe.kind == REAL) return rounded(size * (1 + fabs(real(bits))) / 2, scale_format);
    if (scales == TENSOR) return size * (operand == A ? 4 : 0.5 * (1 + line % 2));
    return size * (2 - (recipe.seed % 2 ? bits : line + block) % 2);  // an even seed makes all neighbours differ
  }

  __device__ unsigned scale_pattern(Index b, Index block_of_columns) const { return (b + block_of_columns) % SCALE_PATTERNS; }

  __device__ double signed_value(double value) const { return value != 0 ? value : recipe.zeros == NEGATIVE ? -0.0 : 0.0; }

  // Of any operand but A and B.
  __device__ double element(Operand operand, Index matrix, Index i, Index j) const {
    const unsigned row = matrix * m + i, line = column(matrix, j);
    switch (operand) {
      case C: return first_c(row, j);
      case BIAS: return bias(matrix, j);
      case ZERO_A: return zero_point(A, row % A_PATTERNS, 0);
      case ZERO_B: return zero_point(B, line % B_PATTERNS, i);
      case OFFSETS: return ends[j];
      case SCALE_A: return scale_depth ? scale(A, row % A_PATTERNS, j) : scale(A, row);
      default: return scale(B, scales == BLOCK ? scale_pattern(matrix, j) : scales == TENSOR ? matrix : scale_depth ? line % B_PATTERNS : line, i);
    }
  }

  __device__ double* entry(unsigned of_scale, unsigned of_a, unsigned of_b) const {
    return table + 2 * ((of_scale * A_PATTERNS + of_a) * B_PATTERNS + of_b);
  }
};

// With fewer rows, a word to a thread leaves too many threads idle.
constexpr Index ROWS_FOR_WORDS = 8 * A_PATTERNS;

__device__ inline void clear_table(const Problem& p) {
  for_each(p.scale_patterns, 2 * A_PATTERNS * B_PATTERNS, [&](Index line, Index first, Index end) {
    for (Index at = first; at < end; at += blockDim.x) p.entry(line, 0, 0)[at] = 0;
  });
}

__device__ inline void make_table(const Problem& p) {
  const Index period = p.recipe.nonfinite ? 1 : p.recipe.period;  // zero times infinity counts
  const Index reach = 64 * period;                                // of K, for one thread
  const bool is_quantized = p.scale_depth || p.in[A].has_zero_points || p.in[B].has_zero_points;
  for_each(cdiv(p.k, reach) * p.scale_patterns * p.a_patterns, p.b_patterns, [&](Index line, Index first, Index end) {
    const unsigned of_a = line % p.a_patterns, of_scale = line / p.a_patterns % p.scale_patterns;
    const Index start = line / (p.a_patterns * p.scale_patterns) * reach, stop = least_of(start + reach, p.k);
    const Index first_term = start + p.first_term(of_a) % period;
    for (unsigned of_b = first; of_b < end; of_b += blockDim.x) {
      double sum = 0, squares = 0;
      const auto add = [&](double term, double size) { sum += term, squares += size * size; };
      const double *a = p.a + of_a, *b = p.b + of_b;
#pragma unroll 8
      for (Index depth = first_term; depth < (is_quantized ? 0 : stop); depth += period) {
        const double term = a[depth * p.a_patterns] * b[depth * p.b_patterns];
        add(term, term);
      }
      for (Index depth = first_term; depth < (is_quantized ? stop : 0); depth += period) {
        const unsigned block = p.block_of(depth);
        const double left = a[depth * p.a_patterns], zero_a = p.zero_point(A, of_a, block);
        const double right = b[depth * p.b_patterns], zero_b = p.zero_point(B, of_b, block);
        const double factor = p.scale_depth ? p.scale(A, of_a, block) * p.scale(B, p.scales == BLOCK ? of_scale : of_b, block) : 1;
        // A kernel may scale a value and its zero point apart, perhaps from the range's middle, and round each.
        const double middle = p.in[B].has_zero_points ? p.in[B].format.largest / 4 : 0;
        add((left - zero_a) * (right - zero_b) * factor, (fabs(left) + fabs(zero_a)) * (fabs(right) + fabs(zero_b) + middle) * factor);
      }
      if (squares == 0) continue;
      atomicAdd(p.entry(of_scale, of_a, of_b), sum);
      atomicAdd(p.entry(of_scale, of_a, of_b) + 1, squares);
    }
  });
}

// A, or B transposed. Lines of one pattern differ only in sign, so each value is encoded once for many of them.
// The first line of each pattern also keeps it for the table.
__device__ inline void fill_lines(const Problem& p, Operand operand, const Matrix& lines) {
  const unsigned period = operand == A ? A_PATTERNS : B_PATTERNS;
  const Matrix words = lines.in_words(ROWS_FOR_WORDS);
  const unsigned bytes = lines.format.bytes, parts = unsigned(words.format.bytes) / bytes;
  const Index step = period * lines.row_stride;
  for_each_set(words, period, [&](Index b, Index first, Index end, Index at) {
    const unsigned base = operand == A ? b * p.m : p.column(b, 0), pattern = unsigned(base + first) % period;
    Word plain = 0, negated = 0;
#pragma unroll 1
    for (unsigned part = 0; part < parts; ++part) {
      const Index depth = at * parts + part;
      const double value = p.pattern_value(operand, pattern, depth);
      if (base + first < period) (operand == A ? p.a + depth * p.a_patterns : p.b + depth * p.b_patterns)[pattern] = value;
      plain |= part_of(encode(p.signed_value(value), lines.format), 0, bytes) << 8 * bytes * part;
      negated |= part_of(encode(p.signed_value(-value), lines.format), 0, bytes) << 8 * bytes * part;
    }
    char* to = words.at(b, first, at);
    for (unsigned line = first; line < unsigned(end); line += period, to += step)
      store_bits(to, p.is_negated(operand, base + line) ? negated : plain, words.format.bytes);
  });
}

__device__ inline void fill(const Problem& p, Operand operand, const Matrix& matrix) {
  if (operand == A || operand == B) return fill_lines(p, operand, operand == A ? matrix : matrix.transposed());
  for_each_set(matrix, A_PATTERNS, [&](Index b, Index first, Index end, Index j) {
    for (Index i = first; i < end; i += A_PATTERNS)
      store_bits(matrix.at(b, i, j), encode(p.element(operand, b, i, j), matrix.format), matrix.format.bytes);
  });
}
