// Runs one warp. Of its ready groups the one furthest behind goes first, and groups that meet merge.
#include "machine.h"

namespace gpukernel::emulator::ptx {

#define FOUR_BITS(first) 1u << (first), 2u << (first), 4u << (first), 8u << (first)
const u32 LANE_BITS[WARP] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
                             FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};

template <class T> static void blend(T* __restrict to, const T* __restrict from, Lanes lanes) {
    EACH_LANE to[lane] ^= (to[lane] ^ from[lane]) & -T((lanes & LANE_BITS[lane]) != 0);
}

void Warp::assign(Operand operand, Lanes lanes, const void* values) const {
    if (width_of(operand) == WORD) blend(at<u32>(operand), (const u32*)values, lanes);
    else if (width_of(operand) == DOUBLE_WORD) blend(at<u64>(operand), (const u64*)values, lanes);
    else set_mask(operand, lanes, *(const Lanes*)values);
}

void fill_words(void* start, size_t bytes, u32 word) {
    for (size_t index = 0; index < bytes / 4; ++index) ((u32*)start)[index] = word;
}

void run_scalar(const Instruction& instruction, Warp& warp, Lanes lanes) {
    const Operand* operands = instruction.operands;
    FOR_LANES(lane, lanes) {
        const u64 a = warp.get(operands[1], lane), b = warp.get(operands[2], lane), c = warp.get(operands[3], lane);
        warp.set(operands[0], lane, instruction.scalar(a, b, c, warp.get(operands[4], lane), instruction));
    }
}

void Warp::join(const Instruction* place, Lanes lanes, Group::State state) {
    if (!lanes) return;
    for (u32 position = 0; position < group_count; ++position)
        if (groups[position].at == place && groups[position].state == state) return void(groups[position].lanes |= lanes);
    groups[group_count++] = {place, lanes, state};
}

Lanes Warp::lanes_in(Group::State state) const {
    Lanes lanes = 0;
    for (u32 position = 0; position < group_count; ++position)
        if (groups[position].state == state) lanes |= groups[position].lanes;
    return lanes;
}

void Warp::resume(Lanes lanes) {
    for (u32 position = group_count; position--;) {
        const Group group = groups[position];
        if (!(group.lanes & lanes)) continue;
        if (!(groups[position].lanes &= ~lanes)) groups[position] = groups[--group_count];
        join(group.at + (group.state != Group::YIELDED && group.state != Group::CONVERGING), group.lanes & lanes, Group::READY);
        lanes &= ~group.lanes;
    }
}

COLD static void settle_convergence(Warp& warp) {
    if (warp.group_count != 1 || warp.running || warp.groups[0].state != Group::CONVERGING) return;
    const Group& group = warp.groups[0];
    if (group.lanes == WHOLE_WARP) return warp.resume(WHOLE_WARP);
    warp.worker->culprit = {group.at, &warp, first_lane(group.lanes)};
    stop(Failure::barrier, "%.*s needs all 32 lanes of a warp, but only %d reached it", SHOWN(opcode_at(group.at->spelling)),
         __builtin_popcount(group.lanes));
}

bool wait_for_warp(const Instruction& instruction, Warp& warp, Lanes lanes) {
    warp.leave_for(&instruction, lanes, Group::CONVERGING);
    return settle_convergence(warp), false;
}

void Warp::end_lanes(Lanes lanes) {
    if (finish_copies) finish_copies(*this, lanes);
    if (watch) races::exit_lanes(watched(lanes));
    running &= ~lanes;
    alive &= ~lanes;
    block->live_warps -= !alive;
    if (!alive && steps.size) find_dropped_reads(*this);
    worker->note_progress();
    leave_cluster_barrier(*this, lanes);
    if (group_count) settle_convergence(*this), settle_gatherings(*this);
    settle_barriers(*this);
}

COLD static void report_uses(const Instruction& instruction, const Warp& warp, Lanes lanes) {
    if (is_move(instruction)) return races::move_register(warp.watched(lanes), instruction.watched[0], instruction.watched[1]);
    for (const unsigned* name = instruction.watched; *name; ++name) races::use_register(warp.watched(lanes), instruction.site, *name);
}

// Runs the lanes until some of them leave, or they come to `limit`, where others are. Returns where the rest are.
static inline const Instruction* run_group(Warp& warp, const Instruction* next, const Instruction* limit) {
    const Lanes lanes = warp.running, alive = warp.alive;
    char* const banks[] = {warp.registers, warp.constants};
    const auto at = [&](Operand operand) { return banks[operand & IS_CONSTANT] + (operand & OFFSET_BITS); };
    Worker& worker = *warp.worker;
    do {
        const Instruction& instruction = *next++;
        const Lanes active = lanes & (*(Lanes*)(banks[0] + instruction.guard) ^ instruction.guard_flip);
        if (!active) continue;
        if (instruction.watched && warp.watch) report_uses(instruction, warp, active);
        if (instruction.pure) {
            const Operand* operands = instruction.operands;
            void* result = active == alive ? banks[0] + (operands[0] & OFFSET_BITS) : (char*)worker.scratch;
            instruction.pure(result, at(operands[1]), at(operands[2]), at(operands[3]), instruction);
            if (active != alive) warp.assign(operands[0], active, result);
        } else {
            worker.culprit = {&instruction, &warp, -1};
            warp.next = next;
            instruction.run(instruction, warp, active);
            next = warp.next;
            if (warp.running != lanes) break;
        }
    } while (next < limit);
    return next;
}

void Warp::run() {
    const Instruction* const nowhere = (const Instruction*)~uintptr_t(0);
    worker->slice = SLICE;
    for (;;) {
        Group* first = nullptr;
        const Instruction* limit = nowhere;
        for (Group* group = groups; group < groups + group_count; ++group) {
            if (group->state != Group::READY) continue;
            if (first) limit = lesser(limit, greater(first->at, group->at));
            if (!first || group->at < first->at) first = group;
        }
        if (!first) return;
        const Instruction* start = first->at;
        running = first->lanes;
        *first = groups[--group_count];
        if (seeks_dropped_reads(*this)) note_step(*this, *start), limit = worker->grid.kernel.code.items;  // one step at a time
        const Instruction* end = run_group(*this, start, limit);
        leave_for(end, running, Group::READY);
    }
}

}  // namespace gpukernel::emulator::ptx
