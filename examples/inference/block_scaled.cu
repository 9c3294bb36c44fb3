// C = A @ B in fp8, with a scale for each 1 x 128 block of A and each 128 x 128 block of B.
// A and its scales are row-major; B and its scales are column-major.
#include <cuda_bf16.h>
#include <cuda_fp8.h>

__global__ void block_scaled_gemm(const __nv_fp8_e4m3* a, const __nv_fp8_e4m3* b, __nv_bfloat16* c,
                                  const float* scale_a, const float* scale_b, int m, int n, int k) {
  const size_t row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
  if (row >= m || column >= n) return;
  const int blocks = (k + 127) / 128;
  float total = 0;
  for (int block = 0; block < blocks; ++block) {
    float sum = 0;
    for (int i = block * 128; i < min(k, block * 128 + 128); ++i)
      sum += float(a[row * k + i]) * float(b[column * k + i]);
    total += sum * scale_a[row * blocks + block] * scale_b[column / 128 * blocks + block];
  }
  c[row * n + column] = total;
}
