// The detector's worst case: two reads of global memory for each multiply-add. n is a multiple of 16.
__global__ void naive(int n, const float* a, const float* b, float* c) {
  const int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
  float sum = 0;
  for (int i = 0; i < n; ++i) sum += a[row * n + i] * b[i * n + column];
  c[row * n + column] = sum;
}
