// What only NVIDIA's GPUs do: their shifts, and the intrinsics that HIP lacks, which its users define themselves.
#pragma once

namespace gpukernel::emulator {

// PTX clamps a shift's count at the width, where the host wraps it. rewriting.py turns `a << b` into
// `a << clamped << b`, and `a <<= b` into `a <<= clamped = b`, which keep the precedence.
template <class Count> struct ClampedCount { Count count; };
template <class Value> struct Shifted { Value value; };
struct Clamped {
    template <class Count> constexpr ClampedCount<Count> operator=(Count count) const { return {count}; }
};
inline constexpr Clamped clamped;

#define GK_SHIFT(op, beyond)                                                                                  \
    template <class Value> constexpr Shifted<Value> operator op(Value value, Clamped) { return {value}; }     \
    template <class Value, class Count> constexpr auto operator op(Shifted<Value> left, Count count) {        \
        using Result = decltype(left.value op count);                                                         \
        if constexpr (std::is_integral<Result>::value)                                                        \
            if (unsigned(count) >= 8 * sizeof(Result)) return Result(beyond);                                 \
        return left.value op count;                                                                           \
    }                                                                                                         \
    template <class Value, class Count> constexpr Value& operator op##=(Value& value, ClampedCount<Count> by) { \
        return value = value op clamped op by.count;                                                          \
    }
GK_SHIFT(<<, 0) GK_SHIFT(>>, -(Result(left.value) < 0))

// Applies `work` to each byte, or half, of two words.
template <class Part, class Work> inline unsigned each_part(unsigned a, unsigned b, Work work) {
    unsigned result = 0;
    for (unsigned shift = 0; shift < 32; shift += 8 * sizeof(Part))
        result |= unsigned(std::make_unsigned_t<Part>(work(int(Part(a >> shift)), int(Part(b >> shift))))) << shift;
    return result;
}

}  // namespace gpukernel::emulator

inline unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned shift) { return gk_hip::joined(low, high) << min(shift, 32u) >> 32; }
inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned shift) { return gk_hip::joined(low, high) >> min(shift, 32u); }
inline unsigned __uhadd(unsigned a, unsigned b) { return (uint64_t(a) + b) >> 1; }
inline unsigned __urhadd(unsigned a, unsigned b) { return (uint64_t(a) + b + 1) >> 1; }

#define GK_PAIR_DOT(Word, Half, Byte)                                                                              \
    inline Word __dp2a_lo(Word a, Word b, Word sum) { return sum + Half(a) * Byte(b) + Half(a >> 16) * Byte(b >> 8); } \
    inline Word __dp2a_hi(Word a, Word b, Word sum) { return __dp2a_lo(a, Word(b >> 16), sum); }
GK_PAIR_DOT(int, int16_t, int8_t) GK_PAIR_DOT(unsigned, uint16_t, uint8_t)

// The SIMD intrinsics, on two halves or four bytes.
#define GK_PARTS(name, Part, result)                                                                     \
    inline unsigned name(unsigned x, unsigned y) {                                                       \
        return gpukernel::emulator::each_part<Part>(x, y, [](int a, int b) { using Own = Part; return result; }); \
    }
#define GK_SIMD(name, sign, result) GK_PARTS(__v##name##2, sign##int16_t, result) GK_PARTS(__v##name##4, sign##int8_t, result)
#define GK_SIMD_BOTH(name, result) GK_SIMD(name##s, , result) GK_SIMD(name##u, u, result)
#define GK_SIMD_RELATION(name, op) GK_SIMD_BOTH(cmp##name, -(a op b)) GK_SIMD_BOTH(set##name, a op b)
#define GK_SIMD_UNARY(name, of)                                   \
    inline unsigned __v##name##2(unsigned x) { return __v##of##2(0, x); } \
    inline unsigned __v##name##4(unsigned x) { return __v##of##4(0, x); }
GK_SIMD(add, u, a + b) GK_SIMD(sub, u, a - b) GK_SIMD(haddu, u, (a + b) / 2)
GK_SIMD(addss, , gk_hip::whole<Own>(float(a + b))) GK_SIMD(addus, u, gk_hip::whole<Own>(float(a + b)))
GK_SIMD(subss, , gk_hip::whole<Own>(float(a - b))) GK_SIMD(subus, u, gk_hip::whole<Own>(float(a - b)))
GK_SIMD_BOTH(max, max(a, b)) GK_SIMD_BOTH(min, min(a, b)) GK_SIMD_BOTH(absdiff, abs(a - b))
GK_SIMD_BOTH(avg, (a + b + (a + b < 0 ? -1 : 1)) / 2)
GK_SIMD(cmpeq, u, -(a == b)) GK_SIMD(cmpne, u, -(a != b)) GK_SIMD(seteq, u, a == b) GK_SIMD(setne, u, a != b)
GK_SIMD_RELATION(lt, <) GK_SIMD_RELATION(le, <=) GK_SIMD_RELATION(gt, >) GK_SIMD_RELATION(ge, >=)
GK_SIMD_UNARY(neg, sub) GK_SIMD_UNARY(negss, subss) GK_SIMD_UNARY(abs, absdiffs)
inline unsigned __vabsss2(unsigned x) { return __vmaxs2(x, __vnegss2(x)); }
inline unsigned __vabsss4(unsigned x) { return __vmaxs4(x, __vnegss4(x)); }
inline unsigned __vsadu2(unsigned x, unsigned y) { return __dp2a_lo(__vabsdiffu2(x, y), 0x101u, 0u); }
inline unsigned __vsads2(unsigned x, unsigned y) { return __dp2a_lo(__vabsdiffs2(x, y), 0x101u, 0u); }
inline unsigned __vsadu4(unsigned x, unsigned y) { return __dp4a(__vabsdiffu4(x, y), 0x1010101u, 0u); }
inline unsigned __vsads4(unsigned x, unsigned y) { return __dp4a(__vabsdiffs4(x, y), 0x1010101u, 0u); }
