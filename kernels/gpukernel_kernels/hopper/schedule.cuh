// Which tiles a CTA computes, and over which part of K.
//
// A cluster is a patch of CLUSTER_X x CLUSTER_Y tiles whose CTAs share their loads, once for each of the
// SPLIT_K parts of K. In each turn it computes one patch; the grid fits the card, and its clusters take
// turns in rotation.
//
// With STREAM_K, the patches that are too few for a last whole wave form the tail, and all clusters share it.
// Each patch gets as many clusters as every patch can have, which divide K and so stay in step for L2's
// sake. The clusters left over are helpers, and take the first steps of several patches. See partials.cuh.
#pragma once

#include "member.cuh"

namespace hopper {

struct Tile {
    int x, y, batch;  // of its first element
};

// The grid's x runs over one cluster.
DEVICE u32 cluster_rank() { return SHARERS * SPLIT_K > 1 ? blockIdx.x : 0; }
DEVICE u32 rank_x() { return cluster_rank() % CLUSTER_X; }
DEVICE u32 rank_y() { return CLUSTER_Y > 1 ? cluster_rank() / CLUSTER_X % CLUSTER_Y : 0; }
DEVICE u32 rank_k() { return SPLIT_K > 1 ? cluster_rank() / SHARERS : 0; }

// One tile, over some steps of K.
struct Job {
    Tile tile;
    int first_step, steps;
    int tail = -1;      // which tile of the tail it is, if any
    int hands_on = -1;  // as which part its sums go to the tile's owner, if that is another CTA

    DEVICE bool is_partial() const { return STREAM_K && hands_on >= 0; }
    DEVICE bool gathers() const { return STREAM_K && tail >= 0 && hands_on < 0; }
};

class Schedule {
    const Arguments& args;
    const u32 cluster = blockIdx.y + blockIdx.z * gridDim.y, clusters = gridDim.y * gridDim.z;
    u32 turn = cluster;

public:
    DEVICE explicit Schedule(const Arguments& args) : args(args) {}

    // False once there is no job left.
    DEVICE bool next(Job& job) {
        if (turn >= args.turns) return STREAM_K && next_in_tail(job);
        const int first = rank_k() * args.k_steps / SPLIT_K, end = (rank_k() + 1) * args.k_steps / SPLIT_K;
        job = {tile(turn), first, end - first};
        turn += clusters;
        return true;
    }

private:
    // The first clusters are the helpers, and the last ones the owners. So none waits for one that starts later.
    DEVICE bool next_in_tail(Job& job) {
        const Tail& tail = args.tail;
        const u32 index = turn - args.turns;
        if (tail.parts == 0) return false;
        if (cluster < tail.helpers) {
            if (index >= tail.patches.value || tail.helped_steps == 0) return false;
            job = {{}, 0, tail.helped_steps, int(index), tail.parts - 1};
            turn += tail.helpers;
        } else {
            if (index != cluster) return false;
            const auto [part, patch] = tail.patches.divide(cluster - tail.helpers);
            const int first = tail.helped_steps + part * tail.part_steps;
            const bool owns = part + (tail.helped_steps > 0) == tail.parts;
            job = {{}, first, owns ? args.k_steps - first : tail.part_steps, int(patch), owns ? -1 : int(part)};
            turn += clusters;
        }
        job.tile = tile(args.turns + job.tail);
        job.tail = job.tail * SHARERS + cluster_rank();
        return true;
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
