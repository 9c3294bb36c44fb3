// mma, ldmatrix, stmatrix and movmatrix (PTX ISA 9.7.14.5 and 9.7.14.6).
#include "tiles.h"

namespace gpukernel::emulator::ptx {

// Tiles side by side have one A, which takes a third as long to unpack as to multiply.
static const RowsOfA& unpacked_a(const Arithmetic& arithmetic, const u32* const* registers) {
    static thread_local struct {
        RowsOfA rows;
        u32 words[2 * MAX_CHUNKS][WARP];
        Type type;
        int chunks;
    } last;
    bool is_same = last.type == arithmetic.a && last.chunks == arithmetic.chunks;
    for (int index = 0; index < 2 * arithmetic.chunks; ++index) {
        u32 changes = 0;
        EACH_LANE changes |= last.words[index][lane] ^ registers[index][lane];
        if (changes) is_same = false, memcpy(last.words[index], registers[index], 4 * WARP);
    }
    if (!is_same) last.type = arithmetic.a, last.chunks = arithmetic.chunks, read_a(arithmetic, registers, last.rows);
    return last.rows;
}

// The operands are D, C, A and B.
static HANDLER(multiply_tile) {
    if (!converged(instruction, warp, lanes)) return;
    const Arithmetic& arithmetic = *(const Arithmetic*)instruction.detail;
    const int sums = accumulator_registers(arithmetic.sum);
    u32* registers[8 + 3 * MAX_CHUNKS];
    for (int index = 0; index < instruction.operand_count; ++index) registers[index] = warp.at<u32>(instruction.operands[index]);
    const RowsOfA& a = unpacked_a(arithmetic, registers + 2 * sums);
    ColumnsOfB b;
    for (int chunk = 0; chunk < arithmetic.chunks; ++chunk) memcpy(b.words + chunk * WARP, registers[2 * (sums + arithmetic.chunks) + chunk], 4 * WARP);
    multiply(arithmetic, a, b, registers + sums, registers);
}

// Here a register has one element, and so a chunk has four. Each sum is a chain of fma.
static HANDLER(multiply_doubles) {
    if (!converged(instruction, warp, lanes)) return;
    const int chunks = ((const Arithmetic*)instruction.detail)->chunks;
    const Operand *c = instruction.operands + 4, *a = c + 4, *b = a + 2 * chunks;
    double d[4][WARP];
    for (int index = 0; index < 4; ++index) {
        EACH_LANE {
            double& sum = d[index][lane] = warp.at<double>(c[index])[lane];
            for (int k = 0; k < 4 * chunks; ++k)
                sum = __builtin_fma(warp.at<double>(a[k / 4 * 2 + index / 2])[lane / 4 * 4 + k % 4], warp.at<double>(b[k / 4])[lane % 4 * 8 + index % 2 * 4 + k % 4], sum);
        }
    }
    for (int index = 0; index < 4; ++index) memcpy(warp.at(instruction.operands[index]), d[index], sizeof d[index]);
}

COLD Arithmetic arithmetic_for(Decoder& decoder, Type a, Type b, Type sum, int k) {
    const int bits = bits_of(a), chunk_bits = a == F64 ? 256 : 128, major = decoder.kernel.module->gpu.major;
    const bool is_paired = a == b || (bits == bits_of(b) && bits <= 8 && is_float(a) == is_float(b));
    const bool is_summable = !is_float(a) ? sum == S32 : a == F64 ? sum == F64 : sum == F32 || (sum == F16 && (a == F16 || bits == 8));
    Arithmetic arithmetic{a, b, sum, k * bits / chunk_bits};
    if (!is_paired || !is_summable || k * bits % chunk_bits || arithmetic.chunks < 1 || arithmetic.chunks > MAX_CHUNKS || arithmetic.chunks == 3)
        decoder.lacking();
    arithmetic.chunks_per_sum = major < 9 ? 1 : arithmetic.chunks;
    arithmetic.fraction_bits = bits == 8 && major < 10 ? 13 : major < 9 ? 24 : 25;
    arithmetic.saturates = sum == S32 && decoder.has("satfinite");
    arithmetic.xors = a == B1 && (decoder.require("popc"), decoder.require("and xor"));
    return arithmetic;
}

COLD void emit_product(Decoder& decoder, const Arithmetic& arithmetic, const Operand* d, const Operand* a, const Operand* b, const Operand* c) {
    const Operand* const groups[] = {d, c, a, b};
    const int sums = accumulator_registers(arithmetic.sum), counts[] = {sums, sums, 2 * arithmetic.chunks, arithmetic.chunks};
    for (int group = 0; group < 4; ++group)
        for (int index = 0; index < counts[group]; ++index) decoder.add(groups[group][index]);
    decoder.emit(arithmetic.a == F64 ? multiply_doubles : multiply_tile).detail = new Arithmetic(arithmetic);
}

COLD void read_fragment(Decoder& decoder, const Argument& vector, int count, Type type, bool written, Operand* operands) {
    const Type whole = type == F64 || type == F32 ? type : B32;
    const Argument* item = &decoder.element(vector, 0, count);
    for (int index = 0; index < count; ++index, item = item->next) operands[index] = written ? decoder.write(*item, whole) : decoder.read(*item, whole);
}

// Hopper has no such instruction for 8-bit floats. Its assembler widens them, does two products, and then adds C.

static inline u32 e4m3_to_half(u32 bits) {
    const u32 size = bits & 0x7f, normal = (size << 7) + (8 << 10), subnormal = single_to_half(as<u32>(float(s32(size)) * 0x1p-9f));
    return size == 0x7f ? 0x7fff : (bits & 0x80) << 8 | (size < 8 ? subnormal : normal);
}
static LANEWISE(widen_e4m3, u32, u32, e4m3_to_half(a >> immediate) | e4m3_to_half(a >> immediate >> 8) << 16)
static LANEWISE(widen_e5m2, u32, u32, (a >> immediate & 0xff) << 8 | (a >> immediate & 0xff00) << 16)

static SCALAR(add_sums) {
    const auto half = [=](int shift) { return rounded_to(F16, value_of(a >> shift, F16) + value_of(b >> shift, F16)) << shift; };
    return instruction.type == F16 ? half(0) | half(16) : rounded_to(F32, as<float>(u32(a)) + as<float>(u32(b)));
}

COLD static void emit_widened_product(Decoder& decoder, const Arithmetic& narrow, const Operand* d, const Operand* a, const Operand* b, const Operand* c) {
    const Arithmetic wide{F16, F16, narrow.sum, narrow.chunks, narrow.chunks, 25};
    const int sums = accumulator_registers(narrow.sum);
    Operand partial[4], wide_a[2 * MAX_CHUNKS], wide_b[MAX_CHUNKS];
    for (Operand& each : partial) each = decoder.computed(copy_32, WORD, decoder.constant(0));
    for (decoder.common.offset = 0; decoder.common.offset < 32; decoder.common.offset += 16) {
        for (int index = 0; index < 2 * narrow.chunks; ++index) wide_a[index] = decoder.computed(narrow.a == E4M3 ? widen_e4m3 : widen_e5m2, WORD, a[index]);
        for (int index = 0; index < narrow.chunks; ++index) wide_b[index] = decoder.computed(narrow.b == E4M3 ? widen_e4m3 : widen_e5m2, WORD, b[index]);
        emit_product(decoder, wide, partial, wide_a, wide_b, partial);
    }
    for (int index = 0; index < sums; ++index) decoder.scalar(add_sums, d[index], c[index], partial[index]).type = narrow.sum;
}

// A sparse A has half of each row. Four bits of metadata say where a word's worth of 16-bit pieces belongs, among twice
// as many; of 8-bit elements, they place two bytes among four. The operands are the dense A, the sparse one and the metadata.
static HANDLER(spread_sparse) {
    if (!converged(instruction, warp, lanes)) return;
    const int chunks = instruction.count, size = instruction.mode, pieces = CHUNK_BYTES / size;
    const Operand *dense = instruction.operands, *sparse = dense + 4 * chunks;
    const u32* metadata = warp.at<u32>(sparse[2 * chunks]);
    for (int index = 0; index < 4 * chunks; ++index) memset(warp.at(dense[index]), 0, 4 * WARP);
    for (int row = 0; row < ROWS; ++row) {
        const int quad = row % 8, lower = row / 8;
        for (int piece = 0; piece < chunks * pieces; ++piece) {
            const int chunk = piece / pieces, holder = size == 2 ? instruction.offset * chunks + chunk : 2 * (instruction.offset + chunk) + lower;
            const u32 field = metadata[4 * quad + holder % 4] >> (size == 2 ? 16 * lower : 0) >> piece % pieces * 2 & 3;
            const int place = piece / 2 * 4 + field;
            char* to = warp.at<char>(dense[place / pieces * 2 + lower]) + quad * CHUNK_BYTES + place % pieces * size;
            memcpy(to, warp.at<char>(sparse[2 * chunk + lower]) + quad * CHUNK_BYTES + piece % pieces * size, size);
            const bool has_sign = size == 2 && (instruction.source_type != TF32 || piece % 2);
            const bool has_more = instruction.source_type == TF32 && has_sign && to[-1] & 0xe0;
            if (has_sign && !to[0] && !to[1] && !has_more) to[1] = char(0x80);  // see Arithmetic::is_sparse
        }
    }
}

COLD static void make_dense(Decoder& decoder, Arithmetic& arithmetic, Operand* a) {
    const int chunks = arithmetic.chunks / 2, bits = bits_of(arithmetic.a);
    if (!chunks || bits == 1 || bits == 64 || (bits == 8 && is_float(arithmetic.a))) decoder.lacking();
    Operand sparse[MAX_CHUNKS];
    read_fragment(decoder, decoder[1], 2 * chunks, arithmetic.a, false, sparse);
    const Operand metadata = decoder.read(4, B32);
    for (int index = 0; index < 4 * chunks; ++index) decoder.add(a[index] = decoder.temporary(WORD));
    for (int index = 0; index < 2 * chunks; ++index) decoder.add(sparse[index]);
    decoder.add(metadata);
    Instruction& spread = decoder.emit(spread_sparse);
    spread.count = chunks;
    spread.source_type = arithmetic.a;
    arithmetic.is_sparse = true;
    spread.mode = bits >= 16 ? 2 : 1;
    spread.offset = decoder.immediate(decoder[5]) % 4;
    arithmetic.chunks_per_sum = lesser(2 * arithmetic.chunks_per_sum, arithmetic.chunks);
}

DECODER(decode_mma) {
    int m, n, k;
    const bool is_sparse = decoder.has("sp sp::ordered_metadata");
    decoder.ignore("sync aligned rn");
    if (!decoder.shape(m, n, k) || (m != 8 && m != ROWS) || n != COLUMNS || !decoder.has("row") || !decoder.has("col")) decoder.lacking();
    const Type sum = decoder.type(SUM_TYPES), a_type = decoder.type(FACTOR_TYPES), b_type = decoder.type(FACTOR_TYPES);
    decoder.type(any_of(sum));
    Arithmetic arithmetic = arithmetic_for(decoder, a_type, b_type, sum, k);
    decoder.refuse_other_suffixes();
    decoder.expect(is_sparse ? 6 : 4);
    const Width width = width_for(sum);
    const int sums = accumulator_registers(sum) * m / ROWS;
    Operand d[4], c[4], a[2 * MAX_CHUNKS], b[MAX_CHUNKS];
    if (is_sparse) make_dense(decoder, arithmetic, a);
    else read_fragment(decoder, decoder[1], arithmetic.chunks * m / 8, a_type, false, a);
    read_fragment(decoder, decoder[2], arithmetic.chunks, b_type, false, b);
    read_fragment(decoder, decoder[3], sums, sum, false, c);
    read_fragment(decoder, decoder[0], sums, sum, true, d);
    if (m == 8) {
        if (arithmetic.chunks > 1) decoder.lacking();
        a[1] = c[2] = c[3] = decoder.constant(0, width);
        d[2] = d[3] = decoder.temporary(width);
    }
    const bool is_widened = is_float(a_type) && bits_of(a_type) == 8 && decoder.kernel.module->gpu.major == 9;
    (is_widened ? emit_widened_product : emit_product)(decoder, arithmetic, d, a, b, c);
}

// Matrices of 8 x 8. The operands are their registers, then the address: each eight lanes give the rows of one.

static char* const* rows_of(const Instruction& instruction, Warp& warp, Access access) {
    const Lanes givers = WHOLE_WARP >> (WARP - 8 * instruction.count);
    const Space space = resolve(warp, givers, instruction.space, instruction.operands[instruction.count], instruction.offset, CHUNK_BYTES, access);
    FOR_LANES(lane, space == SHARED ? 0 : givers) {
        if (space_of(warp, warp.worker->pointers[lane]) != SHARED) FAIL(warp, lane, Failure::address, "the rows of a matrix must be in shared memory");
    }
    return warp.worker->pointers;
}

static void split_rows(const char* memory, const char* (&rows)[8]) {
    for (int row = 0; row < 8; ++row) rows[row] = memory + row * CHUNK_BYTES;
}

static HANDLER(load_matrices) {
    if (!converged(instruction, warp, lanes)) return;
    char* const* rows = rows_of(instruction, warp, Access::read);
    if (warp.watch) observe(instruction, warp, WHOLE_WARP >> (WARP - 8 * instruction.count), SHARED);
    for (int index = 0; index < instruction.count; ++index, rows += 8) {
        u32* d = warp.at<u32>(instruction.operands[index]);
        if (instruction.flags & TRANSPOSES) transpose(rows, d);
        else _Pragma("GCC unroll 8") for (int row = 0; row < 8; ++row) memcpy(d + 4 * row, rows[row], CHUNK_BYTES);
    }
}

static HANDLER(store_matrices) {
    if (!converged(instruction, warp, lanes)) return;
    char* const* rows = rows_of(instruction, warp, Access::write);
    u32 content[4 * WARP];
    for (int index = 0; index < instruction.count; ++index) {
        const char* own[8];
        split_rows(warp.at<char>(instruction.operands[index]), own);
        if (instruction.flags & TRANSPOSES) transpose(own, content + index * WARP);
        else memcpy(content + index * WARP, own[0], 4 * WARP);
    }
    const auto row_of = [](const void* content, int lane, char* row) { memcpy(row, (const u32*)content + 4 * lane, CHUNK_BYTES); };
    if (warp.watch) observe(instruction, warp, WHOLE_WARP >> (WARP - 8 * instruction.count), SHARED, {row_of, content});
    for (int lane = 0; lane < 8 * instruction.count; ++lane) row_of(content, lane, rows[lane]);
}

static HANDLER(transpose_matrix) {
    if (!converged(instruction, warp, lanes)) return;
    const char* rows[8];
    split_rows((const char*)memcpy(warp.worker->scratch, warp.at(instruction.operands[1]), 4 * WARP), rows);
    transpose(rows, warp.at<u32>(instruction.operands[0]));
}

DECODER(decode_matrix_access) {
    const bool is_load = decoder.opcode.is("ldmatrix");
    decoder.ignore("sync aligned");
    decoder.require("m8n8");
    decoder.type(any_of(B16));
    const int count = 1 << decoder.require("x1 x2 x4");
    Space space = decoder.space();
    decoder.expect(2);
    const Address address = decoder.address(decoder[is_load], space);
    decoder.accesses(is_load ? races::Op::load : races::Op::store, CHUNK_BYTES);
    decoder.add_vector(decoder[!is_load], count, B32, is_load);
    decoder.add(address.base);
    Instruction& access = decoder.emit(is_load ? load_matrices : store_matrices);
    access.flags = decoder.has("trans") * TRANSPOSES;
    access.space = space;
    access.offset = address.offset;
    access.count = count;
}

DECODER(decode_matrix_move) {
    decoder.ignore("sync aligned m8n8 trans b16");
    decoder.expect(2);
    decoder.add(decoder.write(0, B32));
    decoder.add(decoder.read(1, B32));
    decoder.emit(transpose_matrix);
}

static const Opcode MMA_OPCODES[] = {
    {"mma", decode_mma}, {"ldmatrix", decode_matrix_access}, {"stmatrix", decode_matrix_access}, {"movmatrix", decode_matrix_move}, {}};
static const Extension MMA(MMA_OPCODES);

}  // namespace gpukernel::emulator::ptx
