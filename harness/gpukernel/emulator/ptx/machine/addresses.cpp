// From a lane's address, in any state space, to a checked pointer of the host's.
#include "machine.h"

namespace gpukernel::emulator::ptx {

constexpr int HOST_ADDRESS_BITS = 48;
constexpr u32 STRONG_READS_PER_YIELD = 256;

Block& owner_of(const Warp& warp, int lane, u32 address) {
    const u32 peer = address >> PEER_SHIFT, count = warp.worker->grid.cluster_blocks;
    if (!peer) return *warp.block;
    if (peer > MAX_CLUSTER) report_outside_shared(warp, lane, address, Access::unknown);
    if (peer > count) FAIL(warp, lane, Failure::address, "a cluster of %u blocks has no rank %u", count, peer - 1);
    Block& block = warp.block->cluster->blocks[peer - 1];
    if (block.live_warps) return block;
    note_access(Access::unknown, 0, true);
    FAIL(warp, lane, Failure::address, "access to the shared memory of the cluster's block %u, which has ended", peer - 1);
}

COLD [[noreturn]] static void report_misaligned(const Warp& warp, int lane, Space space, u64 address, u32 alignment, Access access) {
    const bool is_shared = space == SHARED || space == CLUSTER;
    char place[200];
    if (is_shared) describe_shared(warp.worker->grid, low_bits(address, PEER_SHIFT), place, sizeof place);
    else snprintf(place, sizeof place, "%#zx%s", address, space == LOCAL ? " of local memory" : "");
    FAIL(warp, lane, Failure::misaligned, "misaligned address: %s%s at %s, which is not a multiple of %u",
         note_access(access, space == GLOBAL ? address : 0, is_shared), is_shared ? " in shared memory" : "", place, alignment);
}

// A read of a red zone gives NaN, and so matters only if the value is used, as on a GPU.
static char* in_shared(const Warp& warp, int lane, Space space, u32 address, u32 bytes, Access access) {
    const PtxGrid& grid = warp.worker->grid;
    const u64 offset = low_bits(address, PEER_SHIFT);
    if (offset + bytes > grid.shared_bytes || (access == Access::write && offset + bytes > grid.shared_ends[offset / GRANULE]) ||
        (space == SHARED && offset != address && address >> PEER_SHIFT != warp.block->rank + 1)) {
        const u32 end = offset < grid.shared_bytes && offset == address ? grid.shared_ends[offset / GRANULE] : 0;
        report_outside_shared(warp, lane, greater(address, end), access);
    }
    return owner_of(warp, lane, address).shared + offset;
}

char* resolve_lane(const Warp& warp, int lane, Space space, u64 address, u32 bytes, u32 alignment, Access access) {
    const PtxGrid& grid = warp.worker->grid;
    if (space == GENERIC) {
        const u64 window = (address + (u64(1) << 40)) >> 41 << 41;  // so that a stray just below one is known as such
        space = window == SHARED_WINDOW ? CLUSTER : window == LOCAL_WINDOW ? LOCAL : GLOBAL;
    }
    if (space != GLOBAL && space != CONSTANT) address = u32(address);
    if (space == GLOBAL && address >> HOST_ADDRESS_BITS) {
        const u64 window = address >> 60 << 60;
        FAIL(warp, lane, Failure::address, "illegal address: %s at %#zx, %s", note_access(access, 0), address,
             window == SHARED_WINDOW || window == LOCAL_WINDOW ? "which is not in global memory"
                                                               : "where a pointer holds no address at all");
    }
    if (address & (alignment - 1)) report_misaligned(warp, lane, space, address, alignment, access);
    if (space == SHARED || space == CLUSTER) return in_shared(warp, lane, space, address, bytes, access);
    if (space != LOCAL && space != PARAMETER) return (char*)address;
    const u32 size = space == LOCAL ? grid.kernel.stack_bytes : grid.kernel.parameter_bytes;
    if (address + bytes > size)
        FAIL(warp, lane, Failure::address, "illegal address: %s of byte %d of the %s, which has %u bytes", note_access(access, 0),
             int(address), space == LOCAL ? "thread's local memory" : "kernel's parameter list", size);
    return (space == LOCAL ? warp.stacks + size_t(lane) * size : grid.parameters) + address;
}

static bool all_writable(const PtxGrid& grid, const u32* addresses, u32 bytes, u32 highest) {
    u32 lowest = highest, outside = 0;
    EACH_LANE lowest = lesser(lowest, addresses[lane]);
    if (highest + bytes <= grid.shared_ends[lowest / GRANULE]) return true;
    FOR_LANES(lane, WHOLE_WARP) outside |= addresses[lane] + bytes > grid.shared_ends[addresses[lane] / GRANULE];
    return !outside;
}

// Lanes that do not run take the address of one that does, so that whole registers can be checked and loaded.
template <class T, class Base> static void add_offset(T* __restrict addresses, const Base* __restrict base, s64 offset, Lanes lanes) {
    if (lanes == WHOLE_WARP) {
        EACH_LANE addresses[lane] = T(base[lane]) + T(offset);
        return;
    }
    const T first = base[first_lane(lanes)];
    EACH_LANE addresses[lane] = (first ^ ((first ^ T(base[lane])) & -T((lanes & LANE_BITS[lane]) != 0))) + T(offset);
}

Space resolve(Warp& warp, Lanes lanes, Space space, Operand base, s64 offset, u32 bytes, Access access) {
    const PtxGrid& grid = warp.worker->grid;
    char** __restrict pointers = warp.worker->pointers;
    if (space == SHARED || space == CLUSTER) {
        alignas(64) u32 addresses[WARP];
        if (width_of(base) == WORD) add_offset(addresses, warp.at<u32>(base), offset, lanes);
        else add_offset(addresses, warp.at<u64>(base), offset, lanes);
        u32 highest = 0, all_bits = 0;
        EACH_LANE highest = greater(highest, addresses[lane]), all_bits |= addresses[lane];
        if (highest <= grid.shared_bytes - bytes && !(all_bits & (bytes - 1)) &&
            (access == Access::read || all_writable(grid, addresses, bytes, highest))) {
            char* const shared = warp.block->shared;
            EACH_LANE pointers[lane] = shared + addresses[lane];
            return SHARED;
        }
    } else if (space != LOCAL && space != PARAMETER && width_of(base) == DOUBLE_WORD) {
        add_offset((u64*)pointers, warp.at<u64>(base), offset, lanes);
        u64 all_bits = 0;
        EACH_LANE all_bits |= u64(pointers[lane]);
        if (!(all_bits >> HOST_ADDRESS_BITS) && !(all_bits & (bytes - 1))) return space == CONSTANT ? CONSTANT : GLOBAL;
    }
    FOR_LANES(lane, lanes) pointers[lane] = resolve_lane(warp, lane, space, warp.get(base, lane) + offset, bytes, bytes, access);
    FOR_LANES(lane, ~lanes) pointers[lane] = pointers[first_lane(lanes)];
    return space == CLUSTER ? SHARED : space;
}

Space space_of(const Warp& warp, const char* pointer) {
    const PtxGrid& grid = warp.worker->grid;
    if (size_t(pointer - warp.block->cluster->memory) < size_t(grid.shared_bytes) * grid.cluster_blocks) return SHARED;
    if (size_t(pointer - warp.stacks) < size_t(grid.kernel.stack_bytes) * WARP) return LOCAL;
    return size_t(pointer - grid.parameters) < grid.kernel.parameter_bytes ? PARAMETER : GLOBAL;
}

void observe(const Instruction& instruction, Warp& warp, Lanes lanes, Space space, races::Values stored) {
    char* const* pointers = warp.worker->pointers;
    if (space == GENERIC) {
        FOR_LANES(lane, lanes) if (space_of(warp, pointers[lane]) > SHARED) lanes &= ~bit(lane);
    }
    if (seeks_dropped_reads(warp)) lanes &= lanes_that_use(instruction, warp);
    if (lanes && space <= SHARED) races::access(warp.watched(lanes), instruction.site, pointers, stored);
}

// A strong read that sees just what it saw before is how a thread waits for another, so it yields.
// So does any now and then, since a wait may look at many places in turn.
void note_poll(const Instruction& instruction, Warp& warp, Lanes lanes, u64 digest) {
    const char* pointer = warp.worker->pointers[first_lane(lanes)];
    u64& last = warp.polls[uintptr_t(&instruction) / sizeof instruction % 8];
    digest = digest * 31 + u64(pointer) + lanes;
    const bool is_repeat = digest == last;
    last = digest;
    if (is_repeat) {
        ++warp.worker->fruitless_polls;
        warp.last_poll = &instruction;
        warp.awaited = u64(pointer);
    } else if (++warp.strong_reads % STRONG_READS_PER_YIELD) {
        return;
    }
    warp.block->cluster->idle_polls += space_of(warp, pointer) == GLOBAL;
    warp.leave_for(&instruction + 1, warp.running, Group::YIELDED);
}

}  // namespace gpukernel::emulator::ptx
