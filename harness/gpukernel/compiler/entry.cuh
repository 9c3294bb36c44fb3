// Has the compiler itself describe an entry point: the description is a constant in the binary,
// which entry.py finds by its marker. It needs no other header, so every compiler takes it.
// Every name has a prefix, as the user's macros (-DT=float, -DN=4) are in force here.
#ifndef GPUKERNEL_ENTRY_CUH
#define GPUKERNEL_ENTRY_CUH

#if defined(__CUDACC__) || defined(__HIP__)
#define GK_ANYWHERE __host__ __device__
#else
#define GK_ANYWHERE
#endif

namespace gk_entry {

enum GkKind { gk_void, gk_bool, gk_signed, gk_unsigned, gk_float, gk_pointer, gk_struct, gk_boxed };

struct GkParameter {
    int gk_kind;
    int gk_size;
    int gk_alignment;
    char gk_spelling[120];
};

template <int GkCount>
struct GkSignature {
    char gk_marker[28];
    int gk_index;  // among the entry points of one binary
    int gk_count;
    GkParameter gk_result_then_parameters[GkCount + 1];
};

template <class GkT> struct GkPlain { typedef GkT gk_type; };
template <class GkT> struct GkPlain<const GkT> : GkPlain<GkT> {};
template <class GkT> struct GkPlain<GkT&> : GkPlain<GkT> {};

template <int GkWhich, int GkBytes, int GkAlignment = GkBytes>
struct GkIs { enum { gk_kind = GkWhich, gk_size = GkBytes, gk_alignment = GkAlignment }; };
template <class GkT, bool = __is_enum(GkT)> struct GkTraits : GkIs<gk_struct, sizeof(GkT), alignof(GkT)> {};
template <class GkT> struct GkTraits<GkT, true> : GkTraits<__underlying_type(GkT)> {};
template <class GkT> struct GkTraits<GkT*, false> : GkIs<gk_pointer, sizeof(void*)> {};
template <class GkT> struct GkTraits<GkT* __restrict__, false> : GkTraits<GkT*> {};
template <> struct GkTraits<void, false> : GkIs<gk_void, 0> {};

#define GK_SCALAR(gk_t, gk_k) template <> struct GkTraits<gk_t, false> : GkIs<gk_k, sizeof(gk_t)> {};
#define GK_INTEGER(gk_t) GK_SCALAR(signed gk_t, gk_signed) GK_SCALAR(unsigned gk_t, gk_unsigned)
GK_SCALAR(bool, gk_bool)
GK_SCALAR(char, gk_signed)
GK_SCALAR(float, gk_float)
GK_SCALAR(double, gk_float)
GK_INTEGER(char)
GK_INTEGER(short)
GK_INTEGER(int)
GK_INTEGER(long)
GK_INTEGER(long long)
#undef GK_INTEGER
#undef GK_SCALAR

template <class GkT>
GK_ANYWHERE constexpr GkParameter gk_describe() {
    GkParameter gk_it = {GkTraits<GkT>::gk_kind, GkTraits<GkT>::gk_size, GkTraits<GkT>::gk_alignment, {}};
    // Every compiler ends this text with "GkT = <the type>]".
    const char* gk_text = __PRETTY_FUNCTION__;
    while (*gk_text && *gk_text != '=') ++gk_text;
    for (int gk_i = 0; gk_text[gk_i] && gk_i < 119; ++gk_i) gk_it.gk_spelling[gk_i] = gk_text[gk_i];
    return gk_it;
}

// The rest is only ever named in decltype, which makes a function's type a list of types.
template <class GkResult, class... GkArgs> struct GkFunction;
template <class GkResult, class... GkArgs>
GK_ANYWHERE GkFunction<GkResult, GkArgs...> gk_function(GkResult (*)(GkArgs...));

template <int... GkI> struct GkIndices {};
template <int GkCount, int... GkI> struct GkUpTo : GkUpTo<GkCount - 1, GkCount - 1, GkI...> {};
template <int... GkI> struct GkUpTo<0, GkI...> { typedef GkIndices<GkI...> gk_type; };

#ifndef __CUDACC_RTC__  // NVRTC refuses host functions, even unused ones
// Fetches an argument, and keeps a result if it is a number or a pointer. Boxed values have their own.
template <class GkT, int GkWhich = GkTraits<GkT>::gk_kind>
struct GkCarrier {
    void* gk_place;
    GkT& gk_get() { return *(GkT*)gk_place; }
    static void gk_keep(const GkT& gk_result, void* gk_to) {
        if (GkWhich != gk_struct) __builtin_memcpy(gk_to, &gk_result, sizeof(GkT));
    }
};

// A result goes through the comma, which void also takes.
struct GkKeep { void* gk_place; };
template <class GkT>
void operator,(const GkT& gk_value, GkKeep gk_keep) { GkCarrier<GkT>::gk_keep(gk_value, gk_keep.gk_place); }
#endif

template <class GkResult, class... GkArgs>
struct GkFunction {
    typedef GkSignature<sizeof...(GkArgs)> GkDescription;

    static GK_ANYWHERE constexpr GkDescription gk_signature(int gk_index) {
        return {"gpukernel entry signature 2", gk_index, sizeof...(GkArgs),
                {gk_describe<typename GkPlain<GkResult>::gk_type>(),
                 gk_describe<typename GkPlain<GkArgs>::gk_type>()...}};
    }

#ifndef __CUDACC_RTC__
    // Calls `gk_target` with the values that `gk_args` points to, as a driver's launch would.
    static void gk_call(void* gk_target, void** gk_args, void* gk_result) {
        gk_apply(gk_target, gk_args, gk_result, typename GkUpTo<sizeof...(GkArgs)>::gk_type());
    }

    template <int... GkI>
    static void gk_apply(void* gk_target, void** gk_args, void* gk_result, GkIndices<GkI...>) {
        (void)gk_args;
        (void)(((GkResult(*)(GkArgs...))gk_target)(
                   GkCarrier<typename GkPlain<GkArgs>::gk_type>{gk_args[GkI]}.gk_get()...),
               GkKeep{gk_result});
    }
#endif
};

}  // namespace gk_entry

#define GK_FUNCTION(...) decltype(gk_entry::gk_function(&__VA_ARGS__))
#define GK_EXPORT __attribute__((visibility("default"), used))

// GkOverload<void(parameters)>::gk_type points to the host function of this name that takes them.
#define GPUKERNEL_OVERLOAD(...)                                                                       \
    template <class GkT> GkT&& gk_any();                                                              \
    template <class> struct GkOverload;                                                               \
    template <class... GkArgs> struct GkOverload<void(GkArgs...)> {                                   \
        typedef decltype(__VA_ARGS__(gk_any<GkArgs>()...)) (*gk_type)(GkArgs...);                     \
    };

#define GK_SIGNATURE(gk_index) \
    GkEntry##gk_index::GkDescription gpukernel_signature_##gk_index = GkEntry##gk_index::gk_signature(gk_index);

// For a kernel built for a GPU.
#define GPUKERNEL_DEVICE_ENTRY(gk_index, gk_suffix, ...)                                              \
    typedef GK_FUNCTION(__VA_ARGS__) GkEntry##gk_index;                                               \
    extern "C" { __device__ GK_SIGNATURE(gk_index) }

// An exception's text is left in the word after the result.
#ifdef __cpp_exceptions
#define GK_CATCHING(gk_work, gk_result) \
    try { gk_work; } catch (const std::exception& gk_error) { ((char**)gk_result)[1] = __builtin_strdup(gk_error.what()); }
#else
#define GK_CATCHING(gk_work, gk_result) gk_work;
#endif

// For whatever is called on the CPU: a host function, or a kernel under the source engine.
#define GPUKERNEL_HOST_ENTRY(gk_index, gk_suffix, ...)                                                \
    typedef GK_FUNCTION(__VA_ARGS__) GkEntry##gk_index;                                               \
    extern "C" {                                                                                      \
    GK_EXPORT GK_SIGNATURE(gk_index)                                                                  \
    GK_EXPORT void* gpukernel_target##gk_suffix = (void*)&__VA_ARGS__;                                \
    GK_EXPORT void gpukernel_call##gk_suffix(void* gk_target, void** gk_args, void* gk_result) {      \
        GK_CATCHING(GkEntry##gk_index::gk_call(gk_target, gk_args, gk_result), gk_result)             \
    }                                                                                                 \
    }

// Lets us ask a host function's own copy of the runtime (`cuda` or `hip`) whether a launch failed.
#define GPUKERNEL_LAST_ERROR(gk_runtime)                                                              \
    extern "C" GK_EXPORT const char* gpukernel_last_error() {                                         \
        gk_runtime##Error_t gk_error = gk_runtime##GetLastError();                                    \
        return gk_error == gk_runtime##Success ? 0 : gk_runtime##GetErrorString(gk_error);            \
    }

#endif
