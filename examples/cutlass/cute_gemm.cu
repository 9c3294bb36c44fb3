// C = A x B on tensor cores, written with CuTe. A is row-major, and B column-major.
#include <cute/tensor.hpp>

using namespace cute;
using Block = Shape<_32, _32, _32>;

template <class Copy, class Mma>
__global__ void gemm_kernel(const half_t* a, const half_t* b, float* c, int m, int n, int k, Copy loader, Mma mma) {
  const auto place = make_coord(blockIdx.x, blockIdx.y, _);
  auto all_a = local_tile(make_tensor(make_gmem_ptr(a), make_shape(m, k), LayoutRight{}), Block{}, place, Step<_1, X, _1>{});
  auto all_b = local_tile(make_tensor(make_gmem_ptr(b), make_shape(n, k), LayoutRight{}), Block{}, place, Step<X, _1, _1>{});
  auto all_c = local_tile(make_tensor(make_gmem_ptr(c), make_shape(m, n), LayoutRight{}), Block{}, place, Step<_1, _1, X>{});

  using Padded = Layout<Shape<_32, _32>, Stride<_40, _1>>;
  __shared__ alignas(16) half_t room[2][cosize_v<Padded>];
  auto tile_a = make_tensor(make_smem_ptr(room[0]), Padded{});
  auto tile_b = make_tensor(make_smem_ptr(room[1]), Padded{});

  auto loads = loader.get_slice(threadIdx.x);
  auto multiplies = mma.get_slice(threadIdx.x);
  auto of_a = multiplies.partition_fragment_A(tile_a);
  auto of_b = multiplies.partition_fragment_B(tile_b);
  auto sums = multiplies.partition_fragment_C(all_c);
  clear(sums);
  for (int step = 0; step < size<2>(all_a); ++step) {
    copy(loader, loads.partition_S(all_a(_, _, step)), loads.partition_D(tile_a));
    copy(loader, loads.partition_S(all_b(_, _, step)), loads.partition_D(tile_b));
    cp_async_fence();
    cp_async_wait<0>();
    __syncthreads();
    copy(multiplies.partition_A(tile_a), of_a);
    copy(multiplies.partition_B(tile_b), of_b);
    gemm(mma, of_a, of_b, sums);
    __syncthreads();
  }
  copy(sums, multiplies.partition_C(all_c));
}

void cute_gemm(const half_t* a, const half_t* b, float* c, int m, int n, int k) {
  auto loader = make_tiled_copy(Copy_Atom<SM80_CP_ASYNC_CACHEGLOBAL<uint128_t>, half_t>{},
                                Layout<Shape<_32, _4>, Stride<_4, _1>>{}, Layout<Shape<_1, _8>>{});
  auto mma = make_tiled_mma(SM80_16x8x16_F32F16F16F32_TN{}, Layout<Shape<_2, _2>>{});
  gemm_kernel<<<dim3(m / 32, n / 32), int(size(mma))>>>(a, b, c, m, n, k, loader, mma);
}
