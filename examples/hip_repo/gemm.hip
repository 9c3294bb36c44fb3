// C = A @ B, with A and C row-major and B column-major. One wave sums each element of C.
#include <hip/hip_fp16.h>
#include <hip/hip_runtime.h>

__global__ void wave_gemm(const __half* a, const __half* b, __half* c, int n, int k) {
  const int lane = threadIdx.x % warpSize, waves = blockDim.x / warpSize;
  const size_t row = blockIdx.x;
  for (size_t column = threadIdx.x / warpSize; column < n; column += waves) {
    float sum = 0;
    for (int i = lane; i < k; i += warpSize) sum += __half2float(a[row * k + i]) * __half2float(b[column * k + i]);
    for (int offset = warpSize / 2; offset > 0; offset /= 2) sum += __shfl_down(sum, offset);
    if (lane == 0) c[row * n + column] = __float2half(sum);
  }
}
