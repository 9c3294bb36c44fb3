// C = A B in fp32, all row-major, launched as inference engines do it.
__global__ void gemm(int m, int n, int k, const float* a, const float* b, float* c, int waits) {
  const int row = blockIdx.y, column = blockIdx.x * blockDim.x + threadIdx.x;
  if (column >= n) return;
  const float first_weight = b[column];
#if __CUDA_ARCH__ >= 900
  if (waits) asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  float sum = a[row * k] * first_weight;
  for (int i = 1; i < k; ++i) sum += a[row * k + i] * b[i * n + column];
  c[row * n + column] = sum;
}

// Stands for a flag or an epoch that the host counts up, and that a graph therefore repeats.
__device__ int last_ticket;
__global__ void spoil_if_repeated(float* c, int ticket) {
  if (last_ticket == ticket) c[0] += 1;
  last_ticket = ticket;
}
