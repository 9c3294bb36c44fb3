// ptx.cuh and wgmma.cuh for the CPU emulator, after the PTX manual's description of each instruction.
//
// Copies and products happen at once. So this shows faults of indexing, layout and barrier counts, and
// deadlocks; a missing fence or wait for an asynchronous unit shows only on the card.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

namespace hopper {

namespace emulator = gpukernel::emulator;

template <class T> DEVICE T& shared(u32 address) { return *static_cast<T*>(emulator::shared_pointer(address)); }

template <class To, class From> DEVICE To reinterpret(const From& from) {
    To to;
    memcpy(static_cast<void*>(&to), &from, sizeof(to));
    return to;
}

// Bits 7 and up of an address pick the order of the 16-byte pieces in a line of `span` bytes.
DEVICE u32 swizzled(u32 address, u32 span) { return span ? address ^ (address >> 3 & (span - 16)) : address; }

// What only affects timing or the order of asynchronous units

template <int COUNT> DEVICE void grow_registers() {}
template <int COUNT> DEVICE void shrink_registers() {}
template <int PENDING> DEVICE void wait_stores() {}
template <int COUNT> DEVICE void pin(Fragment (&)[COUNT]) {}
DEVICE void publish_barriers() {}
DEVICE void fence_async_proxy() {}
DEVICE void prefetch_map(const TensorMap&) {}
DEVICE void prefetch_line(const void*) {}
DEVICE void commit_stores() {}
DEVICE void wait_words() {}
DEVICE void mma_begin() {}
DEVICE void mma_commit() {}

// Threads, clusters and shared memory

DEVICE bool elect_one() { return lane() == 0; }
DEVICE void named_sync(int name, int threads) { emulator::named_barrier(name, threads); }
DEVICE void cluster_meet() { emulator::cluster_sync(); }
DEVICE void cluster_hand_over() { emulator::cluster_sync(); }
DEVICE u32 shared_base() { return emulator::shared_address(emulator::dynamic_shared()); }
DEVICE u32 in_block(int rank, u32 address) { return emulator::peer_address(address, rank); }
DEVICE float load_shared(u32 address) { return shared<float>(address); }
DEVICE void store_pair(u32 address, u32 first, u32 second) { shared<uint2>(address) = {first, second}; }
DEVICE Vector load_vector(u32 address) { return shared<Vector>(address); }

template <bool TRANSPOSE> DEVICE void store_matrices(u32 row_address, u32 first, u32 second) {
    struct Lane {
        u32 row_address, pairs[2];
    } mine{row_address, {first, second}};
    emulator::warp_collective(mine, [](Lane* const* lanes) {
        for (int matrix = 0; matrix < 2; ++matrix)
            for (int index = 0; index < 64; ++index) {
                const int row = TRANSPOSE ? index % 8 : index / 8, column = TRANSPOSE ? index / 8 : index % 8;
                const u32 address = lanes[8 * matrix + row]->row_address + 2 * column;
                shared<unsigned short>(address) = lanes[index / 2]->pairs[matrix] >> index % 2 * 16;
            }
    });
}

// Barriers

struct Barrier {
    i64 bytes : 24;
    u64 arrivals : 16, missing : 16, parity : 1;

    DEVICE void count(int arrived, int expected_bytes) {
        if (arrived > missing) emulator::fail("an mbarrier got more arrivals than it was set up for");
        missing -= arrived;
        bytes += expected_bytes;
        if (missing == 0 && bytes == 0) missing = arrivals, parity ^= 1;
    }
};

DEVICE void barrier_init(u32 barrier, u32 arrivals) { shared<Barrier>(barrier) = {0, arrivals, arrivals, 0}; }
DEVICE void barrier_arrive(u32 barrier) { shared<Barrier>(barrier).count(1, 0); }
DEVICE void barrier_arrive_remote(u32 cluster_address) { barrier_arrive(cluster_address); }
DEVICE void barrier_arrive_after_words(u32 barrier) { barrier_arrive(barrier); }
DEVICE void barrier_arrive_expecting(u32 barrier, int bytes) { shared<Barrier>(barrier).count(1, bytes); }

DEVICE void barrier_wait(u32 barrier, u32 parity) {
    emulator::wait_until([=] { return shared<Barrier>(barrier).parity != parity; }, "an mbarrier");
}

DEVICE void count_arrival(u32* counter) { atomicAdd(counter, 1u); }

DEVICE void await_arrivals(u32* counter, u32 count) {
    while (atomicAdd(counter, 0u) != count) __nanosleep(100);
}

// Copies

DEVICE void load_bytes(u32 address, const void* source, int bytes, u32 barrier) {
    memcpy(emulator::shared_pointer(address), source, bytes);
    shared<Barrier>(barrier).count(0, -bytes);
}

DEVICE void load_word(u32 address, const float* source) { shared<float>(address) = *source; }

DEVICE void send_vector(u32 cluster_address, const Sum* values, u32 cluster_barrier) {
    memcpy(&shared<Vector>(cluster_address), values, sizeof(Vector));
    shared<Barrier>(cluster_barrier).count(0, -int(sizeof(Vector)));
}

// Calls `move(address in shared memory, place in the tensor, bytes inside the tensor)` for each 16 bytes of
// a box, and returns the box's bytes.
template <class Move> DEVICE int each_piece(u32 address, const TensorMap& opaque, i64 inner, i64 outer, i64 batch, Move move) {
    const auto map = reinterpret<emulator::TensorMap>(opaque);
    const int line_bytes = map.box[0] * map.element_bytes;
    if (address % (map.swizzle ? 8 * map.swizzle : 128)) emulator::fail("a box in shared memory is misaligned");
    for (i64 line = 0; line < map.box[1]; ++line) {
        const bool inside = outer + line < i64(map.sizes[1]) && batch < i64(map.sizes[2]);
        const i64 left = inside ? (i64(map.sizes[0]) - inner) * map.element_bytes : 0;
        char* start = map.address + batch * map.strides[2] + (outer + line) * map.strides[1] + inner * map.element_bytes;
        for (int byte = 0; byte < line_bytes; byte += 16) {
            const int bytes = left - byte > 16 ? 16 : left > byte ? left - byte : 0;
            move(swizzled(address + line * line_bytes + byte, map.swizzle), start + byte, bytes);
        }
    }
    return line_bytes * map.box[1];
}

template <bool MULTICAST>
DEVICE void load_box(u32 address, const TensorMap& map, int inner, int outer, int batch, u32 barrier,
                     unsigned short blocks, u64) {
    for (int rank = 0; rank < 16; ++rank) {
        if (MULTICAST ? !(blocks >> rank & 1) : rank != int(emulator::cluster_rank())) continue;
        const int landed = each_piece(in_block(rank, address), map, inner, outer, batch, [](u32 to, char* from, int bytes) {
            memcpy(memset(emulator::shared_pointer(to), 0, 16), from, bytes);
        });
        shared<Barrier>(in_block(rank, barrier)).count(0, -landed);
    }
}

DEVICE void store_box(u32 address, const TensorMap& map, int inner, int outer, int batch, u64) {
    each_piece(address, map, inner, outer, batch,
               [](u32 from, char* to, int bytes) { memcpy(to, emulator::shared_pointer(from), bytes); });
}

// Numbers

template <Type TYPE> DEVICE u32 pack(float low, float high) {
    if constexpr (TYPE == Type::bf16) return reinterpret<u32>(__floats2bfloat162_rn(low, high));
    else return reinterpret<u32>(__floats2half2_rn(low, high));
}

template <Type TYPE> DEVICE float widen(unsigned short bits) {
    if constexpr (TYPE == Type::bf16) return float(reinterpret<__nv_bfloat16>(bits));
    else if constexpr (TYPE == Type::fp16) return float(reinterpret<__half>(bits));
    else if constexpr (TYPE == Type::e4m3) return float(reinterpret<__nv_fp8_e4m3>(bits));
    else return float(reinterpret<__nv_fp8_e5m2>(bits));
}

// Products

// One row of the operand that a descriptor names.
template <bool ALONG_K> DEVICE void read_row(u64 descriptor, int row, Sum (&values)[MMA_K]) {
    if (descriptor >> 62 != 1) emulator::fail("only the 128-byte swizzle is emulated");
    const auto field = [=](int shift) { return u32(descriptor >> shift & 0x3fff) * 16; };
    const u32 start = field(0), leading = field(16), stride = field(32), base = shared_base();
    const char* memory = emulator::dynamic_shared();
    for (int k = 0; k < MMA_K; ++k) {
        const u32 offset = ALONG_K ? row / 8 * stride + row % 8 * 128 + k * INPUT_BYTES
                                   : row / 64 * leading + k / 8 * stride + k % 8 * 128 + row % 64 * INPUT_BYTES;
        u64 bits = 0;
        memcpy(&bits, memory + swizzled(start + offset, 128) - base % (1 << 18), INPUT_BYTES);
        if constexpr (INPUT == Type::int8) values[k] = static_cast<signed char>(bits);
        else if constexpr (INPUT == Type::tf32) values[k] = reinterpret<float>(bits & 0xffffe000);
        else values[k] = widen<INPUT>(bits);
    }
}

// Each thread computes its own fragments.
__attribute__((noinline)) inline void mma(Fragment* sums, u64 x, u64 y, int add) {
    Sum rows[2][MMA_K], column[MMA_K];
    for (int i = 0; i < 2; ++i) read_row<X_ALONG_K>(x, fragment_x() + 8 * i, rows[i]);
    for (int f = 0; f < PIECE_FRAGMENTS; ++f)
        for (int j = 0; j < 2; ++j) {
            read_row<Y_ALONG_K>(y, 8 * f + fragment_y() + j, column);
            for (int i = 0; i < 2; ++i) {
                Sum sum = 0;
                for (int k = 0; k < MMA_K; ++k) sum += rows[i][k] * column[k];
                sums[f].at[i][j] = add ? sums[f].at[i][j] + sum : sum;
            }
        }
}

template <class T> DEVICE void mma_fp64(FragmentOf<T>& sum, const T* upper, const T* lower, const T* y) {
    struct Lane {
        FragmentOf<T> sum;
        T x[2][2], y[2];
    } mine{sum, {{upper[0], upper[1]}, {lower[0], lower[1]}}, {y[0], y[1]}};
    emulator::warp_collective(mine, [](Lane* const* lanes) {
        for (int lane = 0; lane < 32; ++lane)
            FOR_EACH_ELEMENT(i, j) for (int k = 0; k < 8; ++k) {
                const Lane &row = *lanes[lane / 4 * 4 + k % 4], &column = *lanes[(lane % 4 * 2 + j) * 4 + k % 4];
                lanes[lane]->sum.at[i][j] += row.x[i][k / 4] * column.y[k / 4];
            }
    });
    sum = mine.sum;
}

template <int PENDING> DEVICE void mma_wait() { __syncwarp(); }

}  // namespace hopper
