// cvt (PTX ISA 9.7.9).
#include <math.h>

#include "lanewise.h"

namespace gpukernel::emulator::ptx {

static LANEWISE(truncate, u32, u64, a)
static LANEWISE(extend_unsigned, u64, u32, a)
static LANEWISE(extend_signed, s64, s32, a)
static LANEWISE(fill_with_zeros, u32, u32, a << immediate >> immediate)
static LANEWISE(fill_with_sign, s32, u32, s32(a << immediate) >> immediate)

// Extends a value of type `from` to all of d, or cuts it.
void resize(Decoder& decoder, Operand d, Operand value, Type from) {
    if (width_of(value) == DOUBLE_WORD) return void(decoder.pure(width_of(d) == WORD ? truncate : copy_64, d, value));
    if (bits_of(from) < 32) {
        const Operand word = width_of(d) == WORD ? d : decoder.temporary(WORD);
        decoder.pure(is_signed(from) ? fill_with_sign : fill_with_zeros, word, value).offset = 32 - bits_of(from);
        if (word == d) return;
        value = word;
    }
    decoder.pure(width_of(d) == WORD ? copy_32 : is_signed(from) ? extend_signed : extend_unsigned, d, value);
}

Operand resized(Decoder& decoder, Operand value, Type from, Width to) {
    if (width_of(value) == to && bits_of(from) >= 32) return value;
    const Operand result = decoder.temporary(to);
    return resize(decoder, result, value, from), result;
}

// The conversions that kernels do most, for a whole warp.

LANEWISE(low_half_to_f32, u32, u32, half_to_single(a))
LANEWISE(low_bfloat_to_f32, u32, u32, a << 16)
LANEWISE(f32_to_half, u32, u32, single_to_half(a))
LANEWISE(f32_to_bfloat, u32, u32, (a & 0x7fffffff) > 0x7f800000 ? 0x7fff : (a + 0x7fff + (a >> 16 & 1)) >> 16)
static LANEWISE(s32_to_f32, float, s32, a)

static u64 clamped(Wide value, int bits, bool has_sign) {
    const Wide highest = (Wide(1) << (bits - has_sign)) - 1;
    return lesser(greater(value, has_sign ? -highest - 1 : 0), highest);
}

static SCALAR(saturate_integer) { return clamped(widened(a, instruction.source_type), bits_of(instruction.type), is_signed(instruction.type)); }

static SCALAR(pack_integers) {
    const int bits = instruction.count;
    const auto part = [&](u64 value) { return low_bits(clamped(s32(value), bits, instruction.mode), bits); };
    return (c << bits | part(a)) << bits | part(b);
}

// Rounded as asked if the result is a double, and otherwise to odd, so that only the final rounding shows.
static double integer_as_double(Wide value, const Instruction& instruction) {
    const u64 size = value < 0 ? -value : value;
    const int dropped = size >> 53 ? 11 - __builtin_clzll(size) : 0;
    if (!dropped || (instruction.type == F64 && instruction.rounding == NEAREST_EVEN)) return value < 0 ? -double(size) : double(size);
    u64 kept = size >> dropped;
    if (low_bits(size, dropped)) kept = instruction.type != F64 ? kept | 1 : kept + (instruction.rounding == (value < 0 ? DOWN : UP));
    return ldexp(value < 0 ? -double(kept) : double(kept), dropped);
}

// NaN becomes 0, or the top bit alone where either type has 64 bits.
static u64 float_as_integer(double value, const Instruction& instruction) {
    const int bits = bits_of(instruction.type);
    if (value != value) return bits == 64 || instruction.source_type == F64 ? u64(1) << (bits - 1) : 0;
    return clamped(Wide(lesser(greater(value, -0x1p65), 0x1p65)), bits, is_signed(instruction.type));
}

static u64 convert_element(u64 bits, const Instruction& instruction) {
    const Type from = TYPES[instruction.source_type].element, to = TYPES[instruction.type].element;
    const int flags = instruction.flags;
    if (flags & FLUSHES && from == F32 && to != F16) bits = flushed(bits, F32);
    double value = is_float(from) ? value_of(bits, from) : integer_as_double(widened(bits, from), instruction);
    if (flags & TO_WHOLE) {
        const Rounding rounding = instruction.rounding;
        value = rounding == NEAREST_EVEN ? nearbyint(value) : rounding == TOWARD_ZERO ? trunc(value) : rounding == DOWN ? floor(value) : ceil(value);
    }
    if (!is_float(to)) return float_as_integer(value, instruction);
    if (flags & SATURATES) value = value > 0 ? lesser(value, 1.0) : 0;
    if (flags & RELU && value <= 0) value = 0;
    return to == F64 ? as<u64>(value) : rounded_to(to, value, instruction.rounding, {bool(flags & FINITE), flags & FLUSHES && to == F32});
}

// Of two sources, the first goes to the upper half.
static SCALAR(convert) {
    if (!is_pair(instruction.type)) return convert_element(a, instruction);
    if (is_pair(instruction.source_type)) b = a, a >>= bits_of(instruction.source_type) / 2;
    return convert_element(a, instruction) << bits_of(instruction.type) / 2 | convert_element(b, instruction);
}

DECODER(decode_pack) {
    const int narrow = decoder.require("u16 s16 u8 s8 u4 s4 u2 s2");
    decoder.common.count = 16 >> narrow / 2;
    decoder.common.mode = narrow % 2;
    decoder.require("sat");
    decoder.type(any_of(S32));
    const bool has_rest = decoder.has("b32");
    decoder.expect(3 + has_rest);
    decoder.scalar(pack_integers, decoder.write(0, U32), decoder.read(1, S32), decoder.read(2, S32), has_rest ? decoder.read(3, B32) : decoder.constant(0));
}

COLD static Pure whole_warp_conversion(const Instruction& common) {
    const Type from = common.source_type, to = TYPES[common.type].element;
    if (common.flags || common.rounding != NEAREST_EVEN) return nullptr;
    if (from == F32) return to == F16 ? f32_to_half : to == BF16 ? f32_to_bfloat : nullptr;
    return to != F32 ? nullptr : from == F16 ? low_half_to_f32 : from == BF16 ? low_bfloat_to_f32 : from == S32 ? s32_to_f32 : nullptr;
}

DECODER(decode_convert) {
    if (decoder.has("pack")) return decode_pack(decoder);
    constexpr u64 NUMBERS = INTEGERS | HALVES | any_of(U8, S8, F32, F64, E4M3X2, E5M2X2);
    const Type to = decoder.type(NUMBERS | any_of(TF32)), from = decoder.type(NUMBERS);
    const int rounding = decoder.pick("rn rz rm rp rna rni rzi rmi rpi"), sources = is_pair(to) && !is_pair(from) ? 2 : 1;
    Instruction& common = decoder.common;
    common.rounding = Rounding(rounding < 0 ? 0 : rounding % 5);
    common.flags = decoder.has("ftz") * FLUSHES | decoder.has("sat") * SATURATES | decoder.has("relu") * RELU |
                   decoder.has("satfinite") * FINITE | (rounding >= 5) * TO_WHOLE;
    decoder.refuse_other_suffixes();
    if (is_pair(from) && !is_pair(to)) decoder.lacking();
    if (is_float(from) && !is_float(to) && rounding < 5) decoder.malformed("it lacks a rounding, such as .rzi");
    decoder.expect(1 + sources);
    const Operand a = decoder.read(1, from), b = sources == 2 ? decoder.read(2, from) : ALWAYS, d = decoder.write(0, to);
    const Pure whole = whole_warp_conversion(common);
    if (!is_float(from) && !is_float(to) && common.flags & SATURATES) decoder.scalar(saturate_integer, d, a);
    else if (!is_float(from) && !is_float(to)) resize(decoder, d, a, from);
    else if (!whole) decoder.scalar(convert, d, a, b);
    else if (sources == 1) decoder.pure(whole, d, a);
    else decoder.pure(pack_16, d, decoder.computed(whole, WORD, b), decoder.computed(whole, WORD, a));
}

const Opcode CONVERT_OPCODES[] = {{"cvt", decode_convert}, {}};

}  // namespace gpukernel::emulator::ptx
