// Names that the other headers build on. The qualifiers are defined first.
#pragma once

#define GK_DEVICE static __device__ __forceinline__
#define GK_BOTH static __host__ __device__ __forceinline__

// Older clangs define these themselves.
#ifndef __AMDGCN_WAVEFRONT_SIZE
#define __AMDGCN_WAVEFRONT_SIZE GPUKERNEL_LANES
#endif
#ifndef __AMDGCN_WAVEFRONT_SIZE__
#define __AMDGCN_WAVEFRONT_SIZE__ GPUKERNEL_LANES
#endif
static constexpr int warpSize = GPUKERNEL_LANES;

// The ROCm release whose names these headers follow.
#define HIP_VERSION_MAJOR 6
#define HIP_VERSION_MINOR 3
#define HIP_VERSION_PATCH 0
#define HIP_VERSION 60300000

typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long ulong;

namespace gk_hip {

template <bool Condition, class Result = void> struct Enable {};
template <class Result> struct Enable<true, Result> { using Type = Result; };
template <bool Condition, class Result = void> using If = typename Enable<Condition, Result>::Type;
// Keeps a parameter out of deduction, so that it converts.
template <class Value> using Same = If<true, Value>;

#if defined(GPUKERNEL_EMULATED) && !GPUKERNEL_AMD
using BitCount = int;
#else
using BitCount = unsigned;
#endif

}  // namespace gk_hip
