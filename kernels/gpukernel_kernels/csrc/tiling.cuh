// A KernelConfig as C++ constants, and what follows from them. _tiling.py sets the macros.
#pragma once

#include "fma_atom.cuh"
#include "problem.cuh"
#include "shared_tile.cuh"
#include "target.cuh"

namespace gemm {

// A block owns a tile of C. If that is too large for its registers, it takes it in several passes.
constexpr int TILE_M = GEMM_TILE_M, TILE_N = GEMM_TILE_N, TILE_K = GEMM_TILE_K;
constexpr int PASS_M = GEMM_PASS_M, PASS_N = GEMM_PASS_N;
constexpr int WAVES_M = GEMM_WAVES_M, WAVES_N = GEMM_WAVES_N, WAVES_K = GEMM_WAVES_K;
constexpr int LANES = GEMM_LANES, WAVES = WAVES_M * WAVES_N * WAVES_K, THREADS = WAVES * LANES;

constexpr int STAGES = GEMM_STAGES, SHARED_BYTES = GEMM_SHARED_BYTES;
constexpr bool INTERWAVE = GEMM_INTERWAVE, CSHUFFLE = GEMM_CSHUFFLE;
constexpr bool PAD_M = GEMM_PAD_M, PAD_N = GEMM_PAD_N, PAD_K = GEMM_PAD_K;
constexpr bool A_ROW_MAJOR = GEMM_A_ROW_MAJOR, B_ROW_MAJOR = GEMM_B_ROW_MAJOR, C_ROW_MAJOR = GEMM_C_ROW_MAJOR;

using VendorAtom = MatrixAtom<In, GEMM_WARP_M, GEMM_WARP_N, GEMM_WARP_K>;
using Atom = Select<VendorAtom::EXISTS, VendorAtom, FmaAtom<In, GEMM_WARP_M, GEMM_WARP_N, LANES>>;

// A wave's part of one pass and of one K tile, counted in atoms.
constexpr int ATOMS_M = PASS_M / WAVES_M / Atom::M;
constexpr int ATOMS_N = PASS_N / WAVES_N / Atom::N;
constexpr int ATOMS_K = TILE_K / WAVES_K / Atom::K;

using TileA = SharedTile<In, PASS_M, TILE_K, A_ROW_MAJOR>;
using TileB = SharedTile<In, PASS_N, TILE_K, !B_ROW_MAJOR>;
constexpr int STAGE_BYTES = TileA::BYTES + TileB::BYTES;

static_assert(TILE_M % PASS_M == 0 && TILE_N % PASS_N == 0, "the passes cover the tile");
static_assert(ATOMS_M * Atom::M * WAVES_M == PASS_M && ATOMS_N * Atom::N * WAVES_N == PASS_N &&
                  ATOMS_K * Atom::K * WAVES_K == TILE_K,
              "the waves' atoms cover a pass");
static_assert(STAGES * STAGE_BYTES <= SHARED_BYTES, "the stages fit in shared memory");
static_assert(SCALE_BLOCK % Atom::K == 0 && SCALE_BLOCK % Atom::N == 0, "an atom lies within one block of scales");

// A lane's sums for one pass, atom by atom, row after row.
using Sums = Pack<Pack<Sum, Atom::VALUES>, ATOMS_M * ATOMS_N>;

// Where a pass begins in C.
struct Origin {
  Index batch, row, column;
};

// Where this thread stands in its block.
struct Place {
  unsigned lane = threadIdx.x % LANES, wave = threadIdx.x / LANES;
  unsigned slice = wave % WAVES_K;  // of each K tile
  unsigned row = wave / WAVES_K / WAVES_N * (PASS_M / WAVES_M);
  unsigned column = wave / WAVES_K % WAVES_N * (PASS_N / WAVES_N);
};

}  // namespace gemm
