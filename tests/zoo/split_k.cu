// Row-major split-K in three steps: `start`, `gemm` with a slice of K for each z, and `end`.
// The slices are added with atomics: into an fp32 workspace if there is one, and otherwise into C.
#include "common.cuh"

#define EACH_ELEMENT                                                                               \
  const Index row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;         \
  if (row >= m || column >= n) return

__global__ void start(GEMM_PARAMETERS, float* workspace) {
  EACH_ELEMENT;
  if (workspace) workspace[row * n + column] = 0;
  else finish(c[row * ldc + column], 0, beta);
}

__global__ void gemm(GEMM_PARAMETERS, float* workspace) {
  EACH_ELEMENT;
  const int slice = (k + gridDim.z - 1) / gridDim.z, first = blockIdx.z * slice, last = min(k, first + slice);
  Sum sum = 0;
  for (Index i = first; i < last; ++i) sum += Sum(a[row * lda + i]) * Sum(b[i * ldb + column]);
  if (workspace) atomicAdd(workspace + row * n + column, sum);
  else atomicAdd(c + row * ldc + column, Out(alpha * sum));
}

__global__ void end(GEMM_PARAMETERS, float* workspace) {
  EACH_ELEMENT;
  if (workspace) finish(c[row * ldc + column], alpha * workspace[row * n + column], beta);
}
