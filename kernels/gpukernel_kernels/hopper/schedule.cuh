// Which tiles a CTA computes, and over which part of K.
//
// A cluster is either a patch of CLUSTER_X x CLUSTER_Y tiles whose CTAs share their loads, or SPLIT_K
// CTAs that share one tile. In each turn it computes one patch; the grid fits the card, and its
// clusters take turns in rotation.
#pragma once

#include "member.cuh"

namespace hopper {

struct Tile {
    int x, y, batch;  // of its first element
};

// The grid's x runs over one cluster.
DEVICE u32 cluster_rank() { return SHARERS * SPLIT_K > 1 ? blockIdx.x : 0; }
DEVICE u32 rank_x() { return cluster_rank() % CLUSTER_X; }
DEVICE u32 rank_y() { return CLUSTER_Y > 1 ? cluster_rank() / CLUSTER_X : 0; }

struct Schedule {
    const Arguments& args;
    int first_k_step = 0, k_steps;
    u32 first_turn = blockIdx.y + blockIdx.z * gridDim.y, stride = gridDim.y * gridDim.z;

    DEVICE explicit Schedule(const Arguments& args) : args(args), k_steps(args.k_steps) {
        if constexpr (SPLIT_K > 1) {
            first_k_step = cluster_rank() * args.k_steps / SPLIT_K;
            k_steps = (cluster_rank() + 1) * args.k_steps / SPLIT_K - first_k_step;
        }
    }

    // Turns sweep along y in groups a few patches tall, so the tiles in flight form a near square whose
    // operands stay in L2. Odd groups sweep backwards, starting on what is still cached.
    DEVICE Tile tile(u32 turn) const {
        const auto [batch, in_batch] = args.per_batch.divide(turn);
        const auto [group, in_group] = args.per_group.divide(in_batch);
        const Divisor height = group < args.full_groups ? args.height : args.last_height;
        const auto [along, down] = height.divide(in_group);
        const u32 patch_x = group * args.height.value + down, patch_y = group % 2 ? args.patches_y - 1 - along : along;
        return {int(patch_x * CLUSTER_X + rank_x()) * TILE_X, int(patch_y * CLUSTER_Y + rank_y()) * TILE_Y, int(batch)};
    }
};

}  // namespace hopper
