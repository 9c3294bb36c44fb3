// What the headers of absent_libraries.py build on.
#pragma once

// The real ones include these, and sources count on that.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <library_types.h>

#include <cstdint>
#include <cstdio>
#include <type_traits>

extern "C" int gpukernel_cudart_lacks(const char* name);

template <class T> using gpukernel_if_null = typename std::enable_if<std::is_same<T, std::nullptr_t>::value, bool>::type;

// It passes for a handle, a status or any other enumeration, and for a struct with these fields.
#define GPUKERNEL_TYPE(Name, ...)                                                                 \
    struct Name {                                                                                 \
        int __VA_ARGS__;                                                                          \
        Name() = default;                                                                         \
        constexpr Name(long value) : value(value) {}                                              \
        template <class = void> constexpr Name(const void*) : value(0) {}                         \
        constexpr operator int() const { return value; }                                          \
        template <class T> constexpr gpukernel_if_null<T> operator==(T) const { return !value; }  \
        template <class T> constexpr gpukernel_if_null<T> operator!=(T) const { return value; }   \
    };
