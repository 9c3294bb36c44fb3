// Where a thread is, and the barriers of its block.
#pragma once

// The scheduler sets these whenever it resumes a thread, so to a thread they never change.
#pragma GCC visibility push(default)
extern const uint3 threadIdx asm("gpukernel_thread_index"), blockIdx asm("gpukernel_block_index");
extern const dim3 blockDim asm("gpukernel_block_size"), gridDim asm("gpukernel_grid_size");
#pragma GCC visibility pop

#define GK_SITE int site = __builtin_LINE()

inline void __syncthreads(GK_SITE) { gpukernel::emulator::sync_block(false, site); }
inline int __syncthreads_count(int predicate, GK_SITE) { return gpukernel::emulator::sync_block(predicate, site).yes; }
inline int __syncthreads_or(int predicate, GK_SITE) { return __syncthreads_count(predicate, site) != 0; }
inline int __syncthreads_and(int predicate, GK_SITE) { return !__syncthreads_or(!predicate, site); }

// A loop that waits for another thread has one of these, an atomic or a volatile read in it.
inline void __threadfence() { gpukernel::emulator::fence(__ATOMIC_SEQ_CST, gpukernel::emulator::AGENT); }
inline void __threadfence_block() { gpukernel::emulator::fence(__ATOMIC_SEQ_CST, gpukernel::emulator::WORKGROUP); }
inline void __threadfence_system() { __threadfence(); }
inline void __nanosleep(unsigned) { gpukernel::emulator::yield(); }

// A cycle is a nanosecond.
inline long long clock64() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000ll + now.tv_nsec;
}
inline long long wall_clock64() { return clock64() / 10; }

[[noreturn]] inline void __trap() { gpukernel::emulator::stop(gpukernel::emulator::Failure::trap, "the kernel trapped"); }

inline unsigned __isShared(const void* pointer) { return gpukernel::emulator::is_shared(pointer); }
inline unsigned __isLocal(const void* pointer) { return gpukernel::emulator::is_local(pointer); }
inline unsigned __isGlobal(const void* pointer) { return !__isShared(pointer) && !__isLocal(pointer); }
inline size_t __cvta_generic_to_shared(const void* pointer) { return gpukernel::emulator::shared_address(pointer); }
inline void* __cvta_shared_to_generic(size_t address) { return gpukernel::emulator::shared_pointer(address); }
inline size_t __cvta_generic_to_global(const void* pointer) { return size_t(pointer); }
