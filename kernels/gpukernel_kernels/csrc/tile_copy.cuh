// Moves the tiles of one operand from global to shared memory, one after another along K.
#pragma once

#include "shared_tile.cuh"
#include "target.cuh"

namespace gemm {

// Nothing outside the operand is read, and zeros stand in for it. PAD_OUTER or PAD_K is false where
// that edge is known never to cut a tile.
template <class Tile, int THREADS, bool PAD_OUTER, bool PAD_K> class TileCopy {
  using T = typename Tile::Element;
  static constexpr int PER_CHUNK = CHUNK / sizeof(T);
  static constexpr int DEPTH = Tile::K_MAJOR ? Tile::LINE_LENGTH : Tile::LINES;
  static constexpr int OUTER = Tile::K_MAJOR ? Tile::LINES : Tile::LINE_LENGTH;
  using Chunk = Pack<T, PER_CHUNK>;

  // The threads form a rectangle that steps across and down the tile.
  static constexpr int THREADS_ACROSS = gcd(Tile::LINE_LENGTH / PER_CHUNK, THREADS);
  static constexpr int THREADS_DOWN = THREADS / THREADS_ACROSS;
  static constexpr int STEPS_ACROSS = Tile::LINE_LENGTH / PER_CHUNK / THREADS_ACROSS;
  static constexpr int STEPS = STEPS_ACROSS * cdiv(Tile::LINES, THREADS_DOWN);
  static constexpr int UNROLLED_STEPS = STEPS <= 16 ? STEPS : 4;
  // Without asynchronous copies the next tile waits in registers, if it is small enough.
  static constexpr bool IN_REGISTERS = !ASYNC_COPY && STEPS <= 8;

 public:
  // `origin` is the first element of the first tile, and `outer_left` the rows or columns from there on.
  GEMM_INLINE TileCopy(const T* origin, Index leading, Index outer_left, Index k)
      : source_(origin + first_line() * leading + first_position()),
        leading_(leading),
        k_left_(k),
        outer_left_(smaller<Index>(outer_left, OUTER)),
        aligned_(is_aligned(origin, CHUNK) && leading % PER_CHUNK == 0) {}

  // Starts on the next tile without touching shared memory.
  GEMM_INLINE void prefetch() {
    if constexpr (IN_REGISTERS) {
      if (!in_whole_chunks()) return;
#pragma unroll
      for (int step = 0; step < STEPS; ++step) waiting_[step] = load_chunk(step);
    }
  }

  // Writes the next tile. It is complete after commit_copies, wait_for_copies and a barrier.
  GEMM_INLINE void deposit(Tile tile) {
    if (in_whole_chunks()) {
#pragma unroll UNROLLED_STEPS
      for (int step = 0; step < STEPS; ++step) {
        if (!in_tile(step)) continue;
        T* target = tile.in_line(line(step), position(step));
        if constexpr (ASYNC_COPY) copy_async(target, source(step), in_operand(step));
        else store_whole(target, IN_REGISTERS ? waiting_[step] : load_chunk(step));
      }
    } else {
#pragma unroll 2
      for (int step = 0; step < STEPS; ++step) {
        if (in_tile(step)) store_whole(tile.in_line(line(step), position(step)), gather_chunk(step));
      }
    }
    source_ += Tile::K_MAJOR ? DEPTH : DEPTH * leading_;
    k_left_ -= DEPTH;
  }

 private:
  static GEMM_INLINE unsigned first_line() { return threadIdx.x / THREADS_ACROSS; }
  static GEMM_INLINE unsigned first_position() { return threadIdx.x % THREADS_ACROSS * PER_CHUNK; }
  static GEMM_INLINE int down(int step) { return step / STEPS_ACROSS * THREADS_DOWN; }
  static GEMM_INLINE int across(int step) { return step % STEPS_ACROSS * THREADS_ACROSS * PER_CHUNK; }
  static GEMM_INLINE int line(int step) { return first_line() + down(step); }
  static GEMM_INLINE int position(int step) { return first_position() + across(step); }
  static GEMM_INLINE bool in_tile(int step) { return Tile::LINES % THREADS_DOWN == 0 || line(step) < Tile::LINES; }

  // The part of the next tile that lies inside the operand.
  GEMM_INLINE int depth() const { return PAD_K ? int(smaller<Index>(k_left_, DEPTH)) : DEPTH; }
  GEMM_INLINE int outer() const { return PAD_OUTER ? outer_left_ : OUTER; }
  GEMM_INLINE int lines() const { return Tile::K_MAJOR ? outer() : depth(); }
  GEMM_INLINE int line_length() const { return Tile::K_MAJOR ? depth() : outer(); }

  GEMM_INLINE bool in_whole_chunks() const { return aligned_ && line_length() % PER_CHUNK == 0; }
  GEMM_INLINE const T* source(int step) const { return source_ + down(step) * leading_ + across(step); }

  GEMM_INLINE bool in_operand(int step) const {
    if (!PAD_OUTER && !PAD_K) return in_tile(step);
    return down(step) < lines() - int(first_line()) && across(step) < line_length() - int(first_position());
  }

  GEMM_INLINE Words<CHUNK> load_chunk(int step) const {
    return in_operand(step) ? load_whole<Words<CHUNK>>(source(step)) : Words<CHUNK>{};
  }

  // Element by element, for rows off the 16-byte grid and for chunks that the edge cuts.
  GEMM_INLINE Chunk gather_chunk(int step) const {
    const int count = line(step) < lines() ? line_length() - position(step) : 0;
    const T* from = source(step);
    Chunk chunk{};
#pragma unroll
    for (int i = 0; i < PER_CHUNK; ++i) {
      if (i < count) chunk[i] = from[i];
    }
    return chunk;
  }

  const T* source_;
  Index leading_, k_left_;
  int outer_left_;
  bool aligned_;
  Words<CHUNK> waiting_[IN_REGISTERS ? STEPS : 1];
};

}  // namespace gemm
