// The consumers' main loop: turns stages into one tile of sums.
#pragma once

#include "store.cuh"

namespace hopper {

// wgmma's description of a swizzled tile, with addresses and strides in units of 16 bytes.
template <bool ALONG_K> struct Descriptor {
    static constexpr u64 SWIZZLE_128 = 1ull << 62;
    static constexpr u64 EIGHT_LINES_APART = u64(8 * LINE_BYTES / 16) << 32;
    static constexpr u32 PANELS_APART = ALONG_K ? 0 : PANEL_BYTES / 16 << 16;
    u32 low;

    // In a cluster, the high bits of an address name the CTA.
    DEVICE explicit Descriptor(u32 tile) : low(tile % (1 << 18) / 16 | PANELS_APART) {}

    DEVICE u64 at(int row, int k) const {
        const int bytes = row * LINE_BYTES + k * (ALONG_K ? INPUT_BYTES : LINE_BYTES);
        return SWIZZLE_128 | EIGHT_LINES_APART | (low + bytes / 16);
    }
};

// Starts the instructions that take one piece of one band through the current stage.
DEVICE void start_piece(Fragment* sums, const Ring& ring, int consumer, int band, int piece, bool add) {
    const Descriptor<X_ALONG_K> x(ring.x() + band_x(consumer, 0) * LINE_BYTES);
    const Descriptor<Y_ALONG_K> y(ring.y());
#pragma unroll
    for (int k = 0; k < TILE_K; k += MMA_K) mma(sums, x.at(band * MMA_X, k), y.at(piece * MMA_Y, k), add || k > 0);
}

// The tensor cores keep the sums. One step stays in flight while the next is started, so they never rest.
DEVICE void multiply_in_place(Accumulators& sums, Ring& ring, int k_steps, int consumer, Output<EPILOGUE>& output) {
    Ring previous = ring;
#pragma unroll 1
    for (int step = 0; step < k_steps; ++step) {
        ring.wait_full();
        mma_begin();
#pragma unroll
        for (int part = 0; part < BANDS * PIECES; ++part)
            start_piece(&sums[part * PIECE_FRAGMENTS], ring, consumer, part / PIECES, part % PIECES, step > 0);
        mma_commit();
        mma_wait<1>();
        if (step > 0) previous.release();
        previous = ring;
        ring.advance();
        output.meanwhile(step);
    }
    mma_wait<0>();
    previous.release();
    pin(sums);
}

// The block scales of this thread's elements in one piece. Those that all its fragments share are read
// on construction, while the tensor cores work.
struct PieceScales {
    static constexpr bool ONE_FOR_Y = SCALE_SPAN_Y == MMA_Y;
    float rows[2] = {1, 1};
    u32 columns = 0;

    DEVICE PieceScales(const Ring& ring, int x, int piece) {
        if constexpr (SCALES == Scales::block) {
            columns = ring.scale_y((piece * MMA_Y + (SCALE_SPAN_Y == 1 ? fragment_y() : 0)) / SCALE_SPAN_Y);
            const float shared = ONE_FOR_Y ? load_shared(columns) : 1;
            rows[0] = shared * load_shared(ring.scale_x(x / SCALE_SPAN_X));
            rows[1] = SCALE_SPAN_X > 1 ? rows[0] : shared * load_shared(ring.scale_x(x + 8));
        }
    }

    DEVICE FragmentOf<float> of(int fragment) const {
        float left = 1, right = 1;
        if constexpr (SCALES == Scales::block && !ONE_FOR_Y) {
            const u32 address = columns + 4 * (8 * fragment / SCALE_SPAN_Y);
            left = load_shared(address);
            right = SCALE_SPAN_Y > 1 ? left : load_shared(address + 4);
        }
        return {{{rows[0] * left, rows[0] * right}, {rows[1] * left, rows[1] * right}}};
    }
};

// fp8 tensor cores add with only about 14 bits, so each step's products are promoted: added to the sums
// in fp32, times their block scales. While one consumer does that, another has the tensor cores.
DEVICE void multiply_promoted(Accumulators& sums, Ring& ring, int k_steps, int consumer, Output<EPILOGUE>& output) {
    constexpr bool READS_SCALES_LATE = SCALES == Scales::block && !PieceScales::ONE_FOR_Y;
#pragma unroll
    for (Fragment& sum : sums) sum = {};
    Fragment products[PIECE_FRAGMENTS];
#pragma unroll 1
    for (int step = k_steps; step > 0; --step, ring.advance()) {
        ring.wait_full();
#pragma unroll
        for (int part = 0; part < BANDS * PIECES; ++part) {
            const int band = part / PIECES, piece = part % PIECES;
            const bool last = part == BANDS * PIECES - 1;
            const PieceScales scales(ring, band_x(consumer, band) + fragment_x(), piece);
            pin(products);
            mma_begin();
            start_piece(products, ring, consumer, band, piece, false);
            mma_commit();
            if (last) output.meanwhile(step);
            mma_wait<0>();
            pin(products);
            if (last && !READS_SCALES_LATE) ring.release();
#pragma unroll
            for (int f = 0; f < PIECE_FRAGMENTS; ++f) {
                const FragmentOf<float> scale = scales.of(f);
                Fragment& sum = sums[part * PIECE_FRAGMENTS + f];
                FOR_EACH_ELEMENT(i, j) sum.at[i][j] += scale.at[i][j] * products[f].at[i][j];
            }
            pin(sums);
        }
        if constexpr (READS_SCALES_LATE) {
            __syncwarp();
            ring.release();
        }
    }
}

// A lone consumer has nobody to take turns with. It keeps two sets of products, and promotes one while
// the tensor cores make the other.
DEVICE void multiply_overlapped(Accumulators& sums, Ring& ring, int k_steps, int consumer, Output<EPILOGUE>& output) {
    Accumulators even, odd;
    Ring finished = ring;
    const auto start = [&](Accumulators& products) {
        ring.wait_full();
        pin(products);
        mma_begin();
        start_piece(products, ring, consumer, 0, 0, false);
        mma_commit();
        ring.advance();
    };
    const auto promote = [&](Accumulators& products, int step) {
        pin(products);
        finished.release();
        finished.advance();
#pragma unroll
        for (int f = 0; f < FRAGMENTS; ++f) FOR_EACH_ELEMENT(i, j) sums[f].at[i][j] += products[f].at[i][j];
        pin(sums);
        output.meanwhile(step);
    };
#pragma unroll
    for (Fragment& sum : sums) sum = {};
    int step = 0;
#pragma unroll 1
    for (; step + 4 <= k_steps; step += 4) {
        start(even), start(odd);
        mma_wait<1>(), promote(even, step), start(even);
        mma_wait<1>(), promote(odd, step + 1), start(odd);
        mma_wait<1>(), promote(even, step + 2);
        mma_wait<0>(), promote(odd, step + 3);
    }
#pragma unroll 1
    for (; step < k_steps; ++step) start(even), mma_wait<0>(), promote(even, step);
}

DEVICE void multiply(Accumulators& sums, Ring& ring, int k_steps, int consumer, Output<EPILOGUE>& output) {
    if constexpr (OVERLAPS) multiply_overlapped(sums, ring, k_steps, consumer, output);
    else if constexpr (PROMOTE) multiply_promoted(sums, ring, k_steps, consumer, output);
    else multiply_in_place(sums, ring, k_steps, consumer, output);
}

}  // namespace hopper
