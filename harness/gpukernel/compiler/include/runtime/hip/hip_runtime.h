// HIP's kernel language for the emulator, and for a clang that has no ROCm beside it.
// hiprtc has most of it built in, and takes only what it lacks from this folder.
#pragma once

#define hipThreadIdx_x threadIdx.x
#define hipThreadIdx_y threadIdx.y
#define hipThreadIdx_z threadIdx.z
#define hipBlockIdx_x blockIdx.x
#define hipBlockIdx_y blockIdx.y
#define hipBlockIdx_z blockIdx.z
#define hipBlockDim_x blockDim.x
#define hipBlockDim_y blockDim.y
#define hipBlockDim_z blockDim.z
#define hipGridDim_x gridDim.x
#define hipGridDim_y gridDim.y
#define hipGridDim_z gridDim.z
#define HIP_DYNAMIC_SHARED(type, name) extern __shared__ type name[];

#if defined(GPUKERNEL_EMULATED)

#include <gpukernel/emulator.h>

#elif !defined(__HIPCC_RTC__)

#include "light/language.h"
#include "light/vectors.h"
#include "light/waves.h"
#include "light/atomics.h"
#include "light/intrinsics.h"
#include "light/functions.h"
#include "light/library.h"
#include "light/host_api.h"

// ROCm's header brings these along, so host code may lean on them. They are slow to read,
// and are only asked for once a build without them has failed.
#if defined(GPUKERNEL_HOST_HEADERS) && __has_include(<algorithm>)
#include <assert.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <type_traits>
#endif

#endif
