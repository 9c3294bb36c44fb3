// CUTLASS's warp-specialised GEMM for Hopper: TMA, wgmma, and clusters of two CTAs.
#include <cutlass/cutlass.h>

#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using namespace cutlass;
using TileShape = cute::Shape<cute::_128, cute::_128, cute::_64>;
using Cluster = cute::Shape<cute::_2, cute::_1, cute::_1>;
using layout::ColumnMajor, layout::RowMajor;

using Epilogue = epilogue::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, TileShape, Cluster, epilogue::collective::EpilogueTileAuto, float, float,
    bfloat16_t, RowMajor, 8, bfloat16_t, RowMajor, 8, epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
using Mainloop = gemm::collective::CollectiveBuilder<
    arch::Sm90, arch::OpClassTensorOp, bfloat16_t, RowMajor, 8, bfloat16_t, ColumnMajor, 8, float, TileShape, Cluster,
    gemm::collective::StageCountAutoCarveout<sizeof(Epilogue::SharedStorage)>,
    gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
using Gemm = gemm::device::GemmUniversalAdapter<
    gemm::kernel::GemmUniversal<cute::Shape<int, int, int>, Mainloop, Epilogue>>;

Status hopper_gemm(int m, int n, int k, float alpha, const bfloat16_t* a, int64_t lda, const bfloat16_t* b,
                   int64_t ldb, float beta, bfloat16_t* c, int64_t ldc) {
  const Gemm::Arguments arguments{gemm::GemmUniversalMode::kGemm,
                                  {m, n, k},
                                  {a, {lda, {}, 0}, b, {ldb, {}, 0}},
                                  {{alpha, beta}, c, {ldc, {}, 0}, c, {ldc, {}, 0}}};
  const Status fits = Gemm::can_implement(arguments);
  return fits == Status::kSuccess ? Gemm().run(arguments) : fits;
}
