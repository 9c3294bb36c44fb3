// C = gelu(gate) up, where A B + bias holds the gate in its first half and the up projection in its second.
__device__ float gelu(float x) { return x / 2 * (1 + erff(x * 0.70710678f)); }

__device__ float projection(const float* row, const float* b, const float* bias, int column, int n, int k) {
  float sum = 0;
  for (int i = 0; i < k; ++i) sum += row[i] * b[i * n + column];
  return sum + bias[column];
}

__global__ void geglu(const float* a, const float* b, const float* bias, float* c, int m, int n, int k) {
  const int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x, width = n / 2;
  if (row >= m || column >= width) return;
  const float gate = projection(a + row * k, b, bias, column, n, k);
  const float up = projection(a + row * k, b, bias, width + column, n, k);
  c[row * width + column] = gelu(gate) * up;
}
