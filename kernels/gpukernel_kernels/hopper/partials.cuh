// How the sums of a tile of the tail reach its owner: through scratch memory, and then the owner's ring.
// The owner adds the parts in one fixed order, so results repeat from run to run.
#pragma once

#include "ring.cuh"

namespace hopper {

constexpr int STAGE_FRAGMENTS = STAGE_BYTES / PART_BYTES;
constexpr int STAGES_PER_PART = (FRAGMENTS + STAGE_FRAGMENTS - 1) / STAGE_FRAGMENTS;

DEVICE Fragment* partial_sums(const Tail& tail, const Job& job, int part, int fragment) {
    return tail.partials + ((job.tail * tail.parts + part) * FRAGMENTS + fragment) * (CONSUMERS * WARPGROUP);
}

// For the consumers of a CTA that does not own the tile.
DEVICE void hand_on(const Accumulators& sums, const Tail& tail, const Job& job) {
    Fragment* mine = partial_sums(tail, job, job.hands_on, 0) + threadIdx.x;
#pragma unroll
    for (int f = 0; f < FRAGMENTS; ++f) mine[f * CONSUMERS * WARPGROUP] = sums[f];
    __syncwarp();
    if (lane() == 0) count_arrival(tail.arrivals + job.tail);
}

// For the owner's producer.
DEVICE void load_partials(Ring& ring, const Tail& tail, const Job& job) {
    await_arrivals(tail.arrivals + job.tail, tail.parts * CONSUMERS * 4);
    tail.arrivals[job.tail] = 0;
#pragma unroll 1
    for (int part = 0; part < tail.parts; ++part)
#pragma unroll 1
        for (int first = 0; first < FRAGMENTS; first += STAGE_FRAGMENTS, ring.advance()) {
            const int bytes = min(STAGE_FRAGMENTS, FRAGMENTS - first) * PART_BYTES;
            ring.wait_empty();
            barrier_arrive_expecting(ring.full(), bytes);
            load_bytes(ring.x(), partial_sums(tail, job, part, first), bytes, ring.full());
        }
}

// For the owner's consumers.
DEVICE void add_partials(Accumulators& sums, Ring& ring, const Tail& tail) {
#pragma unroll 1
    for (int part = 0; part < tail.parts; ++part)
#pragma unroll
        for (int f = 0; f < FRAGMENTS; ++f) {
            if (f % STAGE_FRAGMENTS == 0) ring.wait_full();
            const u32 address = ring.x() + f % STAGE_FRAGMENTS * PART_BYTES + threadIdx.x * sizeof(Fragment);
            add_from_shared(sums[f], address, sizeof(Vector));
            if ((f + 1) % STAGE_FRAGMENTS == 0 || f + 1 == FRAGMENTS) {
                ring.release_after_loads();
                ring.advance();
            }
        }
}

}  // namespace hopper
