// From sums to the values of C: scales, alpha, bias and beta.
#pragma once

#include "schedule.cuh"

namespace hopper {

template <Type TYPE>
using Stored = Select<TYPE == Type::fp64, double,
                      Select<TYPE == Type::fp32, float, Select<TYPE == Type::int32, int, unsigned short>>>;

template <Type TYPE> DEVICE const Stored<TYPE>* element(const void* array, i64 index) {
    return static_cast<const Stored<TYPE>*>(array) + index;
}

template <Type TYPE> DEVICE Real read(const void* array, i64 index) {
    if constexpr (BYTES<TYPE> == 2) return widen<TYPE>(*element<TYPE>(array, index));
    else return *element<TYPE>(array, index);
}

// Converting to double and back would take as long as four steps, so bare integers stay as they are.
using Value = Select<ONLY_SUMS && OUTPUT == Type::int32, int, Real>;
using Values = FragmentOf<Value>;

DEVICE Stored<OUTPUT> narrow(Value value) {
    if constexpr (BYTES<OUTPUT> == 2) return pack<OUTPUT>(value, 0);
    else if constexpr (OUTPUT == Type::int32 && !ONLY_SUMS) return fmin(fmax(rint(double(value)), -2147483648.0), 2147483647.0);
    else return value;
}

// One thread's view of one tile of C. It is made before the main loop, and asks then for the small
// vectors that it reads afterwards.
class Finisher {
    const Arguments& args;
    Real factor, beta;

public:
    const Tile tile;
    const int consumer;

    DEVICE Finisher(const Arguments& args, Tile tile, int consumer)
        : args(args), tile(tile), consumer(consumer) {
        if constexpr (sizeof(Real) == 8) factor = args.wide_factors.alpha, beta = args.wide_factors.beta;
        else factor = args.factors.alpha, beta = args.factors.beta;
        const int x = min(tile.x + int(threadIdx.x) % WARPGROUP * TILE_X / WARPGROUP, args.size_x - 1);
        const int y = min(tile.y + int(threadIdx.x) % WARPGROUP * TILE_Y / WARPGROUP, args.size_y - 1);
        if constexpr (SCALES == Scales::tensor) factor *= Real(__ldg(scale(args.scale_x, 0))) * __ldg(scale(args.scale_y, 0));
        if constexpr (SCALES == Scales::row) prefetch_line(scale(args.scale_x, x)), prefetch_line(scale(args.scale_y, y));
        if constexpr (BIAS != Type::none) prefetch_line(element<BIAS>(args.bias, bias_index(x, y)));
    }

    // The values of C for one fragment of sums. Past C's edges they are of no use, but safe to compute.
    DEVICE Values values(const Fragment& sum, int fragment) const {
        Values result;
        FOR_EACH_ELEMENT(i, j) {
            const int x = x_of(fragment) + 8 * i, y = y_of(fragment) + j;
            const int safe_x = min(x, args.size_x - 1), safe_y = min(y, args.size_y - 1);
            Value& value = result.at[i][j] = sum.at[i][j];
            if constexpr (SCALES == Scales::row)
                value *= factor * __ldg(scale(args.scale_x, safe_x)) * __ldg(scale(args.scale_y, safe_y));
            else if constexpr (!ONLY_SUMS)
                value *= factor;
            if constexpr (BIAS != Type::none) value += read<BIAS>(args.bias, bias_index(safe_x, safe_y));
            if constexpr (READS_C) value += beta * (inside(x, y) ? read<OUTPUT>(args.c, c_index(x, y)) : 0);
        }
        return result;
    }

    // Finishes a fragment and stores it straight from registers: any type and any alignment.
    DEVICE void write(const Fragment& sum, int fragment) const {
        const Values result = values(sum, fragment);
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
    DEVICE int x_of(u32 fragment) const { return tile.x + x_in_tile(consumer, fragment / BAND_FRAGMENTS); }
    DEVICE int y_of(u32 fragment) const { return tile.y + y_in_tile(fragment % BAND_FRAGMENTS); }
    DEVICE bool inside(int x, int y) const { return x < args.size_x && y < args.size_y; }

    DEVICE const float* scale(const ScaleArray& scales, int row) const {
        return scales.data + tile.batch * scales.batch_stride + row * scales.row_stride;
    }

    DEVICE i64 bias_index(int x, int y) const { return tile.batch * args.bias_batch_stride + (X_IS_B ? x : y); }

    DEVICE i64 c_index(int x, int y) const {
        return tile.batch * args.c_batch_stride + (C_ALONG_Y ? x * args.ldc + y : y * args.ldc + x);
    }

    DEVICE Stored<OUTPUT>* c_at(i64 index) const { return static_cast<Stored<OUTPUT>*>(args.c) + index; }
    DEVICE void write_one(i64 index, Value value) const { *c_at(index) = narrow(value); }

    DEVICE void write_pair(i64 index, Value first, Value second) const {
        struct alignas(2 * BYTES<OUTPUT>) Pair {
            Stored<OUTPUT> first, second;
        };
        if constexpr (BYTES<OUTPUT> == 2) *reinterpret_cast<u32*>(c_at(index)) = pack<OUTPUT>(first, second);
        else *reinterpret_cast<Pair*>(c_at(index)) = {narrow(first), narrow(second)};
    }
};

}  // namespace hopper
