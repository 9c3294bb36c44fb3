// mbarrier (PTX ISA 9.7.13.15). Its eight bytes hold a mark and the number of a record, so one that was never
// initialised, or was overwritten, is known.
#include "asynchronous.h"

namespace gpukernel::emulator::ptx {

constexpr u64 MARK = u64(0x7fedba12) << 32;
constexpr u32 MAX_COUNT = (1 << 20) - 1;
enum MbarrierOperands { RESULT, BASE, VALUE };

static Block& block_holding(const Warp& warp, int lane, const char* memory) {
    if (space_of(warp, memory) != SHARED) FAIL(warp, lane, Failure::address, "an mbarrier must be in shared memory");
    Cluster& cluster = *warp.block->cluster;
    return cluster.blocks[(memory - cluster.memory) / warp.worker->grid.shared_bytes];
}

COLD [[noreturn]] static void report(const Warp& warp, int lane, const Block& block, const char* memory, const char* what) {
    char place[200];
    describe_shared(warp.worker->grid, memory - block.shared, place, sizeof place);
    *strrchr(place, ',') = 0;
    FAIL(warp, lane, Failure::barrier, "the mbarrier at %s%s %s", place, &block == warp.block ? "" : ", in another block,", what);
}

Mbarrier& mbarrier_at(const Warp& warp, int lane, Space space, u64 address) {
    const char* memory = resolve_lane(warp, lane, space, address, 8, 8, Access::write);
    Block& block = block_holding(warp, lane, memory);
    const u64 number = *(const u64*)memory - MARK;
    if (number >= block.mbarriers.size || block.mbarriers[number]->memory != memory)
        report(warp, lane, block, memory, "is used before it is initialised, or after it was overwritten");
    return *block.mbarriers[number];
}

static void land_all(Mbarrier& barrier) {
    while (barrier.in_flight.size) {
        Task* task = barrier.in_flight[0];
        barrier.in_flight.remove(0);
        task->run();
        delete task;
    }
}

void land_on(const Warp& warp, Mbarrier& barrier, Task* task) {
    barrier.in_flight.add(task);
    if (lands_early(warp)) land_all(barrier);
}

static void end_phase_if_complete(const Warp& warp, Mbarrier& barrier) {
    warp.worker->note_progress();
    if (barrier.pending || barrier.bytes) return;
    ++barrier.phase;
    barrier.pending = barrier.expected;
    if (warp.watch) races::mbarrier_complete(barrier.block->watch, barrier.memory);
}

void complete_bytes(const Warp& warp, Mbarrier& barrier, s32 bytes) {
    barrier.bytes -= bytes;
    end_phase_if_complete(warp, barrier);
}

void arrive(const Warp& warp, int lane, Mbarrier& barrier, u32 count) {
    if (count > u32(barrier.pending)) report(warp, lane, *barrier.block, barrier.memory, "gets more arrivals than its phase expects");
    barrier.pending -= count;
    end_phase_if_complete(warp, barrier);
}

static Mbarrier& barrier_of(const Instruction& instruction, const Warp& warp, int lane) {
    return mbarrier_at(warp, lane, instruction.space, warp.get(instruction.operands[BASE], lane) + instruction.offset);
}

static HANDLER(initialise) {
    FOR_LANES(lane, lanes) {
        const u64 address = warp.get(instruction.operands[BASE], lane) + instruction.offset;
        const u32 count = warp.get(instruction.operands[VALUE], lane);
        char* memory = resolve_lane(warp, lane, instruction.space, address, 8, 8, Access::write);
        Block& block = block_holding(warp, lane, memory);
        if (!count || count > MAX_COUNT) report(warp, lane, block, memory, "must expect from 1 to 2^20 - 1 arrivals");
        size_t number = 0;
        while (number < block.mbarriers.size && block.mbarriers[number]->memory != memory) ++number;
        if (number == block.mbarriers.size) block.mbarriers.add(new Mbarrier{memory, &block});
        Mbarrier& barrier = *block.mbarriers[number];
        land_all(barrier);
        barrier.expected = barrier.pending = count;
        barrier.bytes = barrier.phase = 0;
        *(u64*)memory = MARK + number;
        if (warp.watch) races::mbarrier_init(warp.watched(bit(lane)), instruction.site, memory);
    }
}

// Several lanes may do this to one barrier, so the mark stays.
static HANDLER(invalidate) {
    FOR_LANES(lane, lanes) land_all(barrier_of(instruction, warp, lane));
}

static HANDLER(count_bytes) {
    FOR_LANES(lane, lanes) complete_bytes(warp, barrier_of(instruction, warp, lane), warp.get(instruction.operands[VALUE], lane) * (instruction.mode ? 1 : -1));
}

// The state that an arrival returns has the phase, and above it the arrivals that were pending.
static HANDLER(arrive_on) {
    FOR_LANES(lane, lanes) {
        Mbarrier& barrier = barrier_of(instruction, warp, lane);
        const u32 value = warp.get(instruction.operands[VALUE], lane), count = instruction.flags & EXPECTS_BYTES ? 1 : value;
        if (count > u32(barrier.pending)) land_all(barrier);
        if (warp.watch) races::mbarrier_arrive(warp.watched(bit(lane)), instruction.site, barrier.memory, instruction.site.order);
        warp.set(instruction.operands[RESULT], lane, u64(barrier.pending) << 32 | barrier.phase);
        if (instruction.flags & EXPECTS_BYTES) barrier.bytes += value;
        if (instruction.flags & DROPS) barrier.expected -= count;
        arrive(warp, lane, barrier, count);
    }
}

static SCALAR(pending_count) { return a >> 32; }

static HANDLER(test) {
    const Operand* operands = instruction.operands;
    Lanes failed = 0;
    for (Lanes left = lanes; left;) {  // nearly always, all ask the same
        const int first = first_lane(left);
        const u64 base = warp.get(operands[BASE], first), phase = warp.get(operands[VALUE], first);
        Lanes alike = 0;
        FOR_LANES(lane, left) alike |= Lanes(warp.get(operands[BASE], lane) == base && warp.get(operands[VALUE], lane) == phase) << lane;
        left &= ~alike;
        Mbarrier& barrier = barrier_of(instruction, warp, first);
        if (!((barrier.phase ^ phase) & 1)) land_all(barrier);
        if (!((barrier.phase ^ phase) & 1)) failed |= alike, warp.awaited = u64(barrier.memory);
        else if (warp.watch) races::mbarrier_pass(warp.watched(alike), instruction.site, barrier.memory);
    }
    warp.set_mask(operands[RESULT], lanes, ~failed);
    if (!failed) return;
    ++warp.worker->fruitless_polls;
    warp.last_poll = &instruction;
    warp.leave_for(&instruction + 1, warp.running, Group::YIELDED);
}

DECODER(decode_mbarrier) {
    enum { INIT, INVAL, ARRIVE, ARRIVE_DROP, TEST_WAIT, TRY_WAIT, PENDING_COUNT, EXPECT_TX, COMPLETE_TX };
    static const Handler HANDLERS[] = {initialise, invalidate, arrive_on, arrive_on, test, test, nullptr, count_bytes, count_bytes};
    const int operation = decoder.require("init inval arrive arrive_drop test_wait try_wait pending_count expect_tx complete_tx");
    const bool arrives = operation == ARRIVE || operation == ARRIVE_DROP, waits = operation == TEST_WAIT || operation == TRY_WAIT;
    Instruction& common = decoder.common;
    decoder.type(any_of(B64));
    if (operation == PENDING_COUNT) return void(decoder.scalar(pending_count, decoder.write(0, U32), decoder.read(1, B64)));
    decoder.ordering(arrives ? RELEASE : waits ? ACQUIRE : RELAXED, CTA_SCOPE);
    decoder.accesses(races::Op::other, 8);
    common.mode = operation == COMPLETE_TX;
    if (arrives) common.flags = (operation == ARRIVE_DROP) * DROPS | decoder.has("expect_tx") * EXPECTS_BYTES, decoder.has("noComplete");
    if (waits) common.flags = decoder.has("parity") * BY_PARITY;
    Space space = decoder.space();
    const int at = arrives || waits;
    const Address address = decoder.address(decoder[at], space);
    const bool has_value = operation != INVAL && (!arrives || decoder.count() > 2);
    decoder.add(at ? decoder.write(0, waits ? PRED : B64) : ALWAYS);
    decoder.add(address.base);
    decoder.add(has_value ? decoder.read(at + 1, waits && !common.flags ? B64 : U32) : decoder.constant(1));
    Instruction& instruction = decoder.emit(HANDLERS[operation]);
    instruction.space = space;
    instruction.offset = address.offset;
}

static const Opcode MBARRIER_OPCODES[] = {{"mbarrier", decode_mbarrier}, {}};
static const Extension MBARRIERS(MBARRIER_OPCODES);

}  // namespace gpukernel::emulator::ptx
