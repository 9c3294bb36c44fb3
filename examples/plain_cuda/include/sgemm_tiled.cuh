// C = alpha * A * B + beta * C, all row-major. Include it after common.h, whose macros it uses.
#pragma once

template <const uint BLOCK>
__global__ void sgemm_tiled(size_t M, size_t N, size_t K, float alpha, const float *A, const float *B,
                            float beta, float *C) {
  __shared__ float As[BLOCK][BLOCK], Bs[BLOCK][BLOCK];
  const uint tx = threadIdx.x % BLOCK, ty = threadIdx.x / BLOCK;
  const size_t row = blockIdx.x * BLOCK + ty, col = blockIdx.y * BLOCK + tx;

  float acc = 0.0f;
  for (size_t t = 0; t < CEIL_DIV(K, BLOCK); ++t) {
    As[ty][tx] = row < M && t * BLOCK + tx < K ? A[row * K + t * BLOCK + tx] : 0.0f;
    Bs[ty][tx] = col < N && t * BLOCK + ty < K ? B[(t * BLOCK + ty) * N + col] : 0.0f;
    __syncthreads();
    for (uint i = 0; i < BLOCK; ++i) acc += As[ty][i] * Bs[i][tx];
    __syncthreads();
  }
  if (row < M && col < N) C[row * N + col] = alpha * acc + (beta != 0.0f ? beta * C[row * N + col] : 0.0f);
}
