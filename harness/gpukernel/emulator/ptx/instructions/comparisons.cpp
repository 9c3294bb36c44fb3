// Comparison and selection (PTX ISA 9.7.6 and 9.7.7).
#include "lanewise.h"

namespace gpukernel::emulator::ptx {

// A comparison is the set of outcomes that make it true. One that is true of NaN is the inverse of one that is not.
enum Outcomes { LESS = 1, EQUAL = 2, MORE = 4, INVERTED = 8 };
static const char COMPARISONS[] = "eq ne lt le gt ge lo ls hi hs equ neu ltu leu gtu geu num nan";
static const u8 OUTCOMES[] = {EQUAL, LESS | MORE, LESS, LESS | EQUAL, MORE, MORE | EQUAL, LESS, LESS | EQUAL, MORE, MORE | EQUAL,
                              INVERTED | LESS | MORE, INVERTED | EQUAL, INVERTED | MORE | EQUAL, INVERTED | MORE,
                              INVERTED | LESS | EQUAL, INVERTED | LESS, LESS | EQUAL | MORE, INVERTED | LESS | EQUAL | MORE};

template <class T> static PURE(compare) {
    const u32 mode = instruction.mode, if_less = -(mode & 1), if_equal = -(mode >> 1 & 1), if_more = -(mode >> 2 & 1);
    Lanes holds = 0;
    EACH_LANE {
        const T a = ((const T*)first)[lane], b = ((const T*)second)[lane];
        holds |= ((a < b ? if_less : 0) | (a == b ? if_equal : 0) | (a > b ? if_more : 0)) & LANE_BITS[lane];
    }
    *(Lanes*)result = mode & INVERTED ? ~holds : holds;
}

template <class T> static inline void select(void* result, const void* first, const void* second, Lanes chosen) {
#pragma GCC ivdep
    EACH_LANE {
        const T a = ((const T*)first)[lane], b = ((const T*)second)[lane];
        ((T*)result)[lane] = b ^ ((a ^ b) & -T((chosen & LANE_BITS[lane]) != 0));
    }
}
PURE(select_32) { select<u32>(result, first, second, *(const Lanes*)third); }
PURE(select_64) { select<u64>(result, first, second, *(const Lanes*)third); }

static SCALAR(flush_half) { return flushed(low_bits(a, 16), F16); }

constexpr u64 COMPARABLE = INTEGERS | BIT_TYPES | any_of(F32, F64) | HALVES;

// One element of an operand, in a type that `compare` has.
COLD static Operand comparable(Decoder& decoder, int position, Type type, int element) {
    if (!is_float(type)) return decoder.read_extended(decoder[position], type);
    Operand value = decoder.read(position, type);
    const bool flushes = decoder.common.flags;
    if (type == F32 || type == F64) return flushes && type == F32 ? decoder.computed(flush_f32, WORD, value) : value;
    if (element) value = decoder.computed(high_16, WORD, value);
    if (flushes) {
        const Operand unflushed = value;
        decoder.scalar(flush_half, value = decoder.temporary(WORD), unflushed);
    }
    return decoder.computed(TYPES[type].element == F16 ? low_half_to_f32 : low_bfloat_to_f32, WORD, value);
}

COLD static void emit_comparison(Decoder& decoder, Operand result, Type type, int element) {
    const bool is_wide = bits_of(type) == 64;
    const Pure function = is_float(type) ? (is_wide ? compare<double> : compare<float>)
                          : is_signed(type) ? (is_wide ? compare<s64> : compare<s32>) : is_wide ? compare<u64> : compare<u32>;
    decoder.pure(function, result, comparable(decoder, 1, type, element), comparable(decoder, 2, type, element));
}

// Returns how the outcome is combined with a further predicate, if it is.
COLD static Pure read_comparison(Decoder& decoder) {
    static const Pure COMBINATIONS[] = {nullptr, and_masks, or_masks, xor_masks};
    decoder.common.mode = OUTCOMES[decoder.require(COMPARISONS)];
    decoder.common.flags = decoder.has("ftz");
    const Pure combination = COMBINATIONS[1 + decoder.pick("and or xor")];
    decoder.expect(combination ? 4 : 3);
    return combination;
}

// The outcomes for a pair's two elements, or else the outcome and its inverse.
COLD static void emit_outcomes(Decoder& decoder, Type type, Pure combination, Operand* outcomes, int count) {
    for (int index = 0; index < count; ++index) {
        outcomes[index] = decoder.temporary(MASK);
        if (index && !is_pair(type)) decoder.pure(not_mask, outcomes[1], outcomes[0]);
        else emit_comparison(decoder, outcomes[index], type, index);
    }
    for (int index = 0; combination && index < count; ++index)
        outcomes[index] = decoder.computed(combination, MASK, outcomes[index], decoder.read(3, PRED));
}

DECODER(decode_setp) {
    const Pure combination = read_comparison(decoder);
    const Type type = decoder.type(COMPARABLE);
    const Argument* partner = decoder[0].partner;
    if (!combination && !partner) return emit_comparison(decoder, decoder.write(0, PRED), type, 0);
    Operand outcomes[2];
    decoder.keep_guard();
    emit_outcomes(decoder, type, combination, outcomes, partner ? 2 : 1);
    decoder.move(decoder.write(0, PRED), outcomes[0]);
    if (partner) decoder.move(decoder.write(*partner, PRED), outcomes[1]);
}

DECODER(decode_set) {
    const Pure combination = read_comparison(decoder);
    const Type result_type = decoder.type(any_of(U16, S16, U32, S32, F32) | HALVES), type = decoder.type(COMPARABLE);
    const int count = is_pair(type) ? 2 : 1;
    const Operand yes = decoder.constant(is_float(result_type) ? rounded_to(TYPES[result_type].element, 1) : ~0u);
    Operand outcomes[2];
    emit_outcomes(decoder, type, combination, outcomes, count);
    for (int index = 0; index < count; ++index) outcomes[index] = decoder.computed(select_32, WORD, yes, decoder.constant(0), outcomes[index]);
    decoder.pure(count == 2 ? pack_16 : copy_32, decoder.write(0, result_type), outcomes[0], outcomes[count - 1]);
}

DECODER(decode_select) {
    const Type type = decoder.type(INTEGERS | BIT_TYPES | any_of(F32, F64));
    decoder.expect(4);
    Operand chosen;
    if (decoder.opcode.is("selp")) {
        chosen = decoder.read(3, PRED);
    } else {
        const Type tested = decoder.type(any_of(S32, F32));
        decoder.common.flags = decoder.has("ftz");
        decoder.common.mode = MORE | EQUAL;
        chosen = decoder.computed(tested == F32 ? compare<float> : compare<s32>, MASK, comparable(decoder, 3, tested, 0), decoder.constant(0));
    }
    decoder.pure(bits_of(type) == 64 ? select_64 : select_32, decoder.write(0, type), decoder.read(1, type), decoder.read(2, type), chosen);
}

const Opcode COMPARE_OPCODES[] = {{"setp", decode_setp}, {"selp", decode_select}, {"set", decode_set}, {"slct", decode_select}, {}};

}  // namespace gpukernel::emulator::ptx
