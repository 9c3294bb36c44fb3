// What the tensor cores' instructions share: the product of a tile of 16 x 8.
//
// In every fragment, a register holds 8 rows (or columns) of 16 bytes along K, four lanes to each. Such 16 bytes are a
// chunk. A has two registers for each chunk, the upper rows first, and B has one.
#pragma once

#include "../instructions/lanewise.h"

namespace gpukernel::emulator::ptx {

constexpr int ROWS = 16, COLUMNS = 8, MAX_CHUNKS = 4, CHUNK_BYTES = 16;

struct Arithmetic {
    Type a, b, sum;
    int chunks;
    int chunks_per_sum, fraction_bits;  // of floating point: what is added at once, and the bits kept of each term
    bool saturates, negates, xors;
    bool is_sparse;  // +0 in A then stands for an absent element, which even an infinity leaves as it is
};
Arithmetic arithmetic_for(Decoder& decoder, Type a, Type b, Type sum, int k);

// Words of elements, and of floating-point ones their values and exponents: two of 16 bits in a word.
template <int WORDS> struct Factors {
    alignas(64) u32 words[WORDS];
    alignas(64) float values[4][WORDS];
    alignas(64) u32 exponents[2][WORDS];
};
using RowsOfA = Factors<MAX_CHUNKS * 4 * ROWS>;  // by word along K, then by row
using ColumnsOfB = Factors<MAX_CHUNKS * WARP>;   // its registers, one after another

// products.cpp. C and D are four registers, or two of f16x2. A null C is zero. The caller fills the words of B.
void read_a(const Arithmetic& arithmetic, const u32* const* registers, RowsOfA& a);
void multiply(const Arithmetic& arithmetic, const RowsOfA& a, ColumnsOfB& b, const u32* const* c, u32* const* d);

// mma.cpp. One instruction for a tile.
inline int accumulator_registers(Type sum) { return sum == F16 ? 2 : 4; }
void emit_product(Decoder& decoder, const Arithmetic& arithmetic, const Operand* d, const Operand* a, const Operand* b, const Operand* c);
void read_fragment(Decoder& decoder, const Argument& vector, int count, Type type, bool written, Operand* operands);

// From eight rows of eight 16-bit elements to a register of their transpose.
inline void transpose(const char* const* rows, u32* __restrict lanes) {
    u16 elements[8][8];
    for (int row = 0; row < 8; ++row) memcpy(elements[row], rows[row], CHUNK_BYTES);
    for (int column = 0; column < 8; ++column)
        for (int pair = 0; pair < 4; ++pair) lanes[4 * column + pair] = elements[2 * pair][column] | elements[2 * pair + 1][column] << 16;
}

constexpr u64 FACTOR_TYPES = any_of(F16, BF16, TF32, F64, E4M3, E5M2, U8, S8, U4, S4, B1), SUM_TYPES = any_of(F16, F32, F64, S32);

}  // namespace gpukernel::emulator::ptx
