// A mixture of experts. Tokens are sorted by expert, and `ends` has the row at which each expert's end.
// Each block takes one tile of one expert, which it finds by counting the tiles of those before.
constexpr int TILE = 16;

__global__ void experts(const float* tokens, const float* weights, const float* bias, const int* ends, float* out,
                        int groups, int n, int k) {
  int tile = blockIdx.y, expert = 0, first = 0;
  for (; expert < groups; first = ends[expert++]) {
    const int tiles = (ends[expert] - first + TILE - 1) / TILE;
    if (tile < tiles) break;
    tile -= tiles;
  }
  if (expert == groups) return;
  const int row = first + tile * TILE + threadIdx.y, column = blockIdx.x * TILE + threadIdx.x;
  if (row >= ends[expert] || column >= n) return;
  const float* weight = weights + size_t(expert) * k * n;
  float sum = 0;
  for (int i = 0; i < k; ++i) sum += tokens[row * k + i] * weight[i * n + column];
  out[row * n + column] = sum + bias[expert * n + column];
}
