// NVIDIA's instructions, from sm_80 on. The emulator's sm80_twins.cuh is the twin of this file.
#pragma once

#include "numbers.cuh"

namespace gemm {

GEMM_INLINE unsigned shared_address(const void* pointer) { return unsigned(__cvta_generic_to_shared(pointer)); }

// Starts to copy one chunk to shared memory. If it is not `present`, writes zeros and reads nothing.
GEMM_INLINE void copy_async(void* to, const void* from, bool present) {
  asm volatile("cp.async.cg.shared.global.L2::128B [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from),
               "r"(present ? CHUNK : 0)
               : "memory");
}

// Closes this thread's current group of copies.
GEMM_INLINE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all but the newest PENDING groups.
template <int PENDING> GEMM_INLINE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(PENDING) : "memory");
}

// Loads COUNT matrices of 8 x 8 16-bit values. Lane 8 i + r names row r of matrix i.
template <int COUNT, bool TRANSPOSE> GEMM_INLINE Pack<unsigned, COUNT> load_matrices(const void* row) {
  Pack<unsigned, COUNT> d;
#define GEMM_LDMATRIX(MODE, OPERANDS, ...) \
  asm volatile("ldmatrix.sync.aligned.m8n8." MODE ".shared.b16 " OPERANDS : __VA_ARGS__ : "r"(shared_address(row)) : "memory")
  if constexpr (COUNT == 2) {
    if (TRANSPOSE) GEMM_LDMATRIX("x2.trans", "{%0, %1}, [%2];", "=r"(d[0]), "=r"(d[1]));
    else GEMM_LDMATRIX("x2", "{%0, %1}, [%2];", "=r"(d[0]), "=r"(d[1]));
  } else {
    if (TRANSPOSE) GEMM_LDMATRIX("x4.trans", "{%0, %1, %2, %3}, [%4];", "=r"(d[0]), "=r"(d[1]), "=r"(d[2]), "=r"(d[3]));
    else GEMM_LDMATRIX("x4", "{%0, %1, %2, %3}, [%4];", "=r"(d[0]), "=r"(d[1]), "=r"(d[2]), "=r"(d[3]));
  }
#undef GEMM_LDMATRIX
  return d;
}

// Adds a product of 16 rows by 8 columns, 32 bytes deep, to the four sums at `d`.
template <class T> GEMM_INLINE void mma(const unsigned* a, const unsigned* b, AccumulatorOf<T>* d) {
#define GEMM_MMA(SHAPE, TYPES, SUM)                                                                          \
  asm("mma.sync.aligned." SHAPE ".row.col." TYPES " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
      : SUM(d[0]), SUM(d[1]), SUM(d[2]), SUM(d[3])                                                           \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (SAME<T, fp16>) GEMM_MMA("m16n8k16", "f32.f16.f16.f32", "+f");
  if constexpr (SAME<T, bf16>) GEMM_MMA("m16n8k16", "f32.bf16.bf16.f32", "+f");
  if constexpr (SAME<T, fp8>) GEMM_MMA("m16n8k32", "f32.e4m3.e4m3.f32", "+f");
  if constexpr (SAME<T, bf8>) GEMM_MMA("m16n8k32", "f32.e5m2.e5m2.f32", "+f");
  if constexpr (SAME<T, int8>) GEMM_MMA("m16n8k32", "s32.s8.s8.s32", "+r");
#undef GEMM_MMA
}

}  // namespace gemm
