// The producer: fills the ring, as far ahead of the consumers as it has stages.
#pragma once

#include "partials.cuh"

namespace hopper {

// One operand's way into shared memory, for one tile. The CTAS that need the same tile, whose ranks are
// RANK_STEP apart, take turns to fetch a step of it and send that to all.
//
// TMA takes eight cycles to fill a row past the operand's end with zeros, several times as long as to load
// one. So such rows are not asked for. Whatever the stage holds there only reaches sums past C's edge.
template <int ROWS, bool ALONG_K, int CTAS, int RANK_STEP> class Feed {
    static constexpr u32 PATTERN = ((1 << CTAS * RANK_STEP) - 1) / ((1 << RANK_STEP) - 1);

    const TensorMap* map;
    const u64 policy;
    const int row, batch;
    const u32 place, ctas;
    const int rows;  // of the tile that lie in the operand

public:
    // `place` is this CTA's among those that share the tile.
    DEVICE Feed(const OperandMaps& maps, u64 policy, u32 place, int row, int size, int batch)
        : policy(policy), row(row), batch(batch), place(place),
          ctas(PATTERN << (cluster_rank() - place * RANK_STEP)), rows(max(0, min(size - row, ROWS))) {
        map = ALONG_K && rows < ROWS ? &maps.edge : &maps.whole;
    }

    DEVICE int bytes() const { return (ALONG_K ? rows : (rows + PANEL - 1) / PANEL * PANEL) * LINE_BYTES; }

    DEVICE void load(u32 tile, u32 step, u32 barrier) const {
        if (step % CTAS != place) return;
        const int k = step * TILE_K;
        const auto load_at = [&](int line, int inner, int outer) {
            load_box<(CTAS > 1)>(tile + line * LINE_BYTES, *map, inner, outer, batch, barrier, ctas, policy);
        };
        if constexpr (ALONG_K) {
            if (rows > 0) load_at(0, k, row);
        } else {
#pragma unroll
            for (int done = 0; done < ROWS; done += PANEL)
                if (done < rows) load_at(done, row + done, k);
        }
    }
};

// For one thread.
DEVICE void load_operands(const OperandMaps& maps_x, const OperandMaps& maps_y, const Arguments& args) {
    Schedule schedule(args);
    Ring ring;
    for (Job job; schedule.next(job);) {
        const Tile tile = job.tile;
        const Feed<TILE_X, X_ALONG_K, CLUSTER_Y, CLUSTER_X> x(maps_x, args.evict_x, rank_y(), tile.x, args.size_x, tile.batch);
        const Feed<TILE_Y, Y_ALONG_K, CLUSTER_X, 1> y(maps_y, args.evict_y, rank_x(), tile.y, args.size_y, tile.batch);
#pragma unroll 1
        for (int step = job.first_step; step < job.first_step + job.steps; ++step, ring.advance()) {
            ring.wait_empty();
            barrier_arrive_expecting(ring.full(), x.bytes() + y.bytes());
            x.load(ring.x(), step, ring.full());
            y.load(ring.y(), step, ring.full());
        }
        if (job.gathers()) load_partials(ring, args.tail, job);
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
    Schedule schedule(args);
    Ring ring;
    for (Job job; schedule.next(job);) {
        const Tile tile = job.tile;
#pragma unroll 1
        for (int step = 0; step < job.steps; ++step, ring.advance()) {
            const int k_step = job.first_step + step;
            ring.wait_empty();
            gather_scales<SCALES_X, SCALE_SPAN_X, X_IS_B>(ring.scale_x(0), args.scale_x, tile.x, args.size_x, k_step, tile.batch);
            gather_scales<SCALES_Y, SCALE_SPAN_Y, !X_IS_B>(ring.scale_y(0), args.scale_y, tile.y, args.size_y, k_step, tile.batch);
            barrier_arrive_after_words(ring.full());
        }
        for (int left = job.gathers() ? args.tail.parts * STAGES_PER_PART : 0; left > 0; --left, ring.advance()) {
            ring.wait_empty();
            barrier_arrive(ring.full());
        }
    }
    wait_words();
}

}  // namespace hopper
