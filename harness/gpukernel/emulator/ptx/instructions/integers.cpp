// Integer arithmetic (PTX ISA 9.7.1 and 9.7.2).
#include "lanewise.h"

namespace gpukernel::emulator::ptx {

LANEWISE(add_32, u32, u32, a + b)
LANEWISE(add_64, u64, u64, a + b)
static LANEWISE(subtract_32, u32, u32, a - b)
static LANEWISE(subtract_64, u64, u64, a - b)
static LANEWISE(multiply_add_32, u32, u32, a * b + c)
static LANEWISE(multiply_add_64, u64, u64, a * b + c)
static LANEWISE(multiply_wide_signed, s64, s32, s64(a) * b)
static LANEWISE(multiply_wide_unsigned, u64, u32, u64(a) * b)
static LANEWISE(least_signed, s32, s32, lesser(a, b))
static LANEWISE(greatest_signed, s32, s32, greater(a, b))
static LANEWISE(quotient_unsigned, u32, u32, b ? a / b : ~0u)
static LANEWISE(remainder_unsigned, u32, u32, b ? a % b : ~0u)
static LANEWISE(quotient_signed, s32, s32, !b ? -1 : b == -1 ? -a : a / b)  // the host traps on INT_MIN / -1
static LANEWISE(remainder_signed, s32, s32, !b ? -1 : b == -1 ? 0 : a % b)

enum IntegerOperation { SUM, DIFFERENCE, LEAST, GREATEST, QUOTIENT, REMAINDER, ABSOLUTE, DISTANCE, PRODUCT };

static Wide product(Wide a, Wide b, Type type, int flags) {
    if (flags & NARROW_FACTORS) {
        const auto narrow = [type](Wide value) { return is_signed(type) ? Wide(sign_extended(value, 24)) : low_bits(value, 24); };
        return widened(narrow(a) * narrow(b) >> (flags & HIGH ? 16 : 0), type);
    }
    return widened(a * b >> (flags & HIGH ? bits_of(type) : 0), type);
}

// Division by zero gives all ones, as the card does.
static u64 compute(Type type, u64 first, u64 second, u64 third, const Instruction& instruction) {
    const Wide a = widened(first, type), b = widened(second, type), c = widened(third, type);
    Wide result;
    switch (instruction.mode) {
        case SUM: result = a + b; break;
        case DIFFERENCE: result = a - b; break;
        case LEAST: result = lesser(a, b); break;
        case GREATEST: result = greater(a, b); break;
        case QUOTIENT: result = b ? a / b : -1; break;
        case REMAINDER: result = b ? a % b : -1; break;
        case ABSOLUTE: result = a < 0 ? -a : a; break;
        case DISTANCE: result = c + (a < b ? b - a : a - b); break;
        default: result = product(a, b, type, instruction.flags) + c;
    }
    if (instruction.flags & SATURATES) result = lesser<Wide>(greater<Wide>(result, INT32_MIN), INT32_MAX);
    return low_bits(instruction.flags & RELU && result < 0 ? 0 : result, bits_of(type));
}

static SCALAR(arithmetic) {
    const Type type = TYPES[instruction.type].element;
    const u64 low = compute(type, a, b, c, instruction);
    return is_pair(instruction.type) ? low | compute(type, a >> 16, b >> 16, 0, instruction) << 16 : low;
}

// A subtraction sets the flag if it does not borrow.
static HANDLER(with_carry) {
    const Operand* operands = instruction.operands;
    const int bits = bits_of(instruction.type);
    FOR_LANES(lane, lanes) {
        Wide a = warp.get(operands[1], lane), b = warp.get(operands[2], lane);
        const int carry = instruction.flags & CARRY_IN ? warp.carry >> lane & 1 : 0;
        if (instruction.mode == PRODUCT) {
            a = low_bits(product(widened(a, instruction.type), widened(b, instruction.type), instruction.type, instruction.flags), bits);
            b = warp.get(operands[3], lane);
        }
        const Wide result = instruction.mode == DIFFERENCE ? a + low_bits(~u64(b), bits) + (instruction.flags & CARRY_IN ? carry : 1) : a + b + carry;
        warp.set(operands[0], lane, result);
        if (instruction.flags & CARRY_OUT) warp.carry = (warp.carry & ~bit(lane)) | Lanes(result >> bits & 1) << lane;
    }
}

// dp4a has four bytes of each. dp2a has two halves of a, and two bytes of b.
static SCALAR(dot_product) {
    const int terms = instruction.count, width = 32 / terms;
    if (instruction.flags & HIGH) b >>= 16;
    for (int term = 0; term < terms; ++term, a >>= width, b >>= 8)
        c += (is_signed(instruction.type) ? sign_extended(a, width) : low_bits(a, width)) *
             (is_signed(instruction.source_type) ? sign_extended(b, 8) : low_bits(b, 8));
    return c;
}

COLD static void emit_general(Decoder& decoder, IntegerOperation operation, Type type, int sources) {
    decoder.expect(1 + sources);
    Operand operands[3];
    for (int index = 0; index < 3; ++index) operands[index] = index < sources ? decoder.read(1 + index, type) : decoder.constant(0);
    const Operand result = decoder.write(0, type);
    decoder.common.mode = operation;
    if (!(decoder.common.flags & (CARRY_IN | CARRY_OUT))) return void(decoder.scalar(arithmetic, result, operands[0], operands[1], operands[2]));
    decoder.add(result);
    for (Operand operand : operands) decoder.add(operand);
    decoder.emit(with_carry);
}

COLD static int read_flags(Decoder& decoder) {
    const bool takes_carry = decoder.opcode.index_in("addc subc madc") >= 0;
    return decoder.common.flags = decoder.has("sat") * SATURATES | decoder.has("cc") * CARRY_OUT | takes_carry * CARRY_IN;
}

void decode_float_arithmetic(Decoder& decoder);
constexpr u64 WITH_PAIRS = INTEGERS | any_of(U16X2, S16X2);

DECODER(decode_sum) {
    if (!decoder.next_type_is(WITH_PAIRS)) return decode_float_arithmetic(decoder);
    const Type type = decoder.type(WITH_PAIRS);
    const bool adds = *decoder.opcode.start == 'a', is_wide = bits_of(type) == 64;
    if (read_flags(decoder) || is_pair(type)) return emit_general(decoder, adds ? SUM : DIFFERENCE, type, 2);
    decoder.expect(3);
    decoder.pure(adds ? (is_wide ? add_64 : add_32) : is_wide ? subtract_64 : subtract_32, decoder.write(0, type),
                 decoder.read(1, type), decoder.read(2, type));
}

DECODER(decode_product) {
    if (!decoder.next_type_is(INTEGERS)) return decode_float_arithmetic(decoder);
    const Type type = decoder.type(INTEGERS);
    const bool adds = decoder.opcode.start[1] == 'a', is_24 = decoder.opcode.size == 5;
    const int part = decoder.require("lo hi wide");
    decoder.common.flags = read_flags(decoder) | (part == 1) * HIGH | is_24 * NARROW_FACTORS;
    if (part == 2 && (decoder.common.flags || bits_of(type) == 64)) decoder.lacking();
    if (decoder.common.flags) return emit_general(decoder, PRODUCT, type, 2 + adds);
    decoder.expect(3 + adds);
    const Type result_type = part ? Type(type + 1) : type;
    const Operand a = part ? decoder.read_extended(decoder[1], type) : decoder.read(1, type);
    const Operand b = part ? decoder.read_extended(decoder[2], type) : decoder.read(2, type);
    const Operand c = adds ? decoder.read(3, result_type) : decoder.constant(0, width_for(result_type));
    const Operand d = decoder.write(0, result_type);
    const Pure widening = is_signed(type) ? multiply_wide_signed : multiply_wide_unsigned;
    if (width_of(d) == width_of(a)) decoder.pure(width_of(d) == WORD ? multiply_add_32 : multiply_add_64, d, a, b, c);
    else if (adds) decoder.pure(add_64, d, decoder.computed(widening, DOUBLE_WORD, a, b), c);
    else decoder.pure(widening, d, a, b);
}

DECODER(decode_extreme) {
    if (!decoder.next_type_is(WITH_PAIRS)) return decode_float_arithmetic(decoder);
    const Type type = decoder.type(WITH_PAIRS);
    const bool is_least = decoder.opcode.is("min");
    decoder.common.flags = decoder.has("relu") * RELU;
    if (type != S32 || decoder.common.flags) return emit_general(decoder, is_least ? LEAST : GREATEST, type, 2);
    decoder.expect(3);
    decoder.pure(is_least ? least_signed : greatest_signed, decoder.write(0, type), decoder.read(1, type), decoder.read(2, type));
}

DECODER(decode_negation) {
    if (!decoder.next_type_is(INTEGERS)) return decode_float_arithmetic(decoder);
    const Type type = decoder.type(INTEGERS);
    decoder.expect(2);
    decoder.pure(bits_of(type) == 64 ? subtract_64 : subtract_32, decoder.write(0, type), decoder.constant(0, width_for(type)),
                 decoder.read(1, type));
}

DECODER(decode_general) {
    if (!decoder.next_type_is(INTEGERS)) return decode_float_arithmetic(decoder);
    const IntegerOperation operation = IntegerOperation(QUOTIENT + decoder.opcode.index_in("div rem abs sad"));
    const Type type = decoder.type(INTEGERS);
    if (operation > REMAINDER || bits_of(type) != 32) return emit_general(decoder, operation, type, operation == ABSOLUTE ? 1 : operation == DISTANCE ? 3 : 2);
    static const Pure DIVISIONS[2][2] = {{quotient_unsigned, quotient_signed}, {remainder_unsigned, remainder_signed}};
    decoder.expect(3);
    decoder.pure(DIVISIONS[operation == REMAINDER][is_signed(type)], decoder.write(0, type), decoder.read(1, type), decoder.read(2, type));
}

DECODER(decode_dot_product) {
    decoder.expect(4);
    decoder.common.count = decoder.opcode.is("dp4a") ? 4 : 2;
    if (decoder.common.count == 2) decoder.common.flags = decoder.require("lo hi") * HIGH;
    const Type a_type = decoder.type(any_of(U32, S32)), b_type = decoder.type(any_of(U32, S32));
    decoder.scalar(dot_product, decoder.write(0, U32), decoder.read(1, a_type), decoder.read(2, b_type), decoder.read(3, U32));
}

const Opcode INTEGER_OPCODES[] = {
    {"add", decode_sum},        {"sub", decode_sum},          {"addc", decode_sum},         {"subc", decode_sum},
    {"mul", decode_product},    {"mad", decode_product},      {"madc", decode_product},     {"mul24", decode_product},
    {"mad24", decode_product},  {"min", decode_extreme},      {"max", decode_extreme},      {"neg", decode_negation},
    {"div", decode_general},    {"rem", decode_general},      {"abs", decode_general},      {"sad", decode_general},
    {"dp4a", decode_dot_product}, {"dp2a", decode_dot_product}, {}};

}  // namespace gpukernel::emulator::ptx
