// What the families of asynchronous work share.
//
// Such work lands as late as it may, or in the reverse order of threads as early: each shows another missing wait.
#pragma once

#include "../instructions/lanewise.h"

namespace gpukernel::emulator::ptx {

// mbarriers.cpp
Mbarrier& mbarrier_at(const Warp& warp, int lane, Space space, u64 address);
void arrive(const Warp& warp, int lane, Mbarrier& barrier, u32 count);
void complete_bytes(const Warp& warp, Mbarrier& barrier, s32 bytes);
void land_on(const Warp& warp, Mbarrier& barrier, Task* task);

// copies.cpp
void land_in_group(Warp& warp, int lane, Task* task);
// CUTLASS has a whole warp issue each store. Copies with the same operands write the same bytes, which is no race.
inline bool repeats_first_lane(const Instruction& instruction, const Warp& warp, Lanes lanes, int lane, int operands) {
    const int first = first_lane(lanes);
    for (int index = 0; index < operands; ++index)
        if (warp.get(instruction.operands[index], lane) != warp.get(instruction.operands[index], first)) return false;
    return lane != first;
}

void reduce_bytes(char* to, const char* from, size_t bytes, AtomicOperation operation, Type type, bool flushes = false);
// The blocks that a copy to shared memory goes to, as ranks in the cluster.
u32 receivers_of(const Instruction& instruction, const Warp& warp, int lane, u32 address, Operand multicast_mask);
inline u32 in_peer(u32 address, int rank) { return low_bits(address, PEER_SHIFT) | (rank + 1) << PEER_SHIFT; }
const races::Site* site_for_source(const Decoder& decoder, races::Op op);
Operand whole_address(Decoder& decoder, const Argument& argument, Space space);  // with its offset added

// tensor_maps.cpp
void decode_tensor_copy(Decoder& decoder);

// Of a shared address: a swizzle of 32, 64 or 128 bytes XORs bits from bit 7 into those from bit 4.
inline u32 swizzled(u32 address, u32 swizzle_bytes) { return swizzle_bytes ? address ^ (address >> 3 & (swizzle_bytes - 16)) : address; }

}  // namespace gpukernel::emulator::ptx
