// C = A (Q - zero) scale, with GPTQ's weights: eight steps of K in each word, and a scale for each group of K.
#include <cuda_fp16.h>

__global__ void w4a16(const half* a, const unsigned* words, const half* scales, const unsigned char* zeros,
                      half* c, int m, int n, int k, int group_size) {
  const int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
  if (row >= m || column >= n) return;
  float sum = 0;
  for (int i = 0; i < k; ++i) {
    const int code = words[i / 8 * n + column] >> i % 8 * 4 & 15;
    const int group = i / group_size;
    const float scale = scales[group * n + column];
    const int zero = zeros[group * n + column];
    sum += float(a[row * k + i]) * ((code - zero) * scale);
  }
  c[row * n + column] = sum;
}
