// Asynchronous copies to shared memory. They land as late as they may, or as early: each shows another race.
#pragma once
#include <cuda_runtime.h>

GK_INLINE void __pipeline_memcpy_async(void* to, const void* from, size_t bytes, size_t zeros = 0) {
    using namespace gpukernel::emulator;
    if ((size_t(to) | size_t(from)) % bytes)
        stop(Failure::misaligned, "misaligned address: an asynchronous copy of %zu bytes from %p to %p", bytes, from, to);
    async_copy(to, from, bytes, bytes - zeros);
}
inline void __pipeline_commit() { gpukernel::emulator::async_commit(); }
inline void __pipeline_wait_prior(size_t pending) { gpukernel::emulator::async_wait(pending); }
