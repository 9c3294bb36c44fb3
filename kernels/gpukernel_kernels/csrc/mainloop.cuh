// The loop over K: a ring of stages in shared memory, filled ahead of the waves that multiply them.
#pragma once

#include "tile_copy.cuh"
#include "tiling.cuh"

namespace gemm {

// Intrawave: a wave hides its own latency, so K steps are unrolled, as far as keeps the code small.
// Interwave: it takes one step at a time and leaves the gaps to other waves.
constexpr int STEP_COST = ATOMS_M * ATOMS_N * Atom::VALUES * (VendorAtom::EXISTS ? 1 : Atom::K);
constexpr int UNROLLED_K_STEPS = INTERWAVE || SCALES == Scales::BLOCK ? 1 : divisor_up_to(ATOMS_K, smaller(8, 512 / STEP_COST));

// Multiplies one atom's depth of a stage. `k` counts within the stage, `global_k` within the problem.
template <class Atom>
GEMM_INLINE void multiply_step(TileA a_tile, TileB b_tile, unsigned k, Index global_k, const Origin& origin,
                               const Extras& extras, Pack<Pack<Sum, Atom::VALUES>, ATOMS_M * ATOMS_N>& sums) {
  const Place place;
  typename Atom::B b[ATOMS_N];
#pragma unroll
  for (int j = 0; j < ATOMS_N; ++j) b[j] = Atom::load_b(b_tile, place.column + j * Atom::N, k, place.lane);
  if (INTERWAVE) favour_this_wave(true);

#pragma unroll
  for (int i = 0; i < ATOMS_M; ++i) {
    const unsigned row = place.row + i * Atom::M;
    const typename Atom::A a = Atom::load_a(a_tile, row, k, place.lane);
#pragma unroll
    for (int j = 0; j < ATOMS_N; ++j) {
      auto& sum = sums[i * ATOMS_N + j];
      if constexpr (SCALES != Scales::BLOCK && !Atom::LOSES_BITS) {
        Atom::multiply(a, b[j], sum);
      } else {  // the atom starts from zero, and its product is promoted to the full sum
        Pack<Accumulator, Atom::VALUES> product{};
        Atom::multiply(a, b[j], product);
#pragma unroll
        for (int v = 0; v < Atom::VALUES; ++v) {
          Sum scale = 1;
          if (SCALES == Scales::BLOCK) {
            scale = Sum(extras.block_scale_a(origin.batch, origin.row + row + Atom::row(place.lane, v), global_k)) *
                    extras.block_scale_b(origin.batch, global_k, origin.column + place.column + j * Atom::N);
          }
          sum[v] = multiply_add(Sum(product[v]), scale, sum[v]);
        }
      }
    }
  }
  if (INTERWAVE) favour_this_wave(false);
}

// Sums one pass over all of K. Where waves split K, each has only the sums of its own slices.
GEMM_INLINE Sums multiply_pass(const In* a, const In* b, const Origin& origin, const Extras& extras,
                               unsigned char* shared) {
  const Problem& problem = extras.problem;
  TileCopy<TileA, THREADS, PAD_M, PAD_K> copy_a(a + problem.a.at(origin.batch, origin.row, 0),
                                                A_ROW_MAJOR ? problem.a.row : problem.a.column,
                                                problem.m - origin.row, problem.k);
  TileCopy<TileB, THREADS, PAD_N, PAD_K> copy_b(b + problem.b.at(origin.batch, 0, origin.column),
                                                B_ROW_MAJOR ? problem.b.row : problem.b.column,
                                                problem.n - origin.column, problem.k);
  const auto tile_a = [&](unsigned stage) { return TileA{shared + stage * STAGE_BYTES}; };
  const auto tile_b = [&](unsigned stage) { return TileB{shared + stage * STAGE_BYTES + TileA::BYTES}; };
  const auto fill = [&](unsigned stage, bool more) {
    if (more) copy_a.deposit(tile_a(stage)), copy_b.deposit(tile_b(stage));
    if constexpr (ASYNC_COPY) commit_copies();
  };

  // Asynchronous copies into a free stage start before the multiplication. All others end after it.
  constexpr bool FILL_FIRST = ASYNC_COPY && STAGES > 1;
  constexpr int AHEAD = larger(STAGES - 1, 1);
  const unsigned first_k = Place().slice * (ATOMS_K * Atom::K);
  Sums sums{};
  unsigned filling = 0;

  // The first AHEAD rounds only fill, and the last AHEAD only multiply.
#pragma unroll 1
  for (Index k = -AHEAD * TILE_K; k < problem.k; k += TILE_K) {
    const unsigned oldest = filling + 1 == STAGES ? 0 : filling + 1;
    const bool more = k + AHEAD * TILE_K < problem.k;
    if constexpr (ASYNC_COPY) wait_for_copies<AHEAD - 1>();
    __syncthreads();  // the oldest stage is complete, and every wave has left the one to be filled

    if (FILL_FIRST) fill(filling, more);
    else if (more) copy_a.prefetch(), copy_b.prefetch();
    if (k >= 0) {
#pragma unroll UNROLLED_K_STEPS
      for (int step = 0; step < ATOMS_K; ++step) {
        const unsigned step_k = first_k + step * Atom::K;
        multiply_step<Atom>(tile_a(oldest), tile_b(oldest), step_k, k + step_k, origin, extras, sums);
      }
    }
    if (STAGES == 1) __syncthreads();
    if (!FILL_FIRST) fill(filling, more);
    filling = oldest;
  }
  return sums;
}

}  // namespace gemm
