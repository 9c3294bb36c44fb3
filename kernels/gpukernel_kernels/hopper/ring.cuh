// Shared memory, and the ring of stages in it. member.py computes the same sizes.
//
//   staging buffers for C | stages, each a tile of X and one of Y | for each stage: barriers, block scales
#pragma once

#include "schedule.cuh"

namespace hopper {

constexpr int X_BYTES = TILE_X * LINE_BYTES, Y_BYTES = TILE_Y * LINE_BYTES, STAGE_BYTES = X_BYTES + Y_BYTES;

// An operand whose K is contiguous lies in a stage as one line of K for each row. Any other lies as
// panels of 64 rows, with one line for each k. Either way 64 rows take 8 KiB, and lines are swizzled.
constexpr int PANEL = 64, PANEL_BYTES = PANEL * LINE_BYTES;

constexpr int BUFFER_Y = LINE_BYTES / BYTES<OUTPUT>, BUFFER_BYTES = MMA_X * LINE_BYTES, BUFFERS = HOPPER_BUFFERS;  // for each consumer
// After its only tile a CTA has no use for its stages, so the buffers lie in them, and there is room for more.
constexpr int STAGING_BYTES = EPILOGUE == Epilogue::staged && !ONE_WAVE ? CONSUMERS * BUFFERS * BUFFER_BYTES : 0;

// When K is split, each CTA adds up a share of the fragments. Their parts take the place of the spent stages.
constexpr int SHARE = (FRAGMENTS + SPLIT_K - 1) / SPLIT_K, PART_BYTES = CONSUMERS * WARPGROUP * sizeof(Fragment);
constexpr int PARTS_BYTES = SPLIT_K > 1 ? SHARE * SPLIT_K * PART_BYTES : 0;
constexpr int SLOTS_START = STAGING_BYTES + (PARTS_BYTES > STAGES * STAGE_BYTES ? PARTS_BYTES : STAGES * STAGE_BYTES);

// How many rows of X, and of Y, share one block scale in shared memory. A has a scale for each row. B has
// one for 128, but a tile may start inside a block.
constexpr int SCALE_SPAN_X = X_IS_B ? MMA_X : 1;
constexpr int SCALE_SPAN_Y = X_IS_B ? 1 : SCALE_BLOCK % MMA_Y == 0 ? MMA_Y : 8;
constexpr int SCALES_X = TILE_X / SCALE_SPAN_X, SCALES_Y = TILE_Y / SCALE_SPAN_Y;
constexpr int SLOT_BYTES = 16 + (SCALES == Scales::block ? (SCALES_X + SCALES_Y + 1) / 2 * 8 : 0);

DEVICE u32 parts_landed() { return shared_base() + SLOTS_START + STAGES * SLOT_BYTES; }

// A thread's position in the ring. A stage is `full` when its bytes have landed, and `empty` when every
// consumer warp has read it in every CTA that shares the loads.
struct Ring {
    u32 base = shared_base();
    int stage = 0;
    u32 lap = 0;  // only its parity

    DEVICE u32 x() const { return base + STAGING_BYTES + stage * STAGE_BYTES; }
    DEVICE u32 y() const { return x() + X_BYTES; }
    DEVICE u32 full() const { return base + SLOTS_START + stage * SLOT_BYTES; }
    DEVICE u32 empty() const { return full() + 8; }
    DEVICE u32 scale_x(int index) const { return full() + 16 + 4 * index; }
    DEVICE u32 scale_y(int index) const { return scale_x(SCALES_X + index); }

    DEVICE void wait_full() const { barrier_wait(full(), lap); }
    DEVICE void wait_empty() const { barrier_wait(empty(), lap ^ 1); }  // passes at once on the first lap

    // For a whole consumer warp: lane r tells sharer r.
    DEVICE void release() const {
        if (lane() >= SHARERS) return;
        if constexpr (SHARERS > 1) barrier_arrive_remote(in_block(rank_k() * SHARERS + lane(), empty()));
        else barrier_arrive(empty());
    }

    // For a warp that read the stage itself. Without the fence, TMA may overwrite what its loads have yet to read.
    DEVICE void release_after_loads() const {
        fence_async_proxy();
        __syncwarp();
        release();
    }

    DEVICE void advance() {
        if (++stage == STAGES) stage = 0, lap ^= 1;
    }
};

// Adds a fragment whose vectors lie `step` bytes apart. Integer sums wrap, as they do in the tensor cores.
DEVICE void add_from_shared(Fragment& sum, u32 address, int step) {
    using Wrapping = Select<INPUT == Type::int8, u32, Sum>;
#pragma unroll
    for (int v = 0; v < 4 / Vector::LENGTH; ++v) {
        const Vector vector = load_vector(address + v * step);
#pragma unroll
        for (int e = 0; e < Vector::LENGTH; ++e) {
            Sum& each = sum.at[v + e / 2][e % 2];
            each = Wrapping(each) + Wrapping(vector.at[e]);
        }
    }
}

// For the whole CTA. A warp sets up one barrier at a time, so all warps share the work.
DEVICE void initialise_barriers(int warp) {
    if (elect_one()) {
        Ring ring;
#pragma unroll 1
        for (ring.stage = warp; ring.stage < STAGES; ring.stage += THREADS / 32) {
            barrier_init(ring.full(), SCALES == Scales::block ? 1 + 32 : 1);
            barrier_init(ring.empty(), CONSUMERS * 4 * SHARERS);
        }
        if (SPLIT_K > 1 && warp == 0) barrier_init(parts_landed(), 1);
        publish_barriers();
    }
    __syncthreads();
    if constexpr (SHARERS > 1) cluster_meet();
}

}  // namespace hopper
