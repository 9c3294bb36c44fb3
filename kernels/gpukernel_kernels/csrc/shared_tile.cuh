// A tile of A or B in shared memory.
#pragma once

#include "basics.cuh"

namespace gemm {

// OUTER rows of A, or columns of B, by DEPTH values of K. It is stored in lines that run the same way as
// in global memory, so that it can be copied in whole chunks. There is no padding, since a config may
// fill shared memory to the last byte: chunks are swizzled instead, so that the same chunk of eight
// consecutive lines lies in eight different groups of banks.
template <class T, int OUTER, int DEPTH, bool ALONG_K> struct SharedTile {
  using Element = T;
  static constexpr bool K_MAJOR = ALONG_K;
  static constexpr int LINES = K_MAJOR ? OUTER : DEPTH;
  static constexpr int LINE_LENGTH = K_MAJOR ? DEPTH : OUTER;
  static constexpr int LINE_BYTES = LINE_LENGTH * sizeof(T);
  static constexpr int BYTES = LINES * LINE_BYTES;
  static constexpr int SWIZZLED_CHUNKS = gcd(LINE_BYTES / CHUNK, 8);
  static_assert(LINE_BYTES % CHUNK == 0, "a line holds whole chunks");

  unsigned char* bytes;

  GEMM_INLINE T* in_line(unsigned line, unsigned position) const {
    const unsigned swizzle = line % 8 / (8 / SWIZZLED_CHUNKS) * CHUNK;
    return reinterpret_cast<T*>(bytes + line * LINE_BYTES + (position * unsigned(sizeof(T)) ^ swizzle));
  }

  GEMM_INLINE T* at(unsigned outer, unsigned k) const { return K_MAJOR ? in_line(outer, k) : in_line(k, outer); }

  // COUNT consecutive values along K, starting at a multiple of COUNT.
  template <int COUNT> GEMM_INLINE Pack<T, COUNT> read(unsigned outer, unsigned k) const {
    constexpr int PER_LOAD = K_MAJOR ? smaller<int>(COUNT, CHUNK / sizeof(T)) : 1;
    Pack<Pack<T, PER_LOAD>, COUNT / PER_LOAD> loads;
#pragma unroll
    for (int i = 0; i < COUNT / PER_LOAD; ++i) loads[i] = load_whole<Pack<T, PER_LOAD>>(at(outer, k + i * PER_LOAD));
    return bit_cast<Pack<T, COUNT>>(loads);
  }
};

}  // namespace gemm
