// AMD's matrix instructions: MFMA on CDNA, WMMA on RDNA. The emulator has the same builtins.
#pragma once

#include "numbers.cuh"

namespace gemm {

#ifdef GPUKERNEL_SOURCE_ENGINE
using Half = short;  // not every host compiler has _Float16, and only the bits matter
#else
using Half = _Float16;
#endif

template <class T, int COUNT> struct VectorOf { typedef T Type __attribute__((vector_size(COUNT * sizeof(T)))); };
template <class T, int COUNT> using Vector = typename VectorOf<T, COUNT>::Type;

// The product of SIZE x K by K x SIZE values of T. K is 0 where the target has no such instruction.
template <class T, int SIZE> struct Instruction { static constexpr int K = 0; };

// OPERAND is a lane's share of A or B, as the builtin takes it.
#define GEMM_INSTRUCTION(T, SIZE, DEPTH, OPERAND, CALL)                  \
  template <> struct Instruction<T, SIZE> {                              \
    static constexpr int K = DEPTH;                                      \
    using Operand = OPERAND;                                             \
    using Sums = Vector<AccumulatorOf<T>, SIZE * SIZE / GEMM_LANES>;     \
    static GEMM_INLINE void run(const Operand& a, const Operand& b, Sums& c) { c = CALL; } \
  };
#define GEMM_VECTOR(T, COUNT) Vector<T, COUNT>
#define GEMM_MFMA(NAME) __builtin_amdgcn_mfma_##NAME(a, b, c, 0, 0, 0)
#define GEMM_WMMA(NAME) __builtin_amdgcn_wmma_##NAME(a, b, c)
#define GEMM_WMMA_SIGNED(NAME) __builtin_amdgcn_wmma_##NAME(true, a, true, b, c, false)

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
GEMM_INSTRUCTION(fp32, 32, 2, float, GEMM_MFMA(f32_32x32x2f32))
GEMM_INSTRUCTION(fp32, 16, 4, float, GEMM_MFMA(f32_16x16x4f32))
GEMM_INSTRUCTION(fp16, 32, 8, GEMM_VECTOR(Half, 4), GEMM_MFMA(f32_32x32x8f16))
GEMM_INSTRUCTION(fp16, 16, 16, GEMM_VECTOR(Half, 4), GEMM_MFMA(f32_16x16x16f16))
#endif

#if defined(__gfx908__)
GEMM_INSTRUCTION(bf16, 32, 4, GEMM_VECTOR(short, 2), GEMM_MFMA(f32_32x32x4bf16))
GEMM_INSTRUCTION(bf16, 16, 8, GEMM_VECTOR(short, 2), GEMM_MFMA(f32_16x16x8bf16))
#elif defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
GEMM_INSTRUCTION(bf16, 32, 8, GEMM_VECTOR(short, 4), GEMM_MFMA(f32_32x32x8bf16_1k))
GEMM_INSTRUCTION(bf16, 16, 16, GEMM_VECTOR(short, 4), GEMM_MFMA(f32_16x16x16bf16_1k))
#endif

#if defined(__gfx908__) || defined(__gfx90a__)
GEMM_INSTRUCTION(int8, 32, 8, int, GEMM_MFMA(i32_32x32x8i8))
GEMM_INSTRUCTION(int8, 16, 16, int, GEMM_MFMA(i32_16x16x16i8))
#elif defined(__gfx942__) || defined(__gfx950__)
// The same instructions read the fnuz flavours on gfx942, and the OCP ones on gfx950.
#ifdef __gfx942__
using NativeFp8 = fp8_fnuz;
using NativeBf8 = bf8_fnuz;
#else
using NativeFp8 = fp8;
using NativeBf8 = bf8;
#endif
GEMM_INSTRUCTION(int8, 32, 16, long, GEMM_MFMA(i32_32x32x16_i8))
GEMM_INSTRUCTION(int8, 16, 32, long, GEMM_MFMA(i32_16x16x32_i8))
GEMM_INSTRUCTION(NativeFp8, 32, 16, long, GEMM_MFMA(f32_32x32x16_fp8_fp8))
GEMM_INSTRUCTION(NativeFp8, 16, 32, long, GEMM_MFMA(f32_16x16x32_fp8_fp8))
GEMM_INSTRUCTION(NativeBf8, 32, 16, long, GEMM_MFMA(f32_32x32x16_bf8_bf8))
GEMM_INSTRUCTION(NativeBf8, 16, 32, long, GEMM_MFMA(f32_16x16x32_bf8_bf8))
#endif

#if defined(__gfx1100__) || defined(__gfx1101__) || defined(__gfx1102__)
#define GEMM_RDNA3
GEMM_INSTRUCTION(fp16, 16, 16, GEMM_VECTOR(Half, 16), GEMM_WMMA(f32_16x16x16_f16_w32))
GEMM_INSTRUCTION(bf16, 16, 16, GEMM_VECTOR(short, 16), GEMM_WMMA(f32_16x16x16_bf16_w32))
GEMM_INSTRUCTION(int8, 16, 16, GEMM_VECTOR(int, 4), GEMM_WMMA_SIGNED(i32_16x16x16_iu8_w32))
#elif defined(__gfx1200__) || defined(__gfx1201__)
#define GEMM_RDNA4
GEMM_INSTRUCTION(fp16, 16, 16, GEMM_VECTOR(Half, 8), GEMM_WMMA(f32_16x16x16_f16_w32_gfx12))
GEMM_INSTRUCTION(bf16, 16, 16, GEMM_VECTOR(short, 8), GEMM_WMMA(f32_16x16x16_bf16_w32_gfx12))
GEMM_INSTRUCTION(int8, 16, 16, GEMM_VECTOR(int, 2), GEMM_WMMA_SIGNED(i32_16x16x16_iu8_w32_gfx12))
GEMM_INSTRUCTION(fp8, 16, 16, GEMM_VECTOR(int, 2), GEMM_WMMA(f32_16x16x16_fp8_fp8_w32_gfx12))
GEMM_INSTRUCTION(bf8, 16, 16, GEMM_VECTOR(int, 2), GEMM_WMMA(f32_16x16x16_bf8_bf8_w32_gfx12))
#endif

#undef GEMM_INSTRUCTION
#undef GEMM_VECTOR
#undef GEMM_MFMA
#undef GEMM_WMMA
#undef GEMM_WMMA_SIGNED

// The row of the result that a lane holds in one of its registers. Its column is lane % SIZE.
template <int SIZE> GEMM_INLINE unsigned result_row(unsigned lane, int value) {
#if defined(GEMM_RDNA3)
  return 2 * value + lane / SIZE;
#elif defined(GEMM_RDNA4)
  return value + lane / SIZE * 8;
#else
  return value / 4 * (4 * GEMM_LANES / SIZE) + lane / SIZE * 4 + value % 4;
#endif
}

}  // namespace gemm
