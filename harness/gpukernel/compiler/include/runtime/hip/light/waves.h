// Votes and shuffles among the lanes of a wave, which has 64 of them on CDNA and 32 on RDNA.
#pragma once

GK_DEVICE unsigned __lane_id() {
  const unsigned low = __builtin_amdgcn_mbcnt_lo(~0u, 0);
  return warpSize == 32 ? low : __builtin_amdgcn_mbcnt_hi(~0u, low);
}
GK_DEVICE uint64_t __lanemask_eq() { return 1ull << __lane_id(); }
GK_DEVICE uint64_t __lanemask_lt() { return __lanemask_eq() - 1; }
GK_DEVICE uint64_t __lanemask_gt() { return ~0ull << __lane_id() << 1; }

#if GPUKERNEL_LANES == 32
GK_DEVICE unsigned long long __ballot(int predicate) { return __builtin_amdgcn_ballot_w32(predicate); }
#else
GK_DEVICE unsigned long long __ballot(int predicate) { return __builtin_amdgcn_ballot_w64(predicate); }
#endif
GK_DEVICE unsigned long long __ballot64(int predicate) { return __ballot(predicate); }
GK_DEVICE unsigned long long __activemask() { return __ballot(1); }
GK_DEVICE int __any(int predicate) { return __ballot(predicate) != 0; }
GK_DEVICE int __all(int predicate) { return __ballot(!predicate) == 0; }

GK_DEVICE unsigned long long __ballot_sync(unsigned long long mask, int predicate) { return __ballot(predicate) & mask; }
GK_DEVICE int __any_sync(unsigned long long mask, int predicate) { return __ballot_sync(mask, predicate) != 0; }
GK_DEVICE int __all_sync(unsigned long long mask, int predicate) { return __ballot_sync(mask, !predicate) == 0; }

GK_DEVICE void __syncwarp(unsigned long long = ~0ull) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

namespace gk_hip {

template <class Value> GK_DEVICE Value from_lane(Value value, int lane) {
  int words[(sizeof(Value) + 3) / 4] = {};
  __builtin_memcpy(words, &value, sizeof(Value));
  for (int& word : words) word = __builtin_amdgcn_ds_bpermute(4 * lane, word);
  __builtin_memcpy((void*)&value, words, sizeof(Value));
  return value;
}

}  // namespace gk_hip

// `width` splits the wave into groups. A lane whose source lies beyond its group keeps its own value.
template <class Value> GK_DEVICE Value __shfl(Value value, int source, int width = warpSize) {
  return gk_hip::from_lane(value, (__lane_id() & -width) + (source & (width - 1)));
}
template <class Value> GK_DEVICE Value __shfl_up(Value value, unsigned delta, int width = warpSize) {
  const unsigned lane = __lane_id();
  return gk_hip::from_lane(value, (lane & (width - 1)) < delta ? lane : lane - delta);
}
template <class Value> GK_DEVICE Value __shfl_down(Value value, unsigned delta, int width = warpSize) {
  const unsigned lane = __lane_id();
  return gk_hip::from_lane(value, (lane & (width - 1)) + delta < unsigned(width) ? lane + delta : lane);
}
template <class Value> GK_DEVICE Value __shfl_xor(Value value, int flipped, int width = warpSize) {
  const int lane = __lane_id(), source = lane ^ flipped;
  return gk_hip::from_lane(value, source < (lane & -width) + width ? source : lane);
}

// A wave runs in step, so the mask adds nothing.
#define GK_SHUFFLE_SYNC(name)                                                                            \
  template <class Value> GK_DEVICE Value name##_sync(unsigned long long, Value value, int which, int width = warpSize) { \
    return name(value, which, width);                                                                    \
  }
GK_SHUFFLE_SYNC(__shfl) GK_SHUFFLE_SYNC(__shfl_up) GK_SHUFFLE_SYNC(__shfl_down) GK_SHUFFLE_SYNC(__shfl_xor)

template <class Value> GK_DEVICE unsigned long long __match_any(Value value) {
  unsigned long long alike = 0;
  for (unsigned long long rest = __activemask(); rest; rest &= rest - 1) {
    const int lane = __builtin_ctzll(rest);
    alike |= (unsigned long long)(__shfl(value, lane) == value) << lane;
  }
  return alike;
}
template <class Value> GK_DEVICE unsigned long long __match_any_sync(unsigned long long mask, Value value) {
  return __match_any(value) & mask;
}

#define GK_REDUCE_SYNC(name, combined)                                                            \
  template <class Value> GK_DEVICE Value __reduce_##name##_sync(unsigned long long mask, Value value) { \
    unsigned long long rest = mask & __activemask();                                              \
    Value a = __shfl(value, __builtin_ctzll(rest));                                               \
    while (rest &= rest - 1) {                                                                    \
      const Value b = __shfl(value, __builtin_ctzll(rest));                                       \
      a = combined;                                                                               \
    }                                                                                             \
    return a;                                                                                     \
  }
GK_REDUCE_SYNC(add, a + b) GK_REDUCE_SYNC(min, b < a ? b : a) GK_REDUCE_SYNC(max, a < b ? b : a)
GK_REDUCE_SYNC(and, a & b) GK_REDUCE_SYNC(or, a | b) GK_REDUCE_SYNC(xor, a ^ b)
