// Atomics on integers and floats. They are templates, so that a source's own overloads are preferred.
#pragma once

#define GK_ATOMIC(name, builtin, scope)                                           \
  template <class Value, gk_hip::If<__is_arithmetic(Value), int> = 0>             \
  GK_DEVICE Value name(Value* address, gk_hip::Same<Value> value) {               \
    return __hip_atomic_##builtin(address, value, __ATOMIC_RELAXED, scope);       \
  }

#define GK_ATOMICS(suffix, scope)                                                                        \
  GK_ATOMIC(atomicAdd##suffix, fetch_add, scope)                                                         \
  GK_ATOMIC(atomicMin##suffix, fetch_min, scope)                                                         \
  GK_ATOMIC(atomicMax##suffix, fetch_max, scope)                                                         \
  GK_ATOMIC(atomicAnd##suffix, fetch_and, scope)                                                         \
  GK_ATOMIC(atomicOr##suffix, fetch_or, scope)                                                           \
  GK_ATOMIC(atomicXor##suffix, fetch_xor, scope)                                                         \
  GK_ATOMIC(atomicExch##suffix, exchange, scope)                                                         \
  template <class Value> GK_DEVICE Value atomicSub##suffix(Value* address, gk_hip::Same<Value> value) {  \
    return atomicAdd##suffix(address, -value);                                                           \
  }                                                                                                      \
  template <class Value>                                                                                 \
  GK_DEVICE Value atomicCAS##suffix(Value* address, gk_hip::Same<Value> expected, gk_hip::Same<Value> value) { \
    __hip_atomic_compare_exchange_strong(address, &expected, value, __ATOMIC_RELAXED, __ATOMIC_RELAXED, scope); \
    return expected;                                                                                     \
  }
GK_ATOMICS(, __HIP_MEMORY_SCOPE_AGENT)
GK_ATOMICS(_block, __HIP_MEMORY_SCOPE_WORKGROUP)
GK_ATOMICS(_system, __HIP_MEMORY_SCOPE_SYSTEM)
GK_ATOMIC(unsafeAtomicAdd, fetch_add, __HIP_MEMORY_SCOPE_AGENT)
GK_ATOMIC(safeAtomicAdd, fetch_add, __HIP_MEMORY_SCOPE_AGENT)
GK_ATOMIC(atomicAddNoRet, fetch_add, __HIP_MEMORY_SCOPE_AGENT)

GK_DEVICE unsigned atomicInc(unsigned* address, unsigned limit) {
  return __builtin_amdgcn_atomic_inc32(address, limit, __ATOMIC_RELAXED, "agent");
}
GK_DEVICE unsigned atomicDec(unsigned* address, unsigned limit) {
  return __builtin_amdgcn_atomic_dec32(address, limit, __ATOMIC_RELAXED, "agent");
}
