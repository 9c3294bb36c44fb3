// C = A B in fp32, all row-major. A block makes a TileM x TileN tile, and a thread EachM x EachN of it.
// With Prefetch, the next slices of A and B wait in registers while the present ones are multiplied.
template <int TileM, int TileN, int TileK, int EachM, int EachN, bool Prefetch>
__global__ void __launch_bounds__(TileM / EachM * (TileN / EachN))
    simt(const float* __restrict__ a, const float* __restrict__ b, float* __restrict__ c, int m, int n, int k) {
  constexpr int kAcross = TileN / EachN, kThreads = TileM / EachM * kAcross;
  constexpr int kLoadsA = (TileM * TileK + kThreads - 1) / kThreads;
  constexpr int kLoadsB = (TileN * TileK + kThreads - 1) / kThreads;
  __shared__ __align__(16) float tile_a[TileK][TileM + 4], tile_b[TileK][TileN];
  const int thread = threadIdx.x, top = blockIdx.y * TileM, left = blockIdx.x * TileN;
  const int row = thread / kAcross * EachM, column = thread % kAcross * EachN;
  float next_a[kLoadsA], next_b[kLoadsB], sums[EachM][EachN] = {};

  auto fetch = [&](int start) {
#pragma unroll
    for (int i = 0; i < kLoadsA; ++i) {
      const int at = thread + i * kThreads, y = top + at / TileK, x = start + at % TileK;
      next_a[i] = at < TileM * TileK && y < m && x < k ? a[y * k + x] : 0.f;
    }
#pragma unroll
    for (int i = 0; i < kLoadsB; ++i) {
      const int at = thread + i * kThreads, y = start + at / TileN, x = left + at % TileN;
      next_b[i] = at < TileN * TileK && y < k && x < n ? b[y * n + x] : 0.f;
    }
  };

  if (Prefetch) fetch(0);
  for (int start = 0; start < k; start += TileK) {
    if (!Prefetch) fetch(start);
#pragma unroll
    for (int i = 0; i < kLoadsA; ++i)
      if (const int at = thread + i * kThreads; at < TileM * TileK) tile_a[at % TileK][at / TileK] = next_a[i];
#pragma unroll
    for (int i = 0; i < kLoadsB; ++i)
      if (const int at = thread + i * kThreads; at < TileN * TileK) tile_b[at / TileN][at % TileN] = next_b[i];
    __syncthreads();
    if (Prefetch) fetch(start + TileK);
#pragma unroll 4
    for (int step = 0; step < TileK; ++step)
#pragma unroll
      for (int i = 0; i < EachM; ++i)
#pragma unroll
        for (int j = 0; j < EachN; ++j) sums[i][j] += tile_a[step][row + i] * tile_b[step][column + j];
    __syncthreads();
  }
#pragma unroll
  for (int i = 0; i < EachM; ++i)
#pragma unroll
    for (int j = 0; j < EachN; ++j)
      if (top + row + i < m && left + column + j < n) c[(top + row + i) * n + left + column + j] = sums[i][j];
}
