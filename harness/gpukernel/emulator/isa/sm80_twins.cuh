// The twin of nvidia_ptx.cuh for the CPU emulator, after the lane layouts in NVIDIA's PTX manual.
#pragma once

#include "numbers.cuh"

namespace gemm {

namespace emulator = gpukernel::emulator;

GEMM_INLINE void copy_async(void* to, const void* from, bool present) {
  if (!is_aligned(to, CHUNK) || !is_aligned(from, CHUNK)) emulator::fail("cp.async needs 16-byte alignment");
  emulator::async_copy(to, from, CHUNK, present ? CHUNK : 0);
}

GEMM_INLINE void commit_copies() { emulator::async_commit(); }

template <int PENDING> GEMM_INLINE void wait_for_copies() { emulator::async_wait(PENDING); }

template <int COUNT, bool TRANSPOSE> GEMM_INLINE Pack<unsigned, COUNT> load_matrices(const void* row) {
  if (!is_aligned(row, CHUNK)) emulator::fail("ldmatrix needs 16-byte alignment");
  struct Lane {
    Pack<unsigned short, 8> row;
    Pack<unsigned short, 2 * COUNT> loaded;
  } mine{load_whole<Pack<unsigned short, 8>>(row), {}};

  emulator::warp_collective(mine, [](Lane* const* lanes) {
    for (int lane = 0; lane < 32; ++lane) {
      for (int i = 0; i < 2 * COUNT; ++i) {
        Lane* const* matrix = lanes + i / 2 * 8;
        const int r = lane / 4, c = lane % 4 * 2 + i % 2;
        lanes[lane]->loaded[i] = TRANSPOSE ? matrix[c]->row[r] : matrix[r]->row[c];
      }
    }
  });
  return bit_cast<Pack<unsigned, COUNT>>(mine.loaded);
}

template <class T> GEMM_INLINE void mma(const unsigned* a, const unsigned* b, AccumulatorOf<T>* d) {
  using Value = AccumulatorOf<T>;
  constexpr int PER_REGISTER = 4 / sizeof(T), K = 8 * PER_REGISTER;
  using Register = Pack<T, PER_REGISTER>;
  struct Lane {
    const unsigned *a, *b;
    Value* d;
  } mine{a, b, d};

  emulator::warp_collective(mine, [](Lane* const* lanes) {
    Value left[16][K], right[K][8], product[16][8] = {};
    for (int lane = 0; lane < 32; ++lane) {
      for (int i = 0; i < PER_REGISTER; ++i) {
        const int line = lane / 4, k = lane % 4 * PER_REGISTER + i;
        for (int r = 0; r < 4; ++r) {
          left[line + r % 2 * 8][k + r / 2 * K / 2] = widen(bit_cast<Register>(lanes[lane]->a[r])[i]);
        }
        for (int r = 0; r < 2; ++r) right[k + r * K / 2][line] = widen(bit_cast<Register>(lanes[lane]->b[r])[i]);
      }
    }
    for (int i = 0; i < 16; ++i) {
      for (int k = 0; k < K; ++k) {
        for (int j = 0; j < 8; ++j) product[i][j] += left[i][k] * right[k][j];
      }
    }
    for (int lane = 0; lane < 32; ++lane) {
      for (int r = 0; r < 4; ++r) {
        Value& sum = lanes[lane]->d[r];
        sum = multiply_add(product[lane / 4 + r / 2 * 8][lane % 4 * 2 + r % 2], Value(1), sum);
      }
    }
  });
}

}  // namespace gemm
