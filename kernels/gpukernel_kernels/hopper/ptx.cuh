// Hopper's instructions for barriers, clusters and TMA. Shared memory goes by 32-bit address.
#pragma once

namespace hopper {

// Threads and clusters

DEVICE bool elect_one() {
    u32 elected;
    asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
    return elected;
}

template <int COUNT> DEVICE void grow_registers() { asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(COUNT)); }
template <int COUNT> DEVICE void shrink_registers() { asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(COUNT)); }

DEVICE void named_sync(int name, int threads) { asm volatile("bar.sync %0, %1;" ::"r"(name), "r"(threads) : "memory"); }

// Waits for the cluster's threads that are still running. It publishes no writes, and so is quick.
DEVICE void cluster_meet() { asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory"); }

// The same, after which other CTAs may overwrite this one's shared memory. A full release would wait for L2.
DEVICE void cluster_hand_over() {
#if __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1208
    asm volatile("fence.release.sync_restrict::shared::cta.cluster;" ::: "memory");
    cluster_meet();
#else
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
#endif
}

// Shared memory

DEVICE u32 shared_base() {
    extern __shared__ __align__(1024) unsigned char memory[];
    return __cvta_generic_to_shared(memory);
}

// The same address in the shared memory of another CTA of the cluster.
DEVICE u32 in_block(int rank, u32 address) {
    asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
    return address;
}

DEVICE float load_shared(u32 address) {
    float value;
    asm volatile("ld.shared.f32 %0, [%1];" : "=f"(value) : "r"(address));
    return value;
}

DEVICE Vector load_vector(u32 address) {
    u32 words[4];
    asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(words[0]), "=r"(words[1]), "=r"(words[2]), "=r"(words[3]) : "r"(address));
    Vector vector;
    memcpy(&vector, words, sizeof(vector));
    return vector;
}

DEVICE void store_pair(u32 address, u32 first, u32 second) {
    asm volatile("st.shared.v2.b32 [%0], {%1, %2};" ::"r"(address), "r"(first), "r"(second));
}

// Stores into any CTA of the cluster, and counts the bytes on a barrier there.
DEVICE void send_vector(u32 cluster_address, const Sum* values, u32 cluster_barrier) {
    u32 words[4];
    memcpy(words, values, sizeof(words));
    asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];"
                 ::"r"(cluster_address), "r"(words[0]), "r"(words[1]), "r"(words[2]), "r"(words[3]),
                 "r"(cluster_barrier) : "memory");
}

// A warp stores two 8 x 8 matrices of 16-bit values. Lanes 0 to 15 each name where one row goes.
template <bool TRANSPOSE> DEVICE void store_matrices(u32 row_address, u32 first, u32 second) {
    if constexpr (TRANSPOSE)
        asm volatile("stmatrix.sync.aligned.m8n8.x2.trans.shared.b16 [%0], {%1, %2};" ::"r"(row_address), "r"(first), "r"(second));
    else
        asm volatile("stmatrix.sync.aligned.m8n8.x2.shared.b16 [%0], {%1, %2};" ::"r"(row_address), "r"(first), "r"(second));
}

// Barriers in shared memory, which count arrivals and bytes

DEVICE void barrier_init(u32 barrier, int arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

DEVICE void publish_barriers() { asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory"); }

DEVICE void barrier_arrive(u32 barrier) { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(barrier) : "memory"); }

DEVICE void barrier_arrive_remote(u32 cluster_address) {
    asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(cluster_address) : "memory");
}

DEVICE void barrier_arrive_expecting(u32 barrier, int bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes) : "memory");
}

// Waits for the phase of that parity to end, and traps after two seconds, so that a fault cannot hang
// the card. The clock is read only once the first try has failed.
DEVICE void barrier_wait(u32 barrier, u32 parity) {
    asm volatile(R"({
        .reg .pred ready, in_time;
        .reg .u32 start, waited;
        mbarrier.try_wait.parity.shared.b64 ready, [%0], %1;
        @ready bra done;
        mov.u32 start, %%globaltimer_lo;
    again:
        mov.u32 waited, %%globaltimer_lo;
        mbarrier.try_wait.parity.shared.b64 ready, [%0], %1;
        @ready bra done;
        sub.u32 waited, waited, start;
        setp.lt.u32 in_time, waited, 2000000000;
        @in_time bra again;
        trap;
    done:
    })" ::"r"(barrier), "r"(parity) : "memory");
}

// Counters in global memory

// Publishes the writes before it.
DEVICE void count_arrival(u32* counter) { asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter) : "memory"); }

// Afterwards, TMA sees what the arrivals published. It has the same deadline as a barrier.
DEVICE void await_arrivals(const u32* counter, u32 count) {
    asm volatile(R"({
        .reg .pred ready, in_time;
        .reg .u32 start, waited, seen;
        mov.u32 start, %%globaltimer_lo;
    again:
        mov.u32 waited, %%globaltimer_lo;
        ld.acquire.gpu.global.u32 seen, [%0];
        setp.eq.u32 ready, seen, %1;
        @ready bra done;
        sub.u32 waited, waited, start;
        setp.lt.u32 in_time, waited, 2000000000;
        @in_time bra again;
        trap;
    done:
        fence.proxy.async.global;
    })" ::"l"(counter), "r"(count) : "memory");
}

// Asynchronous copies

DEVICE void prefetch_map(const TensorMap& map) { asm volatile("prefetch.tensormap [%0];" ::"l"(&map)); }
DEVICE void prefetch_line(const void* address) { asm volatile("prefetch.global.L1 [%0];" ::"l"(address)); }

// Copies one box of a tensor to `address` and counts its bytes on `barrier`: here, or in each CTA of
// `blocks`, a bit mask of ranks. What lies outside the tensor reads as zero.
template <bool MULTICAST>
DEVICE void load_box(u32 address, const TensorMap& map, int inner, int outer, int batch, u32 barrier,
                     unsigned short blocks, u64 policy) {
    if constexpr (MULTICAST)
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     ".multicast::cluster.L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6, %7;" ::"r"(address),
                     "l"(&map), "r"(inner), "r"(outer), "r"(batch), "r"(barrier), "h"(blocks), "l"(policy) : "memory");
    else
        asm volatile("cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
                     ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], %6;" ::"r"(address),
                     "l"(&map), "r"(inner), "r"(outer), "r"(batch), "r"(barrier), "l"(policy) : "memory");
}

DEVICE void load_bytes(u32 address, const void* source, int bytes, u32 barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];"
                 ::"r"(address), "l"(source), "r"(bytes), "r"(barrier) : "memory");
}

// The other way. What lies outside the tensor is dropped.
DEVICE void store_box(u32 address, const TensorMap& map, int inner, int outer, int batch, u64 policy) {
    asm volatile("cp.async.bulk.tensor.3d.global.shared::cta.bulk_group.L2::cache_hint [%1, {%2, %3, %4}], [%0], %5;"
                 ::"r"(address), "l"(&map), "r"(inner), "r"(outer), "r"(batch), "l"(policy) : "memory");
}

DEVICE void fence_async_proxy() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }
DEVICE void commit_stores() { asm volatile("cp.async.bulk.commit_group;" ::: "memory"); }

// Waits until all but the last PENDING groups of stores have read their shared memory.
template <int PENDING> DEVICE void wait_stores() { asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(PENDING) : "memory"); }

DEVICE void load_word(u32 address, const float* source) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(address), "l"(source) : "memory");
}

DEVICE void barrier_arrive_after_words(u32 barrier) {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier) : "memory");
}

DEVICE void wait_words() { asm volatile("cp.async.wait_all;" ::: "memory"); }

// 16-bit floats, without the headers that would double the compile time

template <Type TYPE> DEVICE u32 pack(float low, float high) {
    u32 pair;
    if constexpr (TYPE == Type::bf16) asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    else asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

template <Type TYPE> DEVICE float widen(unsigned short bits) {
    float value;
    if constexpr (TYPE == Type::bf16) asm("cvt.f32.bf16 %0, %1;" : "=f"(value) : "h"(bits));
    else asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

}  // namespace hopper
