// The same product as hgemm.cu, by cuBLAS, with sums in fp32.
#include <cublas_v2.h>
#include <cuda.h>

#include "common.h"

int driver_version() {
  int version = 0;
  cuDriverGetVersion(&version);
  return version;
}

void hgemm_cublas(const half *A, const half *B, half *C, int M, int N, int K) {
  static cublasHandle_t handle = nullptr;
  if (!handle && cublasCreate(&handle) != CUBLAS_STATUS_SUCCESS) exit(EXIT_FAILURE);
  const float one = 1, zero = 0;
  cublasGemmEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, M, N, K, &one, A, CUDA_R_16F, K, B, CUDA_R_16F, K, &zero, C,
               CUDA_R_16F, M, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
}
