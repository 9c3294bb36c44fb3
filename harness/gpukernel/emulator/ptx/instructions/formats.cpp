// Floating-point formats of any width, by the table of types.
#include <math.h>

#include "lanewise.h"

namespace gpukernel::emulator::ptx {

static int bias_of(const TypeFacts& format) { return (1 << (format.exponent_bits - 1)) - 1; }
static double power_of_two(int exponent) { return as<double>(u64(exponent + 1023) << 52); }

// e4m3 has no infinity: its top exponent is an ordinary one, but for one NaN.
double value_of(u64 bits, Type type) {
    if (type == F64) return as<double>(bits);
    if (type == F32 || type == TF32) return as<float>(u32(type == TF32 ? bits & ~0x1fffu : bits));
    const TypeFacts& format = TYPES[type];
    const u64 fraction = low_bits(bits, format.fraction_bits), one = u64(1) << format.fraction_bits;
    const int exponent = low_bits(bits >> format.fraction_bits, format.exponent_bits);
    double size = (exponent ? one + fraction : 2 * fraction) * power_of_two(exponent - bias_of(format) - format.fraction_bits);
    if (exponent == 2 * bias_of(format) + 1) size = type == E4M3 ? (fraction == 7 ? NAN : size) : fraction ? NAN : INFINITY;
    return bits >> (format.bits - 1) & 1 ? -size : size;
}

u64 flushed(u64 bits, Type type) {
    const TypeFacts& format = TYPES[type];
    return low_bits(bits >> format.fraction_bits, format.exponent_bits) ? bits : bits & u64(1) << (format.bits - 1);
}

// For formats narrower than a double.
u64 rounded_to(Type type, double value, Rounding rounding, Limits limits) {
    const TypeFacts& format = TYPES[type];
    const int places = format.fraction_bits, padding = format.bits - 1 - format.exponent_bits - places, bias = bias_of(format);
    const u64 nan = low_bits(~u64(0), format.exponent_bits + places), infinity = nan >> places << places;
    if (value != value) return nan << padding;
    const bool is_negative = signbit(value), outward = rounding == (is_negative ? DOWN : UP);
    const u64 bits = as<u64>(fabs(value)), largest = type == E4M3 ? nan - 1 : infinity - 1;
    const int exponent = int(bits >> 52) - 1023, kept_exponent = greater(exponent, 1 - bias);
    const u64 significand = low_bits(bits, 52) | u64(exponent > -1023) << 52;
    const int dropped = lesser(52 - places + kept_exponent - exponent, 60);
    const u64 rest = low_bits(significand, dropped), half = u64(1) << (dropped - 1);
    u64 code = (u64(kept_exponent + bias - 1) << places) + (significand >> dropped);
    code += rounding == NEAREST_EVEN ? rest + (code & 1) > half : rounding == NEAREST_AWAY ? rest >= half : outward && rest;
    if (code > largest) {
        const bool overflows = isinf(value) || outward || rounding == NEAREST_EVEN || rounding == NEAREST_AWAY;
        code = overflows && !limits.finite ? largest + 1 : largest;
    }
    if (limits.flush && !(code >> places)) code = 0;
    return code << padding | u64(is_negative) << (format.bits - 1);
}

}  // namespace gpukernel::emulator::ptx
