// Qualifiers, and the library that device code may use without asking for it.
// __shared__, __launch_bounds__, __cluster_dims__, asm and <<<...>>> are left for rewriting.py.
#pragma once

#define __assert_fail gpukernel_assert_fail
// C++17's special functions would triple the time to read <cmath>.
#define _GLIBCXX_BITS_SPECFUN_H

#include <assert.h>
#include <fenv.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <type_traits>

#include "interface.h"

#define __host__
#define __device__
#define __global__
#define __constant__
#define __managed__
#define __grid_constant__
#define __noinline__
#define __forceinline__ inline
#define __maxnreg__(registers)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_align__(bytes) __align__(bytes)

#include <hip/light/basics.h>
// A race is then found at the line of the user's call.
#define GK_INLINE inline __attribute__((always_inline))
#undef GK_DEVICE
#define GK_DEVICE static GK_INLINE

namespace gpukernel::emulator {

inline Module module{GPUKERNEL_MODULE};

[[noreturn]] inline void unsupported(const char* what) { stop(Failure::unsupported, "%s", what); }

// A __shared__ variable becomes a reference to what this places.
template <class Variable> struct Shared {
    SharedVariable* place;
    explicit Shared(const char* name) : place(place_shared(module, sizeof(Variable), sizeof(std::remove_all_extents_t<Variable>), name)) {}
    Variable& operator*() const { return *(Variable*)place->data; }
};

// Every thread passes the statics of such a variable, and the first one writes them.
inline bool placing() { return begin_unwatched(), true; }
inline bool placed() { return end_unwatched(), true; }

template <class... Others> void launch_bounds(size_t threads, Others...) { check_launch_bounds(threads); }
inline void cluster_dims(unsigned x = 1, unsigned y = 1, unsigned z = 1) { require_cluster({x, y, z}); }

}  // namespace gpukernel::emulator
