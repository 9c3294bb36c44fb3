// HIP's kernel language for a clang that has no ROCm beside it: no vendor header, no device library.
// hiprtc has all of this built in, and takes only the bfloat16 and fp8 headers from this folder.
#pragma once
#ifndef __HIPCC_RTC__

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
