// Floating-point arithmetic of every width (PTX ISA 9.7.3 and 9.7.4).
//
// PTX gives approximate instructions only a bound. Here they are as exact as the host's library.
#include <fenv.h>
#include <math.h>

#include "lanewise.h"

namespace gpukernel::emulator::ptx {

static inline float canonical(float value) { return value != value ? as<float>(CANONICAL_NAN) : value; }

static LANEWISE(add_f32, float, float, canonical(a + b))
static LANEWISE(subtract_f32, float, float, canonical(a - b))
static LANEWISE(multiply_f32, float, float, canonical(a * b))
static LANEWISE(fma_f32, float, float, canonical(__builtin_fmaf(a, b, c)))
static LANEWISE(divide_f32, float, float, canonical(a / b))
static LANEWISE(negate_f32, float, float, canonical(-a))
static LANEWISE(absolute_f32, float, float, canonical(__builtin_fabsf(a)))
static LANEWISE(fma_f64, double, double, __builtin_fma(a, b, c))
// A card flushes a product that is tiny before it is rounded, even if it would round up to a normal number.
static inline float unless_tiny(float rounded, double exact) { return __builtin_fabs(exact) < 0x1p-126 ? __builtin_copysignf(0, rounded) : canonical(rounded); }
static LANEWISE(multiply_ftz_f32, float, float, unless_tiny(a * b, double(a) * b))
static LANEWISE(fma_ftz_f32, float, float, unless_tiny(__builtin_fmaf(a, b, c), double(a) * b + c))
LANEWISE(flush_f32, u32, u32, a & 0x7f800000 ? a : a & 0x80000000)
LANEWISE(saturate_f32, float, float, a > 0 ? (a < 1 ? a : 1.0f) : 0.0f)

// Bits in the order of their values, with -0 below +0.
static inline s32 ordinal(s32 bits) { return bits ^ (bits >> 31 & 0x7fffffff); }
static inline bool is_nan(s32 bits) { return (bits & 0x7fffffff) > 0x7f800000; }
static inline s32 pass_over_nan(s32 a, s32 b, s32 chosen) { return is_nan(a) ? (is_nan(b) ? s32(CANONICAL_NAN) : b) : is_nan(b) ? a : chosen; }
static LANEWISE(max_f32, s32, s32, pass_over_nan(a, b, ordinal(greater(ordinal(a), ordinal(b)))))
static LANEWISE(min_f32, s32, s32, pass_over_nan(a, b, ordinal(lesser(ordinal(a), ordinal(b)))))

// For 16-bit operands. It rounds to odd, so that only the next rounding shows.
static inline u32 fused_to_odd(double product, double addend) {
    const double sum = product + addend, part = sum - product;
    const float nearest = sum, direction = __builtin_copysignf(1, nearest);
    const double excess = ((sum - nearest) + ((product - (sum - part)) + (addend - part))) * direction;
    const u32 bits = as<u32>(nearest), toward_zero = bits - (excess < 0);
    return excess < 0 || excess > 0 ? toward_zero | 1 : bits;
}
static LANEWISE(fma_to_odd, u32, float, fused_to_odd(double(a) * b, c))

enum Operation { PLUS, MINUS, TIMES, FMA, MAD, DIVIDE, RCP, SQRT, MIN_OF, MAX_OF, COPYSIGN, ABS, NEG, RSQRT, SIN, COS, LG2, EX2, TANH };
static const char OPERATIONS[] = "add sub mul fma mad div rcp sqrt min max copysign abs neg rsqrt sin cos lg2 ex2 tanh";
static const char SOURCE_COUNTS[] = {2, 2, 2, 3, 3, 2, 1, 1, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1};

static double extreme(double a, double b, const Instruction& instruction) {
    const bool signs_differ = signbit(a) != signbit(b), is_min = instruction.mode == MIN_OF;
    if (instruction.flags & XORS_SIGNS) a = fabs(a), b = fabs(b);
    if (instruction.flags & KEEPS_NAN && (a != a || b != b)) return NAN;
    const double result = a != a ? b : b != b ? a : (a == b ? bool(signbit(a)) : a < b) == is_min ? a : b;
    return instruction.flags & XORS_SIGNS && signs_differ ? -result : result;
}

// The sum rounded to odd, so that a second rounding to a narrower format is the only one that shows.
static double sticky_sum(double a, double b, Rounding rounding) {
    const double sum = a + b, part = sum - a, error = (a - (sum - part)) + (b - part);
    if (sum == 0 && rounding == DOWN) return signbit(a) || signbit(b) ? -0.0 : 0.0;
    if (error == 0 || !isfinite(sum) || as<u64>(sum) & 1) return sum;
    return as<double>(as<u64>(sum) + (signbit(error) == signbit(sum) ? 1 : -1));
}

static double evaluate(double a, double b, double c, const Instruction& instruction) {
    const bool is_narrow = instruction.type != F64;  // and so a product is exact
    switch (instruction.mode) {
        case MINUS: b = -b; [[fallthrough]];
        case PLUS: return is_narrow ? sticky_sum(a, b, instruction.rounding) : a + b;
        case TIMES: return a * b;
        case FMA: case MAD: return is_narrow ? sticky_sum(a * b, c, instruction.rounding) : fma(a, b, c);
        case DIVIDE: return instruction.flags & APPROXIMATE && fabs(b) > 0x1p126 ? a * copysign(0, b) : a / b;
        case RCP: return 1 / a;
        case SQRT: return sqrt(a);
        case MIN_OF: case MAX_OF: return extreme(a, b, instruction);
        case ABS: return a != a ? a : fabs(a);
        case NEG: return a != a ? a : -a;
        case RSQRT: return 1 / sqrt(a);
        case SIN: return sin(a);
        case COS: return cos(a);
        case LG2: return log2(a);
        case EX2: return exp2(a);
        default: return tanh(a);
    }
}

static u64 narrow_element(Type type, u64 a, u64 b, u64 c, const Instruction& instruction) {
    const bool flushes = instruction.flags & FLUSHES;
    if (flushes) a = flushed(a, type), b = flushed(b, type), c = flushed(c, type);
    double result = evaluate(value_of(a, type), value_of(b, type), value_of(c, type), instruction);
    if (flushes && fabs(result) < value_of(u64(1) << TYPES[type].fraction_bits, type)) result = copysign(0, result);
    if (instruction.flags & SATURATES) result = result > 0 ? lesser(result, 1.0) : 0;
    if (instruction.flags & RELU && result <= 0) result = 0;
    return rounded_to(type, result, instruction.rounding);
}

static SCALAR(narrow_arithmetic) {
    const Type type = TYPES[instruction.type].element;
    const u64 low = narrow_element(type, a, b, c, instruction);
    return is_pair(instruction.type) ? low | narrow_element(type, a >> 16, b >> 16, c >> 16, instruction) << 16 : low;
}

// The approximations that flush see and give only the upper word of a double.
static SCALAR(double_arithmetic) {
    const bool is_coarse = instruction.flags == (FLUSHES | APPROXIMATE);
    if (is_coarse) a = flushed(a, F64) >> 32 << 32;
    const u64 result = as<u64>(evaluate(as<double>(a), as<double>(b), as<double>(c), instruction));
    return !is_coarse ? result : isnan(as<double>(result)) ? u64(CANONICAL_NAN) << 32 : flushed(result, F64) >> 32 << 32;
}

static HANDLER(run_directed) {
    static const int HOST_MODES[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    fesetround(HOST_MODES[instruction.rounding]);
    run_scalar(instruction, warp, lanes);
    fesetround(FE_TONEAREST);
}

static SCALAR(fast_ex2) { return as<u32>(canonical(exp2f(as<float>(u32(a))))); }

static SCALAR(copy_sign) {
    const u64 sign = u64(1) << (bits_of(instruction.type) - 1);
    return (a & sign) | (b & ~sign);
}

static const char CLASSES[] = "finite infinite number notanumber normal subnormal";

// Zero counts as normal.
static SCALAR(is_of_class) {
    const double value = value_of(a, instruction.type);
    const bool is_subnormal = flushed(a, instruction.type) != a;
    const bool answers[] = {bool(isfinite(value)), bool(isinf(value)), value == value, value != value, isfinite(value) && !is_subnormal, is_subnormal};
    return answers[instruction.mode];
}

COLD static void read_modifiers(Decoder& decoder, Operation operation) {
    Instruction& common = decoder.common;
    const bool is_double = common.type == F64, may_round = operation <= SQRT;
    const int rounding = may_round ? decoder.pick("rn rz rm rp") : -1;
    common.mode = operation;
    common.rounding = Rounding(greater(rounding, 0));
    if (rounding < 0 && (operation >= RSQRT || (may_round && operation >= DIVIDE)))
        common.flags = APPROXIMATE * !decoder.require(operation == DIVIDE ? "approx full" : "approx");
    if (!is_double || common.flags || operation == RCP) common.flags |= decoder.has("ftz") * FLUSHES;
    if (is_double) return;
    if (operation <= MAD) common.flags |= decoder.has("sat") * SATURATES;
    if (operation == FMA) common.flags |= decoder.has("relu") * RELU;
    if (operation == MIN_OF || operation == MAX_OF)
        common.flags |= decoder.has("NaN") * KEEPS_NAN | (decoder.has("xorsign") && decoder.has("abs")) * XORS_SIGNS;
}

COLD static Pure whole_warp_form(const Instruction& common) {
    static const Pure SINGLES[] = {add_f32, subtract_f32, multiply_f32, fma_f32,  fma_f32,      divide_f32, nullptr,
                                   nullptr, min_f32,      max_f32,      nullptr,  absolute_f32, negate_f32};
    if (common.rounding != NEAREST_EVEN || common.flags & ~FLUSHES) return nullptr;
    if (common.type != F32 && common.type != F64 && common.flags) return nullptr;
    if (common.type == F32 && common.flags && common.mode >= TIMES && common.mode <= MAD) return common.mode == TIMES ? multiply_ftz_f32 : fma_ftz_f32;
    if (common.type == F64) return common.mode == FMA ? fma_f64 : nullptr;
    return common.type != F32 && common.mode == FMA ? fma_to_odd : common.mode <= NEG ? SINGLES[common.mode] : nullptr;
}

// A float has over twice their digits, so the second rounding of a sum or a product changes nothing.
COLD static void emit_through_f32(Decoder& decoder, Pure function, Type type, const Operand* in, int sources) {
    const bool is_half = TYPES[type].element == F16;
    Operand results[2];
    for (int element = 0; element <= is_pair(type); ++element) {
        Operand wide[3] = {};
        for (int index = 0; index < sources; ++index)
            wide[index] = decoder.computed(is_half ? low_half_to_f32 : low_bfloat_to_f32, WORD, element ? decoder.computed(high_16, WORD, in[index]) : in[index]);
        results[element] = decoder.computed(is_half ? f32_to_half : f32_to_bfloat, WORD, decoder.computed(function, WORD, wide[0], wide[1], wide[2]));
    }
    decoder.pure(is_pair(type) ? pack_16 : copy_32, decoder.write(0, type), results[0], results[is_pair(type)]);
}

__attribute__((cold, optimize("O0"))) void decode_float_arithmetic(Decoder& decoder) {
    const int operation = decoder.opcode.index_in(OPERATIONS);
    const Type type = decoder.type(operation < 0 ? 0 : any_of(F32, F64) | HALVES);
    read_modifiers(decoder, Operation(operation));
    if (type != F32 && type != F64 && decoder.common.rounding != NEAREST_EVEN) decoder.lacking();  // ptxas takes some, but PTX has none
    const int sources = SOURCE_COUNTS[operation];
    if (decoder.count() == 4 && (operation == MIN_OF || operation == MAX_OF)) decoder.lacking();
    decoder.expect(1 + sources);
    const Pure whole = whole_warp_form(decoder.common);
    const bool is_ex2 = operation == EX2 && type == F32, flushes = decoder.common.flags & FLUSHES && (whole || is_ex2);
    Operand in[3] = {};
    for (int index = 0; index < sources; ++index) {
        in[index] = decoder.read(1 + index, type);
        if (flushes) in[index] = decoder.computed(flush_f32, WORD, in[index]);
    }
    if (whole && type != F32 && type != F64) return emit_through_f32(decoder, whole, type, in, sources);
    const Operand d = decoder.write(0, type), result = flushes ? decoder.temporary(WORD) : d;
    if (whole) {
        decoder.pure(whole, result, in[0], in[1], in[2]);
    } else {
        const Scalar function = is_ex2 ? fast_ex2 : operation == COPYSIGN ? copy_sign : type == F64 ? double_arithmetic : narrow_arithmetic;
        Instruction& instruction = decoder.scalar(function, result, in[0], in[1], in[2]);
        if (type == F64 && instruction.rounding != NEAREST_EVEN) instruction.run = run_directed;
    }
    if (flushes) decoder.pure(flush_f32, d, result);
}

DECODER(decode_test) {
    decoder.expect(2);
    decoder.common.mode = decoder.require(CLASSES);
    const Type type = decoder.type(any_of(F32, F64));
    decoder.scalar(is_of_class, decoder.write(0, PRED), decoder.read(1, type));
}

// Opcodes that integers have too come here by way of their family.
const Opcode FLOAT_OPCODES[] = {
    {"fma", decode_float_arithmetic},   {"rcp", decode_float_arithmetic}, {"sqrt", decode_float_arithmetic},
    {"rsqrt", decode_float_arithmetic}, {"sin", decode_float_arithmetic}, {"cos", decode_float_arithmetic},
    {"lg2", decode_float_arithmetic},   {"ex2", decode_float_arithmetic}, {"tanh", decode_float_arithmetic},
    {"copysign", decode_float_arithmetic}, {"testp", decode_test}, {}};

}  // namespace gpukernel::emulator::ptx
