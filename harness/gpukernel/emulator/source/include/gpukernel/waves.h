// Votes and shuffles among the lanes of a warp.
#pragma once

namespace gpukernel::emulator {

template <class Value> Bits as_bits(Value value) {
    static_assert(sizeof(Value) <= sizeof(Bits), "a lane passes at most eight bytes");
    Bits bits = 0;
    memcpy(&bits, &value, sizeof value);
    return bits;
}

template <class Value> Value from_lane(Mask mask, Value value, int source, int site) {
    Bits words[(sizeof(Value) + 7) / 8] = {};
    memcpy(words, &value, sizeof value);
    for (Bits& word : words) word = shuffle(mask, word, source, site);
    memcpy((void*)&value, words, sizeof value);
    return value;
}

using LaneMask = std::conditional_t<warpSize == 32 && !GPUKERNEL_AMD, unsigned, Mask>;

}  // namespace gpukernel::emulator

inline unsigned __lane_id() { return gpukernel::emulator::lane(); }
inline uint64_t __lanemask_eq() { return 1ull << __lane_id(); }
inline uint64_t __lanemask_lt() { return __lanemask_eq() - 1; }
inline uint64_t __lanemask_gt() { return ~0ull << __lane_id() << 1; }

#define GK_MASK gpukernel::emulator::Mask
#define GK_LANES gpukernel::emulator::LaneMask

inline void __syncwarp(GK_MASK mask = gpukernel::emulator::CONVERGED, GK_SITE) {
    // With no mask, NVIDIA's waits for the whole warp, and AMD's for nobody.
    gpukernel::emulator::sync_warp(mask || GPUKERNEL_AMD ? mask : gpukernel::emulator::ALL_LANES, site);
}

inline GK_LANES __ballot_sync(GK_MASK mask, int predicate, GK_SITE) { return gpukernel::emulator::vote(mask, predicate, site).yes; }
inline int __any_sync(GK_MASK mask, int predicate, GK_SITE) { return __ballot_sync(mask, predicate, site) != 0; }
inline int __all_sync(GK_MASK mask, int predicate, GK_SITE) { return __ballot_sync(mask, !predicate, site) == 0; }
inline GK_LANES __ballot(int predicate, GK_SITE) { return __ballot_sync(gpukernel::emulator::CONVERGED, predicate, site); }
inline GK_MASK __ballot64(int predicate, GK_SITE) { return __ballot(predicate, site); }
inline GK_LANES __activemask(GK_SITE) { return __ballot(1, site); }
inline int __any(int predicate, GK_SITE) { return __ballot(predicate, site) != 0; }
inline int __all(int predicate, GK_SITE) { return __ballot(!predicate, site) == 0; }

// `width` splits the warp into groups. A lane whose source lies beyond its group keeps its own value.
#define GK_SHUFFLE(name, source)                                                                                \
    template <class Value> Value name##_sync(GK_MASK mask, Value value, int which, int width = warpSize, GK_SITE) { \
        const int lane = __lane_id(), first = lane & -width;                                                    \
        return gpukernel::emulator::from_lane(mask, value, source, site);                                       \
    }                                                                                                           \
    template <class Value> Value name(Value value, int which, int width = warpSize, GK_SITE) {                  \
        return name##_sync(gpukernel::emulator::CONVERGED, value, which, width, site);                          \
    }
GK_SHUFFLE(__shfl, first + (which & (width - 1)))
GK_SHUFFLE(__shfl_up, lane - which < first ? lane : lane - which)
GK_SHUFFLE(__shfl_down, lane + which < first + width ? lane + which : lane)
GK_SHUFFLE(__shfl_xor, (lane ^ which) < first + width ? lane ^ which : lane)

template <class Value> GK_LANES __match_any_sync(GK_MASK mask, Value value, GK_SITE) {
    return gpukernel::emulator::match(mask, gpukernel::emulator::as_bits(value), site).yes;
}
template <class Value> GK_LANES __match_any(Value value, GK_SITE) {
    return __match_any_sync(gpukernel::emulator::CONVERGED, value, site);
}
template <class Value> GK_LANES __match_all_sync(GK_MASK mask, Value value, int* alike, GK_SITE) {
    const auto found = gpukernel::emulator::match(mask, gpukernel::emulator::as_bits(value), site);
    return (*alike = found.yes == found.members) ? mask : 0;
}

#define GK_REDUCE(name, Value, how)                                                                    \
    inline Value __reduce_##name##_sync(GK_MASK mask, Value value, GK_SITE) {                          \
        return gpukernel::emulator::reduce(mask, value, gpukernel::emulator::Reduction::how, site);    \
    }
GK_REDUCE(add, int, add) GK_REDUCE(min, int, min_signed) GK_REDUCE(max, int, max_signed)
GK_REDUCE(add, unsigned, add) GK_REDUCE(min, unsigned, min_unsigned) GK_REDUCE(max, unsigned, max_unsigned)
GK_REDUCE(and, unsigned, all) GK_REDUCE(or, unsigned, any) GK_REDUCE(xor, unsigned, odd)
