// The barriers of a block and of a cluster (PTX ISA 9.7.13). Neither waits for threads that have ended.
//
// A warp arrives at a block's barrier as one, once all its live lanes have come.
#include "lanewise.h"

namespace gpukernel::emulator::ptx {

enum BarrierOperands { NAME, THREADS, VOTE, TALLY };
enum BarrierMode { SYNC, ARRIVE, COUNT, ALL_OF, ANY_OF };

static bool is_whole_block(const Warp& warp, u32 name) { return !name && !warp.block->barriers[name].expected; }

static void give_votes(Warp& warp, u32 yes, u32 voters) {
    for (const Group* group = warp.groups; group < warp.groups + warp.group_count; ++group) {
        const int mode = group->at->mode;
        if (mode >= COUNT) FOR_LANES(lane, group->lanes) warp.set(group->at->operands[TALLY], lane, mode == COUNT ? yes : mode == ALL_OF ? yes == voters : yes > 0);
    }
}

static void open_if_complete(Warp& last, u32 name) {
    Block& block = *last.block;
    Block::Barrier& barrier = block.barriers[name];
    if (!barrier.arrived) return;
    Warp* const end = block.warps + last.worker->grid.warps;
    const auto waits_here = [name](const Warp* warp) { return warp->group_count && warp->groups[0].state == Group::PARKED && warp->barrier == name; };
    if (barrier.parked < block.live_warps && (!barrier.expected || barrier.arrived < barrier.expected)) return;
    const bool is_plain = is_whole_block(last, name) && barrier.parked;
    if (block.watch && !is_plain) races::barrier_complete(block.watch, name);
    bool is_first = true;
    for (Warp* warp = block.warps; warp < end; ++warp) {
        if (!waits_here(warp)) continue;
        if (block.watch && !is_plain) races::barrier_pass(warp->watched(warp->alive), name);
        else if (block.watch && is_first) races::sync_block(block.watch, warp->groups[0].at->site);
        is_first = false;
        give_votes(*warp, barrier.yes, barrier.voters);
        warp->resume(warp->alive);
    }
    barrier = {};
}

COLD static void check_divergence(Warp& warp) {
    const Group& first = warp.groups[0];
    for (const Group* group = warp.groups + 1; group < warp.groups + warp.group_count; ++group) {
        const int lane = first_lane(group->lanes);
        const bool is_elsewhere = group->at->flags & first.at->flags & ALIGNED && group->at->site.line != first.at->site.line;
        if (!is_elsewhere && warp.get(group->at->operands[NAME], lane) == warp.get(first.at->operands[NAME], first_lane(first.lanes))) continue;
        const u32 one = first.at->site.line, other = group->at->site.line;
        warp.worker->culprit = {group->at, &warp, lane};
        stop(Failure::barrier, "divergent barrier: lanes of one warp reached different __syncthreads, at lines %u and %u",
             lesser(one, other), greater(one, other));
    }
}

static void arrive_as_warp(Warp& warp) {
    if (warp.group_count > 1) check_divergence(warp);
    const Instruction& instruction = *warp.groups[0].at;
    const int lane = first_lane(warp.groups[0].lanes);
    const u32 name = warp.get(instruction.operands[NAME], lane), threads = warp.get(instruction.operands[THREADS], lane);
    if (name >= NAMED_BARRIERS) FAIL(warp, lane, Failure::barrier, "there is no barrier %u; a block has 16", name);
    if (threads % WARP) FAIL(warp, lane, Failure::barrier, "a barrier counts whole warps, not %u threads", threads);
    Block::Barrier& barrier = warp.block->barriers[name];
    barrier.expected = threads / WARP;
    ++barrier.arrived;
    if (warp.watch && !is_whole_block(warp, name)) races::barrier_arrive(warp.watched(warp.alive), name);
    if (instruction.mode == ARRIVE) {
        warp.resume(warp.alive);
    } else {
        ++barrier.parked;
        barrier.voters += __builtin_popcount(warp.alive);
        warp.barrier = name;
        for (Group* group = warp.groups; group < warp.groups + warp.group_count; ++group) {
            group->state = Group::PARKED;
            barrier.yes += __builtin_popcount(*warp.at<Lanes>(group->at->operands[VOTE]) & group->lanes);
        }
    }
    open_if_complete(warp, name);
}

void settle_barriers(Warp& warp) {
    if (!warp.alive) for (u32 name = 0; name < NAMED_BARRIERS; ++name) open_if_complete(warp, name);
    else if (warp.lanes_in(Group::ARRIVING) == warp.alive) arrive_as_warp(warp);
}

static HANDLER(block_barrier) {
    warp.leave_for(&instruction, lanes, Group::ARRIVING);
    settle_barriers(warp);
}

// The cluster's

static void advance(Warp& warp) {
    Cluster& cluster = *warp.block->cluster;
    if (!cluster.arrived || cluster.arrived < cluster.live_threads) return;
    cluster.arrived = 0;
    ++cluster.phase;
    warp.worker->note_progress();
    if (warp.watch) races::barrier_complete(warp.watch, races::CLUSTER_BARRIER);
}

void leave_cluster_barrier(Warp& warp, Lanes lanes) {
    Cluster& cluster = *warp.block->cluster;
    cluster.live_threads -= __builtin_popcount(lanes);
    if (cluster.arrived) FOR_LANES(lane, lanes) cluster.arrived -= warp.cluster_phase[lane] > cluster.phase;
    advance(warp);
}

static HANDLER(cluster_arrive) {
    Cluster& cluster = *warp.block->cluster;
    FOR_LANES(lane, lanes) {
        if (warp.cluster_phase[lane] > cluster.phase) FAIL(warp, lane, Failure::barrier, "a second arrival at the cluster's barrier, with no wait between");
        warp.cluster_phase[lane] = cluster.phase + 1;
    }
    if (warp.watch) races::barrier_arrive(warp.watched(lanes), races::CLUSTER_BARRIER, instruction.site.order);
    cluster.arrived += __builtin_popcount(lanes);
    advance(warp);
}

static HANDLER(cluster_wait) {
    if (warp.cluster_phase[first_lane(lanes)] <= warp.block->cluster->phase) {
        if (warp.watch) races::barrier_pass(warp.watched(lanes), races::CLUSTER_BARRIER);
        return;
    }
    ++warp.worker->fruitless_polls;
    warp.last_poll = &instruction;
    warp.awaited = 0;
    warp.leave_for(&instruction, lanes, Group::YIELDED);
}

void decode_warp_barrier(Decoder& decoder);

DECODER(decode_barrier) {
    if (decoder.has("warp")) return decode_warp_barrier(decoder);
    Instruction& common = decoder.common;
    common.flags = decoder.has("aligned") || decoder.opcode.is("bar") ? ALIGNED : 0;
    if (decoder.has("cluster")) {
        const bool waits = decoder.require("arrive wait");
        decoder.ordering(waits ? ACQUIRE : RELEASE, CLUSTER_SCOPE);
        decoder.accesses(races::Op::other, 0);
        return void(decoder.emit(waits ? cluster_wait : cluster_arrive));
    }
    decoder.has("cta");
    common.mode = decoder.require("sync arrive red");
    const bool reduces = common.mode == COUNT;
    if (reduces) common.mode += decoder.require("popc and or");
    const bool has_count = decoder.count() == (reduces ? 4 : 2);
    if (!has_count) decoder.expect(common.mode == ARRIVE ? 2 : reduces ? 3 : 1);
    decoder.add(decoder.read(reduces, U32));
    decoder.add(has_count ? decoder.read(reduces + 1, U32) : decoder.constant(0));
    decoder.add(reduces ? decoder.read(decoder.count() - 1, PRED) : ALWAYS);
    if (reduces) decoder.add(decoder.write(0, decoder.type(any_of(common.mode == COUNT ? U32 : PRED))));
    decoder.emit(block_barrier);
}

const Opcode BARRIER_OPCODES[] = {{"bar", decode_barrier}, {"barrier", decode_barrier}, {}};

}  // namespace gpukernel::emulator::ptx
