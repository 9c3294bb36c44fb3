// C = alpha * A @ B + beta * C in fp32, all row-major. Each block makes one tile of C.

constexpr int TILE = 16;

extern "C" __global__ void sgemm(int m, int n, int k, float alpha, const float* a, int lda,
                                 const float* b, int ldb, float beta, float* c, int ldc) {
  __shared__ float a_tile[TILE][TILE], b_tile[TILE][TILE];
  const int x = threadIdx.x, y = threadIdx.y;
  const long long row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;

  float sum = 0;
  for (long long start = 0; start < k; start += TILE) {
    a_tile[y][x] = row < m && start + x < k ? a[row * lda + start + x] : 0;
    b_tile[y][x] = start + y < k && column < n ? b[(start + y) * ldb + column] : 0;
    __syncthreads();
    for (int i = 0; i < TILE; ++i) sum += a_tile[y][i] * b_tile[i][x];
    __syncthreads();
  }

  if (row < m && column < n) {
    float& out = c[row * ldc + column];
    out = beta == 0 ? alpha * sum : alpha * sum + beta * out;
  }
}
