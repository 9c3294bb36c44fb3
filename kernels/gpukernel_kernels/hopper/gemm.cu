// A GEMM for Hopper (sm_90a): C = alpha * A B + beta * C + bias, in any dtype from fp8 to fp64.
//
// A CTA is a small factory. One producer thread has TMA fill a ring of stages in
// shared memory; consumer warpgroups multiply each stage with wgmma, hand it back, and at the end of a
// tile write their results while the producer is already fetching the next tile.
//
//   member.cuh     which member of the family this is, and its arguments
//   schedule.cuh   which tiles a CTA computes
//   ring.cuh       shared memory, and the barriers that pass stages back and forth
//   load.cuh       the producer
//   multiply.cuh   the consumers' main loop; multiply_by_warps.cuh is that for fp32 and fp64
//   partials.cuh   sums that other CTAs took over, so that the last wave fills the card
//   finish.cuh     scales, alpha, bias and beta
//   store.cuh      the three ways from accumulators to C
//   ptx.cuh, mma.cuh   the instructions; the emulator's sm90_twins.cuh stands in for both

#include "load.cuh"
#include "store.cuh"
#if HOPPER_BY_WARPS
#include "multiply_by_warps.cuh"
#else
#include "multiply.cuh"
#endif

namespace hopper {

// Large accumulators only fit if the producer's warpgroup gives up most of its registers.
constexpr bool REBALANCE = CONSUMERS > 1 && (BY_WARPS || DATA_REGISTERS > (CONSUMERS == 2 ? 96 : 64));
constexpr int PRODUCER_REGISTERS = CONSUMERS == 2 ? 40 : 32;
constexpr int CONSUMER_REGISTERS = CONSUMERS == 2 ? 232 : 160;

DEVICE void consume(const TensorMap& map_c, const Arguments& args, int consumer) {
    Schedule schedule(args);
    Ring ring;
    Output<EPILOGUE> output(map_c, args, consumer);
    for (Job job; schedule.next(job);) {
        const Finisher finisher(args, job.tile, consumer);
        Accumulators sums;
        multiply(sums, ring, job.steps, consumer, output);
        if (job.gathers()) add_partials(sums, ring, args.tail);
        if (job.is_partial()) hand_on(sums, args.tail, job);
        else output.store(sums, finisher);
    }
    output.drain();
}

}  // namespace hopper

extern "C" __global__ void __launch_bounds__(hopper::THREADS, 1)
hopper_gemm(const __grid_constant__ hopper::OperandMaps maps_x, const __grid_constant__ hopper::OperandMaps maps_y,
            const __grid_constant__ hopper::TensorMap map_c, const __grid_constant__ hopper::Arguments args) {
    using namespace hopper;
    // The shuffle tells the compiler that a warp agrees on this, so what follows stays in uniform registers.
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);

    if (warp == LOADER_WARP && elect_one()) {
        prefetch_map(maps_x.whole), prefetch_map(maps_y.whole);
        prefetch_map(maps_x.edge), prefetch_map(maps_y.edge);
        if constexpr (EPILOGUE == Epilogue::staged) prefetch_map(map_c);
    }
    initialise_barriers(warp);

    if (warp >= LOADER_WARP) {
        if constexpr (REBALANCE) shrink_registers<PRODUCER_REGISTERS>();
        if (warp == LOADER_WARP && elect_one()) load_operands(maps_x, maps_y, args);
        if constexpr (SCALES == Scales::block)
            if (warp == LOADER_WARP + 1) load_block_scales(args);
    } else {
        if constexpr (REBALANCE) grow_registers<CONSUMER_REGISTERS>();
        consume(map_c, args, warp / 4);
    }
}
