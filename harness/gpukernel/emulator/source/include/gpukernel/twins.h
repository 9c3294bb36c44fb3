// For the emulated twin of a header that holds inline assembly. docs/emulator.md describes these.
#pragma once

namespace gpukernel::emulator {

[[noreturn]] inline void fail(const char* why) { stop(Failure::other, "%s", why); }

template <class Condition> void wait_until(const Condition& holds, const char* what = "a condition") {
    wait_until([](const void* condition) -> bool { return (*(const Condition*)condition)(); }, &holds, what);
}

// Waits for every lane of the warp, then calls `work` once with a pointer to each lane's `mine`.
template <class Lane, class Work> void warp_collective(Lane& mine, Work work, const char* what = "a matrix instruction") {
    const auto call = [](void* const* lanes, Mask, void* work) { (*(Work*)work)((Lane* const*)lanes); };
    gather_whole_warp(&mine, call, &work, what);
}

// The same for the 128 threads of a warpgroup.
template <class Lane, class Work> void warpgroup_collective(Lane& mine, Work work) {
    gather_threads(128, &mine, [](void* const* lanes, Mask, void* work) { (*(Work*)work)((Lane* const*)lanes); }, &work);
}

inline void cluster_sync() {
    cluster_arrive();
    cluster_wait();
}

// What the 128 bytes of a tensor map hold here. Axes run from the innermost outwards; strides are in bytes.
struct alignas(64) TensorMap {
    char* address;
    unsigned element_bytes, rank, swizzle, box[5];
    uint64_t sizes[5], strides[5];
};
static_assert(sizeof(TensorMap) == 128);

}  // namespace gpukernel::emulator
