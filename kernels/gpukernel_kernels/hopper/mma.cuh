// The matrix instructions: wgmma for this member's type, width and operand orders, and mma for fp64.
#pragma once

// PTX spells out every accumulator register. FRAGMENTS_n lists those of an instruction n wide: a
// fragment's index, then the numbers of its four asm operands.
#define FRAGMENTS_8(FIRST, NEXT) FIRST(0, 3, 4, 5, 6)
#define FRAGMENTS_16(FIRST, NEXT) FRAGMENTS_8(FIRST, NEXT) NEXT(1, 7, 8, 9, 10)
#define FRAGMENTS_24(FIRST, NEXT) FRAGMENTS_16(FIRST, NEXT) NEXT(2, 11, 12, 13, 14)
#define FRAGMENTS_32(FIRST, NEXT) FRAGMENTS_24(FIRST, NEXT) NEXT(3, 15, 16, 17, 18)
#define FRAGMENTS_40(FIRST, NEXT) FRAGMENTS_32(FIRST, NEXT) NEXT(4, 19, 20, 21, 22)
#define FRAGMENTS_48(FIRST, NEXT) FRAGMENTS_40(FIRST, NEXT) NEXT(5, 23, 24, 25, 26)
#define FRAGMENTS_56(FIRST, NEXT) FRAGMENTS_48(FIRST, NEXT) NEXT(6, 27, 28, 29, 30)
#define FRAGMENTS_64(FIRST, NEXT) FRAGMENTS_56(FIRST, NEXT) NEXT(7, 31, 32, 33, 34)
#define FRAGMENTS_72(FIRST, NEXT) FRAGMENTS_64(FIRST, NEXT) NEXT(8, 35, 36, 37, 38)
#define FRAGMENTS_80(FIRST, NEXT) FRAGMENTS_72(FIRST, NEXT) NEXT(9, 39, 40, 41, 42)
#define FRAGMENTS_88(FIRST, NEXT) FRAGMENTS_80(FIRST, NEXT) NEXT(10, 43, 44, 45, 46)
#define FRAGMENTS_96(FIRST, NEXT) FRAGMENTS_88(FIRST, NEXT) NEXT(11, 47, 48, 49, 50)
#define FRAGMENTS_104(FIRST, NEXT) FRAGMENTS_96(FIRST, NEXT) NEXT(12, 51, 52, 53, 54)
#define FRAGMENTS_112(FIRST, NEXT) FRAGMENTS_104(FIRST, NEXT) NEXT(13, 55, 56, 57, 58)
#define FRAGMENTS_120(FIRST, NEXT) FRAGMENTS_112(FIRST, NEXT) NEXT(14, 59, 60, 61, 62)
#define FRAGMENTS_128(FIRST, NEXT) FRAGMENTS_120(FIRST, NEXT) NEXT(15, 63, 64, 65, 66)
#define FRAGMENTS_136(FIRST, NEXT) FRAGMENTS_128(FIRST, NEXT) NEXT(16, 67, 68, 69, 70)
#define FRAGMENTS_144(FIRST, NEXT) FRAGMENTS_136(FIRST, NEXT) NEXT(17, 71, 72, 73, 74)
#define FRAGMENTS_152(FIRST, NEXT) FRAGMENTS_144(FIRST, NEXT) NEXT(18, 75, 76, 77, 78)
#define FRAGMENTS_160(FIRST, NEXT) FRAGMENTS_152(FIRST, NEXT) NEXT(19, 79, 80, 81, 82)
#define FRAGMENTS_168(FIRST, NEXT) FRAGMENTS_160(FIRST, NEXT) NEXT(20, 83, 84, 85, 86)
#define FRAGMENTS_176(FIRST, NEXT) FRAGMENTS_168(FIRST, NEXT) NEXT(21, 87, 88, 89, 90)
#define FRAGMENTS_184(FIRST, NEXT) FRAGMENTS_176(FIRST, NEXT) NEXT(22, 91, 92, 93, 94)
#define FRAGMENTS_192(FIRST, NEXT) FRAGMENTS_184(FIRST, NEXT) NEXT(23, 95, 96, 97, 98)
#define FRAGMENTS_200(FIRST, NEXT) FRAGMENTS_192(FIRST, NEXT) NEXT(24, 99, 100, 101, 102)
#define FRAGMENTS_208(FIRST, NEXT) FRAGMENTS_200(FIRST, NEXT) NEXT(25, 103, 104, 105, 106)
#define FRAGMENTS_216(FIRST, NEXT) FRAGMENTS_208(FIRST, NEXT) NEXT(26, 107, 108, 109, 110)
#define FRAGMENTS_224(FIRST, NEXT) FRAGMENTS_216(FIRST, NEXT) NEXT(27, 111, 112, 113, 114)
#define FRAGMENTS_232(FIRST, NEXT) FRAGMENTS_224(FIRST, NEXT) NEXT(28, 115, 116, 117, 118)
#define FRAGMENTS_240(FIRST, NEXT) FRAGMENTS_232(FIRST, NEXT) NEXT(29, 119, 120, 121, 122)
#define FRAGMENTS_248(FIRST, NEXT) FRAGMENTS_240(FIRST, NEXT) NEXT(30, 123, 124, 125, 126)
#define FRAGMENTS_256(FIRST, NEXT) FRAGMENTS_248(FIRST, NEXT) NEXT(31, 127, 128, 129, 130)

#define TEXT(token) #token
#define TEXT_OF(macro) TEXT(macro)
#define JOIN(left, right) left##right
#define LOOK_UP(table, key) JOIN(table, key)

#define EACH_FRAGMENT LOOK_UP(FRAGMENTS_, HOPPER_MMA_Y)
#define FIRST_NAMES(index, a, b, c, d) "%" #a ", %" #b ", %" #c ", %" #d
#define NEXT_NAMES(index, a, b, c, d) ", " FIRST_NAMES(index, a, b, c, d)
#define OPERANDS(index, a, b, c, d) \
    , SUM(sums[index].at[0][0]), SUM(sums[index].at[0][1]), SUM(sums[index].at[1][0]), SUM(sums[index].at[1][1])
#if HOPPER_INTEGER_SUMS
#define SUM "+r"
#else
#define SUM "+f"
#endif

// Those for floats take a sign for each operand, and the 16-bit ones two flags that transpose them.
#define TRANSPOSE_0 ", 1"
#define TRANSPOSE_1 ", 0"
#define TRANSPOSES LOOK_UP(TRANSPOSE_, HOPPER_X_ALONG_K) LOOK_UP(TRANSPOSE_, HOPPER_Y_ALONG_K)
#define SPELL_bf16(operands) "k16.f32.bf16.bf16 " operands ", 1, 1" TRANSPOSES
#define SPELL_fp16(operands) "k16.f32.f16.f16 " operands ", 1, 1" TRANSPOSES
#define SPELL_tf32(operands) "k8.f32.tf32.tf32 " operands ", 1, 1"
#define SPELL_e4m3(operands) "k32.f32.e4m3.e4m3 " operands ", 1, 1"
#define SPELL_e5m2(operands) "k32.f32.e5m2.e5m2 " operands ", 1, 1"
#define SPELL_int8(operands) "k32.s32.s8.s8 " operands
#define SPELL LOOK_UP(SPELL_, HOPPER_INPUT)

namespace hopper {

#if HOPPER_BY_WARPS

// Adds a product of 16 x 8 x 8 in fp64. Lane 4 r + t gives two values of k from rows r and r + 8 of X,
// and the same two from row r of Y.
template <class T> DEVICE void mma_fp64(FragmentOf<T>& sum, const T* upper, const T* lower, const T* y) {
    asm("mma.sync.aligned.m16n8k8.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+d"(sum.at[0][0]), "+d"(sum.at[0][1]), "+d"(sum.at[1][0]), "+d"(sum.at[1][1])
        : "d"(upper[0]), "d"(lower[0]), "d"(upper[1]), "d"(lower[1]), "d"(y[0]), "d"(y[1]));
}

#else

// Starts sums = X Y^T (+ sums, if `add`) for 64 x MMA_Y x MMA_K. `x` and `y` describe shared memory.
DEVICE void mma(Fragment* sums, u64 x, u64 y, int add) {
    // The inputs pose as outputs so that their numbers do not depend on the width.
    asm volatile("{ .reg .pred add; setp.ne.b32 add, %2, 0;"
                 "wgmma.mma_async.sync.aligned.m64n" TEXT_OF(HOPPER_MMA_Y)
                 SPELL("{" EACH_FRAGMENT(FIRST_NAMES, NEXT_NAMES) "}, %0, %1, add") "; }"
                 : "+l"(x), "+l"(y), "+r"(add) EACH_FRAGMENT(OPERANDS, OPERANDS));
}

DEVICE void mma_begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
DEVICE void mma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }
template <int PENDING> DEVICE void mma_wait() { asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(PENDING) : "memory"); }

// The compiler does not know that wgmma writes its results late. This keeps their uses behind the wait.
template <int COUNT> DEVICE void pin(Fragment (&sums)[COUNT]) {
#pragma unroll
    for (int f = 0; f < COUNT; ++f) FOR_EACH_ELEMENT(i, j) asm volatile("" : SUM(sums[f].at[i][j]));
}

#endif

}  // namespace hopper
