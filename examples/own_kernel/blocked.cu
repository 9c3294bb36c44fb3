// C = A @ B in fp32, all row-major. A block makes TILE x TILE of C, and a thread EACH x EACH of that.

template <int TILE, int EACH, int DEPTH>
__global__ void blocked(const float* a, const float* b, float* c, int m, int n, int k) {
  constexpr int SIDE = TILE / EACH;
  __shared__ float a_tile[DEPTH][TILE + 1], b_tile[DEPTH][TILE];
  const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE;
  const size_t top = blockIdx.y * TILE, left = blockIdx.x * TILE;

  float sums[EACH][EACH] = {};
  for (size_t start = 0; start < k; start += DEPTH) {
    for (int i = threadIdx.x; i < TILE * DEPTH; i += SIDE * SIDE) {
      const size_t row = top + i / DEPTH, column = left + i % TILE;
      a_tile[i % DEPTH][i / DEPTH] = row < m && start + i % DEPTH < k ? a[row * k + start + i % DEPTH] : 0;
      b_tile[i / TILE][i % TILE] = column < n && start + i / TILE < k ? b[(start + i / TILE) * n + column] : 0;
    }
    __syncthreads();
    for (int step = 0; step < DEPTH; ++step)
      for (int i = 0; i < EACH; ++i)
        for (int j = 0; j < EACH; ++j) sums[i][j] += a_tile[step][y + i * SIDE] * b_tile[step][x + j * SIDE];
    __syncthreads();
  }

  for (int i = 0; i < EACH; ++i)
    for (int j = 0; j < EACH; ++j) {
      const size_t row = top + y + i * SIDE, column = left + x + j * SIDE;
      if (row < m && column < n) c[row * n + column] = sums[i][j];
    }
}
