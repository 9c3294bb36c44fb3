// One member of the family: its compile-time shape, from the launcher's macros, and its arguments.
//
// The kernel knows operands X and Y, not A and B. wgmma takes 64 rows of X and any multiple of 8 rows
// of Y, so the launcher makes B the X operand when A has few rows. C is then indexed [x][y].
#pragma once

#define DEVICE __device__ __forceinline__

namespace hopper {

using u32 = unsigned int;
using u64 = unsigned long long;
using i64 = long long;

enum class Type { none, fp32, bf16, fp16, e4m3, e5m2 };
enum class Scales { none, tensor, row, block };
enum class Epilogue { direct, staged, split };

constexpr Type INPUT = Type::HOPPER_INPUT, OUTPUT = Type::HOPPER_OUTPUT, BIAS = Type::HOPPER_BIAS;
constexpr Scales SCALES = Scales::HOPPER_SCALES;
constexpr Epilogue EPILOGUE = Epilogue::HOPPER_EPILOGUE;
constexpr int TILE_X = HOPPER_TILE_X, TILE_Y = HOPPER_TILE_Y;
constexpr int MMA_X = 64, MMA_Y = HOPPER_MMA_Y;
constexpr int CONSUMERS = HOPPER_CONSUMERS, STAGES = HOPPER_STAGES;
constexpr int CLUSTER_X = HOPPER_CLUSTER_X, CLUSTER_Y = HOPPER_CLUSTER_Y, SHARERS = CLUSTER_X * CLUSTER_Y;
constexpr int SPLIT_K = HOPPER_SPLIT_K;
constexpr bool X_IS_B = HOPPER_X_IS_B;
constexpr bool X_ALONG_K = HOPPER_X_ALONG_K, Y_ALONG_K = HOPPER_Y_ALONG_K;  // is K the contiguous axis?
constexpr bool C_ALONG_Y = HOPPER_C_ALONG_Y;
constexpr bool PROMOTE = HOPPER_PROMOTE;  // add each step's fp8 products up in fp32
constexpr bool READS_C = HOPPER_READS_C;
constexpr bool HOLDS_TILE = HOPPER_HOLDS_TILE;  // see store.cuh

constexpr int INPUT_BYTES = INPUT == Type::bf16 || INPUT == Type::fp16 ? 2 : 1;
constexpr int LINE_BYTES = 128;  // a row of a stage, and the span of its swizzle
constexpr int TILE_K = LINE_BYTES / INPUT_BYTES;
constexpr int MMA_K = 32 / INPUT_BYTES;
constexpr int SCALE_BLOCK = 128;

constexpr int WARPGROUP = 128;
constexpr int THREADS = (CONSUMERS + 1) * WARPGROUP;
constexpr int LOADER_WARP = CONSUMERS * 4;

// A consumer owns BANDS bands of 64 x TILE_Y, and covers each with PIECES instructions side by side.
// A thread holds one Fragment of every 8 columns of a band.
constexpr int BANDS = TILE_X / (CONSUMERS * MMA_X);
constexpr int PIECES = TILE_Y / MMA_Y;
constexpr int BAND_FRAGMENTS = TILE_Y / 8, PIECE_FRAGMENTS = MMA_Y / 8, FRAGMENTS = BANDS * BAND_FRAGMENTS;
constexpr int DATA_REGISTERS = 4 * FRAGMENTS + (PROMOTE ? 4 * PIECE_FRAGMENTS : 0) + (HOLDS_TILE ? 2 * FRAGMENTS : 0);

static_assert(TILE_X == BANDS * CONSUMERS * MMA_X && TILE_Y == PIECES * MMA_Y && MMA_Y % 8 == 0);
static_assert(TILE_X <= 256 && TILE_Y <= 256, "a copy takes at most 256 rows");
static_assert(INPUT_BYTES == 2 || (X_ALONG_K && Y_ALONG_K), "wgmma transposes 16-bit types only");
static_assert(Y_ALONG_K || MMA_Y % 64 == 0, "a transposed operand comes in panels of 64");
static_assert(SCALES != Scales::block || (PROMOTE && TILE_K == SCALE_BLOCK), "a step must be one scale block");
static_assert((EPILOGUE == Epilogue::split) == (SPLIT_K > 1) && (SPLIT_K == 1 || SHARERS == 1));
static_assert(EPILOGUE != Epilogue::staged || OUTPUT != Type::fp32, "stmatrix moves 16-bit types only");

// Elements [x + 8 * i][y + j] of C, where x is fragment_x() and y is fragment_y() plus a multiple of 8.
struct alignas(16) Fragment {
    float at[2][2];
};
using Accumulators = Fragment[FRAGMENTS];
#define FOR_EACH_ELEMENT(i, j) _Pragma("unroll") for (int i = 0; i < 2; ++i) _Pragma("unroll") for (int j = 0; j < 2; ++j)

DEVICE int lane() { return threadIdx.x % 32; }
DEVICE int fragment_x() { return threadIdx.x % WARPGROUP / 32 * 16 + lane() / 4; }
DEVICE int fragment_y() { return lane() % 4 * 2; }
DEVICE int band_x(int consumer, int band) { return (consumer * BANDS + band) * MMA_X; }

struct alignas(64) TensorMap {
    u64 opaque[16];
};

// arguments.py mirrors the next three structs. Strides are in elements.

// Division takes a GPU over a hundred cycles, and four of them stand before the first load.
struct Divisor {
    u32 value, multiplier, shift;

    struct Result {
        u32 quotient, remainder;
    };

    DEVICE Result divide(u32 number) const {
        const u32 quotient = u64(number) * multiplier >> shift;
        return {quotient, number - quotient * value};
    }
};

struct ScaleArray {
    const float* data;
    i64 batch_stride, row_stride, k_stride;
};

struct Arguments {
    Divisor per_batch, per_group, height, last_height;  // see schedule.cuh
    u32 full_groups, patches_y, turns;
    int k_steps, size_x, size_y;
    u64 evict_x, evict_y, evict_c;  // L2 cache policies
    void* c;
    const void* bias;
    i64 ldc, c_batch_stride, bias_batch_stride;
    ScaleArray scale_x, scale_y;
    float alpha, beta;
    int pairs_aligned;  // may two neighbours in C be written with one store?
};

}  // namespace hopper

#ifdef GPUKERNEL_SOURCE_ENGINE
#include <sm90_twins.cuh>
#else
#include "ptx.cuh"
#include "wgmma.cuh"
#endif
