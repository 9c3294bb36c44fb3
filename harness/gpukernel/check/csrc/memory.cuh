// Watches the memory in and around an operand.
#pragma once

#include "matrix.cuh"

// Of a gap between rows that is wider than twice this, only the ends are watched.
constexpr Index WATCHED = 4096;

// As in guarded.py: `lines` runs of `width` bytes, `pitch` apart, from `offset` in memory of `size` bytes.
struct Region {
  unsigned char* memory;
  Index size, offset, lines, width, pitch;
};

// As in tools.py. Every thread adds to the digest, so it is spread over several words.
constexpr int DIGEST_WORDS = 32;
struct Watch {
  Word strays, not_first_stray, digest[DIGEST_WORDS];
};

// Calls `visit(pointer)` for the memory that is no part of the operand: for words where it can, or else for bytes.
template <class Visit> __device__ inline void for_each_in_border(const Region& r, Visit visit) {
  const Index gap = r.pitch - r.width, watched = least_of(gap, 2 * WATCHED), after = r.offset + r.lines * r.pitch;
  const Index below = r.offset / 8, above = (after + 7) / 8, ragged = r.offset % 8;
  for_each(1, r.size / 8 - (above - below), [&](Index, Index first, Index end) {
    for (Index at = first; at < end; at += blockDim.x) visit((Word*)r.memory + (at < below ? at : at - below + above));
  });
  for_each(1, ragged + 8 * above - after, [&](Index, Index first, Index end) {
    for (Index at = first; at < end; at += blockDim.x) visit(r.memory + (at < ragged ? 8 * below + at : after + at - ragged));
  });
  for_each(r.lines, watched, [&](Index line, Index first, Index end) {
    for (Index at = first; at < end; at += blockDim.x)
      visit(r.memory + r.offset + line * r.pitch + r.width + (at < WATCHED ? at : gap - watched + at));
  });
}

constexpr Word EVERY_BYTE = 0x0101010101010101;

__device__ inline void surround(const Region& r, unsigned char filler) {
  for_each_in_border(r, [&](auto* place) { *place = filler * EVERY_BYTE; });
}

__device__ inline void find_strays(const Region& r, unsigned char filler, Watch* watch) {
  Word strays = 0, first = 0;
  for_each_in_border(r, [&](auto* place) {
    Word changes = *place ^ filler * EVERY_BYTE >> (64 - 8 * sizeof *place);
    for (Word offset = (unsigned char*)place - r.memory; changes; changes >>= 8, ++offset) {
      if (!(changes & 255)) continue;
      ++strays;
      first = ~offset > first ? ~offset : first;
    }
  });
  if (!strays) return;
  atomicAdd(&watch->strays, strays);
  atomicMax(&watch->not_first_stray, first);
}

// Adds the operand's digest times `weight`, so that one before a run and one after it can cancel.
__device__ inline void digest(const Region& r, Word weight, Watch* watch) {
  const unsigned char* start = r.memory + r.offset;
  const bool aligned = (Word(start) | (r.lines > 1 ? r.pitch : 0)) % 8 == 0;
  const Index words = aligned ? r.width / 8 : 0, rest = r.width - 8 * words;
  Word sum = 0;
  const auto add = [&](Word value, Word place) {
    const Word spread = (value + place * 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9;
    sum += (spread ^ spread >> 32) * 0x94d049bb133111eb;
  };
  for_each(r.lines, words, [&](Index line, Index first, Index end) {
#pragma unroll 8
    for (Index at = first; at < end; at += blockDim.x) add(((const Word*)(start + line * r.pitch))[at], line * r.width + 8 * at);
  });
  for_each(r.lines, rest, [&](Index line, Index first, Index end) {
    for (Index at = 8 * words + first; at < 8 * words + end; at += blockDim.x) add(start[line * r.pitch + at], line * r.width + at);
  });
  if (sum) atomicAdd(watch->digest + threadIdx.x % DIGEST_WORDS, sum * weight);
}
