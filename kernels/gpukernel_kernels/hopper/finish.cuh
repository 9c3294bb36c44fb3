// From sums to the values of C: scales, alpha, bias and beta.
#pragma once

#include "schedule.cuh"

namespace hopper {

template <Type TYPE> DEVICE const void* element(const void* array, i64 index) {
    return static_cast<const char*>(array) + index * (TYPE == Type::fp32 ? 4 : 2);
}

template <Type TYPE> DEVICE float read(const void* array, i64 index) {
    if constexpr (TYPE == Type::fp32) return static_cast<const float*>(array)[index];
    else return widen<TYPE>(static_cast<const unsigned short*>(array)[index]);
}

// One thread's view of one tile of C. It is made before the main loop, and asks then for the small
// vectors that it reads afterwards.
class Finisher {
    const Arguments& args;
    float factor;

public:
    const Tile tile;
    const int consumer;

    DEVICE Finisher(const Arguments& args, Tile tile, int consumer)
        : args(args), factor(args.alpha), tile(tile), consumer(consumer) {
        const int x = min(tile.x + int(threadIdx.x) % WARPGROUP * TILE_X / WARPGROUP, args.size_x - 1);
        const int y = min(tile.y + int(threadIdx.x) % WARPGROUP * TILE_Y / WARPGROUP, args.size_y - 1);
        if constexpr (SCALES == Scales::tensor) factor *= __ldg(scale(args.scale_x, 0)) * __ldg(scale(args.scale_y, 0));
        if constexpr (SCALES == Scales::row) prefetch_line(scale(args.scale_x, x)), prefetch_line(scale(args.scale_y, y));
        if constexpr (BIAS != Type::none) prefetch_line(element<BIAS>(args.bias, bias_index(x, y)));
    }

    // The values of C for one fragment of sums. Past C's edges they are of no use, but safe to compute.
    DEVICE Fragment values(Fragment sum, int fragment) const {
        FOR_EACH_ELEMENT(i, j) {
            const int x = x_of(fragment) + 8 * i, y = y_of(fragment) + j;
            const int safe_x = min(x, args.size_x - 1), safe_y = min(y, args.size_y - 1);
            float& value = sum.at[i][j];
            if constexpr (SCALES == Scales::row)
                value *= factor * __ldg(scale(args.scale_x, safe_x)) * __ldg(scale(args.scale_y, safe_y));
            else
                value *= factor;
            if constexpr (BIAS != Type::none) value += read<BIAS>(args.bias, bias_index(safe_x, safe_y));
            if constexpr (READS_C) value += args.beta * (inside(x, y) ? read<OUTPUT>(args.c, c_index(x, y)) : 0);
        }
        return sum;
    }

    // Finishes a fragment and stores it straight from registers: any type and any alignment.
    DEVICE void write(const Fragment& sum, int fragment) const {
        const Fragment result = values(sum, fragment);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
            const int x = x_of(fragment) + 8 * i, y = y_of(fragment);
            if (C_ALONG_Y && args.pairs_aligned && inside(x, y + 1)) {
                write_pair(c_index(x, y), result.at[i][0], result.at[i][1]);
            } else {
                if (inside(x, y)) write_one(c_index(x, y), result.at[i][0]);
                if (inside(x, y + 1)) write_one(c_index(x, y + 1), result.at[i][1]);
            }
        }
    }

private:
    DEVICE int x_of(u32 fragment) const { return tile.x + band_x(consumer, fragment / BAND_FRAGMENTS) + fragment_x(); }
    DEVICE int y_of(u32 fragment) const { return tile.y + fragment % BAND_FRAGMENTS * 8 + fragment_y(); }
    DEVICE bool inside(int x, int y) const { return x < args.size_x && y < args.size_y; }

    DEVICE const float* scale(const ScaleArray& scales, int row) const {
        return scales.data + tile.batch * scales.batch_stride + row * scales.row_stride;
    }

    DEVICE i64 bias_index(int x, int y) const { return tile.batch * args.bias_batch_stride + (X_IS_B ? x : y); }

    DEVICE i64 c_index(int x, int y) const {
        return tile.batch * args.c_batch_stride + (C_ALONG_Y ? x * args.ldc + y : y * args.ldc + x);
    }

    DEVICE void write_one(i64 index, float value) const {
        if constexpr (OUTPUT == Type::fp32) static_cast<float*>(args.c)[index] = value;
        else static_cast<unsigned short*>(args.c)[index] = pack<OUTPUT>(value, 0);
    }

    DEVICE void write_pair(i64 index, float first, float second) const {
        if constexpr (OUTPUT == Type::fp32) *reinterpret_cast<float2*>(static_cast<float*>(args.c) + index) = {first, second};
        else *reinterpret_cast<u32*>(static_cast<unsigned short*>(args.c) + index) = pack<OUTPUT>(first, second);
    }
};

}  // namespace hopper
