// The builtins of AMD's GPUs. The lane layouts are those that AMD's matrix instruction calculator prints.
#pragma once

#include <hip/hip_fp8.h>

#define __builtin_amdgcn_s_barrier __syncthreads
#define __builtin_amdgcn_wave_barrier __syncwarp
#define __builtin_amdgcn_fence(order, scope, ...) gpukernel::emulator::fence(order, gpukernel::emulator::scope_named(scope))
#define __builtin_amdgcn_s_sleep __nanosleep
#define __builtin_amdgcn_s_setprio(priority) ((void)0)
#define __builtin_amdgcn_s_waitcnt(counts) ((void)0)
#define __builtin_amdgcn_sched_barrier(kinds) ((void)0)
#define __builtin_amdgcn_sched_group_barrier(...) ((void)0)
#define __builtin_amdgcn_iglp_opt(strategy) ((void)0)
#define __builtin_amdgcn_wavefrontsize() unsigned(warpSize)
#define __builtin_amdgcn_workitem_id_x() threadIdx.x
#define __builtin_amdgcn_workitem_id_y() threadIdx.y
#define __builtin_amdgcn_workitem_id_z() threadIdx.z
#define __builtin_amdgcn_workgroup_id_x() blockIdx.x
#define __builtin_amdgcn_workgroup_id_y() blockIdx.y
#define __builtin_amdgcn_workgroup_id_z() blockIdx.z
#define __builtin_amdgcn_ballot_w32 __ballot
#define __builtin_amdgcn_ballot_w64 __ballot
#define __builtin_amdgcn_readlane __shfl
#define __builtin_amdgcn_readfirstlane(...) __shfl((__VA_ARGS__), __builtin_ctzll(__activemask()))
#define __builtin_amdgcn_ds_bpermute(byte, ...) __shfl(int(__VA_ARGS__), (byte) / 4)
#define __builtin_amdgcn_mbcnt_lo(bits, sum) ((sum) + __popc(unsigned(bits) & unsigned(__lanemask_lt())))
#define __builtin_amdgcn_mbcnt_hi(bits, sum) ((sum) + __popc(unsigned(bits) & unsigned(__lanemask_lt() >> 32)))

namespace gpukernel::emulator::amd {

// Each element type says how many bytes it has, and decodes them.
template <class Stored, class Number> struct Element {
    static constexpr int BYTES = sizeof(Stored);
    using Sum = Number;
    static Number read(const void* operand, int index, bool is_signed) {
        Stored stored;
        memcpy((void*)&stored, (const char*)operand + index * BYTES, BYTES);
        if constexpr (std::is_integral_v<Stored>) return is_signed ? stored : uint8_t(stored);
        else return float(stored);
    }
};
using F32 = Element<float, float>;
using F16 = Element<__half, float>;
using BF16 = Element<__hip_bfloat16, float>;
using I8 = Element<int8_t, int>;
#ifdef __gfx942__
using FP8 = Element<__hip_fp8_e4m3_fnuz, float>;
using BF8 = Element<__hip_fp8_e5m2_fnuz, float>;
#else
using FP8 = Element<__hip_fp8_e4m3, float>;
using BF8 = Element<__hip_fp8_e5m2, float>;
#endif

// A lane holds row lane % SIZE of A, and that column of B and of the result.
#if defined(__GFX11__)
template <int SIZE, int K> constexpr int HELD = K;
template <int SIZE, int K, int BYTES> int depth_of(int, int index) { return index; }
template <int SIZE> int row_of(int lane, int index) { return 2 * index + lane / SIZE; }
#elif defined(__GFX12__)
template <int SIZE, int K> constexpr int HELD = K / 2;
template <int SIZE, int K, int BYTES> int depth_of(int lane, int index) {
    return BYTES == 2 ? index / 4 * 8 + lane / SIZE * 4 + index % 4 : lane / SIZE * 8 + index;
}
template <int SIZE> int row_of(int lane, int index) { return lane / SIZE * 8 + index; }
#else
template <int SIZE, int K> constexpr int HELD = SIZE * K / 64;
template <int SIZE, int K, int BYTES> int depth_of(int lane, int index) { return lane / SIZE * HELD<SIZE, K> + index; }
template <int SIZE> int row_of(int lane, int index) { return index / 4 * (256 / SIZE) + lane / SIZE * 4 + index % 4; }
#endif

template <class A, class B, int SIZE, int K, class Left, class Right, class Sums>
Sums product(bool a_signed, const Left& a, bool b_signed, const Right& b, Sums sums) {
    using Sum = typename A::Sum;
    constexpr int COUNT = HELD<SIZE, K>, RESULTS = SIZE * SIZE / warpSize;
    static_assert(sizeof(Left) == COUNT * A::BYTES && sizeof(Right) == COUNT * B::BYTES && sizeof(Sums) == RESULTS * 4,
                  "an operand of this matrix instruction has the wrong size");
    struct Lane { Sum a[COUNT], b[COUNT], sums[RESULTS]; } mine;
    for (int i = 0; i < COUNT; ++i) mine.a[i] = A::read(&a, i, a_signed), mine.b[i] = B::read(&b, i, b_signed);
    memcpy(mine.sums, &sums, sizeof sums);
    warp_collective(mine, [](Lane* const* lanes) {
        // RDNA3 wants both halves of the wave to hold all of A and B, and each half works from its own.
        constexpr int COPIES = COUNT * warpSize / (SIZE * K);
        Sum left[COPIES][SIZE][K], right[COPIES][SIZE][K];
        for (int lane = 0; lane < warpSize; ++lane)
            for (int i = 0; i < COUNT; ++i) {
                const int copy = lane / SIZE % COPIES, k = depth_of<SIZE, K, A::BYTES>(lane, i);
                left[copy][lane % SIZE][k] = lanes[lane]->a[i];
                right[copy][lane % SIZE][k] = lanes[lane]->b[i];
            }
        for (int lane = 0; lane < warpSize; ++lane)
            for (int i = 0; i < RESULTS; ++i) {
                const int copy = lane / SIZE % COPIES, row = row_of<SIZE>(lane, i);
                Sum total = 0;
                for (int k = 0; k < K; ++k) total += left[copy][row][k] * right[copy][lane % SIZE][k];
                lanes[lane]->sums[i] += total;
            }
    });
    memcpy(&sums, mine.sums, sizeof sums);
    return sums;
}

// A scalar operand converts, as it does for a real builtin. Vectors are taken bit for bit.
template <class Element, int BYTES, class Given> auto operand(const Given& given) {
    if constexpr (!std::is_arithmetic_v<Given>) return given;
    else if constexpr (std::is_same_v<Element, F32>) return float(given);
    else return std::conditional_t<BYTES == 4, int, long>(given);
}

}  // namespace gpukernel::emulator::amd

#define GK_MFMA(name, A, B, SIZE, K)                                                                               \
    template <class Left, class Right, class Sums>                                                                 \
    Sums __builtin_amdgcn_mfma_##name(const Left& a, const Right& b, Sums sums, int cbsz, int abid, int blgp) {    \
        using namespace gpukernel::emulator::amd;                                                                  \
        if (cbsz || abid || blgp) gpukernel::emulator::unsupported("the emulator cannot run an MFMA that broadcasts"); \
        constexpr int BYTES = HELD<SIZE, K> * A::BYTES;                                                            \
        return product<A, B, SIZE, K>(true, operand<A, BYTES>(a), true, operand<B, BYTES>(b), sums);               \
    }
#define GK_WMMA(name, A, B)                                                                      \
    template <class Left, class Right, class Sums>                                               \
    Sums __builtin_amdgcn_wmma_##name(const Left& a, const Right& b, Sums sums) {                \
        using namespace gpukernel::emulator::amd;                                                \
        return product<A, B, 16, 16>(true, a, true, b, sums);                                    \
    }
#define GK_WMMA_BYTES(name)                                                                                        \
    template <class Left, class Right, class Sums>                                                                 \
    Sums __builtin_amdgcn_wmma_##name(bool a_signed, const Left& a, bool b_signed, const Right& b, Sums sums, bool clamp) { \
        using namespace gpukernel::emulator::amd;                                                                  \
        if (clamp) gpukernel::emulator::unsupported("the emulator cannot run a WMMA that clamps");                 \
        return product<I8, I8, 16, 16>(a_signed, a, b_signed, b, sums);                                            \
    }
#define GK_EIGHT_BITS(each) each(fp8_fp8, FP8, FP8) each(fp8_bf8, FP8, BF8) each(bf8_fp8, BF8, FP8) each(bf8_bf8, BF8, BF8)

#ifdef __GFX9__
GK_MFMA(f32_32x32x2f32, F32, F32, 32, 2) GK_MFMA(f32_16x16x4f32, F32, F32, 16, 4)
GK_MFMA(f32_32x32x8f16, F16, F16, 32, 8) GK_MFMA(f32_16x16x16f16, F16, F16, 16, 16)
#endif
#if defined(__gfx908__) || defined(__gfx90a__)
GK_MFMA(f32_32x32x4bf16, BF16, BF16, 32, 4) GK_MFMA(f32_16x16x8bf16, BF16, BF16, 16, 8)
GK_MFMA(i32_32x32x8i8, I8, I8, 32, 8) GK_MFMA(i32_16x16x16i8, I8, I8, 16, 16)
#endif
#if defined(__GFX9__) && !defined(__gfx908__)
GK_MFMA(f32_32x32x8bf16_1k, BF16, BF16, 32, 8) GK_MFMA(f32_16x16x16bf16_1k, BF16, BF16, 16, 16)
#endif
#if defined(__gfx942__) || defined(__gfx950__)
GK_MFMA(i32_32x32x16_i8, I8, I8, 32, 16) GK_MFMA(i32_16x16x32_i8, I8, I8, 16, 32)
#define GK_MFMA_PAIR(pair, A, B) GK_MFMA(f32_32x32x16_##pair, A, B, 32, 16) GK_MFMA(f32_16x16x32_##pair, A, B, 16, 32)
GK_EIGHT_BITS(GK_MFMA_PAIR)
#endif
#ifdef __GFX11__
GK_WMMA(f32_16x16x16_f16_w32, F16, F16) GK_WMMA(f32_16x16x16_bf16_w32, BF16, BF16)
GK_WMMA_BYTES(i32_16x16x16_iu8_w32)
#endif
#ifdef __GFX12__
GK_WMMA(f32_16x16x16_f16_w32_gfx12, F16, F16) GK_WMMA(f32_16x16x16_bf16_w32_gfx12, BF16, BF16)
GK_WMMA_BYTES(i32_16x16x16_iu8_w32_gfx12)
#define GK_WMMA_PAIR(pair, A, B) GK_WMMA(f32_16x16x16_##pair##_w32_gfx12, A, B)
GK_EIGHT_BITS(GK_WMMA_PAIR)
#endif
