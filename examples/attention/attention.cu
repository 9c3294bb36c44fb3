// Attention with an online softmax. A warp has one query, and takes the keys 32 at a time: each lane scores
// one key, then adds up its own channels of V. Define T as the element type, and HEAD_DIM.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

constexpr int WARP = 32, CHANNELS = (HEAD_DIM + WARP - 1) / WARP;
constexpr unsigned ALL_LANES = 0xffffffff;

// Where the rows of Q, or of K and V, lie: in elements. The outer axis is the batch, or the pages.
struct Strides {
  long long outer, head, token;
};

struct Shape {
  Strides q, kv;
  int q_len, kv_len, group, left, right, top_left, page_size, pages_each, lse_outer, lse_head;
  float scale, softcap;
};

__device__ float warp_max(float x) {
  for (int distance = WARP / 2; distance; distance /= 2) x = fmaxf(x, __shfl_xor_sync(ALL_LANES, x, distance));
  return x;
}

__device__ float warp_sum(float x) {
  for (int distance = WARP / 2; distance; distance /= 2) x += __shfl_xor_sync(ALL_LANES, x, distance);
  return x;
}

// The grid is (queries, heads, batch). The pointers from `lse` on are null where the problem has no such thing.
__global__ void attention(Shape s, const T* q, const T* k, const T* v, T* out, float* lse, const float* sinks,
                          const int* cu_seqlens_q, const int* cu_seqlens_k, const int* block_table,
                          const int* kv_lens) {
  const int lane = threadIdx.x, row = blockIdx.x, head = blockIdx.y, sequence = blockIdx.z;
  const int first_query = cu_seqlens_q ? cu_seqlens_q[sequence] : 0;
  const int first_key = cu_seqlens_k ? cu_seqlens_k[sequence] : 0;
  const int queries = cu_seqlens_q ? cu_seqlens_q[sequence + 1] - first_query : s.q_len;
  const int keys = kv_lens ? kv_lens[sequence] : cu_seqlens_k ? cu_seqlens_k[sequence + 1] - first_key : s.kv_len;
  if (row >= queries) return;

  const int diagonal = s.top_left ? row : row + keys - queries;
  const int start = s.left < 0 ? 0 : diagonal - s.left;
  const int stop = s.right < 0 ? keys : min(diagonal + s.right + 1, keys);
  const long long q_at = sequence * s.q.outer + head * s.q.head + (first_query + row) * s.q.token;
  const int kv_head = head / s.group;
  auto key_at = [&](int key) {
    const int outer = block_table ? block_table[sequence * s.pages_each + key / s.page_size] : sequence;
    const int token = block_table ? key % s.page_size : first_key + key;
    return outer * s.kv.outer + kv_head * s.kv.head + token * s.kv.token;
  };

  float top = -INFINITY, total = 0, sums[CHANNELS] = {};
  for (int tile = 0; tile < stop; tile += WARP) {
    const int key = tile + lane;
    float logit = -INFINITY;
    if (start <= key && key < stop) {
      const T* of_k = k + key_at(key);
      float score = 0;
      for (int channel = 0; channel < HEAD_DIM; ++channel) score += float(q[q_at + channel]) * float(of_k[channel]);
      logit = score * s.scale;
      if (s.softcap) logit = s.softcap * tanhf(logit / s.softcap);
    }
    const float new_top = fmaxf(top, warp_max(logit));
    if (new_top == -INFINITY) continue;
    const float rescale = expf(top - new_top), weight = expf(logit - new_top);
    top = new_top;
    total = total * rescale + warp_sum(weight);
    for (float& sum : sums) sum *= rescale;
    for (int other = max(start - tile, 0); other < min(stop - tile, WARP); ++other) {
      const float its_weight = __shfl_sync(ALL_LANES, weight, other);
      const T* of_v = v + key_at(tile + other);
      for (int i = 0; i < CHANNELS; ++i)
        if (i * WARP + lane < HEAD_DIM) sums[i] += its_weight * float(of_v[i * WARP + lane]);
    }
  }

  float logarithm = top + logf(total), share = total > 0 ? 1 / total : 0;
  if (sinks) {
    const float with_sink = fmaxf(logarithm, sinks[head]) + log1pf(expf(-fabsf(logarithm - sinks[head])));
    share *= expf(logarithm - with_sink);
    logarithm = with_sink;
  }
  for (int i = 0; i < CHANNELS; ++i)
    if (i * WARP + lane < HEAD_DIM) out[q_at + i * WARP + lane] = T(sums[i] * share);
  if (lse && lane == 0) lse[sequence * s.lse_outer + head * s.lse_head + first_query + row] = logarithm;
}
