// cp.async, bulk copies and st.async (PTX ISA 9.7.9.25).
#include "asynchronous.h"

namespace gpukernel::emulator::ptx {

static void finish_copies(Warp& warp, Lanes lanes);

// cp.async. Groups are a thread's own.

template <class IsDue> static void land_copies(Warp& warp, Lanes lanes, IsDue is_due) {
    size_t finished = 0;
    for (AsyncCopy& copy : warp.copies) {
        FOR_LANES(lane, copy.lanes & lanes) {
            if (!is_due(copy, lane)) continue;
            if (copy.bytes == 16) memcpy(copy.to[lane], copy.data[lane], 16);
            else memcpy(copy.to[lane], copy.data[lane], copy.bytes);
            copy.lanes &= ~bit(lane);
        }
        finished += !copy.lanes && &copy == warp.copies.items + finished;
    }
    if (finished) warp.copies.remove(0, finished);
}

static void land_copies_until(Warp& warp, Lanes lanes, u32 serial) {
    land_copies(warp, lanes, [serial](const AsyncCopy& copy, int) { return copy.serial <= serial; });
}

// The operands are the destination, the source and how many bytes to read. The rest are zeros.
static HANDLER(copy_async) {
    const u32 bytes = instruction.site.bytes, *present = warp.at<u32>(instruction.operands[2]);
    char* const* pointers = warp.worker->pointers;
    AsyncCopy copy;
    Lanes readers = 0;
    FOR_LANES(lane, lanes) readers |= Lanes(present[lane] != 0) << lane;
    if (readers) resolve(warp, readers, GLOBAL, instruction.operands[1], 0, bytes, Access::read);
    FOR_LANES(lane, lanes) {
        warp.worker->culprit.lane = lane;
        if (present[lane] > bytes) stop(Failure::other, "cp.async is to read %u bytes of a copy of %u", present[lane], bytes);
        if (present[lane] == 16) memcpy(copy.data[lane], pointers[lane], 16);
        else memcpy(memset(copy.data[lane], 0, 16), pointers[lane], present[lane]);
    }
    if (warp.watch && readers) races::access(warp.watched(readers), *(const races::Site*)instruction.detail, pointers);
    resolve(warp, lanes, SHARED, instruction.operands[0], 0, bytes, Access::write);
    const auto content = [](const void* copy, int lane, char* to) { memcpy(to, ((AsyncCopy*)copy)->data[lane], ((AsyncCopy*)copy)->bytes); };
    copy.lanes = lanes;
    copy.bytes = bytes;
    copy.serial = ++warp.copies_issued;
    if (warp.watch) races::access(warp.watched(lanes), instruction.site, pointers, {content, &copy});
    memcpy(copy.to, pointers, sizeof copy.to);
    memcpy(copy.group, warp.copy_groups, sizeof copy.group);
    warp.copies.add(copy);
    warp.finish_copies = finish_copies;
    if (lands_early(warp)) land_copies_until(warp, lanes, copy.serial);
}

static HANDLER(commit_copies) {
    FOR_LANES(lane, lanes) ++warp.copy_groups[lane];
    if (warp.watch) races::commit_group(warp.watched(lanes), races::Group::copy);
}

static HANDLER(wait_for_copies) {
    const u32 pending = instruction.offset;
    land_copies(warp, lanes, [&](const AsyncCopy& copy, int lane) { return warp.copy_groups[lane] - copy.group[lane] > pending; });
    if (warp.watch) races::wait_group(warp.watched(lanes), races::Group::copy, pending);
}

static HANDLER(arrive_after_copies) {
    FOR_LANES(lane, lanes) {
        Mbarrier& barrier = mbarrier_at(warp, lane, instruction.space, warp.get(instruction.operands[0], lane));
        barrier.pending += !instruction.mode;  // unless .noinc
        if (warp.watch) races::mbarrier_arrive_after_copies(warp.watched(bit(lane)), barrier.memory);
        land_on(warp, barrier, deferred(instruction, warp, lane, [&warp, &barrier, lane, serial = warp.copies_issued] {
            land_copies_until(warp, bit(lane), serial);
            arrive(warp, lane, barrier, 1);
        }));
    }
}

// Bulk copies. One to global memory ends with its group, and one to shared memory on an mbarrier.

static void land_bulk_stores(Warp& warp, Lanes lanes, s64 pending) {
    for (size_t index = 0; index < warp.bulk_stores.size;) {
        const BulkStore store = warp.bulk_stores[index++];
        if (!(lanes >> store.lane & 1) || warp.bulk_groups[store.lane] - store.group <= pending) continue;
        warp.bulk_stores.remove(--index);
        store.task->run();
        delete store.task;
    }
}

static void finish_copies(Warp& warp, Lanes lanes) {
    land_copies_until(warp, lanes, warp.copies_issued);
    land_bulk_stores(warp, lanes, -1);
}

void land_in_group(Warp& warp, int lane, Task* task) {
    warp.finish_copies = finish_copies;
    warp.bulk_stores.add({lane, warp.bulk_groups[lane], task});
    if (lands_early(warp)) land_bulk_stores(warp, bit(lane), -1);
}

static HANDLER(commit_bulk) {
    FOR_LANES(lane, lanes) ++warp.bulk_groups[lane];
    if (warp.watch) races::commit_group(warp.watched(lanes), races::Group::bulk);
}

static HANDLER(wait_for_bulk) {
    land_bulk_stores(warp, lanes, instruction.offset);
    if (warp.watch) races::wait_group(warp.watched(lanes), races::Group::bulk, instruction.offset, instruction.mode);
}

void reduce_bytes(char* to, const char* from, size_t bytes, AtomicOperation operation, Type type, bool flushes) {
    if (operation == EXCHANGE) return void(memmove(to, from, bytes));
    for (size_t size = bytes_of(type), done = 0; done < bytes; done += size) {
        u64 old = 0, operand = 0;
        memcpy(&old, to + done, size);
        memcpy(&operand, from + done, size);
        old = combined(operation, type, old, operand, flushes);
        memcpy(to + done, &old, size);
    }
}

u32 receivers_of(const Instruction& instruction, const Warp& warp, int lane, u32 address, Operand multicast_mask) {
    return instruction.flags & MULTICASTS ? u16(warp.get(multicast_mask, lane)) : 1u << owner_of(warp, lane, address).rank;
}

// The operands are the destination, the source, the size, the mbarrier and the multicast's mask.
static HANDLER(copy_bulk) {
    const Operand* operands = instruction.operands;
    const auto operation = AtomicOperation(instruction.mode);
    FOR_LANES(lane, lanes) {
        const u64 address = warp.get(operands[0], lane);
        const u32 bytes = warp.get(operands[2], lane);
        if (bytes % 16) FAIL(warp, lane, Failure::misaligned, "a bulk copy moves a multiple of 16 bytes, not %u", bytes);
        const char* from = resolve_lane(warp, lane, Space(instruction.count), warp.get(operands[1], lane), bytes, 16, Access::read);
        const bool to_global = instruction.space == GLOBAL;
        FOR_LANES(rank, to_global ? 1 : receivers_of(instruction, warp, lane, address, operands[4])) {
            char* to = resolve_lane(warp, lane, instruction.space, to_global ? address : in_peer(address, rank), bytes, 16, Access::write);
            Mbarrier* barrier = to_global ? nullptr : &mbarrier_at(warp, lane, CLUSTER, in_peer(warp.get(operands[3], lane), rank));
            if (warp.watch && !(to_global && repeats_first_lane(instruction, warp, lanes, lane, 3))) {
                const char* signal = barrier ? barrier->memory : nullptr;
                races::access_range(warp.watched(bit(lane)), *(const races::Site*)instruction.detail, from, bytes, signal);
                races::access_range(warp.watched(bit(lane)), instruction.site, to, bytes, signal);
            }
            Task* task = deferred(instruction, warp, lane, [=, &warp, type = instruction.type] {
                reduce_bytes(to, from, bytes, operation, type);
                if (barrier) complete_bytes(warp, *barrier, bytes);
            });
            barrier ? land_on(warp, *barrier, task) : land_in_group(warp, lane, task);
        }
    }
}

// st.async and red.async. The operands are the values, the destination and the mbarrier.
static HANDLER(store_async) {
    FOR_LANES(lane, lanes) {
        const u32 bytes = instruction.site.bytes;
        char* to = resolve_lane(warp, lane, instruction.space, warp.get(instruction.operands[instruction.count], lane), bytes, bytes, Access::write);
        Mbarrier& barrier = mbarrier_at(warp, lane, instruction.space, warp.get(instruction.operands[instruction.count + 1], lane));
        struct { char bytes[32]; } content;
        stored_bytes(&warp, lane, content.bytes);
        if (warp.watch) races::access_range(warp.watched(bit(lane)), instruction.site, to, bytes, barrier.memory);
        land_on(warp, barrier, deferred(instruction, warp, lane, [=, &warp, &barrier, &instruction] {
            reduce_bytes(to, content.bytes, bytes, AtomicOperation(instruction.offset), instruction.type);
            complete_bytes(warp, barrier, bytes);
        }));
    }
}

COLD Operand whole_address(Decoder& decoder, const Argument& argument, Space space) {
    const Space asked = space;
    const Address address = decoder.address(argument, space);
    const s64 offset = address.offset + (asked == GENERIC && space == SHARED ? SHARED_WINDOW : 0);
    const Operand base = asked == GENERIC ? resized(decoder, address.base, U32, DOUBLE_WORD) : address.base;
    return offset ? decoder.computed(width_of(base) == WORD ? add_32 : add_64, width_of(base), base, decoder.constant(offset, width_of(base))) : base;
}

COLD const races::Site* site_for_source(const Decoder& decoder, races::Op op) {
    return new races::Site{decoder.common.site.file, decoder.common.site.line, op, races::Scope::none, races::Order::relaxed, false, decoder.common.site.bytes};
}

DECODER(decode_async_store) {
    const bool reduces = decoder.opcode.is("red");
    decoder.require("mbarrier::complete_tx::bytes");
    decoder.ordering(reduces ? RELAXED : WEAK, CLUSTER_SCOPE);
    const int operation = reduces ? decoder.require(ATOMIC_OPERATIONS) : EXCHANGE, count = decoder.vector_size();
    const Type type = decoder.type(any_of(B32, B64, U32, U64, S32, S64, F32, F64));
    const Space space = decoder.space();
    decoder.expect(3);
    if (count > 4) decoder.lacking();
    decoder.accesses(races::Op::bulk_write, count * bytes_of(type));
    decoder.add_vector(decoder[1], count, type, false);
    decoder.add(whole_address(decoder, decoder[0], space));
    decoder.add(whole_address(decoder, decoder[2], space));
    Instruction& instruction = decoder.emit(store_async);
    instruction.space = space;
    instruction.count = count;
    instruction.mode = bytes_of(type);
    instruction.offset = operation;
}

DECODER(decode_bulk_copy) {
    Instruction& common = decoder.common;
    const Space to = decoder.space(), from = decoder.space();
    if (to == GENERIC || from == GENERIC || to > CLUSTER || from > CLUSTER) decoder.lacking();
    const bool reduces = decoder.has("reduce"), to_global = to == GLOBAL;
    decoder.require(to_global ? "bulk_group" : "mbarrier::complete_tx::bytes");
    common.space = to_global ? GLOBAL : CLUSTER;
    common.mode = reduces ? decoder.require(ATOMIC_OPERATIONS) : EXCHANGE;
    common.flags = decoder.has("multicast::cluster") * MULTICASTS;
    common.order = reduces ? RELAXED : WEAK;
    common.scope = GPU_SCOPE;
    decoder.accesses(races::Op::bulk_write, 0);
    common.detail = site_for_source(decoder, races::Op::bulk_read);
    decoder.kernel.communicates |= reduces && to_global;
    if (decoder.has("tensor")) return decode_tensor_copy(decoder);
    if (reduces) decoder.type(HALVES | any_of(B32, B64, U32, U64, S32, S64, F32, F64)), decoder.has("noftz");
    decoder.expect(3 + !to_global + bool(common.flags) + skip_cache_hints(decoder));
    decoder.add(whole_address(decoder, decoder[0], to));
    decoder.add(whole_address(decoder, decoder[1], from));
    decoder.add(decoder.read(2, U32));
    decoder.add(to_global ? ALWAYS : whole_address(decoder, decoder[3], to));
    decoder.add(common.flags ? decoder.read(4, B16) : ALWAYS);
    decoder.emit(copy_bulk).count = from;
}

DECODER(decode_plain_copy) {
    decoder.require("ca cg");
    if (decoder.space() != SHARED || decoder.space() != GLOBAL) decoder.lacking();
    const bool has_size = decoder.count() > 3 + skip_cache_hints(decoder);
    const u64 bytes = decoder.immediate(decoder[2]);
    if (bytes != 4 && bytes != 8 && bytes != 16) decoder.malformed("it copies 4, 8 or 16 bytes");
    decoder.accesses(races::Op::copy_write, bytes);
    decoder.add(whole_address(decoder, decoder[0], SHARED));
    decoder.add(whole_address(decoder, decoder[1], GLOBAL));
    if (!has_size) decoder.add(decoder.constant(bytes));
    else if (decoder[3].type != PRED) decoder.add(decoder.read(3, U32));
    else decoder.add(decoder.computed(select_32, WORD, decoder.constant(0), decoder.constant(bytes), decoder.read(3, PRED)));
    decoder.emit(copy_async).detail = site_for_source(decoder, races::Op::copy_read);
}

DECODER(decode_copy) {
    decoder.require("async");
    const bool is_bulk = decoder.has("bulk");
    Instruction& common = decoder.common;
    if (decoder.has("prefetch")) {
        decoder.taken = (1u << decoder.suffix_count) - 1;
    } else if (decoder.has("commit_group")) {
        decoder.emit(is_bulk ? commit_bulk : commit_copies);
    } else if (decoder.has("wait_group")) {
        common.offset = u32(decoder.immediate(decoder[0]));
        common.mode = is_bulk && decoder.has("read");
        decoder.emit(is_bulk ? wait_for_bulk : wait_for_copies);
    } else if (is_bulk) {
        decode_bulk_copy(decoder);
    } else if (decoder.has("wait_all")) {
        decoder.emit(commit_copies);
        decoder.emit(wait_for_copies);
    } else if (decoder.has("mbarrier")) {
        decoder.require("arrive");
        decoder.type(any_of(B64));
        common.mode = decoder.has("noinc");
        decoder.add(whole_address(decoder, decoder[0], common.space = decoder.space()));
        decoder.emit(arrive_after_copies);
    } else {
        decode_plain_copy(decoder);
    }
}

static const Opcode COPY_OPCODES[] = {{"cp", decode_copy}, {"st", decode_async_store, "async"}, {"red", decode_async_store, "async"}, {}};
static const Extension COPIES(COPY_OPCODES);

}  // namespace gpukernel::emulator::ptx
