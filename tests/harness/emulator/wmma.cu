#include <cuda_bf16.h>
#include <mma.h>
using namespace nvcuda;

// C = 2 * (A @ B + C), with A row-major, B column-major and C row-major. It also notes who holds what.
template <class In, class Stored, class Sum, int M, int N, int K>
__global__ void product(const Stored* a, const Stored* b, Sum* c, Sum* held) {
  wmma::fragment<wmma::matrix_a, M, N, K, In, wmma::row_major> left;
  wmma::fragment<wmma::matrix_b, M, N, K, In, wmma::col_major> right;
  wmma::fragment<wmma::accumulator, M, N, K, Sum> sums;
  wmma::load_matrix_sync(left, a, K);
  wmma::load_matrix_sync(right, b, K);
  wmma::load_matrix_sync(sums, c, N, wmma::mem_row_major);
  wmma::mma_sync(sums, left, right, sums);
  for (int i = 0; i < sums.num_elements; ++i) held[threadIdx.x * 8 + i] = sums.x[i] = sums.x[i] + sums.x[i];
  wmma::store_matrix_sync(c, sums, N, wmma::mem_row_major);
}
