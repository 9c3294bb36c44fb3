// The little of the C library that device code has: printf, assert, abort, memcpy and memset.
#pragma once

// With -mprintf-kind=buffered, clang turns a call into a record in a buffer that the runtime prints.
extern "C" __device__ int printf(const char* format, ...);

// Claims room for one record. The buffer starts with two words: the bytes used, and its capacity.
extern "C" __device__ inline __attribute__((used)) __attribute__((address_space(1))) char* __printf_alloc(
    unsigned bytes) {
  constexpr int buffer_argument = 72, header = 8;
  unsigned* const buffer = gk_hip::hidden_argument<unsigned*>(buffer_argument);
  unsigned used = __hip_atomic_load(buffer, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
  do {
    if (header + used + bytes > buffer[1]) return nullptr;
  } while (!__hip_atomic_compare_exchange_strong(buffer, &used, used + bytes, __ATOMIC_RELAXED, __ATOMIC_RELAXED,
                                                 __HIP_MEMORY_SCOPE_AGENT));
  return (__attribute__((address_space(1))) char*)buffer + header + used;
}

GK_DEVICE __attribute__((noreturn)) void abort() { __builtin_trap(); }
GK_DEVICE __attribute__((noreturn)) void __trap() { __builtin_trap(); }

// What the C library's assert calls. A trap ends the queue before any record is printed, so none is made.
GK_DEVICE __attribute__((noreturn)) void __assert_fail(const char*, const char*, unsigned, const char*) {
  __builtin_trap();
}

GK_DEVICE void* memcpy(void* to, const void* from, size_t bytes) { return __builtin_memcpy(to, from, bytes); }
GK_DEVICE void* memset(void* to, int byte, size_t bytes) { return __builtin_memset(to, byte, bytes); }

namespace std {
using ::abort;
using ::memcpy;
using ::memset;
using ::printf;
}  // namespace std

#include <assert.h>
