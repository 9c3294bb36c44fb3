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

template <bool, class Yes, class> struct Selected { using Type = Yes; };
template <class Yes, class No> struct Selected<false, Yes, No> { using Type = No; };
template <bool WHICH, class Yes, class No> using Select = typename Selected<WHICH, Yes, No>::Type;

// tf32 is fp32 in memory, of which the tensor cores read the top 19 bits.
enum class Type { none, fp64, fp32, tf32, int32, bf16, fp16, e4m3, e5m2, int8 };
template <Type T> constexpr int BYTES = T == Type::fp64 ? 8 : T <= Type::int32 ? 4 : T <= Type::fp16 ? 2 : 1;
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
constexpr bool STREAM_K = HOPPER_STREAM_K;  // see schedule.cuh
constexpr bool X_IS_B = HOPPER_X_IS_B;
constexpr bool X_ALONG_K = HOPPER_X_ALONG_K, Y_ALONG_K = HOPPER_Y_ALONG_K;  // is K the contiguous axis?
constexpr bool C_ALONG_Y = HOPPER_C_ALONG_Y;
constexpr bool PROMOTE = HOPPER_PROMOTE;  // add each step's fp8 products up in fp32
constexpr bool OVERLAPS = HOPPER_OVERLAPS;  // see multiply.cuh
constexpr bool READS_C = HOPPER_READS_C;
constexpr bool HOLDS_TILE = HOPPER_HOLDS_TILE;  // see store.cuh
constexpr bool ONE_WAVE = HOPPER_ONE_WAVE;      // no CTA stores more than one tile

constexpr bool ONLY_SUMS = HOPPER_ONLY_SUMS;    // C is the bare product: no alpha, beta, bias or scales

// wgmma has neither true fp32 nor fp64. For those, each warp multiplies from its own registers.
constexpr bool BY_WARPS = INPUT == Type::fp32 || INPUT == Type::fp64;
using Sum = Select<INPUT == Type::fp64, double, Select<INPUT == Type::int8, int, float>>;
using Real = Select<OUTPUT == Type::fp64 || OUTPUT == Type::int32, double, float>;  // holds any sum that C does

constexpr int INPUT_BYTES = BYTES<INPUT>;
constexpr int LINE_BYTES = 128;  // a row of a stage, and the span of its swizzle
constexpr int TILE_K = LINE_BYTES / INPUT_BYTES;
constexpr int MMA_K = 32 / INPUT_BYTES;
constexpr int SCALE_BLOCK = 128;

constexpr int WARPGROUP = 128;
constexpr int THREADS = (CONSUMERS + 1) * WARPGROUP;
constexpr int LOADER_WARP = CONSUMERS * 4;

// A consumer owns BANDS bands of 64 x TILE_Y, and covers each with PIECES instructions side by side.
// A thread holds one Fragment of every 8 columns of a band.
// Warps that multiply on their own stand WARPS_Y abreast instead, as a squarer share takes fewer loads.
constexpr int WARPS_Y = HOPPER_WARPS_Y;
constexpr int BANDS = TILE_X * WARPS_Y / (CONSUMERS * MMA_X);
constexpr int PIECES = TILE_Y / MMA_Y;
constexpr int BAND_FRAGMENTS = TILE_Y / (8 * WARPS_Y), PIECE_FRAGMENTS = MMA_Y / 8, FRAGMENTS = BANDS * BAND_FRAGMENTS;
constexpr int DATA_REGISTERS = sizeof(Sum) * FRAGMENTS + (PROMOTE ? 4 * PIECE_FRAGMENTS : 0) + (HOLDS_TILE ? BYTES<OUTPUT> * FRAGMENTS : 0);

static_assert(TILE_X % (CONSUMERS * MMA_X) == 0 && TILE_Y == PIECES * MMA_Y && MMA_Y % 8 == 0);
static_assert(TILE_Y % (8 * WARPS_Y) == 0 && (BY_WARPS || WARPS_Y == 1));
static_assert(TILE_X <= 256 && TILE_Y <= 256, "a copy takes at most 256 rows");
static_assert(INPUT_BYTES == 2 || (X_ALONG_K && Y_ALONG_K), "wgmma transposes 16-bit types only");
static_assert(Y_ALONG_K || MMA_Y % 64 == 0, "a transposed operand comes in panels of 64");
static_assert(SCALES != Scales::block || (PROMOTE && TILE_K == SCALE_BLOCK), "a step must be one scale block");
static_assert((EPILOGUE == Epilogue::split) == (SPLIT_K > 1) && !(STREAM_K && SPLIT_K > 1));
static_assert(EPILOGUE != Epilogue::staged || (!BY_WARPS && (BYTES<OUTPUT> == 2 || C_ALONG_Y)), "stmatrix transposes 16 bits only");

// Elements [x + 8 * i][y + j] of C, where x is x_in_tile() and y is y_in_tile().
template <class T> struct alignas(16) FragmentOf {
    T at[2][2];
};
using Fragment = FragmentOf<Sum>;
using Accumulators = Fragment[FRAGMENTS];

// 16 bytes, the most that one instruction moves for a thread.
struct alignas(16) Vector {
    static constexpr int LENGTH = 16 / sizeof(Sum);
    Sum at[LENGTH];
};

#define FOR_EACH_ELEMENT(i, j) _Pragma("unroll") for (int i = 0; i < 2; ++i) _Pragma("unroll") for (int j = 0; j < 2; ++j)

DEVICE int lane() { return threadIdx.x % 32; }
DEVICE int fragment_x() { return threadIdx.x % WARPGROUP / 32 * 16 + lane() / 4; }
DEVICE int fragment_y() { return lane() % 4 * 2; }
DEVICE int band_x(int consumer, int band) { return (consumer * BANDS + band) * MMA_X; }

// The tensor cores dictate which lane has which elements. For fp32 the choice is ours, and shared memory
// serves a warp twice as fast where each lane reads the same vector as lane ^ 1 or lane ^ 2.
DEVICE int x_in_tile(int consumer, int band) {
    if constexpr (!BY_WARPS) return band_x(consumer, band) + fragment_x();
    const int in_band = INPUT == Type::fp32 ? lane() / 8 * 2 + lane() % 2 : lane() / 4;
    return (threadIdx.x / 32 / WARPS_Y * BANDS + band) * 16 + in_band;
}
DEVICE int warp_y() { return threadIdx.x / 32 % WARPS_Y * (8 * BAND_FRAGMENTS); }
DEVICE int y_in_tile(int column) { return warp_y() + 8 * column + (INPUT == Type::fp32 ? lane() & 6 : fragment_y()); }

struct alignas(64) TensorMap {
    u64 opaque[16];
};

// `edge` has a shorter box, for the rows that are left at the operand's end. See load.cuh.
struct OperandMaps {
    TensorMap whole, edge;
};

// arguments.py mirrors the structs that follow. Strides are in elements.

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

template <class T> struct Factors {
    T alpha, beta;
};

// See schedule.cuh and partials.cuh.
struct Tail {
    Fragment* partials;
    u32* arrivals;  // for each tile; zero between launches
    Divisor patches;
    u32 helpers;
    int parts;  // that an owner gets from others
    int helped_steps, part_steps;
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
    Factors<double> wide_factors;
    Factors<float> factors;
    Tail tail;
    int pairs_aligned;  // may two neighbours in C be written with one store?
};

}  // namespace hopper

#ifdef GPUKERNEL_SOURCE_ENGINE
#include <sm90_twins.cuh>
#else
#include "ptx.cuh"
#include "mma.cuh"
#endif
