// What the host compiler's thread instrumentation calls before each access to memory.
//
// Before a volatile access a thread lets its warp catch up. So a loop that waits for another thread ends,
// and code that counts on a warp's lanes moving in step works as it does on a GPU.
#include "watch.h"

namespace gpukernel::emulator {

using races::Op;

#define CALLER __builtin_return_address(0)

static void before_volatile(char* address, unsigned bytes, Op op, void* caller) {
    if (!in_kernel() || is_local(address)) return;
    step();
    watch::strong(address, bytes, {op, races::Scope::gpu, races::Order::relaxed, true}, caller);
}

#define PLAIN(action, size)                                                                                      \
    EXPORT void __tsan_##action##size(char* at) { if (watch::is_on) watch::action(at, size, CALLER); }           \
    EXPORT void __tsan_unaligned_##action##size(char* at) { if (watch::is_on) watch::action(at, size, CALLER); }
#define ACCESSES(size)                                                                                \
    PLAIN(read, size) PLAIN(write, size)                                                              \
    EXPORT void __tsan_volatile_read##size(char* at) { before_volatile(at, size, Op::load, CALLER); } \
    EXPORT void __tsan_volatile_write##size(char* at) { before_volatile(at, size, Op::store, CALLER); }
ACCESSES(1) ACCESSES(2) ACCESSES(4) ACCESSES(8) ACCESSES(16)
EXPORT void __tsan_read_range(char* at, size_t bytes) { if (watch::is_on) watch::read(at, bytes, CALLER); }
EXPORT void __tsan_write_range(char* at, size_t bytes) { if (watch::is_on) watch::write(at, bytes, CALLER); }

#define IGNORED(name) EXPORT void __tsan_##name() {}
IGNORED(init) IGNORED(vptr_update) IGNORED(vptr_read) IGNORED(func_entry) IGNORED(func_exit) IGNORED(atomic_signal_fence)

// Atomics. `order` is one of the compiler's __ATOMIC_ values, and `scope` one of HIP's.

static races::Order order_of(int order) {
    const bool acquires = order != __ATOMIC_RELAXED && order != __ATOMIC_RELEASE, releases = order >= __ATOMIC_RELEASE;
    return races::Order(acquires + 2 * releases);
}

static races::Scope scope_of(int scope) { return scope <= WORKGROUP ? races::Scope::block : races::Scope::gpu; }

static void note_atomic(void* address, unsigned bytes, Op op, int order, int scope, void* caller) {
    if (watch::is_on && in_kernel() && !is_local(address))
        watch::strong((char*)address, bytes, {op, scope_of(scope), order_of(order)}, caller);
}

static bool was_on;

void begin_atomic(const volatile void* address, unsigned bytes, Atomic kind, int order, int scope) {
    constexpr Op OPS[] = {Op::load, Op::store, Op::atomic, Op::conditional};
    note_atomic((void*)address, bytes, OPS[int(kind)], order, scope, CALLER);
    begin_unwatched();
}

void begin_unwatched() {
    if (in_kernel()) was_on = watch::is_on, watch::is_on = false;
}

void end_unwatched() {
    if (in_kernel()) watch::is_on = was_on;
}

void fence(int order, int scope) {
    if (watch::is_on && in_kernel()) watch::settle(), races::fence(watch::own_lane(), scope_of(scope), order_of(order));
    note_idle_atomic();
}

// The instrumentation also takes over the compiler's own atomics, in host code too.
#define NOTED(bits, op) note_atomic(at, bits / 8, Op::op, order & 7, AGENT, CALLER)
#define UPDATE(bits, name, op, builtin)                                                                       \
    EXPORT uint##bits##_t __tsan_atomic##bits##_##name(uint##bits##_t* at, uint##bits##_t value, int order) { \
        return NOTED(bits, op), __atomic_##builtin(at, value, __ATOMIC_SEQ_CST);                              \
    }
#define SWAP(bits, strength)                                                                                    \
    EXPORT bool __tsan_atomic##bits##_compare_exchange_##strength(uint##bits##_t* at, uint##bits##_t* expected, \
                                                                  uint##bits##_t value, int order) {            \
        note_idle_atomic(), NOTED(bits, conditional);                                                           \
        return __atomic_compare_exchange_n(at, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);     \
    }
#define ATOMICS(bits)                                                                               \
    EXPORT uint##bits##_t __tsan_atomic##bits##_load(uint##bits##_t* at, int order) {               \
        return note_idle_atomic(), NOTED(bits, load), __atomic_load_n(at, __ATOMIC_SEQ_CST);        \
    }                                                                                               \
    UPDATE(bits, store, store, exchange_n) UPDATE(bits, exchange, atomic, exchange_n)               \
    UPDATE(bits, fetch_add, atomic, fetch_add) UPDATE(bits, fetch_sub, atomic, fetch_sub)           \
    UPDATE(bits, fetch_and, atomic, fetch_and) UPDATE(bits, fetch_or, atomic, fetch_or)             \
    UPDATE(bits, fetch_xor, atomic, fetch_xor) SWAP(bits, strong) SWAP(bits, weak)
ATOMICS(8) ATOMICS(16) ATOMICS(32) ATOMICS(64)
EXPORT void __tsan_atomic_thread_fence(int order) { __atomic_thread_fence(__ATOMIC_SEQ_CST), fence(order, AGENT); }

}  // namespace gpukernel::emulator
