// Logic, shifts and bit fields (PTX ISA 9.7.1 and 9.7.8), and prmt.
#include "lanewise.h"

namespace gpukernel::emulator::ptx {

MASKWISE(and_masks, a & b)
MASKWISE(or_masks, a | b)
MASKWISE(xor_masks, a ^ b)
MASKWISE(not_mask, ~a)
static LANEWISE(and_32, u32, u32, a & b)
static LANEWISE(or_32, u32, u32, a | b)
static LANEWISE(xor_32, u32, u32, a ^ b)
static LANEWISE(and_64, u64, u64, a & b)
static LANEWISE(or_64, u64, u64, a | b)
static LANEWISE(xor_64, u64, u64, a ^ b)

// A shift by the width or more shifts everything out.
static LANEWISE(left_32, u32, u32, a << (b & 31) & -u32(b < 32))
static LANEWISE(right_32, u32, u32, a >> (b & 31) & -u32(b < 32))
static LANEWISE(right_signed_32, s32, u32, s32(a) >> lesser(b, 31u))
static LANEWISE(left_64, u64, u64, a << (b & 63) & -u64(b < 64))
static LANEWISE(right_64, u64, u64, a >> (b & 63) & -u64(b < 64))

static SCALAR(right_signed_64) { return s64(a) >> lesser<u64>(b, 63); }

static SCALAR(look_up) {
    u64 result = 0;
    for (int row = 0; row < 8; ++row)
        if (e >> row & 1) result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

static SCALAR(logical_not) { return !extended(a, instruction.type); }
static SCALAR(count_ones) { return __builtin_popcountll(a); }
static SCALAR(count_leading_zeros) { return bits_of(instruction.type) - (a ? 64 - __builtin_clzll(a) : 0); }

static SCALAR(find_top_bit) {
    a = extended(a, instruction.type);
    if (is_signed(instruction.type) && s64(a) < 0) a = ~a;
    if (!a) return ~0u;
    const int position = 63 - __builtin_clzll(a);
    return instruction.mode ? bits_of(instruction.type) - 1 - position : position;
}

static SCALAR(reverse) {
    u64 result = 0;
    for (int position = bits_of(instruction.type); position--; a >>= 1) result = result << 1 | (a & 1);
    return result;
}

// Of positions and lengths, the forms of 32 bits take the lowest byte alone.
static u64 field_number(u64 value, const Instruction& instruction) { return bits_of(instruction.type) == 32 ? value & 255 : lesser<u64>(value, 256); }

static SCALAR(extract_field) {
    const u64 start = field_number(b, instruction), length = lesser<u64>(field_number(c, instruction), 64);
    if (!length) return 0;
    a = extended(a, instruction.type);
    if (is_signed(instruction.type)) return sign_extended(s64(a) >> lesser<u64>(start, 63), length);
    return start < 64 ? low_bits(a >> start, length) : 0;
}

static SCALAR(insert_field) {
    const u64 start = field_number(c, instruction);
    const u64 field = start < 64 ? low_bits(~u64(0), field_number(e, instruction)) << start : 0;
    return (b & ~field) | (a << (start & 63) & field);
}

static SCALAR(find_nth_one) {
    if (!s32(c)) return b < 32 && a >> b & 1 ? b : ~0u;
    s64 left = s32(c) < 0 ? -s64(s32(c)) : c;
    for (u32 position = b; position < 32; position += s32(c) < 0 ? -1 : 1)
        if (a >> position & 1 && !--left) return position;
    return ~0u;
}

static int amount(u64 value, const Instruction& instruction) { return instruction.flags & WRAPS ? value & 31 : lesser<u64>(value, 32); }

static SCALAR(funnel_shift) {
    const u64 both = b << 32 | a;
    return instruction.flags & LEFTWARD ? both << amount(c, instruction) >> 32 : both >> amount(c, instruction);
}

static SCALAR(extend_field) {
    const int length = amount(b, instruction);
    return length && is_signed(instruction.type) ? sign_extended(a, length) : low_bits(a, length);
}

static SCALAR(make_mask) { return low_bits(~u64(0), amount(b, instruction)) << amount(a, instruction); }

// The named modes are fixed selectors, one for each value of c's two lowest bits.
static const char PERMUTE_MODES[] = "f4e b4e rc8 ecl ecr rc16";
static const u16 SELECTORS[][4] = {{0x3210, 0x4321, 0x5432, 0x6543}, {0x5670, 0x6701, 0x7012, 0x0123},
                                   {0x0000, 0x1111, 0x2222, 0x3333}, {0x3210, 0x3211, 0x3222, 0x3333},
                                   {0x0000, 0x1110, 0x2210, 0x3210}, {0x1010, 0x3232, 0x1010, 0x3232}};

static SCALAR(permute) {
    u32 selector = instruction.mode ? SELECTORS[instruction.mode - 1][c & 3] : c, result = 0;
    for (int shift = 0; shift < 32; shift += 8, selector >>= 4) {
        const u8 byte = (b << 32 | a) >> 8 * (selector & 7);
        result |= u32(selector & 8 ? u8(-(byte >> 7)) : byte) << shift;
    }
    return result;
}

DECODER(decode_logic) {
    static const Pure BY_WIDTH[][3] = {{and_masks, and_32, and_64}, {or_masks, or_32, or_64}, {xor_masks, xor_32, xor_64}};
    const Type type = decoder.type(BIT_TYPES | any_of(PRED));
    const int operation = decoder.opcode.index_in("and or xor not");
    decoder.expect(operation == 3 ? 2 : 3);
    const Operand b = operation == 3 ? decoder.constant(~u64(0), width_for(type)) : decoder.read(2, type);
    decoder.pure(BY_WIDTH[lesser(operation, 2)][width_for(type) / 2], decoder.write(0, type), decoder.read(1, type), b);
}

DECODER(decode_shift) {
    const Type type = decoder.type(BIT_TYPES | INTEGERS);
    const bool is_left = decoder.opcode.is("shl");
    decoder.expect(3);
    const Operand d = decoder.write(0, type), a = is_left ? decoder.read(1, type) : decoder.read_extended(decoder[1], type);
    const Operand b = decoder[2].form == Argument::NUMBER ? decoder.constant(u32(decoder.immediate(decoder[2])), width_of(d))
                                                          : resized(decoder, decoder.read(2, U32), U32, width_of(d));
    if (width_of(d) == WORD) decoder.pure(is_left ? left_32 : is_signed(type) ? right_signed_32 : right_32, d, a, b);
    else if (is_left || !is_signed(type)) decoder.pure(is_left ? left_64 : right_64, d, a, b);
    else decoder.scalar(right_signed_64, d, a, b);
}

// The rest differ only in their operands: each is of the instruction's type (t) or a word (w), the result first.
struct Form {
    const char* opcode;
    Scalar function;
    u64 types;
    const char* operands;
};
constexpr u64 NUMBERS = any_of(U32, U64, S32, S64), WORDS = any_of(B32, B64);
static const Form FORMS[] = {
    {"lop3", look_up, any_of(B32), "ttttw"},       {"cnot", logical_not, BIT_TYPES, "tt"},
    {"popc", count_ones, WORDS, "wt"},             {"clz", count_leading_zeros, WORDS, "wt"},
    {"bfind", find_top_bit, NUMBERS, "wt"},        {"brev", reverse, WORDS, "tt"},
    {"bfe", extract_field, NUMBERS, "ttww"},       {"bfi", insert_field, WORDS, "tttww"},
    {"fns", find_nth_one, any_of(B32), "ttww"},    {"shf", funnel_shift, any_of(B32), "tttw"},
    {"szext", extend_field, any_of(U32, S32), "ttw"}, {"bmsk", make_mask, any_of(B32), "tww"},
    {"prmt", permute, any_of(B32), "tttt"}};

DECODER(decode_by_form) {
    const Form* form = FORMS;
    while (!decoder.opcode.is(form->opcode)) ++form;
    const Type type = decoder.type(form->types);
    Instruction& common = decoder.common;
    if (decoder.opcode.index_in("shf szext bmsk") >= 0) common.flags = decoder.require("clamp wrap") * WRAPS;
    if (form->function == funnel_shift) common.flags |= decoder.require("r l") * LEFTWARD;
    if (form->function == find_top_bit) common.mode = decoder.has("shiftamt");
    if (form->function == permute) common.mode = 1 + decoder.pick(PERMUTE_MODES);
    if (form->function == look_up && decoder.suffix_count > 1) decoder.lacking();
    decoder.expect(strlen(form->operands));
    Operand operands[5] = {};
    for (int index = 0; index < decoder.count(); ++index) {
        const Type wanted = form->operands[index] == 't' ? type : U32;
        operands[index] = index ? decoder.read(index, wanted) : decoder.write(0, wanted);
    }
    decoder.scalar(form->function, operands[0], operands[1], operands[2], operands[3], operands[4]);
}

const Opcode BIT_OPCODES[] = {
    {"and", decode_logic},     {"or", decode_logic},     {"xor", decode_logic},    {"not", decode_logic},
    {"shl", decode_shift},     {"shr", decode_shift},    {"lop3", decode_by_form}, {"cnot", decode_by_form},
    {"popc", decode_by_form},  {"clz", decode_by_form},  {"bfind", decode_by_form}, {"brev", decode_by_form},
    {"bfe", decode_by_form},   {"bfi", decode_by_form},  {"fns", decode_by_form},  {"shf", decode_by_form},
    {"szext", decode_by_form}, {"bmsk", decode_by_form}, {"prmt", decode_by_form}, {}};

}  // namespace gpukernel::emulator::ptx
