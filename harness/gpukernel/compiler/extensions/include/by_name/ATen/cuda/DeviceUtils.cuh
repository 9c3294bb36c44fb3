#pragma once

inline __device__ unsigned ACTIVE_MASK() { return __activemask(); }
inline __device__ void WARP_SYNC(unsigned lanes = ~0u) { __syncwarp(lanes); }
inline __device__ unsigned WARP_BALLOT(int vote, unsigned lanes = ~0u) { return __ballot_sync(lanes, vote); }
template <class T> __device__ T doLdg(const T* address) { return *address; }

// Any type moves as its words.
#define GK_SHUFFLE(name, intrinsic)                                                            \
  template <class T> __device__ T name(T value, int source, int width = 32, unsigned lanes = ~0u) { \
    unsigned words[(sizeof(T) + 3) / 4] = {};                                                  \
    memcpy(words, &value, sizeof(T));                                                          \
    for (unsigned& word : words) word = intrinsic(lanes, word, source, width);                 \
    return memcpy((void*)&value, words, sizeof(T)), value;                                     \
  }
GK_SHUFFLE(WARP_SHFL, __shfl_sync)
GK_SHUFFLE(WARP_SHFL_XOR, __shfl_xor_sync)
GK_SHUFFLE(WARP_SHFL_UP, __shfl_up_sync)
GK_SHUFFLE(WARP_SHFL_DOWN, __shfl_down_sync)
#undef GK_SHUFFLE
