// wmma (PTX ISA 9.7.14.4). PTX leaves the layout of its fragments open. Here, as on sm_80 and later, they are mma's.
//
// The longer of M and N runs along the rows of the tiles, so m8n32 is done as its transpose.
#include "tiles.h"

namespace gpukernel::emulator::ptx {

enum Matrix { MATRIX_A, MATRIX_B, ACCUMULATOR };

namespace {

struct Fragment {
    Matrix matrix;
    Type type;
    int m, n, k;

    bool is_transposed() const { return m < n; }
    int rows() const { return greater(m, n); }
    int columns() const { return lesser(m, n); }
    bool is_along_rows() const { return (matrix == MATRIX_A) != is_transposed(); }
    int per_register() const { return type == F64 ? 1 : 32 / bits_of(type); }
    int chunks() const { return k / per_register() / 4; }
    int registers() const { return (matrix == ACCUMULATOR ? m * n : (matrix == MATRIX_A ? m : n) * k) / per_register() / WARP; }
    int operands() const { return type == F16 && matrix != ACCUMULATOR ? 8 : registers(); }  // the rest repeat these

    // An element's row and column in the matrix.
    struct Place { int row, column; };
    Place place_of(int index, int part, int lane) const {
        if (matrix == ACCUMULATOR) {
            const int element = index * per_register() + part, tile = element / 4, across = columns() / COLUMNS;
            const int row = tile / across * ROWS + element / 2 % 2 * 8 + lane / 4, column = tile % across * COLUMNS + lane % 4 * 2 + element % 2;
            return is_transposed() ? Place{column, row} : Place{row, column};
        }
        const int blocks = is_along_rows() && rows() > 8 ? 2 : 1, chunk = index / blocks % chunks();
        const int line = (index / blocks / chunks() * blocks + index % blocks) * 8 + lane / 4, along = (4 * chunk + lane % 4) * per_register() + part;
        return matrix == MATRIX_A ? Place{line, along} : Place{along, line};
    }
};

}  // namespace

// The operands are the registers, the address, the stride, and room for each lane's address.
static HANDLER(access_fragment) {
    if (!converged(instruction, warp, lanes)) return;
    const Fragment& fragment = *(const Fragment*)instruction.detail;
    const Operand *operands = instruction.operands, base = operands[instruction.count], room = operands[instruction.count + 2];
    const bool is_load = instruction.site.op == races::Op::load, is_column_major = instruction.flags & TRANSPOSES;
    const int size = instruction.site.bytes, bits = bits_of(fragment.type), parts = greater(4 / size, 1);
    for (int index = 0; index < fragment.registers(); ++index) {
        for (int part = 0; part < parts; ++part) {
            EACH_LANE {
                const auto [row, column] = fragment.place_of(index, part, lane);
                const u64 stride = warp.at<u32>(operands[instruction.count + 1])[lane];
                warp.at<u64>(room)[lane] = warp.get(base, lane) + (is_column_major ? column * stride + row : row * stride + column) * bits / 8;
            }
            const Space space = resolve(warp, lanes, instruction.space, room, instruction.offset, size, is_load ? Access::read : Access::write);
            struct Piece { char* first; int size; } piece{warp.at<char>(operands[index]) + part * size, size};
            const auto get = [](const void* context, int lane, char* bytes) {
                const Piece& piece = *(const Piece*)context;
                memcpy(bytes, piece.first + lane * greater(piece.size, 4), piece.size);
            };
            if (warp.watch) observe(instruction, warp, lanes, space, is_load ? races::Values{} : races::Values{get, &piece});
            char* const* pointers = warp.worker->pointers;
            if (!is_load) EACH_LANE get(&piece, lane, pointers[lane]);
            else if (size == 4) EACH_LANE memcpy(piece.first + 4 * lane, pointers[lane], 4);
            else if (size == 2) EACH_LANE memcpy(piece.first + 4 * lane, pointers[lane], 2);
            else EACH_LANE memcpy(piece.first + lane * greater(size, 4), pointers[lane], size);
        }
    }
    for (int index = fragment.registers(); index < instruction.count; ++index)
        memcpy(warp.at(operands[index]), warp.at(operands[index % fragment.registers()]), 4 * WARP);
}

COLD static Fragment fragment_of(Decoder& decoder, Matrix matrix, Type type, int m, int n, int k) {
    const int bits = bits_of(type);
    const bool is_large = k == 16 ? m * n == 256 && m >= 8 && n >= 8 : k == 8 && m == 16 && n == 16;
    const bool suits = is_large ? bits == (k == 8 ? 32 : 16) || (bits == 8 && k == 16 && !is_float(type)) : k * bits == (type == F64 ? 256 : 128);
    if (!(is_large || (m == 8 && n == 8)) || !(matrix == ACCUMULATOR ? is_large || type != F16 : suits)) decoder.lacking();
    return {matrix, type, m, n, k};
}

COLD static void decode_fragment_access(Decoder& decoder, bool is_load, int m, int n, int k) {
    const Matrix matrix = Matrix(lesser<int>(decoder.require("a b c d"), ACCUMULATOR));
    const bool is_column_major = decoder.require("row col");
    const Type type = decoder.type(matrix == ACCUMULATOR ? SUM_TYPES : FACTOR_TYPES);
    const Fragment fragment = fragment_of(decoder, matrix, type, m, n, k);
    const bool has_whole_words = is_column_major == (matrix == ACCUMULATOR ? fragment.is_transposed() : matrix == MATRIX_B);
    if ((!has_whole_words && bits_of(type) < 8) || (!is_load && matrix != ACCUMULATOR)) decoder.lacking();
    if (decoder.count() != 2) decoder.expect(3);
    Space space = decoder.space();
    const Address address = decoder.address(decoder[is_load], space);
    Operand registers[8];
    read_fragment(decoder, decoder[!is_load], fragment.operands(), type, is_load, registers);
    const int width = matrix == MATRIX_A ? k : n, height = matrix == MATRIX_B ? k : m;
    const Operand stride = decoder.count() == 3 ? decoder.read(2, U32) : decoder.constant(is_column_major ? height : width);
    for (int index = 0; index < fragment.operands(); ++index) decoder.add(registers[index]);
    decoder.add(address.base);
    decoder.add(stride);
    decoder.add(decoder.temporary(DOUBLE_WORD));
    decoder.accesses(is_load ? races::Op::load : races::Op::store, has_whole_words ? greater(bytes_of(type), 4) : bytes_of(type));
    Instruction& access = decoder.emit(access_fragment);
    access.detail = new Fragment(fragment);
    access.flags = is_column_major * TRANSPOSES;
    access.space = space;
    access.offset = address.offset;
    access.count = fragment.operands();
}

static LANEWISE(pack_singles, u32, u32, single_to_half(a) | single_to_half(b) << 16)

// Where only one of C and D is fp16, the sum is in fp32.
COLD static void decode_fragment_product(Decoder& decoder, int m, int n, int k) {
    decoder.ignore("row col rn");
    const Type d_type = decoder.type(SUM_TYPES), second = decoder.type(FACTOR_TYPES | SUM_TYPES);
    const bool names_factors = decoder.next_type_is(ANY_TYPE);
    const Type a_type = names_factors ? second : F16, b_type = names_factors ? decoder.type(FACTOR_TYPES) : F16;
    const Type c_type = names_factors ? decoder.type(any_of(d_type)) : second, sum = c_type == d_type ? d_type : F32;
    if (!(FACTOR_TYPES >> a_type & 1) || (c_type != d_type && any_of(c_type, d_type) != any_of(F16, F32))) decoder.lacking();
    Arithmetic arithmetic = arithmetic_for(decoder, m < n ? b_type : a_type, m < n ? a_type : b_type, sum, k);
    if (a_type == TF32) arithmetic.chunks_per_sum = 1;
    decoder.expect(4);
    const Type types[] = {d_type, a_type, b_type, c_type};
    const Matrix matrices[] = {ACCUMULATOR, MATRIX_A, MATRIX_B, ACCUMULATOR};
    Operand registers[4][8], sums[8];
    for (int index = 0; index < 4; ++index)
        read_fragment(decoder, decoder[index], fragment_of(decoder, matrices[index], types[index], m, n, k).operands(), types[index], !index, registers[index]);
    Operand *d = registers[0], *tall = registers[m < n ? 2 : 1], *thin = registers[m < n ? 1 : 2], *c = registers[3];
    const Width width = width_for(sum);
    for (Operand& each : sums) each = decoder.temporary(width);
    for (int index = 8; c_type != sum && index--;)
        c[index] = decoder.computed(low_half_to_f32, WORD, index % 2 ? decoder.computed(high_16, WORD, c[index / 2]) : c[index / 2]);
    if (m * n == 64) tall[1] = c[2] = c[3] = decoder.constant(0, width);
    const int each = accumulator_registers(sum), chunks = arithmetic.chunks;
    for (int tile = 0; tile < (m * n == 64 ? 1 : 2); ++tile)
        emit_product(decoder, arithmetic, sums + tile * each, tall + (m != n) * tile * 2 * chunks, thin + (m == n) * tile * chunks, c + tile * each);
    for (int index = 0; index < Fragment{ACCUMULATOR, d_type, m, n, k}.registers(); ++index) {
        if (d_type == sum) decoder.move(d[index], sums[index]);
        else decoder.pure(pack_singles, d[index], sums[2 * index], sums[2 * index + 1]);
    }
}

DECODER(decode_wmma) {
    int m, n, k;
    const int operation = decoder.require("store load mma");
    decoder.ignore("sync aligned");
    if (!decoder.shape(m, n, k)) decoder.lacking();
    operation == 2 ? decode_fragment_product(decoder, m, n, k) : decode_fragment_access(decoder, operation, m, n, k);
}

static const Opcode WMMA_OPCODES[] = {{"wmma", decode_wmma}, {}};
static const Extension WMMA(WMMA_OPCODES);

}  // namespace gpukernel::emulator::ptx
