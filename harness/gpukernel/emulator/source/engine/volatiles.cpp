// What a source with `volatile` in it calls, as it is built with the compiler's thread instrumentation.
//
// Before each volatile access a thread lets its warp catch up. So a loop that waits for another thread ends,
// and code that counts on a warp's lanes moving in step works as it does on a GPU.
#include "engine.h"

namespace gpukernel::emulator {

static void before_volatile(void* address) {
    if (in_kernel() && !is_local(address)) step();
}

#define IGNORED(name) EXPORT void __tsan_##name() {}
#define ACCESSES(size)                                                                        \
    IGNORED(read##size) IGNORED(write##size)                                                  \
    IGNORED(unaligned_read##size) IGNORED(unaligned_write##size)                              \
    EXPORT void __tsan_volatile_read##size(void* address) { before_volatile(address); }       \
    EXPORT void __tsan_volatile_write##size(void* address) { before_volatile(address); }
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
IGNORED(init) IGNORED(read_range) IGNORED(write_range) IGNORED(vptr_update) IGNORED(vptr_read)
IGNORED(func_entry) IGNORED(func_exit) IGNORED(atomic_signal_fence)

// The instrumentation also takes over the atomics of host code.
#define UPDATE(bits, name, builtin)                                                        \
    EXPORT uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t value) { \
        return __atomic_##builtin(at, value, __ATOMIC_SEQ_CST);                            \
    }
#define SWAP(bits, strength)                                                                                   \
    EXPORT bool __tsan_atomic##bits##_compare_exchange_##strength(uint##bits##_t* at, uint##bits##_t* expected, \
                                                                  uint##bits##_t value) {                      \
        return __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);    \
    }
#define ATOMICS(bits)                                                                                    \
    EXPORT uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t* at) { return __atomic_load_n(at, __ATOMIC_SEQ_CST); } \
    UPDATE(bits, store, exchange_n) UPDATE(bits, exchange, exchange_n) UPDATE(bits, fetch_add, fetch_add) \
    UPDATE(bits, fetch_sub, fetch_sub) UPDATE(bits, fetch_and, fetch_and) UPDATE(bits, fetch_or, fetch_or) \
    UPDATE(bits, fetch_xor, fetch_xor) SWAP(bits, strong) SWAP(bits, weak)
ATOMICS(8) ATOMICS(16) ATOMICS(32) ATOMICS(64)
EXPORT void __tsan_atomic_thread_fence() { __atomic_thread_fence(__ATOMIC_SEQ_CST); }

}  // namespace gpukernel::emulator
