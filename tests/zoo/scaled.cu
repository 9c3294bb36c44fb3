// fp8 with a bias, and scales for each row or for each block of 128. B is column-major.
#include "common.cuh"

__global__ void gemm(GEMM_PARAMETERS, const Out* bias, const float* scale_a, const float* scale_b, bool by_block) {
  const Index row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
  if (row >= m || column >= n) return;
  const int blocks = (k + 127) / 128;
  float sum = 0;
  for (int block = 0; block < blocks; ++block) {
    float part = 0;
    for (int i = block * 128; i < min(k, block * 128 + 128); ++i) part += float(a[row * lda + i]) * float(b[column * ldb + i]);
    sum += by_block ? part * scale_a[row * blocks + block] * scale_b[column / 128 * blocks + block] : part;
  }
  if (!by_block) sum *= scale_a[row] * scale_b[column];
  finish(c[row * ldc + column], alpha * sum + float(bias[column]), beta);
}
