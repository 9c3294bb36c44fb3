// Judges every element of C.
#pragma once

#include "inputs.cuh"
#include "steps.cuh"

struct Expectation {
  double value, allowed;
};

// Column `j` of the product of A's `row` and B's `matrix`, with beta and the bias.
__device__ inline Expectation linear_part(const Problem& p, unsigned row, Index matrix, Index j) {
  const unsigned column = p.column(matrix, j);
  const double* entry = p.entry(p.scales == BLOCK ? p.scale_pattern(matrix, j / SCALE_BLOCK) : 0, row % A_PATTERNS, column % B_PATTERNS);
  double factor = p.alpha * p.sign(A, row) * p.sign(B, column);
  if (p.scales == TENSOR) factor *= p.scale(A, 0) * p.scale(B, p.groups ? matrix : 0);
  if (p.scales == LINE) factor *= p.scale(A, row) * p.scale(B, column);
  // As in BLAS, a factor of zero means that its operand is not read.
  const double product = factor == 0 ? 0 : factor * entry[0], kept = p.beta == 0 ? 0 : p.beta * p.first_c(row, j), bias = p.bias(matrix, j);
  const Recipe& r = p.recipe;
  if (r.per_norm == 0) return {product + kept + bias, 0};
  const double norm = sqrt((factor == 0 ? 0 : factor * factor * entry[1]) + kept * kept + bias * bias);
  return {product + kept + bias, r.per_norm * norm + r.per_sum * fabs(product) + r.per_term * (2 * fabs(product) + fabs(kept) + fabs(bias))};
}

// No activation has a slope above 1.13. `slack` is for approximations of tanh, erf and exp.
__device__ inline Expectation activated(Activation activation, double slack, Expectation sum) {
  const double x = sum.value;
  if (activation == RELU) return {x > 0 ? x : 0, x + sum.allowed > 0 ? sum.allowed : 0};
  const float near = x > 80 ? 80 : x < -80 ? -80 : x;
  const float exponent = activation == SILU ? near : 1.5957691216f * (near + 0.044715f * near * near * near);
  const double share = activation == GELU ? 0.5f + 0.5f * erff(0.70710678119f * near) : 1 / (1 + expf(-exponent));
  return {x * share, 1.13 * sum.allowed + slack * fabs(x)};
}

__device__ inline Expectation expect(const Problem& p, Index batch, Index i, Index j) {
  const unsigned row = batch * p.m + i;
  const Index matrix = p.groups ? p.group_of(i) : batch;
  const Expectation sum = linear_part(p, row, matrix, p.gating == INTERLEAVED ? 2 * j : j);
  if (p.activation == IDENTITY) return sum;
  const Expectation gate = activated(p.activation, p.activation_slack, sum);
  if (p.gating == UNGATED) return gate;
  const Expectation up = linear_part(p, row, matrix, p.gating == INTERLEAVED ? 2 * j + 1 : j + p.n / 2);
  // The gate may be rounded to the output's type before it multiplies.
  const double off = gate.allowed + (fabs(gate.value) + power_of_two(1 - p.out.bias)) * power_of_two(-1 - p.out.mantissa_bits);
  return {gate.value * up.value, off * (fabs(up.value) + up.allowed) + fabs(gate.value) * up.allowed};
}

// Rounding keeps order, so a result that was within the allowance lies between the rounded ends of it.
__device__ inline bool is_right(double got, const Expectation& expected, const Format& out) {
  if (got == expected.value || fabs(got - expected.value) <= expected.allowed) return true;
  if (!(fabs(expected.value) < infinite())) return got != got && expected.value != expected.value;
  const double low = expected.value - expected.allowed, high = expected.value + expected.allowed;
  if (low < -out.largest || high > out.largest) return true;  // to saturate or to overflow is the kernel's choice
  if (out.specials == INTEGER) return floor(low) <= got && got <= ceil(high);
  if (got == 0 && fabs(expected.value) < power_of_two(1 - out.bias)) return true;  // so is flushing to zero
  return rounded(low, out) <= got && got <= rounded(high, out);
}

// `poison` is what each byte held before the run, or zero if C held numbers.
__device__ inline void compare(const Problem& p, const Matrix& c, Word poison, Tally* tally) {
  Word wrong = 0, unchanged = 0, not_finite = 0, signature = 0, worst = 0, box[4] = {};
  const auto judge = [&](Index b, Index i, Index j, Word bits) {
    const double got = decode(bits, c.format);
    const Expectation expected = expect(p, b, i, j);
    if (is_right(got, expected, p.out)) return true;

    const Word row = b * p.m + i, index = row * c.columns + j, rows = c.batch * p.m;
    const double error = fabs(got - expected.value) / (expected.allowed > 0 ? expected.allowed : 1);
    const Word rank = Word(__float_as_uint(got != got ? infinite() : error) >> 11) << INDEX_BITS | ~index << (64 - INDEX_BITS) >> (64 - INDEX_BITS);
    const Word corners[4] = {~Word(i), Word(i), ~Word(j), Word(j)};
    for (int side = 0; side < 4; ++side) box[side] = corners[side] > box[side] ? corners[side] : box[side];
    worst = rank > worst ? rank : worst;
    ++wrong;
    unchanged += poison ? bits == poison * EVERY_BYTE >> (64 - 8 * p.out.bytes) : got == p.first_c(row, j);
    not_finite += !(fabs(got) < infinite());
    signature += mixed(mixed(index) + (got != got ? 0 : __float_as_uint(got + 0.0) + 1));
    atomicAdd(&tally->map[row / ((rows + MAP_ROWS - 1) / MAP_ROWS)][j / ((c.columns + MAP_COLUMNS - 1) / MAP_COLUMNS)], 1u);
    return false;
  };
  // Rows of one pattern and sign then have the same reference, so bits that were right in one are right in the next.
  const bool has_twins = p.beta == 0 && p.scales != LINE && !p.groups;
  const Matrix words = has_twins ? c.in_words(ROWS_FOR_WORDS) : c;
  const unsigned bytes = words.format.bytes, parts = bytes / unsigned(c.format.bytes);
  const Index step = A_PATTERNS * c.row_stride;
  for_each_set(words, A_PATTERNS, [&](Index b, Index first, Index end, Index at) {
    const unsigned base = b * p.m;
    Word plain = 0, negated = 0;
    bool knows_plain = false, knows_negated = false;
    const auto is_known = [&](unsigned i, Word bits) {
      return p.is_negated(A, base + i) ? knows_negated & (bits == negated) : knows_plain & (bits == plain);
    };
    constexpr unsigned AT_ONCE = 8;  // loads in flight
    const char* from = words.at(b, first, at);
    for (unsigned top = first; top < unsigned(end); top += AT_ONCE * A_PATTERNS, from += AT_ONCE * step) {
      if (top + (AT_ONCE - 1) * A_PATTERNS < unsigned(end)) {
        Word bits[AT_ONCE];
        bool all_known = true;
#pragma unroll
        for (unsigned each = 0; each < AT_ONCE; ++each) bits[each] = load_bits(from + each * step, bytes);
#pragma unroll
        for (unsigned each = 0; each < AT_ONCE; ++each) all_known &= is_known(top + each * A_PATTERNS, bits[each]);
        if (all_known) continue;
      }
#pragma unroll 1
      for (unsigned each = 0, i = top; each < AT_ONCE && i < unsigned(end); ++each, i += A_PATTERNS) {
        const Word bits = load_bits(from + each * step, bytes);
        if (is_known(i, bits)) continue;
        bool is_known_now = has_twins;
#pragma unroll 1
        for (unsigned part = 0; part < parts; ++part) is_known_now &= judge(b, i, at * parts + part, part_of(bits, part, c.format.bytes));
        if (!is_known_now) continue;
        if (p.is_negated(A, base + i)) negated = bits, knows_negated = true;
        else plain = bits, knows_plain = true;
      }
    }
  });
  if (!wrong) return;
  atomicAdd(&tally->wrong, wrong);
  atomicAdd(&tally->unchanged, unchanged);
  atomicAdd(&tally->not_finite, not_finite);
  atomicAdd(&tally->signature, signature);
  atomicMax(&tally->worst, worst);
  for (int side = 0; side < 4; ++side) atomicMax(&tally->not_first_row + side, box[side]);
}

// For a diagnosis: each element of a window of C as four doubles, the last of which says if it is wrong.
__device__ inline void describe(const Problem& p, const Matrix& c, const Index* window, double* out) {
  const Index b = window[0], top = window[1], left = window[2], height = window[3], width = window[4];
  for_each(height, width, [&](Index i, Index first, Index end) {
    for (Index j = first; j < end; j += blockDim.x) {
      const Expectation expected = expect(p, b, top + i, left + j);
      double* facts = out + 4 * (i * width + j);
      facts[0] = decode(load_bits(c.at(b, top + i, left + j), c.format.bytes), c.format);
      facts[1] = expected.value;
      facts[2] = expected.allowed;
      facts[3] = !is_right(facts[0], expected, p.out);
    }
  });
}
