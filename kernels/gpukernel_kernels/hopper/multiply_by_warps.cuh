// The consumers' main loop where wgmma has no instruction: each warp reads its rows of a stage into
// registers, and multiplies them with fp64 tensor cores or with fp32 multiply-adds.
#pragma once

#include "store.cuh"

namespace hopper {

// One thread's rows of an operand in a stage. They are multiples of 8 apart, and so swizzled alike.
struct Rows {
    u32 first;  // the address of the first row's vector 0

    DEVICE Rows(u32 tile, int row) : first(tile + row * LINE_BYTES + row % 8 * sizeof(Vector)) {}
    DEVICE Vector load(int eights, u32 vector) const { return load_vector((first ^ vector * 16) + eights * 8 * LINE_BYTES); }
};

// The order of k within a line is free if X and Y agree. Lane 4 r + t takes vectors 2 t and 2 t + 1, so
// that the eight lanes which read together hit different banks.
template <class T> DEVICE void multiply_stage_fp64(FragmentOf<T>* sums, const Ring& ring, int consumer) {
    const Rows x(ring.x(), x_in_tile(consumer, 0)), y(ring.y(), warp_y() + lane() / 4);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
        const u32 vector = lane() % 4 * 2 + half;
        Vector of_x[2 * BANDS];
#pragma unroll
        for (int row = 0; row < 2 * BANDS; ++row) of_x[row] = x.load(row, vector);
#pragma unroll
        for (int column = 0; column < BAND_FRAGMENTS; ++column) {
            const Vector of_y = y.load(column, vector);
#pragma unroll
            for (int band = 0; band < BANDS; ++band)
                mma_fp64(sums[band * BAND_FRAGMENTS + column], of_x[2 * band].at, of_x[2 * band + 1].at, of_y.at);
        }
    }
}

DEVICE void multiply_stage_fp32(Accumulators& sums, const Ring& ring, int consumer) {
    const Rows x(ring.x(), x_in_tile(consumer, 0));
    const Rows y[2] = {{ring.y(), y_in_tile(0)}, {ring.y(), y_in_tile(0) + 1}};
    constexpr int UNROLLED = FRAGMENTS > 16 ? 2 : 8;  // as far as the instruction cache allows
#pragma unroll UNROLLED
    for (int vector = 0; vector < LINE_BYTES / 16; ++vector) {
        Vector of_x[2 * BANDS];
#pragma unroll
        for (int row = 0; row < 2 * BANDS; ++row) of_x[row] = x.load(row, vector);
#pragma unroll
        for (int column = 0; column < 2 * BAND_FRAGMENTS; ++column) {
            const Vector of_y = y[column % 2].load(column / 2, vector);
#pragma unroll
            for (int k = 0; k < Vector::LENGTH; ++k)
#pragma unroll
                for (int row = 0; row < 2 * BANDS; ++row)
                    sums[row / 2 * BAND_FRAGMENTS + column / 2].at[row % 2][column % 2] += of_x[row].at[k] * of_y.at[k];
        }
    }
}

template <class Output> DEVICE void multiply(Accumulators& sums, Ring& ring, int k_steps, int consumer, Output&) {
#pragma unroll
    for (Fragment& sum : sums) sum = {};
#pragma unroll 1
    for (int step = 0; step < k_steps; ++step, ring.advance()) {
        ring.wait_full();
        if constexpr (INPUT == Type::fp64) multiply_stage_fp64(sums, ring, consumer);
        else multiply_stage_fp32(sums, ring, consumer);
        ring.release_after_loads();
    }
}

}  // namespace hopper
