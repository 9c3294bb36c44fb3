// The producer: fills the ring, as far ahead of the consumers as it has stages.
#pragma once

#include "ring.cuh"

namespace hopper {

// One operand's way into shared memory. The BLOCKS that need the same tile, whose ranks are RANK_STEP
// apart, each fetch a slice of its lines and send it to all.
template <int ROWS, bool ALONG_K, int BLOCKS, int RANK_STEP> struct Feed {
    const TensorMap& map;
    u64 policy;
    u32 place;  // of this CTA among them

    DEVICE void load(u32 tile, int row, int k, int batch, u32 barrier) const {
        const int first_line = place * ((ALONG_K ? ROWS : TILE_K) / BLOCKS);
        const u32 slice = tile + first_line * LINE_BYTES;
        constexpr u32 PATTERN = ((1 << BLOCKS * RANK_STEP) - 1) / ((1 << RANK_STEP) - 1);
        const u32 blocks = PATTERN << (cluster_rank() - place * RANK_STEP);
        if constexpr (ALONG_K) {
            load_box<(BLOCKS > 1)>(slice, map, k, row + first_line, batch, barrier, blocks, policy);
        } else {
#pragma unroll
            for (int done = 0; done < ROWS; done += PANEL)
                load_box<(BLOCKS > 1)>(slice + done * LINE_BYTES, map, row + done, k + first_line, batch, barrier, blocks, policy);
        }
    }
};

// For one thread.
DEVICE void load_operands(const TensorMap& map_x, const TensorMap& map_y, const Arguments& args) {
    const Schedule schedule(args);
    const Feed<TILE_X, X_ALONG_K, CLUSTER_Y, CLUSTER_X> x{map_x, args.evict_x, rank_y()};
    const Feed<TILE_Y, Y_ALONG_K, CLUSTER_X, 1> y{map_y, args.evict_y, rank_x()};
    Ring ring;
    for (u32 turn = schedule.first_turn; turn < args.turns; turn += schedule.stride) {
        const Tile tile = schedule.tile(turn);
#pragma unroll 1
        for (int step = 0; step < schedule.k_steps; ++step, ring.advance()) {
            const int k = (schedule.first_k_step + step) * TILE_K;
            ring.wait_empty();
            barrier_arrive_expecting(ring.full(), STAGE_BYTES);
            x.load(ring.x(), tile.x, k, tile.batch, ring.full());
            y.load(ring.y(), tile.y, k, tile.batch, ring.full());
        }
    }
    // A CTA must outlive the last arrivals that other CTAs send to its barriers.
    if constexpr (SHARERS > 1) {
#pragma unroll 1
        for (int left = STAGES; left > 0; --left, ring.advance()) ring.wait_empty();
    }
}

template <int COUNT, int SPAN, bool IS_B>
DEVICE void gather_scales(u32 address, const ScaleArray& scales, int first_row, int rows, int k_step, int batch) {
    const float* column = scales.data + batch * scales.batch_stride + k_step * scales.k_stride;
#pragma unroll 1
    for (int index = lane(); index < COUNT; index += 32) {
        const u32 row = min(first_row + index * SPAN, rows - 1);
        load_word(address + 4 * index, column + (IS_B ? row / SCALE_BLOCK : row) * scales.row_stride);
    }
}

// For one warp. A step needs one float from each row of the scales, which is too narrow for TMA.
DEVICE void load_block_scales(const Arguments& args) {
    const Schedule schedule(args);
    Ring ring;
    for (u32 turn = schedule.first_turn; turn < args.turns; turn += schedule.stride) {
        const Tile tile = schedule.tile(turn);
#pragma unroll 1
        for (int step = 0; step < schedule.k_steps; ++step, ring.advance()) {
            const int k_step = schedule.first_k_step + step;
            ring.wait_empty();
            gather_scales<SCALES_X, SCALE_SPAN_X, X_IS_B>(ring.scale_x(0), args.scale_x, tile.x, args.size_x, k_step, tile.batch);
            gather_scales<SCALES_Y, SCALE_SPAN_Y, !X_IS_B>(ring.scale_y(0), args.scale_y, tile.y, args.size_y, k_step, tile.batch);
            barrier_arrive_after_words(ring.full());
        }
    }
    wait_words();
}

}  // namespace hopper
