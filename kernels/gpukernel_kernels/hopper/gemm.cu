// A GEMM for Hopper (sm_90a): C = alpha * A B + beta * C + bias, in bf16, fp16 or fp8.
//
// A CTA is a small factory. One producer thread has TMA fill a ring of stages in
// shared memory; consumer warpgroups multiply each stage with wgmma, hand it back, and at the end of a
// tile write their results while the producer is already fetching the next tile.
//
//   member.cuh     which member of the family this is, and its arguments
//   schedule.cuh   which tiles a CTA computes
//   ring.cuh       shared memory, and the barriers that pass stages back and forth
//   load.cuh       the producer
//   multiply.cuh   the consumers' main loop
//   finish.cuh     scales, alpha, bias and beta
//   store.cuh      the three ways from accumulators to C
//   ptx.cuh, wgmma.cuh   the instructions; the emulator's sm90_twins.cuh stands in for both

#include "load.cuh"
#include "multiply.cuh"
#include "store.cuh"

namespace hopper {

// Large accumulators only fit if the producer's warpgroup gives up most of its registers.
constexpr bool REBALANCE = CONSUMERS > 1 && DATA_REGISTERS > (CONSUMERS == 2 ? 96 : 64);
constexpr int PRODUCER_REGISTERS = CONSUMERS == 2 ? 40 : 32;
constexpr int CONSUMER_REGISTERS = CONSUMERS == 2 ? 232 : 160;

DEVICE void consume(const TensorMap& map_c, const Arguments& args, int consumer) {
    const Schedule schedule(args);
    Ring ring;
    Output<EPILOGUE> output(map_c, args, consumer);
    for (u32 turn = schedule.first_turn; turn < args.turns; turn += schedule.stride) {
        const Finisher finisher(args, schedule.tile(turn), consumer);
        Accumulators sums;
        multiply(sums, ring, schedule.k_steps, consumer, output);
        output.store(sums, finisher);
    }
    output.drain();
}

}  // namespace hopper

extern "C" __global__ void __launch_bounds__(hopper::THREADS, 1)
hopper_gemm(const __grid_constant__ hopper::TensorMap map_x, const __grid_constant__ hopper::TensorMap map_y,
            const __grid_constant__ hopper::TensorMap map_c, const __grid_constant__ hopper::Arguments args) {
    using namespace hopper;
    // The shuffle tells the compiler that a warp agrees on this, so what follows stays in uniform registers.
    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0);

    if (warp == LOADER_WARP && elect_one()) {
        prefetch_map(map_x);
        prefetch_map(map_y);
        if constexpr (EPILOGUE == Epilogue::staged) prefetch_map(map_c);
    }
    initialise_barriers(warp);

    if (warp >= LOADER_WARP) {
        if constexpr (REBALANCE) shrink_registers<PRODUCER_REGISTERS>();
        if (warp == LOADER_WARP && elect_one()) load_operands(map_x, map_y, args);
        if constexpr (SCALES == Scales::block)
            if (warp == LOADER_WARP + 1) load_block_scales(args);
    } else {
        if constexpr (REBALANCE) grow_registers<CONSUMER_REGISTERS>();
        consume(map_c, args, warp / 4);
    }
}
