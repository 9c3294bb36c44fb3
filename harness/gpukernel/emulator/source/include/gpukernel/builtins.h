// The builtins of a GPU's clang that the shared headers stand on.
#pragma once

#include <type_traits>

#ifndef __clang__
#define __is_arithmetic(Type) std::is_arithmetic<Type>::value
#define __is_integral(Type) std::is_integral<Type>::value
#define __builtin_assume(condition) ((void)0)
#define __builtin_nontemporal_load(address) (*(address))
#define __builtin_nontemporal_store(value, address) ((void)(*(address) = (value)))
#define __builtin_bitreverse32(bits) unsigned(gpukernel::emulator::reversed(bits) >> 32)
#define __builtin_bitreverse64(bits) gpukernel::emulator::reversed(bits)
#endif
#define __builtin_elementwise_fma __builtin_fmaf
#define __builtin_amdgcn_exp2f __builtin_exp2f
#define __builtin_amdgcn_logf __builtin_log2f
#define __builtin_amdgcn_rsqf(x) (1 / __builtin_sqrtf(x))
#define __builtin_amdgcn_rcpf(x) (1 / float(x))

// The C library has declared these names for itself.
#define __expf gk_fast_expf
#define __exp10f gk_fast_exp10f
#define __logf gk_fast_logf
#define __log2f gk_fast_log2f
#define __log10f gk_fast_log10f
#define __powf gk_fast_powf
#define __sinf gk_fast_sinf
#define __cosf gk_fast_cosf
#define __tanf gk_fast_tanf
#define __tanhf tanhf
#define __sincosf gk_fast_sincosf

namespace gpukernel::emulator {

inline Bits reversed(Bits bits) {
    Bits result = 0;
    for (int i = 0; i < 64; ++i) result = result << 1 | (bits >> i & 1);
    return result;
}

// Only one thread runs at a time, so any update is atomic.
template <class Value, class Change> GK_INLINE Value update(Value* address, Atomic kind, int order, int scope, Change change) {
    begin_atomic(address, sizeof(Value), kind, order, scope);
    const Value old = *address, value = change(old);
    if (kind != Atomic::load) *const_cast<std::remove_const_t<Value>*>(address) = value;
    const bool is_idle = !memcmp((const void*)&old, (const void*)&value, sizeof(Value));
    end_unwatched();
    if (is_idle) note_idle_atomic();
    return old;
}

template <class Value> GK_INLINE bool replace_if(Value* address, Value* expected, Value value, int order, int scope) {
    const Value wanted = *expected;
    const auto is_wanted = [=](Value old) { return !memcmp(&old, &wanted, sizeof(Value)); };
    return is_wanted(*expected = update(address, Atomic::conditional, order, scope, [=](Value old) { return is_wanted(old) ? value : old; }));
}

// As AMD's builtins name it.
constexpr int scope_named(const char* name) { return name[0] == 'w' || name[0] == 's' ? WORKGROUP : AGENT; }
constexpr int scope_named(int scope) { return scope; }

}  // namespace gpukernel::emulator

#undef __HIP_MEMORY_SCOPE_SINGLETHREAD
#undef __HIP_MEMORY_SCOPE_WAVEFRONT
#undef __HIP_MEMORY_SCOPE_WORKGROUP
#undef __HIP_MEMORY_SCOPE_AGENT
#undef __HIP_MEMORY_SCOPE_SYSTEM
enum { __HIP_MEMORY_SCOPE_SINGLETHREAD = 1, __HIP_MEMORY_SCOPE_WAVEFRONT, __HIP_MEMORY_SCOPE_WORKGROUP,
       __HIP_MEMORY_SCOPE_AGENT, __HIP_MEMORY_SCOPE_SYSTEM };

#define GK_UPDATE(name, kind, result)                                                                           \
    template <class Value, class Scope>                                                                         \
    GK_INLINE Value gk_##name(Value* address, gk_hip::Same<Value> value, int order, Scope scope) {              \
        using namespace gpukernel::emulator;                                                                    \
        return update(address, Atomic::kind, order, scope_named(scope), [=](Value old) { return Value(result); }); \
    }
GK_UPDATE(fetch_add, update, old + value) GK_UPDATE(exchange, update, value) GK_UPDATE(store, store, value)
GK_UPDATE(fetch_min, conditional, value < old ? value : old) GK_UPDATE(fetch_max, conditional, old < value ? value : old)
GK_UPDATE(fetch_and, update, old & value) GK_UPDATE(fetch_or, update, old | value) GK_UPDATE(fetch_xor, update, old ^ value)
GK_UPDATE(increment, update, old >= value ? 0 : old + 1) GK_UPDATE(decrement, update, old == 0 || old > value ? value : old - 1)
GK_UPDATE(load, load, old)

#define __hip_atomic_fetch_add gk_fetch_add
#define __hip_atomic_fetch_min gk_fetch_min
#define __hip_atomic_fetch_max gk_fetch_max
#define __hip_atomic_fetch_and gk_fetch_and
#define __hip_atomic_fetch_or gk_fetch_or
#define __hip_atomic_fetch_xor gk_fetch_xor
#define __hip_atomic_exchange gk_exchange
#define __hip_atomic_store gk_store
#define __hip_atomic_load(address, order, scope) gk_load(address, {}, order, scope)
#define __hip_atomic_compare_exchange_strong(address, expected, value, order, failure_order, scope) \
    gpukernel::emulator::replace_if(address, expected, value, order, scope)
#define __builtin_amdgcn_atomic_inc32 gk_increment
#define __builtin_amdgcn_atomic_dec32 gk_decrement
