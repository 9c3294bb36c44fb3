// The three ways from accumulators to C. Each has `store`, for the end of a tile; `meanwhile`, which
// the main loop calls at every step; and `drain`, for the end of the kernel.
#pragma once

#include "finish.cuh"
#include "ring.cuh"

namespace hopper {

template <Epilogue> struct Output;

// Straight from registers.
template <> struct Output<Epilogue::direct> {
    DEVICE Output(const TensorMap&, const Arguments&, int) {}
    DEVICE void meanwhile(int) {}
    DEVICE void drain() {}

    DEVICE void store(const Accumulators& sums, const Finisher& finisher) {
#pragma unroll
        for (int f = 0; f < FRAGMENTS; ++f) finisher.write(sums[f], f);
    }
};

// SPLIT_K CTAs of a cluster hold partial sums of one tile. Each sends fragment f to number f % SPLIT_K, which
// adds the parts up, always in the same order. No workspace is needed.
template <> struct Output<Epilogue::split> : Output<Epilogue::direct> {
    using Output<Epilogue::direct>::Output;

    DEVICE void store(const Accumulators& sums, const Finisher& finisher) {
        constexpr int VECTORS = sizeof(Fragment) / sizeof(Vector), VECTOR_BYTES = PART_BYTES / VECTORS;
        const u32 parts = shared_base() + threadIdx.x * sizeof(Vector), rank = rank_k();
        const int my_fragments = (FRAGMENTS - rank + SPLIT_K - 1) / SPLIT_K;
        if (threadIdx.x == 0) barrier_arrive_expecting(parts_landed(), my_fragments * SPLIT_K * PART_BYTES);
        cluster_hand_over();  // no CTA reads its stages any more
#pragma unroll
        for (int f = 0; f < FRAGMENTS; ++f) {
            const u32 place = parts + (f / SPLIT_K * SPLIT_K + rank) * PART_BYTES;
            const u32 owner = f % SPLIT_K * SHARERS + cluster_rank() % SHARERS;
#pragma unroll
            for (int v = 0; v < VECTORS; ++v)
                send_vector(in_block(owner, place + v * VECTOR_BYTES), sums[f].at[v], in_block(owner, parts_landed()));
        }
        barrier_wait(parts_landed(), 0);
        constexpr int UNROLLED = SHARE < 8 ? 1 : 2;
#pragma unroll UNROLLED
        for (int mine = 0; mine < my_fragments; ++mine) {
            Fragment sum = {};
#pragma unroll
            for (int part = 0; part < SPLIT_K; ++part)
                add_from_shared(sum, parts + (mine * SPLIT_K + part) * PART_BYTES, VECTOR_BYTES);
            finisher.write(sum, mine * SPLIT_K + rank);
        }
    }
};

// Through shared memory and TMA, a chunk of 64 x BUFFER_Y at a time. All CTAs end their tiles
// together, and would then wait for L2 with idle tensor cores. So where registers allow, a finished tile
// is held in them, and trickles out during the next.
template <> struct Output<Epilogue::staged> {
    static constexpr int BAND_CHUNKS = (TILE_Y + BUFFER_Y - 1) / BUFFER_Y, CHUNKS = BANDS * BAND_CHUNKS;
    static constexpr int STEPS_PER_CHUNK = 4;

    // A buffer holds boxes of 64 x BOX_Y, laid out as C is and swizzled over the length of a line.
    static constexpr int BOX_Y = TILE_Y % BUFFER_Y == 0 ? BUFFER_Y : TILE_Y % 32 == 0 ? 32 : TILE_Y % 16 == 0 ? 16 : 8;
    static constexpr int BOX_BYTES = MMA_X * BOX_Y * BYTES<OUTPUT>, BOX_LINE_BYTES = BYTES<OUTPUT> * (C_ALONG_Y ? BOX_Y : MMA_X);

    const TensorMap& map;
    const Arguments& args;
    const int consumer;
    u32 held[FRAGMENTS][BYTES<OUTPUT>];
    Tile tile = {};  // left undefined, ptxas 13 keeps it in two kinds of register, and can mix it up with the next
    u32 next_chunk = CHUNKS, next_buffer = 0;

    DEVICE Output(const TensorMap& map, const Arguments& args, int consumer) : map(map), args(args), consumer(consumer) {}

    DEVICE void store(const Accumulators& sums, const Finisher& finisher) {
        if constexpr (HOLDS_TILE) send_rest();
        if constexpr (ONE_WAVE && CONSUMERS > 1) named_sync(1 + CONSUMERS, CONSUMERS * WARPGROUP);  // all have left the stages
        tile = finisher.tile;
        next_chunk = 0;
#pragma unroll
        for (int chunk = 0; chunk < CHUNKS; ++chunk) {
            if constexpr (!HOLDS_TILE) await_buffer();
            for_fragments_of(chunk, [&](int f) {
                hold(f, finisher.values(sums[f], f));
                if constexpr (!HOLDS_TILE) put_in_buffer(f);
            });
            if constexpr (!HOLDS_TILE) send_buffer();
        }
    }

    DEVICE void meanwhile(int step) {
        if (HOLDS_TILE && next_chunk < CHUNKS && step % STEPS_PER_CHUNK == 0) send_chunk();
    }

    // Shared memory must outlive the copies out of it.
    DEVICE void drain() {
        if constexpr (HOLDS_TILE) send_rest();
        if (is_leader()) wait_stores<0>();
    }

private:
    DEVICE static bool is_leader() { return threadIdx.x % WARPGROUP == 0; }
    DEVICE u32 buffer() const { return shared_base() + (consumer * BUFFERS + next_buffer) * BUFFER_BYTES; }

    template <class Visit> DEVICE static void for_fragments_of(int chunk, Visit visit) {
#pragma unroll
        for (int i = 0; i < BUFFER_Y / 8; ++i) {
            const int in_band = chunk % BAND_CHUNKS * (BUFFER_Y / 8) + i;
            if (in_band < BAND_FRAGMENTS) visit(chunk / BAND_CHUNKS * BAND_FRAGMENTS + in_band);
        }
    }

    DEVICE void hold(int f, const Values& values) {
        if constexpr (BYTES<OUTPUT> == 2) {
            for (int i = 0; i < 2; ++i) held[f][i] = pack<OUTPUT>(values.at[i][0], values.at[i][1]);
        } else {
            FOR_EACH_ELEMENT(i, j) {
                const Stored<OUTPUT> value = narrow(values.at[i][j]);
                memcpy(&held[f][2 * i + j], &value, sizeof(u32));
            }
        }
    }

    // Where, in a buffer, the row lies that this lane names to stmatrix for a fragment; or its own first pair.
    DEVICE static u32 offset_of(int f) {
        const int warp_x = threadIdx.x % WARPGROUP / 32 * 16, in_buffer = f % BAND_FRAGMENTS * 8 % BUFFER_Y;
        const int y = in_buffer % BOX_Y;
        const u32 offset = BYTES<OUTPUT> > 2 ? fragment_x() * BOX_LINE_BYTES + BYTES<OUTPUT> * (y + fragment_y())
                           : C_ALONG_Y       ? (warp_x + lane() % 16) * BOX_LINE_BYTES + 2 * y
                                             : (y + lane() % 8) * BOX_LINE_BYTES + 2 * (warp_x + (lane() & 8));
        const u32 swizzle = offset / 128 % (BOX_LINE_BYTES / 16) * 16;
        return in_buffer / BOX_Y * BOX_BYTES + (offset ^ swizzle);
    }

    DEVICE void send_rest() {
#pragma unroll 1
        while (next_chunk < CHUNKS) send_chunk();
    }

    // Registers cannot be indexed, so each chunk has its own instructions.
    DEVICE void send_chunk() {
        await_buffer();
#pragma unroll
        for (int f = 0; f < FRAGMENTS; ++f)
            if (f / BAND_FRAGMENTS * BAND_CHUNKS + f % BAND_FRAGMENTS * 8 / BUFFER_Y == next_chunk) put_in_buffer(f);
        send_buffer();
    }

    DEVICE void await_buffer() const {
        if (is_leader()) wait_stores<BUFFERS - 1>();
        named_sync(1 + consumer, WARPGROUP);
    }

    DEVICE void put_in_buffer(int f) const {
        const u32 address = buffer() + offset_of(f);
        if constexpr (BYTES<OUTPUT> == 2) store_matrices<!C_ALONG_Y>(address, held[f][0], held[f][1]);
        else for (int i = 0; i < 2; ++i) store_pair(address + 8 * i * BOX_LINE_BYTES, held[f][2 * i], held[f][2 * i + 1]);
    }

    DEVICE void send_buffer() {
        fence_async_proxy();
        named_sync(1 + consumer, WARPGROUP);
        if (is_leader()) send_boxes(buffer());
        ++next_chunk;
        if (++next_buffer == BUFFERS) next_buffer = 0;
    }

    DEVICE void send_boxes(u32 buffer) const {
        const int x = tile.x + band_x(consumer, next_chunk / BAND_CHUNKS), first = next_chunk % BAND_CHUNKS * BUFFER_Y;
#pragma unroll
        for (int box = 0; box < BUFFER_Y / BOX_Y; ++box) {
            const int y = tile.y + first + box * BOX_Y;
            if (first + box * BOX_Y < TILE_Y)
                store_box(buffer + box * BOX_BYTES, map, C_ALONG_Y ? y : x, C_ALONG_Y ? x : y, tile.batch, args.evict_c);
        }
        commit_stores();
    }
};

}  // namespace hopper
