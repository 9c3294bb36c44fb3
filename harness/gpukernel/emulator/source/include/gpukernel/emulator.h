// CUDA and HIP for a host compiler. What needs no GPU comes from the headers that the AMD toolchain uses too.
#pragma once

#include "language.h"
#include "builtins.h"
#include <hip/light/vectors.h>
#include <hip/light/atomics.h>
#include <hip/light/intrinsics.h>
#include "threads.h"
#include "waves.h"
#include "functions.h"
#include "launch.h"
#include "host_api.h"
#include "twins.h"
#ifdef __AMDGCN__
#include "amd.h"
#else
#include "nvidia.h"
#endif
