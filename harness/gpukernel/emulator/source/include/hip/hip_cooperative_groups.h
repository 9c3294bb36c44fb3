// Cooperative groups: tiles of a warp, the block, the cluster and the grid.
#pragma once
#include <hip/hip_runtime.h>

namespace cooperative_groups {

struct thread_block {
    static void sync(GK_SITE) { __syncthreads(site); }
    static dim3 group_index() { return blockIdx; }
    static dim3 thread_index() { return threadIdx; }
    static dim3 group_dim() { return blockDim; }
    static dim3 dim_threads() { return blockDim; }
    static unsigned size() { return blockDim.x * blockDim.y * blockDim.z; }
    static unsigned num_threads() { return size(); }
    static unsigned thread_rank() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }
};
inline thread_block this_thread_block() { return {}; }

struct grid_group {
    static void sync(GK_SITE) { gpukernel::emulator::sync_grid(); }
    static bool is_valid() { return true; }
    static dim3 block_index() { return blockIdx; }
    static size_t num_blocks() { return size_t(gridDim.x) * gridDim.y * gridDim.z; }
    static size_t block_rank() { return (size_t(blockIdx.z) * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x; }
    static size_t size() { return num_blocks() * thread_block::size(); }
    static size_t num_threads() { return size(); }
    static size_t thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
};
inline grid_group this_grid() { return {}; }

struct cluster_group {
    static void sync(GK_SITE) { gpukernel::emulator::cluster_sync(); }
    static void barrier_arrive() { gpukernel::emulator::cluster_arrive(); }
    static void barrier_wait() { gpukernel::emulator::cluster_wait(); }
    static dim3 dim_blocks() { return gpukernel::emulator::cluster_shape(); }
    static unsigned num_blocks() { return gpukernel::emulator::cluster_size(); }
    static unsigned block_rank() { return gpukernel::emulator::cluster_rank(); }
    static unsigned size() { return num_blocks() * thread_block::size(); }
    static unsigned num_threads() { return size(); }
    static unsigned thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
    template <class Value> static Value* map_shared_rank(Value* own, int rank) {
        using namespace gpukernel::emulator;
        return (Value*)shared_pointer(peer_address(shared_address(own), rank));
    }
};
inline cluster_group this_cluster() { return {}; }

template <unsigned Size, class Parent = void> struct thread_block_tile {
    static_assert(Size <= warpSize && (Size & (Size - 1)) == 0, "the emulator's tiles lie within a warp");
    unsigned parent_rank, parent_size;

    static GK_MASK members() { return gpukernel::emulator::ALL_LANES >> (64 - Size) << (__lane_id() & -Size); }
    static void sync(GK_SITE) { __syncwarp(members(), site); }
    static constexpr unsigned size() { return Size; }
    static constexpr unsigned num_threads() { return Size; }
    static unsigned thread_rank() { return __lane_id() % Size; }
    unsigned meta_group_rank() const { return parent_rank / Size; }
    unsigned meta_group_size() const { return (parent_size + Size - 1) / Size; }

    template <class Value> static Value shfl(Value value, int source) { return __shfl_sync(members(), value, source, Size); }
    template <class Value> static Value shfl_up(Value value, int by) { return __shfl_up_sync(members(), value, by, Size); }
    template <class Value> static Value shfl_down(Value value, int by) { return __shfl_down_sync(members(), value, by, Size); }
    template <class Value> static Value shfl_xor(Value value, int bits) { return __shfl_xor_sync(members(), value, bits, Size); }
    static GK_LANES ballot(int predicate) { return __ballot_sync(members(), predicate) >> (__lane_id() & -Size); }
    static int any(int predicate) { return ballot(predicate) != 0; }
    static int all(int predicate) { return ballot(!predicate) == 0; }
};

template <unsigned Size, class Parent> thread_block_tile<Size> tiled_partition(const Parent& parent) {
    return {parent.thread_rank(), parent.size()};
}
template <class Group> void sync(const Group& group, GK_SITE) { group.sync(site); }

}  // namespace cooperative_groups
