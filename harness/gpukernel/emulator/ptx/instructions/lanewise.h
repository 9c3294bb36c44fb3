// How instructions without side effects are written, and those that several families build on.
#pragma once

#include "../machine/machine.h"
#include "../reader/decoder.h"

namespace gpukernel::emulator::ptx {

#define PURE(name) void name(void* result, const void* first, const void* second, const void* third, const Instruction& instruction)

// `expression`, of a, b and c, for every lane. A result may be one of its own operands, but only lane for lane.
#define LANEWISE(name, Result, Source, expression)                                                                 \
    PURE(name) {                                                                                                   \
        const s64 immediate = instruction.offset;                                                                  \
        _Pragma("GCC ivdep") EACH_LANE {                                                                           \
            const Source a = ((const Source*)first)[lane], b = ((const Source*)second)[lane], c = ((const Source*)third)[lane]; \
            ((Result*)result)[lane] = (expression);                                                                \
        }                                                                                                          \
    }

#define MASKWISE(name, expression)                                          \
    PURE(name) {                                                            \
        const Lanes a = *(const Lanes*)first, b = *(const Lanes*)second;    \
        *(Lanes*)result = (expression);                                     \
    }

#define SCALAR(name) u64 name(u64 a, u64 b, u64 c, u64 e, const Instruction& instruction)
#define HANDLER(name) void name(const Instruction& instruction, Warp& warp, Lanes lanes)
#define DECODER(name) __attribute__((cold, optimize("O0"))) static void name(Decoder& decoder)

PURE(copy_mask);
PURE(copy_32);
PURE(copy_64);
PURE(not_mask);
PURE(and_masks);
PURE(or_masks);
PURE(xor_masks);
PURE(add_32);
PURE(add_64);
PURE(select_32);
PURE(select_64);
PURE(flush_f32);
PURE(saturate_f32);
PURE(low_half_to_f32);    // of an f16
PURE(low_bfloat_to_f32);
PURE(f32_to_half);
PURE(f32_to_bfloat);
PURE(high_16);            // the upper half of a word, moved down
PURE(pack_16);            // a is the lower half

// Suffixes that are there or not, for Instruction::flags.
enum Flags : u32 {
    FLUSHES = 1 << 0, SATURATES = 1 << 1, RELU = 1 << 2, FINITE = 1 << 3, TO_WHOLE = 1 << 4, KEEPS_NAN = 1 << 5,
    XORS_SIGNS = 1 << 6, APPROXIMATE = 1 << 7, HIGH = 1 << 8, NARROW_FACTORS = 1 << 9, CARRY_IN = 1 << 10, CARRY_OUT = 1 << 11,
    WRAPS = 1 << 12, LEFTWARD = 1 << 13, ALIGNED = 1 << 14, DROPS = 1 << 15, EXPECTS_BYTES = 1 << 16, BY_PARITY = 1 << 17,
    MULTICASTS = 1 << 18, TRANSPOSES = 1 << 19
};

using Wide = __int128;
inline Wide widened(u64 bits, Type type) { return is_signed(type) ? Wide(s64(extended(bits, type))) : Wide(extended(bits, type)); }

constexpr u32 CANONICAL_NAN = 0x7fffffff;

// Written without branches, so that loops over them become vector code.
inline u32 half_to_single(u32 bits) {
    const u32 size = (bits & 0x7fff) << 13, sign = (bits & 0x8000) << 16;
    const u32 subnormal = as<u32>(float(s32(bits & 0x3ff)) * 0x1p-24f);
    const u32 finite = size < 0x400 << 13 ? subnormal : size + (112 << 23);
    return size > 0x7c00 << 13 ? CANONICAL_NAN : sign | (size == 0x7c00 << 13 ? 0x7f800000 : finite);
}

inline u32 single_to_half(u32 bits) {
    const u32 size = bits & 0x7fffffff, sign = bits >> 16 & 0x8000;
    const u32 subnormal = as<u32>(as<float>(size) + 0.5f) - as<u32>(0.5f);
    const u32 normal = lesser((size - (112 << 23) + 0xfff + (size >> 13 & 1)) >> 13, 0x7c00u);
    return size > 0x7f800000 ? 0x7fff : sign | (size < 113 << 23 ? subnormal : normal);
}

// formats.cpp
struct Limits {
    bool finite, flush;  // .satfinite; .ftz
};
double value_of(u64 bits, Type type);
u64 rounded_to(Type type, double value, Rounding rounding = NEAREST_EVEN, Limits limits = {});
u64 flushed(u64 bits, Type type);

// memory.cpp
int skip_cache_hints(Decoder& decoder);  // returns how many operands they add
void stored_bytes(const void* running_warp, int lane, char* bytes);

// atomics.cpp
enum AtomicOperation : u8 { ADD, MIN, MAX, INC, DEC, AND, OR, XOR, EXCHANGE, COMPARE_AND_SWAP };
constexpr char ATOMIC_OPERATIONS[] = "add min max inc dec and or xor exch cas";
u64 combined(AtomicOperation operation, Type type, u64 old, u64 operand, bool in_global = false);

}  // namespace gpukernel::emulator::ptx
