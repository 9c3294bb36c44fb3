// C = A @ B, with B packed in panels of 16 columns: [panel][k][column], filled up with zeros.
#include <cuda_bf16.h>

__global__ void packed_gemm(const __nv_bfloat16* a, const __nv_bfloat16* panels, __nv_bfloat16* c,
                            int m, int n, int k, int lda, int ldc) {
  const int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
  if (row >= m) return;
  const __nv_bfloat16* panel = panels + size_t(blockIdx.x) * k * 16;
  float sum = 0;
  for (int i = 0; i < k; ++i) sum += float(a[size_t(row) * lda + i]) * float(panel[i * 16 + threadIdx.x]);
  if (column < n) c[size_t(row) * ldc + column] = sum;
}
