// From a lane's sums to C, straight from registers or by way of shared memory.
#pragma once

#include "tiling.cuh"

namespace gemm {

// Finishes and stores COUNT elements that are neighbours in memory, in one access where it can.
template <int COUNT>
GEMM_INLINE void store_run(const Pack<Sum, COUNT>& sums, Out* c, const Extras& extras, const Origin& first) {
  const Problem& problem = extras.problem;
  const Index rows_left = PAD_M ? problem.m - first.row : COUNT;
  const Index columns_left = PAD_N ? problem.n - first.column : COUNT;
  if (rows_left <= 0 || columns_left <= 0) return;
  const int count = smaller<Index>(C_ROW_MAJOR ? columns_left : rows_left, COUNT);
  Out* target = c + problem.c.at(first.batch, first.row, first.column);
  const auto finish = [&](int i, Out old) {
    return extras.finish(sums[i], old, first.batch, first.row + (C_ROW_MAJOR ? 0 : i),
                         first.column + (C_ROW_MAJOR ? i : 0));
  };

  if (COUNT > 1 && count == COUNT && is_aligned(target, COUNT * sizeof(Out))) {
    Pack<Out, COUNT> run{};
    if (extras.reads_c()) run = load_whole<Pack<Out, COUNT>>(target);
#pragma unroll
    for (int i = 0; i < COUNT; ++i) run[i] = finish(i, run[i]);
    store_whole(target, run);
  } else {
#pragma unroll
    for (int i = 0; i < COUNT; ++i) {
      if (i < count) target[i] = finish(i, extras.reads_c() ? target[i] : Out{});
    }
  }
}

// Each lane stores what it holds of a strip: the first ATOMS atoms of `sums`, side by side.
struct DirectEpilogue {
  static constexpr int ATOMS = divisor_up_to(ATOMS_N, 16 / Atom::VALUES);
  static constexpr int RUN = C_ROW_MAJOR ? Atom::RUN : 1;
  static_assert(CSHUFFLE || WAVES_K == 1, "waves that split K meet in shared memory");

  static GEMM_INLINE void store_strip(const Sums& sums, Out* c, const Extras& extras, const Origin& strip,
                                      unsigned char*) {
    const unsigned lane = Place().lane;
#pragma unroll
    for (int atom = 0; atom < ATOMS; ++atom) {
#pragma unroll
      for (int v = 0; v < Atom::VALUES; v += RUN) {
        Pack<Sum, RUN> run;
#pragma unroll
        for (int i = 0; i < RUN; ++i) run[i] = sums[atom][v + i];
        const Index column = strip.column + atom * Atom::N + Atom::column(lane, v);
        store_run(run, c, extras, {strip.batch, strip.row + Atom::row(lane, v), column});
      }
    }
  }
};

// Each wave lays its strip out in C's order, in the memory that the stages no longer need, and reads it
// back in runs of up to a chunk. Waves that split K add up their strips on the way.
struct ShuffleEpilogue {
  static constexpr int PADDING = CHUNK / sizeof(Sum);  // spreads the lines over the banks
  static constexpr int MOST_COLUMNS = SHARED_BYTES / WAVES / int(sizeof(Sum)) / (Atom::M + PADDING) - PADDING;
  static_assert(!CSHUFFLE || MOST_COLUMNS >= Atom::N, "shared memory holds one atom of each wave");
  static constexpr int ATOMS = divisor_up_to(ATOMS_N, MOST_COLUMNS / Atom::N);
  static constexpr int LINES = C_ROW_MAJOR ? Atom::M : ATOMS * Atom::N;
  static constexpr int LINE_LENGTH = C_ROW_MAJOR ? ATOMS * Atom::N : Atom::M;
  static constexpr int PITCH = LINE_LENGTH + PADDING, STRIP = LINES * PITCH;
  static constexpr int RUN = gcd(LINE_LENGTH, smaller<int>(CHUNK / sizeof(Out), 8));

  static GEMM_INLINE void store_strip(const Sums& sums, Out* c, const Extras& extras, const Origin& strip,
                                      unsigned char* shared) {
    const Place place;
    Sum* mine = reinterpret_cast<Sum*>(shared) + place.wave * STRIP;
    __syncthreads();
#pragma unroll
    for (int atom = 0; atom < ATOMS; ++atom) {
#pragma unroll
      for (int v = 0; v < Atom::VALUES; ++v) {
        const unsigned row = Atom::row(place.lane, v), column = atom * Atom::N + Atom::column(place.lane, v);
        mine[C_ROW_MAJOR ? row * PITCH + column : column * PITCH + row] = sums[atom][v];
      }
    }
    __syncthreads();

#pragma unroll 1
    for (unsigned i = (place.slice * LANES + place.lane) * RUN; i < LINES * LINE_LENGTH; i += WAVES_K * LANES * RUN) {
      const unsigned line = i / LINE_LENGTH, position = i % LINE_LENGTH;
      const Pack<Sum, RUN> run = add_slices(mine - place.slice * STRIP + line * PITCH + position);
      store_run(run, c, extras,
                {strip.batch, strip.row + (C_ROW_MAJOR ? line : position), strip.column + (C_ROW_MAJOR ? position : line)});
    }
  }

  static GEMM_INLINE Pack<Sum, RUN> add_slices(const Sum* first) {
    constexpr int PER_LOAD = smaller<int>(RUN, CHUNK / sizeof(Sum));
    Pack<Sum, RUN> run;
#pragma unroll
    for (int slice = 0; slice < WAVES_K; ++slice) {
#pragma unroll
      for (int i = 0; i < RUN; i += PER_LOAD) {
        const auto part = load_whole<Pack<Sum, PER_LOAD>>(first + slice * STRIP + i);
#pragma unroll
        for (int j = 0; j < PER_LOAD; ++j) run[i + j] = slice ? multiply_add(part[j], Sum(1), run[i + j]) : part[j];
      }
    }
    return run;
  }
};

// The strips share one copy of the code. Registers cannot be indexed, so the sums move up after each.
GEMM_INLINE void store_pass(Sums& sums, Out* c, const Extras& extras, const Origin& origin, unsigned char* shared) {
  using Epilogue = Select<CSHUFFLE, ShuffleEpilogue, DirectEpilogue>;
  const Place place;
#pragma unroll 1
  for (int atom = 0; atom < ATOMS_M * ATOMS_N; atom += Epilogue::ATOMS) {
    const Origin strip{origin.batch, origin.row + place.row + atom / ATOMS_N * Atom::M,
                       origin.column + place.column + atom % ATOMS_N * Atom::N};
    Epilogue::store_strip(sums, c, extras, strip, shared);
#pragma unroll
    for (int i = Epilogue::ATOMS; i < ATOMS_M * ATOMS_N; ++i) sums[i - Epilogue::ATOMS] = sums[i];
  }
}

}  // namespace gemm
