// Tokens are sorted by expert: those from starts[e] up to starts[e + 1] are multiplied by weights[e].
#include <cuda_fp16.h>

__global__ void grouped_gemm(const half* tokens, const half* weights, const int* starts, half* out, int n, int k) {
  const int expert = blockIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= n) return;
  const half* weight = weights + size_t(expert) * k * n;
  for (int row = starts[expert] + threadIdx.y; row < starts[expert + 1]; row += blockDim.y) {
    float sum = 0;
    for (int i = 0; i < k; ++i) sum += float(tokens[size_t(row) * k + i]) * float(weight[i * n + column]);
    out[size_t(row) * n + column] = sum;
  }
}
