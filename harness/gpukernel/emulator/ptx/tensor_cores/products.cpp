// Products of tiles, rounded as the tensor cores do (after Microsoft's MMA-Sim, arXiv 2511.10909).
//
// Products are exact, and have the sum of their factors' exponents. They and C are aligned to the largest exponent, cut
// towards zero, and added exactly. The sum is cut towards zero to fp32, or rounded to nearest even to fp16.
#include <math.h>

#include "tiles.h"

namespace gpukernel::emulator::ptx {

#if defined(__AVX512F__)
constexpr int WIDTH = 16;
#elif defined(__AVX2__)
constexpr int WIDTH = 8;
#else
constexpr int WIDTH = 4;
#endif
template <class T> using Vector __attribute__((vector_size(4 * WIDTH))) = T;
using Floats = Vector<float>;
using Words = Vector<u32>;
using Integers = Vector<s32>;
using Shorts = Vector<int16_t>;
template <class V> static inline V& vector_at(const void* memory) { return *(V*)memory; }

using Sums = u32[COLUMNS][ROWS];

// Stand-ins for exponents. Sums outside the safe range are done one by one, in double precision.
constexpr int OF_ZERO = -2000, OF_NON_FINITE = 5000, SAFE_EXPONENT = 100;

using Eight __attribute__((vector_size(32), aligned(4))) = u32;

// Transposes the 4 x 4 words in each half.
static inline void transpose_halves(Eight (&v)[4]) {
    constexpr Eight LOW{0, 8, 1, 9, 4, 12, 5, 13}, HIGH = LOW + 2;
    _Pragma("GCC unroll 2") for (int round = 0; round < 2; ++round) {
        const Eight mixed[] = {__builtin_shuffle(v[0], v[2], LOW), __builtin_shuffle(v[0], v[2], HIGH),
                               __builtin_shuffle(v[1], v[3], LOW), __builtin_shuffle(v[1], v[3], HIGH)};
        _Pragma("GCC unroll 4") for (int index = 0; index < 4; ++index) v[index] = mixed[index];
    }
}

constexpr Eight FIRST_HALVES{0, 1, 2, 3, 8, 9, 10, 11}, SECOND_HALVES = FIRST_HALVES + 4;

// A fragment has four words of a row side by side. Here the rows are.
static inline void by_row(const u32* upper, const u32* lower, u32* __restrict words, size_t step) {
    _Pragma("GCC unroll 2") for (size_t row = 0; row < ROWS; row += 8) {
        const Eight* from = (const Eight*)(row ? lower : upper);
        Eight v[] = {__builtin_shuffle(from[0], from[2], FIRST_HALVES), __builtin_shuffle(from[0], from[2], SECOND_HALVES),
                     __builtin_shuffle(from[1], from[3], FIRST_HALVES), __builtin_shuffle(from[1], from[3], SECOND_HALVES)};
        transpose_halves(v);
        _Pragma("GCC unroll 4") for (size_t word = 0; word < 4; ++word) *(Eight*)(words + word * step + row) = v[word];
    }
}

static inline void by_lane(const u32* __restrict words, size_t step, u32* upper, u32* lower) {
    _Pragma("GCC unroll 2") for (size_t row = 0; row < ROWS; row += 8) {
        Eight v[4], *to = (Eight*)(row ? lower : upper);
        _Pragma("GCC unroll 4") for (size_t word = 0; word < 4; ++word) v[word] = *(const Eight*)(words + word * step + row);
        transpose_halves(v);
        to[0] = __builtin_shuffle(v[0], v[1], FIRST_HALVES), to[2] = __builtin_shuffle(v[0], v[1], SECOND_HALVES);
        to[1] = __builtin_shuffle(v[2], v[3], FIRST_HALVES), to[3] = __builtin_shuffle(v[2], v[3], SECOND_HALVES);
    }
}

// `bits` has an element at its top. Its exponent is returned in the lower half of a word.
template <int EXPONENT_BITS, int FRACTION_BITS> static inline Words unpack(Words bits, Floats& value) {
    constexpr int BIAS = (1 << (EXPONENT_BITS - 1)) - 1;
    constexpr u32 ALL_ONES = ((1u << (EXPONENT_BITS + FRACTION_BITS)) - 1) << (23 - FRACTION_BITS);
    constexpr u32 FIRST_NON_FINITE = EXPONENT_BITS == 4 ? ALL_ONES : ALL_ONES >> 23 << 23;
    const Integers size = Integers(bits >> (8 - EXPONENT_BITS) & ALL_ONES), field = size >> 23;
    const Integers is_finite = size < s32(FIRST_NON_FINITE);
    Integers single = size;
    if constexpr (EXPONENT_BITS < 8) {
        constexpr s32 LEAST_NORMAL = (128 - BIAS) << 23;
        const Floats subnormal = Floats(size + LEAST_NORMAL) - as<float>(LEAST_NORMAL);
        single = is_finite ? (field ? size + ((127 - BIAS) << 23) : Integers(subnormal)) : size | 0x7f800000;
    }
    value = Floats(Words(single) | (bits & 0x80000000));
    return Words(is_finite ? (size ? (field > 1 ? field : 1) - BIAS : OF_ZERO) : OF_NON_FINITE) & 0xffff;
}

template <int BITS, int EXPONENT_BITS, int FRACTION_BITS>
static void unpack_all(const u32* words, size_t count, float* values, u32* exponents, size_t step) {
    for (size_t index = 0; index < count; index += WIDTH) {
        const Words packed = vector_at<Words>(words + index);
        const auto part = [&](int position) {
            return unpack<EXPONENT_BITS, FRACTION_BITS>(packed << (32 - BITS * (position + 1)), vector_at<Floats>(values + position * step + index));
        };
        if constexpr (BITS == 32) vector_at<Words>(exponents + index) = part(0) | u32(OF_ZERO) << 16;
        else vector_at<Words>(exponents + index) = part(0) | part(1) << 16;
        if constexpr (BITS == 8) vector_at<Words>(exponents + step + index) = part(2) | part(3) << 16;
    }
}

template <int WORDS> static void unpack_factors(Type type, Factors<WORDS>& factors, int count) {
    const auto unpacker = type == F16 ? unpack_all<16, 5, 10> : type == BF16 ? unpack_all<16, 8, 7> : type == TF32 ? unpack_all<32, 8, 10>
                          : type == E4M3 ? unpack_all<8, 4, 3> : unpack_all<8, 5, 2>;
    unpacker(factors.words, count, factors.values[0], factors.exponents[0], WORDS);
}

void read_a(const Arithmetic& arithmetic, const u32* const* registers, RowsOfA& a) {
    const int count = arithmetic.chunks * 4 * ROWS, bits = bits_of(arithmetic.a);
    for (int chunk = 0; chunk < arithmetic.chunks; ++chunk) by_row(registers[2 * chunk], registers[2 * chunk + 1], a.words + chunk * 4 * ROWS, ROWS);
    for (int index = 0; arithmetic.negates && index < count; ++index) a.words[index] ^= bits == 8 ? 0x80808080 : bits == 16 ? 0x80008000 : 0x80000000;
    if (is_float(arithmetic.a)) unpack_factors(arithmetic.a, a, count);
}

// Visits the places, in A's first row and in B's first column, of each word of one sum.
template <class Visit> static inline void for_each_word(size_t first, size_t chunks, Visit visit) {
    _Pragma("GCC unroll 2") for (size_t chunk = 0; chunk < chunks; ++chunk)
        _Pragma("GCC unroll 4") for (size_t word = 0; word < 4; ++word) visit((4 * (first + chunk) + word) * ROWS, (first + chunk) * WARP + word);
}

// Visits each vector of the tile: a column's rows from some row on.
template <class Visit> static inline void for_each_vector(Visit visit) {
    for (size_t row = 0; row < ROWS; row += WIDTH)
        for (size_t column = 0; column < COLUMNS; ++column) visit(row, column);
}

static u32 kept_bits(const Arithmetic& arithmetic) { return arithmetic.sum == F16 ? ~0u : ~0u << greater(23 - arithmetic.fraction_bits, 0); }

COLD static u32 one_sum(const Arithmetic& arithmetic, const RowsOfA& a, const ColumnsOfB& b, int chunk, int row, int column, u32 c) {
    double terms[1 + 16 * MAX_CHUNKS] = {as<float>(c)}, plain = terms[0], total = 0;
    if (plain != plain) return CANONICAL_NAN;
    int count = 1, largest = plain ? greater(int(c >> 23 & 255) - 127, arithmetic.sum == F16 ? -14 : -126) : OF_ZERO;
    for_each_word(chunk, arithmetic.chunks_per_sum, [&](size_t in_a, size_t in_b) {
        in_a += row, in_b += 4 * column;
        for (int part = 0; part < 32 / bits_of(arithmetic.a); ++part) {
            if (arithmetic.is_sparse && !as<u32>(a.values[part][in_a])) continue;
            plain += terms[count++] = double(a.values[part][in_a]) * b.values[part][in_b];
            largest = greater(largest, ((const int16_t*)&a.exponents[part / 2][in_a])[part % 2] + ((const int16_t*)&b.exponents[part / 2][in_b])[part % 2]);
        }
    });
    if (!isfinite(plain)) return rounded_to(F32, plain);
    for (int index = 0; index < count; ++index) total += trunc(ldexp(terms[index], arithmetic.fraction_bits - largest));
    total = ldexp(total, largest - arithmetic.fraction_bits);
    if (arithmetic.sum == F16) return half_to_single(rounded_to(F16, total));
    return rounded_to(F32, total, fabs(total) < 0x1p128 ? TOWARD_ZERO : NEAREST_EVEN) & kept_bits(arithmetic);
}

// In three short loops, whose turns overlap better than those of a long one. CHUNKS is 0 if only `arithmetic` knows.
template <int PARTS, int CHUNKS = 0>
static void add_products(const Arithmetic& arithmetic, const RowsOfA& a, const ColumnsOfB& b, size_t chunk, Sums& sums) {
    const int least = arithmetic.sum == F16 ? -14 : -126, places = arithmetic.fraction_bits;
    const size_t chunks = CHUNKS ? CHUNKS : arithmetic.chunks_per_sum;
    const u32 kept = kept_bits(arithmetic), to_odd = arithmetic.sum == F16;
    alignas(64) Sums scales, results, doubtful;
    for_each_vector([&](size_t row, size_t column) {
        Shorts pairs = Shorts{} + int16_t(OF_ZERO);
        for_each_word(chunk, chunks, [&](size_t in_a, size_t in_b) {
            _Pragma("GCC unroll 2") for (int pair = 0; pair < (PARTS + 1) / 2; ++pair) {
                const Shorts both = vector_at<Shorts>(&a.exponents[pair][in_a + row]) + Shorts(Words{} + b.exponents[pair][in_b + 4 * column]);
                pairs = both > pairs ? both : pairs;
            }
        });
        const auto max = [](Integers one, Integers other) { return one > other ? one : other; };
        const Integers c = vector_at<Integers>(&sums[column][row]);
        const Integers of_c = c << 1 ? max((c >> 23 & 255) - 127, Integers{} + least) : OF_ZERO;
        const Integers largest = max(max(Integers(pairs) << 16 >> 16, Integers(pairs) >> 16), of_c);
        const Integers is_safe = Words(largest + SAFE_EXPONENT) <= 2 * SAFE_EXPONENT;
        vector_at<Integers>(&scales[column][row]) = (127 + places - (largest & is_safe)) << 23;
        vector_at<Integers>(&doubtful[column][row]) = ~is_safe & (largest > OF_ZERO / 2);
    });
    for_each_vector([&](size_t row, size_t column) {
        const Floats scale = vector_at<Floats>(&scales[column][row]);
        // Each fits 32 bits, if not both.
        Integers halves[2] = {__builtin_convertvector(vector_at<Floats>(&sums[column][row]) * scale, Integers), {}};
        for_each_word(chunk, chunks, [&](size_t in_a, size_t in_b) {
            _Pragma("GCC unroll 4") for (int part = 0; part < PARTS; ++part) {
                const Floats product = vector_at<Floats>(&a.values[part][in_a + row]) * b.values[part][in_b + 4 * column];
                halves[part % 2] += __builtin_convertvector(product * scale, Integers);
            }
        });
        const Integers total = vector_at<Integers>(&results[column][row]) = halves[0] + halves[1];
        vector_at<Integers>(&doubtful[column][row]) |= (halves[0] ^ total) & (halves[1] ^ total);
    });
    Integers any_doubt{};
    for_each_vector([&](size_t row, size_t column) {
        const Integers total = vector_at<Integers>(&results[column][row]), size = total < 0 ? -total : total;
        Floats cut = __builtin_convertvector(size & ~Integers(Words(size) >> 24), Floats);  // with no rounding bit, towards zero
        if (to_odd) cut = Floats(Integers(cut) | (__builtin_convertvector(cut, Integers) != size & 1));
        const Floats inverse = Floats((254 << 23) - vector_at<Integers>(&scales[column][row]));
        vector_at<Words>(&results[column][row]) = (Words(cut * inverse) & kept) | (Words(total) & 0x80000000);
        any_doubt |= vector_at<Integers>(&doubtful[column][row]) |= size;  // only the sign counts
    });
    u32 *const all = results[0], doubts = 0;
    if (to_odd) for (int index = 0; index < COLUMNS * ROWS; ++index) all[index] = half_to_single(single_to_half(all[index]));
    for (int index = 0; index < WIDTH; ++index) doubts |= any_doubt[index] < 0;
    for (int index = 0; doubts && index < COLUMNS * ROWS; ++index) {
        const int column = index / ROWS, row = index % ROWS;
        if (doubtful[column][row] >> 31) all[index] = one_sum(arithmetic, a, b, chunk, row, column, sums[column][row]);
    }
    if (to_odd) for (int index = 0; index < COLUMNS * ROWS; ++index) all[index] *= all[index] != 0x80000000;  // fp16 sums never give -0
    memcpy(sums, results, sizeof sums);
}

static void add_integer_products(const Arithmetic& arithmetic, const RowsOfA& a, const ColumnsOfB& b, Sums& sums) {
    const int bits = bits_of(arithmetic.a);
    const s32 a_mask = is_signed(arithmetic.a) ? -1 : (1 << bits) - 1, b_mask = is_signed(arithmetic.b) ? -1 : (1 << bits) - 1;
    for (int column = 0; column < COLUMNS; ++column) {
        for (int row = 0; row < ROWS; row += WIDTH) {
            Integers total{};
            for (int word = 0; word < 4 * arithmetic.chunks; ++word) {
                const Integers of_a = vector_at<Integers>(&a.words[word * ROWS + row]);
                const s32 of_b = b.words[word / 4 * WARP + 4 * column + word % 4];
                for (int shift = 0; shift < 32; shift += bits) {
                    const Integers x = of_a << shift >> (32 - bits) & a_mask;
                    const s32 y = of_b << shift >> (32 - bits) & b_mask;
                    total += arithmetic.xors ? x ^ y : x * y;
                }
            }
            Integers& c = vector_at<Integers>(&sums[column][row]);
            const Integers sum = c + total;
            c = arithmetic.saturates ? (((c ^ sum) & (total ^ sum)) < 0 ? c >> 31 ^ INT32_MAX : sum) : sum;
        }
    }
}

void multiply(const Arithmetic& arithmetic, const RowsOfA& a, ColumnsOfB& b, const u32* const* c, u32* const* d) {
    alignas(64) Sums sums;
    if (!c) {
        memset(sums, 0, sizeof sums);
    } else if (arithmetic.sum != F16) {
        for (int odd = 0; odd < 2; ++odd) by_row(c[odd], c[2 + odd], sums[odd], 2 * ROWS);
    } else {
        by_row(c[0], c[1], sums[0], 2 * ROWS);
        for (int column = 0; column < COLUMNS; column += 2) {
            for (int row = 0; row < ROWS; ++row) {
                sums[column + 1][row] = half_to_single(sums[column][row] >> 16);
                sums[column][row] = half_to_single(sums[column][row]);
            }
        }
    }
    if (is_float(arithmetic.a)) {
        const int bits = bits_of(arithmetic.a);
        unpack_factors(arithmetic.b, b, arithmetic.chunks * WARP);
        const int chunks = arithmetic.chunks_per_sum;
        const auto add = bits == 8 ? add_products<4> : bits == 32 ? add_products<1>
                         : chunks == 1 ? add_products<2, 1> : chunks == 2 ? add_products<2, 2> : add_products<2>;
        for (int chunk = 0; chunk < arithmetic.chunks; chunk += chunks) add(arithmetic, a, b, chunk, sums);
    } else {
        add_integer_products(arithmetic, a, b, sums);
    }
    if (arithmetic.sum != F16) {
        for (int odd = 0; odd < 2; ++odd) by_lane(sums[odd], 2 * ROWS, d[odd], d[2 + odd]);
        return;
    }
    for (int column = 0; column < COLUMNS; column += 2)
        for (int row = 0; row < ROWS; ++row) sums[column][row] = single_to_half(sums[column][row]) | single_to_half(sums[column + 1][row]) << 16;
    by_lane(sums[0], 2 * ROWS, d[0], d[1]);
}

}  // namespace gpukernel::emulator::ptx
