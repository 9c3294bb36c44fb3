// Picks the vendor's header. Each one defines:
//
//   ASYNC_COPY, and with it copy_async, commit_copies and wait_for_copies
//   favour_this_wave(bool)
//   MatrixAtom<T, M, N, K>, whose EXISTS says if the target has instructions for that warp tile
//
// An atom is the smallest product that one wave makes, M x N x K. It has:
//
//   load_a(tile, row, k, lane), load_b(tile, column, k, lane)   a lane's share of the inputs
//   multiply(a, b, sums)                                        adds the product to a lane's VALUES sums
//   row(lane, value), column(lane, value)                       where each of those sums belongs
//   RUN                                                         how many of them are neighbours in a row
//   LOSES_BITS                                                  whether it sums with fewer bits than fp32
#pragma once

#if defined(__CUDA_ARCH__)
#include "nvidia_atoms.cuh"
#else
#include "amd_atoms.cuh"
#endif
