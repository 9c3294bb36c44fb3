// C = A * B in half precision, sums included. A is row-major; B and C are column-major.
#include "common.h"

namespace demo {

__global__ void hgemm_naive(const half *A, const half *B, half *C, size_t M, size_t N, size_t K) {
  const size_t row = blockIdx.x * blockDim.x + threadIdx.x, col = blockIdx.y * blockDim.y + threadIdx.y;
  if (row >= M || col >= N) return;
  half acc = __float2half(0.0f);
  for (size_t i = 0; i < K; ++i) acc = __hfma(A[row * K + i], B[col * K + i], acc);
  C[col * M + row] = acc;
}

void hgemm(const half *A, const half *B, half *C, size_t M, size_t N, size_t K) {
  static int max_threads = 0;
  if (!max_threads) {
    cudaDeviceProp properties;
    CUDA_CHECK(cudaGetDeviceProperties(&properties, 0));
    max_threads = properties.maxThreadsPerBlock;
  }
  dim3 block(16, max_threads >= 256 ? 16 : 4);
  dim3 grid(CEIL_DIV(M, block.x), CEIL_DIV(N, block.y));
  hgemm_naive<<<grid, block>>>(A, B, C, M, N, K);
  CUDA_CHECK(cudaGetLastError());
}

}  // namespace demo

int main() {
  const size_t n = 256;
  std::vector<half> ones(3 * n * n, __float2half(1.0f));
  half *data;
  CUDA_CHECK(cudaMalloc(&data, ones.size() * sizeof(half)));
  CUDA_CHECK(cudaMemcpy(data, ones.data(), ones.size() * sizeof(half), cudaMemcpyHostToDevice));
  demo::hgemm(data, data + n * n, data + 2 * n * n, n, n, n);
  CUDA_CHECK(cudaMemcpy(ones.data(), data + 2 * n * n, sizeof(half), cudaMemcpyDeviceToHost));
  printf("C[0] = %g\n", __half2float(ones[0]));
  CUDA_CHECK(cudaFree(data));
}
