// The words of a fault: where it happened, in which variable, and who waits for what.
#include "machine.h"

namespace gpukernel::emulator::ptx {

void PtxGrid::locate(char* text, size_t room) {
    if (!this_worker || !this_worker->culprit.warp) return;
    const auto [instruction, warp, lane] = this_worker->culprit;
    const uint3 block = warp->block->index;
    const uint3 thread = unflatten(warp->index * WARP + (lane >= 0 ? lane : warp->running ? first_lane(warp->running) : 0), launch.block);
    snprintf(text, room, ", in block (%u, %u, %u), thread (%u, %u, %u), at %.250s:%u", block.x, block.y, block.z, thread.x,
             thread.y, thread.z, instruction->site.file, instruction->site.line);
}

void PtxGrid::explain(uintptr_t address) {
    Culprit& culprit = this_worker->culprit;
    if (!culprit.warp || culprit.lane >= 0) return;
    const Instruction& instruction = *culprit.instruction;
    const Lanes active = culprit.warp->running & (*culprit.warp->at<Lanes>(instruction.guard) ^ instruction.guard_flip);
    FOR_LANES(lane, active) {
        if (address - uintptr_t(this_worker->pointers[lane]) < instruction.site.bytes) return void(culprit.lane = lane);
    }
}

// As a byte of the nearest variable.
void describe_shared(const PtxGrid& grid, u32 address, char* text, size_t room) {
    SharedRange nearest{};
    s64 least = INT64_MAX;
    for (size_t position = 0; position < grid.kernel.shared.size; ++position) {
        const SharedRange range = grid.shared_range(position);
        const s64 offset = s64(s32(address)) - range.start, distance = offset < 0 ? -offset : offset - range.bytes;
        if (distance < least && (range.bytes || grid.kernel.uses_dynamic_shared || !position)) least = distance, nearest = range;
    }
    snprintf(text, room, "byte %lld of %.80s, which has %u bytes", (long long)s32(address) - nearest.start, nearest.name, nearest.bytes);
}

void report_outside_shared(const Warp& warp, int lane, u32 address, Access access) {
    char place[200];
    describe_shared(warp.worker->grid, address, place, sizeof place);
    const char* verb = note_access(access, 0, true);
    if (address < warp.worker->grid.shared_bytes)
        FAIL(warp, lane, Failure::address, "%s outside shared memory: %s %s", verb, access == Access::write ? "to" : "of", place);
    FAIL(warp, lane, Failure::address, "illegal address: %s far outside shared memory, at %s", verb, place);
}

// Deadlocks

static void describe_poll(const Warp& warp, char* text, size_t room) {
    const char* pointer = (const char*)warp.awaited;
    const Block& block = *warp.block;
    char place[200];
    if (space_of(warp, pointer) != SHARED) return void(snprintf(text, room, "a change at %p", pointer));
    describe_shared(warp.worker->grid, (pointer - block.cluster->memory) % warp.worker->grid.shared_bytes, place, sizeof place);
    *strrchr(place, ',') = 0;
    for (const Mbarrier* barrier : block.mbarriers)
        if (barrier->memory == pointer)
            return void(snprintf(text, room, "the mbarrier at %s (its phase %u lacks %d of %d arrivals and %d bytes)", place,
                                 barrier->phase, barrier->pending, barrier->expected, barrier->bytes));
    snprintf(text, room, "a change of %s", place);
}

static const Instruction* describe_wait(const Warp& warp, const Group& group, char* text, size_t room) {
    const Instruction* instruction = group.state == Group::YIELDED && warp.last_poll ? warp.last_poll : group.at;
    const Text opcode = opcode_at(instruction->spelling);
    if (group.state == Group::PARKED) {
        const Block::Barrier& barrier = warp.block->barriers[warp.barrier];
        snprintf(text, room, "%s %u (%u of %u warps have come)", barrier.expected || warp.barrier ? "barrier" : "__syncthreads, barrier",
                 warp.barrier, barrier.arrived, barrier.expected ? barrier.expected : warp.block->live_warps);
    } else if (group.state != Group::YIELDED) {
        snprintf(text, room, "other lanes of their warp in %.*s", SHOWN(opcode));
    } else if (warp.last_poll && warp.awaited) {
        describe_poll(warp, text, room);
    } else {
        snprintf(text, room, "%.*s", SHOWN(opcode));
    }
    return instruction;
}

void report_deadlock(Worker& worker, const Cluster& cluster) {
    constexpr int MOST = 4;
    struct Waiters { Culprit first; int count; char what[250]; } found[MOST + 1];
    int used = 0;
    const PtxGrid& grid = worker.grid;
    for (const Block* block = cluster.blocks; block < cluster.blocks + grid.cluster_blocks; ++block) {
        for (const Warp* warp = block->warps; warp < block->warps + grid.warps; ++warp) {
            for (const Group* group = warp->groups; group < warp->groups + warp->group_count; ++group) {
                Waiters& fresh = found[used];
                fresh.first = {describe_wait(*warp, *group, fresh.what, sizeof fresh.what), warp, first_lane(group->lanes)};
                fresh.count = 0;
                int index = 0;
                while (found[index].first.instruction != fresh.first.instruction || strcmp(found[index].what, fresh.what)) ++index;
                found[index].count += __builtin_popcount(group->lanes);
                used += index == used && used < MOST;
            }
        }
    }
    char text[MOST * 450];
    int length = 0;
    for (int index = 0; index < used; ++index) {
        const auto [instruction, warp, lane] = found[index].first;
        const uint3 thread = unflatten(warp->index * WARP + lane, grid.launch.block);
        length += sprintf(text + length, "%s%d from thread (%u, %u, %u)", index ? "; " : "", found[index].count, thread.x, thread.y, thread.z);
        if (grid.cluster_blocks > 1) length += sprintf(text + length, " of the cluster's block %u", warp->block->rank);
        length += sprintf(text + length, " wait for %s at %.60s:%u", found[index].what, basename(instruction->site.file), instruction->site.line);
    }
    worker.culprit = found[0].first;
    stop(Failure::barrier, "deadlock: %s", text);
}

}  // namespace gpukernel::emulator::ptx
