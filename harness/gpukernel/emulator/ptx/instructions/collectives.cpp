// Instructions in which the lanes of a mask meet: shuffles, votes, matches, reductions and bar.warp.sync.
//
// The lanes may come by different instructions of one kind. Each leaves its value, and takes its result once all have come.
#include "lanewise.h"

namespace gpukernel::emulator::ptx {

enum CollectiveOperands { RESULT, PREDICATE, VALUE, MEMBERS, SOURCE, SEGMENT };
using Finish = void (*)(const Instruction&, Warp&, Lanes lanes, Lanes members);
#define FINISH(name) void name(const Instruction& instruction, Warp& warp, Lanes lanes, Lanes members)

static void finish(const Instruction& instruction, Warp& warp, Lanes lanes, Lanes members) {
    Finish(instruction.detail)(instruction, warp, lanes, members);
}

void settle_gatherings(Warp& warp) {
    for (Lanes left = warp.lanes_in(Group::GATHERING); left;) {
        const int leader = first_lane(left);
        const Lanes members = warp.wanted[leader] & warp.alive;
        const Group* const end = warp.groups + warp.group_count;
        const Group* first = warp.groups;
        while (!(first->lanes >> leader & 1)) ++first;
        Lanes present = 0;
        for (const Group* group = warp.groups; group < end; ++group) {
            if (group->state != Group::GATHERING || group->at->detail != first->at->detail) continue;
            FOR_LANES(lane, group->lanes & members) present |= Lanes((warp.wanted[lane] & warp.alive) == members) << lane;
        }
        left &= ~present;
        if (present != members) continue;
        for (const Group* group = warp.groups; group < end; ++group)
            if (group->lanes & members) finish(*group->at, warp, group->lanes & members, members);
        warp.resume(members);
    }
}

// PTX leaves open what a lane outside its own mask does. Here such lanes meet each other.
static HANDLER(gather) {
    const u32* masks = warp.at<u32>(instruction.operands[MEMBERS]);
    const Operand value = instruction.operands[VALUE];
    if (lanes == warp.alive && width_of(value) == WORD) EACH_LANE warp.offered[lane] = warp.at<u32>(value)[lane];
    else FOR_LANES(lane, lanes) warp.offered[lane] = warp.get(value, lane);
    Lanes differing = 0;
    EACH_LANE differing |= (masks[lane] & warp.alive) != lanes ? LANE_BITS[lane] : 0;
    if (!(differing & lanes)) return finish(instruction, warp, lanes, lanes);
    Lanes outsiders = 0;
    FOR_LANES(lane, lanes) outsiders |= ~masks[lane] & bit(lane);
    FOR_LANES(lane, lanes) warp.wanted[lane] = outsiders >> lane & 1 ? outsiders : masks[lane];
    warp.leave_for(&instruction, lanes, Group::GATHERING);
    settle_gatherings(warp);
}

static FINISH(shuffle) {
    enum { UPWARD, DOWNWARD, BUTTERFLY, INDEXED };
    const Operand* operands = instruction.operands;
    const u32 *sources = warp.at<u32>(operands[SOURCE]), *segments = warp.at<u32>(operands[SEGMENT]);
    u32* results = warp.at<u32>(operands[RESULT]);
    Lanes in_range = 0, undefined = 0;
    FOR_LANES(each, lanes) {
        const int lane = each, b = sources[lane] & 31, fixed = segments[lane] >> 8 & 31, mode = instruction.mode;
        const int bound = (lane & fixed) | (segments[lane] & 31 & ~fixed);
        int from = mode == UPWARD ? lane - b : mode == DOWNWARD ? lane + b : mode == BUTTERFLY ? lane ^ b : (lane & fixed) | (b & ~fixed);
        if (mode == UPWARD ? from >= bound : from <= bound) in_range |= bit(lane);
        else from = lane;
        undefined |= (~members >> from & 1) << lane;
        results[lane] = members >> from & 1 ? warp.offered[from] : poison_of(warp);
    }
    warp.set_mask(operands[PREDICATE], lanes, in_range);
    if (instruction.mode == BUTTERFLY && warp.watch) races::note_butterfly(warp.watched(lanes));
    if (undefined && warp.watch) races::undefined_shuffle(warp.watched(undefined), instruction.site);
}

static FINISH(vote) {
    Lanes yes = 0;
    FOR_LANES(lane, members) yes |= warp.offered[lane] << lane;
    const Lanes answers[] = {yes == members, yes != 0, !yes || yes == members, yes};  // all, any, uni, ballot
    FOR_LANES(lane, lanes) warp.set(instruction.operands[RESULT], lane, answers[instruction.mode]);
}

static FINISH(match) {
    FOR_LANES(lane, lanes) {
        Lanes same = 0;
        FOR_LANES(other, members) same |= Lanes(warp.offered[other] == warp.offered[lane]) << other;
        warp.set(instruction.operands[RESULT], lane, instruction.mode && same != members ? 0 : same);
        warp.set(instruction.operands[PREDICATE], lane, same == members);
    }
}

static FINISH(reduce) {
    u64 total = warp.offered[first_lane(members)];
    FOR_LANES(lane, members & (members - 1)) total = combined(AtomicOperation(instruction.mode), instruction.type, total, warp.offered[lane]);
    FOR_LANES(lane, lanes) warp.set(instruction.operands[RESULT], lane, total);
}

static FINISH(elect) {
    FOR_LANES(lane, lanes) warp.set(instruction.operands[RESULT], lane, first_lane(members));
    warp.set_mask(instruction.operands[PREDICATE], lanes, members & -members);
}

static FINISH(synchronize) {
    if (warp.watch && lanes & members & -members) races::sync_warp(warp.watched(members));
}

static HANDLER(read_active_mask) {
    FOR_LANES(lane, lanes) warp.set(instruction.operands[RESULT], lane, lanes);
}

COLD static Operand active_mask(Decoder& decoder) {
    const Operand mask = decoder.temporary(WORD);
    return decoder.scalar(nullptr, mask, ALWAYS).run = read_active_mask, mask;
}

// The mask is the last argument. The old forms, without .sync, are among the lanes that happen to be here.
COLD static void emit_gathering(Decoder& decoder, Finish finisher, int arguments, Type result, Type value) {
    const bool has_mask = decoder.has("sync");
    decoder.expect(arguments + has_mask);
    const Argument* partner = result ? decoder[0].partner : nullptr;
    decoder.add(result ? decoder.write(0, result) : ALWAYS);
    decoder.add(partner ? decoder.write(*partner, PRED) : decoder.temporary(MASK));
    decoder.add(value ? decoder.read(1, value) : FRAME);
    decoder.add(has_mask ? decoder.read(arguments, B32) : active_mask(decoder));
    for (int position = 2; position < arguments; ++position) decoder.add(decoder.read(position, B32));
    decoder.emit(gather).detail = (const void*)finisher;
}

DECODER(decode_shuffle) {
    decoder.common.mode = decoder.require("up down bfly idx");
    emit_gathering(decoder, shuffle, 4, decoder.type(any_of(B32)), B32);
}

DECODER(decode_vote) {
    decoder.common.mode = decoder.require("all any uni ballot");
    emit_gathering(decoder, vote, 2, decoder.type(any_of(decoder.common.mode == 3 ? B32 : PRED)), PRED);
}

DECODER(decode_match) {
    decoder.common.mode = decoder.require("any all");
    emit_gathering(decoder, match, 2, B32, decoder.type(any_of(B32, B64)));
}

DECODER(decode_reduction) {
    decoder.common.mode = decoder.require(ATOMIC_OPERATIONS);
    emit_gathering(decoder, reduce, 2, B32, decoder.type(any_of(U32, S32, B32)));
}

DECODER(decode_election) { emit_gathering(decoder, elect, 1, B32, NO_TYPE); }

DECODER(decode_active_mask) {
    decoder.expect(1);
    decoder.move(decoder.write(0, decoder.type(any_of(B32))), active_mask(decoder));
}

COLD void decode_warp_barrier(Decoder& decoder) { emit_gathering(decoder, synchronize, 0, NO_TYPE, NO_TYPE); }

const Opcode COLLECTIVE_OPCODES[] = {{"shfl", decode_shuffle},    {"vote", decode_vote},      {"match", decode_match},
                                     {"redux", decode_reduction}, {"elect", decode_election}, {"activemask", decode_active_mask}, {}};

}  // namespace gpukernel::emulator::ptx
