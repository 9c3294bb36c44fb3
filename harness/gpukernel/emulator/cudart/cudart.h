// A stand-in for CUDA's runtime and driver, under host code that nvcc built with the real headers.
#pragma once

#define dim3 CudaDim3  // the emulator has its own, of the same layout
#include <cuda.h>
#include <cuda_runtime_api.h>
#undef dim3

#include "../ptx/api.h"

// A launcher is linked with --wrap, so that neither it nor the rest of the process can get the other's runtime.
// The inner macro sees the name with the version that CUDA's headers add, as in cuMemAlloc_v2.
#define API(name) WRAPPED(name)
#define WRAPPED(name) EXPORT int __wrap_##name

namespace gpukernel::emulator::cudart {

inline Module gpu;  // that the running launcher was built for

// Every call that can fail or run a kernel goes through this. It keeps the status for cudaGetLastError, and
// leaves the launcher after a fault, so that it does not go on with bad data.
int answer(int (*work)(void*), void* context);

template <class Work> int answer(Work work) {
    return answer([](void* work) { return int((*(Work*)work)()); }, &work);
}
#define ANSWER(...) return answer([&] { return __VA_ARGS__; })

inline int lacks(const char* what) {
    ANSWER(stop(Failure::unsupported, "the emulator cannot run %s", what), cudaErrorNotSupported);
}

// The `bytes` from `offset` of a __device__ or __constant__ variable, which the host knows by its shadow.
int find_variable(char** address, const void* shadow, size_t offset, size_t bytes, size_t* size = nullptr);

}  // namespace gpukernel::emulator::cudart
