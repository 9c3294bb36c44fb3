// wgmma (PTX ISA 9.7.15). Each warp does its 16 rows when it issues them, since compilers move accumulators that are in
// flight. A missing wait or fence is left to the race detector.
#include "../asynchronous/asynchronous.h"
#include "../reader/body.h"
#include "tiles.h"

namespace gpukernel::emulator::ptx {

constexpr int MAX_N = 256, WARPGROUP = 4;

struct GroupProduct {
    Arithmetic arithmetic;
    int tiles;
    bool has_a_in_registers, transposes_a, transposes_b;
    List<unsigned> names;  // of the accumulators, and of A's registers
};

namespace {

// An operand in shared memory, as its descriptor has it.
struct SharedMatrix {
    const Instruction& instruction;
    const Warp& warp;
    u64 descriptor;
    bool is_transposed;  // so that M or N, not K, is contiguous
    size_t blocks = 0;
    const char* pieces[MAX_N / 8][2][8];  // that have been read

    SharedMatrix(const Instruction& instruction, const Warp& warp, u64 descriptor, bool is_transposed)
        : instruction(instruction), warp(warp), descriptor(descriptor), is_transposed(is_transposed) {}

    u32 field(int bit) const { return (descriptor >> bit & 0x3fff) * 16; }

    void report_reads() const {
        if (warp.watch) races::mma_reads(warp.watched(WHOLE_WARP), instruction.site, pieces[0][0], 16 * blocks);
    }

    // Eight rows of A or columns of B, as two registers: one for each chunk.
    void read(int block, u32* first, u32* second) {
        const u32 mode = descriptor >> 62, swizzle = mode ? 256 >> mode : 0, pitch = greater<u32>(swizzle, CHUNK_BYTES);
        const u32 leading = field(16), stride = field(32), origin = (descriptor >> 49 & 7) << 7, per_row = pitch / CHUNK_BYTES;
        const bool has_atoms = is_transposed && swizzle;
        const u32 start = field(0) + (has_atoms ? block % per_row * CHUNK_BYTES + block / per_row * leading : block * stride);
        const u32 chunk_step = has_atoms ? stride : swizzle ? CHUNK_BYTES : leading;
        auto& rows = pieces[blocks++];
        for (int row = 0; row < 8; ++row) {
            for (int chunk = 0; chunk < 2; ++chunk) {
                const u32 address = swizzled(low_bits(start + chunk * chunk_step + row * pitch, 18) - origin, swizzle) + origin;
                if (address + CHUNK_BYTES > warp.worker->grid.shared_bytes) report_outside_shared(warp, 0, address, Access::read);
                rows[chunk][row] = warp.block->shared + address;
            }
        }
        if (is_transposed) return transpose(rows[0], first), transpose(rows[1], second);
        for (int row = 0; row < 8; ++row) memcpy(first + 4 * row, rows[0][row], CHUNK_BYTES), memcpy(second + 4 * row, rows[1][row], CHUNK_BYTES);
    }
};

}  // namespace

// The operands are the accumulators, as results and again as sources; B's descriptor; whether to add; and A.
static HANDLER(multiply_in_group) {
    if (!converged(instruction, warp, lanes)) return;
    const GroupProduct& product = *(const GroupProduct*)instruction.detail;
    if (round_up(warp.index + 1, WARPGROUP) * WARP > warp.worker->grid.threads)
        FAIL(warp, 0, Failure::barrier, "wgmma needs a whole warpgroup of 128 threads, and the block has %u", warp.worker->grid.threads);
    const int each = accumulator_registers(product.arithmetic.sum);
    const Operand *accumulators = instruction.operands, *rest = accumulators + 2 * each * product.tiles;
    if (warp.watch) races::mma_registers(warp.watched(lanes), instruction.site, product.names.items, product.names.size);
    alignas(64) u32 loaded[4][WARP];
    const u32* of_a[4];
    for (int index = 0; index < 4; ++index) of_a[index] = product.has_a_in_registers ? warp.at<u32>(rest[2 + index]) : loaded[index];
    if (!product.has_a_in_registers) {
        SharedMatrix matrix{instruction, warp, warp.get(rest[2], 0), product.transposes_a};
        for (int half = 0; half < 2; ++half) matrix.read(warp.index % WARPGROUP * 2 + half, loaded[half], loaded[2 + half]);
        matrix.report_reads();
    }
    RowsOfA a;
    ColumnsOfB b;
    read_a(product.arithmetic, of_a, a);
    SharedMatrix matrix{instruction, warp, warp.get(rest[0], 0), product.transposes_b};
    const bool adds = warp.get(rest[1], 0);
    for (int tile = 0; tile < product.tiles; ++tile) {
        u32* sums[4];
        for (int index = 0; index < each; ++index) sums[index] = warp.at<u32>(*accumulators++);
        matrix.read(tile, b.words, b.words + WARP);
        multiply(product.arithmetic, a, b, adds ? sums : nullptr, sums);
    }
    matrix.report_reads();
}

static HANDLER(order_group) {
    enum { FENCE, COMMIT, WAIT };
    if (!warp.watch) return;
    if (instruction.mode == FENCE) races::mma_fence(warp.watched(lanes));
    else if (instruction.mode == COMMIT) races::commit_group(warp.watched(lanes), races::Group::mma);
    else races::wait_group(warp.watched(lanes), races::Group::mma, instruction.offset);
}

DECODER(decode_group_product) {
    int m, n, k;
    if (!decoder.shape(m, n, k) || m != ROWS * WARPGROUP || n % COLUMNS || n < COLUMNS || n > MAX_N) decoder.lacking();
    const Type sum = decoder.type(SUM_TYPES), a_type = decoder.type(FACTOR_TYPES), b_type = decoder.type(FACTOR_TYPES);
    const Arithmetic arithmetic = arithmetic_for(decoder, a_type, b_type, sum, k);
    if (k * bits_of(a_type) != 256 || a_type == F64) decoder.lacking();
    decoder.refuse_other_suffixes();
    GroupProduct& product = *new GroupProduct{arithmetic, n / COLUMNS, decoder[1].form == Argument::VECTOR};
    const int count = product.tiles * accumulator_registers(sum), transposable = bits_of(a_type) == 16 ? 2 - product.has_a_in_registers : 0;
    decoder.expect(4 + 2 * is_float(a_type) + transposable);
    if (is_float(a_type)) product.arithmetic.negates = (s64(decoder.immediate(decoder[4])) < 0) != (s64(decoder.immediate(decoder[5])) < 0);
    product.transposes_a = transposable == 2 && decoder.immediate(decoder[6]);
    product.transposes_b = transposable && decoder.immediate(decoder[5 + transposable]);
    Operand registers[MAX_N / 2 + 4];
    read_fragment(decoder, decoder[0], count, sum, true, registers);
    if (product.has_a_in_registers) read_fragment(decoder, decoder[1], 4, a_type, false, registers + count);
    for (int index = 0; index < 2 * count; ++index) decoder.add(index < count ? registers[index] : registers[index - count] & ~IS_WRITTEN);
    decoder.add(decoder.read(2, B64));
    decoder.add(decoder.read(3, PRED));
    if (product.has_a_in_registers) for (int index = 0; index < 4; ++index) decoder.add(registers[count + index]);
    else decoder.add(decoder.read(1, B64));
    for (int index = 0; index < count + 4 * product.has_a_in_registers; ++index)
        if (!(registers[index] & IS_CONSTANT)) product.names.add(registers[index] >> NUMBER_SHIFT);
    decoder.accesses(races::Op::mma_read, CHUNK_BYTES);
    decoder.emit(multiply_in_group).detail = &product;
}

DECODER(decode_wgmma) {
    decoder.ignore("sync aligned");
    decoder.common.mode = decoder.require("fence commit_group wait_group mma_async");
    if (decoder.common.mode == 3) return decode_group_product(decoder);
    if (decoder.common.mode == 2) decoder.common.offset = u32(decoder.immediate(decoder[0]));
    decoder.emit(order_group);
}

// Marks the other instructions that name a register of some wgmma, or a copy of an accumulator.
COLD static void watch_registers(Body& body) {
    enum Role : u8 { NONE, FACTOR, SUM };
    Instruction *const first = body.kernel.code.items + body.routine->entry, *const end = body.kernel.code.end();
    Scratch<Role> roles;
    for (const Instruction* instruction = first; instruction < end; ++instruction) {
        if (instruction->run != multiply_in_group) continue;
        const GroupProduct& product = *(const GroupProduct*)instruction->detail;
        const size_t sums = accumulator_registers(product.arithmetic.sum) * product.tiles;
        while (roles.size < body.is_temporary.size) roles.add(NONE);
        for (size_t index = 0; index < product.names.size; ++index) roles[product.names[index]] = index < sums ? SUM : FACTOR;
    }
    const auto role_of = [&](Operand operand) { return operand & IS_CONSTANT ? NONE : roles[operand >> NUMBER_SHIFT]; };
    for (Instruction* instruction = first; roles.size && instruction < end; ++instruction) {
        const Operand* operands = body.operands_of(*instruction);
        List<unsigned> names;
        if (is_move(*instruction)) {
            if (instruction->operand_count < 2 || role_of(operands[1]) != SUM || role_of(operands[0]) == FACTOR) continue;
            roles[operands[0] >> NUMBER_SHIFT] = SUM;
            names.add(operands[0] >> NUMBER_SHIFT), names.add(operands[1] >> NUMBER_SHIFT);
        } else if (instruction->run != multiply_in_group) {
            for (int index = 0; index < instruction->operand_count; ++index)
                if (role_of(operands[index])) names.add(operands[index] >> NUMBER_SHIFT);
        }
        if (names.size) names.add(0), instruction->watched = names.items;
    }
}

static const Opcode WGMMA_OPCODES[] = {{"wgmma", decode_wgmma}, {}};
static const Extension WGMMA(WGMMA_OPCODES, watch_registers);

}  // namespace gpukernel::emulator::ptx
