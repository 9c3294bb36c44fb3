// Loads, stores, fences and hints (PTX ISA 9.7.9). The operands of an access are its values, then its address.
#include "lanewise.h"

namespace gpukernel::emulator::ptx {

template <class Stored, class Register> static void load_elements(const Instruction& instruction, Warp& warp, Lanes lanes) {
    char* const* pointers = warp.worker->pointers;
    for (size_t index = 0; index < instruction.count; ++index) {
        const Operand d = instruction.operands[index];
        Register* values = lanes == warp.alive ? warp.at<Register>(d) : (Register*)warp.worker->scratch;
#pragma GCC unroll 8
        EACH_LANE values[lane] = ((const volatile Stored*)pointers[lane])[index];
        if (lanes != warp.alive) warp.assign(d, lanes, values);
    }
}

static HANDLER(load) {
    const Operand base = instruction.operands[instruction.count];
    const Space space = resolve(warp, lanes, instruction.space, base, instruction.offset, instruction.site.bytes, Access::read);
    if (warp.watch) observe(instruction, warp, lanes, space);
    switch (instruction.mode) {
        case 1: load_elements<u8, u32>(instruction, warp, lanes); break;
        case 2: load_elements<u16, u32>(instruction, warp, lanes); break;
        case 4: load_elements<u32, u32>(instruction, warp, lanes); break;
        default: load_elements<u64, u64>(instruction, warp, lanes);
    }
    if (instruction.order == WEAK || space == LOCAL) return;
    u64 digest = 0;
    FOR_LANES(lane, lanes) digest = digest * 31 + warp.get(instruction.operands[0], lane);
    note_poll(instruction, warp, lanes, digest);
}

static HANDLER(load_parameter) {
    const u32 size = instruction.mode;
    const u64 address = warp.get(instruction.operands[instruction.count], 0) + instruction.offset;
    const char* from = resolve_lane(warp, first_lane(lanes), PARAMETER, address, instruction.site.bytes, size, Access::read);
    for (int index = 0; index < instruction.count; ++index, from += size) {
        u64 value = size == 8 ? *(u64*)from : size == 4 ? *(u32*)from : size == 2 ? *(u16*)from : u8(*from);
        if (size < 8) value |= value << 32;
        EACH_LANE warp.worker->scratch[lane] = value;
        warp.assign(instruction.operands[index], lanes, warp.worker->scratch);
    }
}

template <class Stored, class Register> static void store_elements(const Instruction& instruction, Warp& warp, Lanes lanes) {
    char* const* pointers = warp.worker->pointers;
    const bool reverse = lands_early(warp);  // which lane wins, where several store to one place
    for (size_t index = 0; index < instruction.count; ++index) {
        const Register* values = warp.at<Register>(instruction.operands[index]);
        if (!reverse) FOR_LANES(lane, lanes) ((Stored*)pointers[lane])[index] = values[lane];
        else for (int lane = WARP; lane--;) if (lanes >> lane & 1) ((Stored*)pointers[lane])[index] = values[lane];
    }
}

void stored_bytes(const void* running_warp, int lane, char* bytes) {
    const Warp& warp = *(const Warp*)running_warp;
    const Instruction& instruction = *warp.worker->culprit.instruction;
    for (int index = 0; index < instruction.count; ++index) {
        const u64 value = warp.get(instruction.operands[index], lane);
        memcpy(bytes + index * instruction.mode, &value, instruction.mode);
    }
}

static HANDLER(store) {
    const Operand base = instruction.operands[instruction.count];
    const Space space = resolve(warp, lanes, instruction.space, base, instruction.offset, instruction.site.bytes, Access::write);
    if (warp.watch) observe(instruction, warp, lanes, space, {stored_bytes, &warp});
    switch (instruction.mode) {
        case 1: store_elements<u8, u32>(instruction, warp, lanes); break;
        case 2: store_elements<u16, u32>(instruction, warp, lanes); break;
        case 4: store_elements<u32, u32>(instruction, warp, lanes); break;
        default: store_elements<u64, u64>(instruction, warp, lanes);
    }
    if (space == GLOBAL) warp.worker->note_progress();
}

COLD int skip_cache_hints(Decoder& decoder) {
    decoder.ignore("L1::evict_normal L1::evict_unchanged L1::evict_first L1::evict_last L1::no_allocate L2::evict_normal "
                   "L2::evict_first L2::evict_last L2::64B L2::128B L2::256B");
    return decoder.has("L2::cache_hint");
}

DECODER(decode_access) {
    const bool is_load = *decoder.opcode.start == 'l', is_volatile = decoder.has("volatile");
    Instruction& common = decoder.common;
    decoder.ordering(is_volatile ? RELAXED : WEAK, SYSTEM_SCOPE);
    decoder.ignore(is_load ? "ca cg cs lu cv nc mmio" : "wb cg cs wt mmio");
    Space space = decoder.space();
    int count = decoder.vector_size();
    Type type = decoder.type(BIT_TYPES | INTEGERS | any_of(B8, U8, S8, B128, F32, F64));
    const int policies = skip_cache_hints(decoder);
    decoder.refuse_other_suffixes();
    decoder.expect(2 + policies);
    if (type == B128) type = B64, count *= 2;
    if (count * bytes_of(type) > 32) decoder.malformed("an access has at most 32 bytes");
    const Address address = decoder.address(decoder[is_load], space);
    if (!is_load && (space == CONSTANT || space == PARAMETER)) decoder.malformed("that memory is read-only");
    decoder.accesses(is_load ? races::Op::load : races::Op::store, count * bytes_of(type));
    common.site.is_volatile = is_volatile;
    decoder.kernel.communicates |= common.order != WEAK && space <= GLOBAL;
    decoder.add_vector(decoder[!is_load], count, type, is_load);
    decoder.add(address.base);
    Instruction& access = decoder.emit(!is_load ? store : space == PARAMETER && address.base & IS_CONSTANT ? load_parameter : load);
    access.space = space;
    access.offset = address.offset;
    access.count = count;
    access.mode = bytes_of(type);
}

// Memory is always coherent here, so a fence matters to the race detector alone.

static HANDLER(fence) {
    if (warp.watch) races::fence(warp.watched(lanes), instruction.site.scope, instruction.site.order);
}

static HANDLER(fence_async_proxy) {
    if (warp.watch) races::fence_async_proxy(warp.watched(lanes));
}

DECODER(decode_fence) {
    const bool is_proxy = decoder.has("proxy");
    const bool is_async = is_proxy && decoder.require("async async::generic alias tensormap::generic") < 2;
    decoder.ordering(ACQUIRE_RELEASE, GPU_SCOPE);
    decoder.ignore(is_async ? "global shared::cta shared::cluster" : "gl");
    decoder.ignore("mbarrier_init sync_restrict::shared::cta sync_restrict::shared::cluster");
    decoder.accesses(races::Op::other, 0);
    if (!is_proxy || is_async) decoder.emit(is_async ? fence_async_proxy : fence);
}

// What changes only speed.
DECODER(decode_hint) { decoder.taken = (1u << decoder.suffix_count) - 1; }

DECODER(decode_policy) {
    decode_hint(decoder);
    decoder.move(decoder.write(0, B64), decoder.constant(0, DOUBLE_WORD));
}

// Launches never overlap here, so a dependent one has nothing to wait for.
const Opcode MEMORY_OPCODES[] = {
    {"ld", decode_access},     {"st", decode_access},          {"ldu", decode_access},         {"fence", decode_fence},
    {"membar", decode_fence},  {"prefetch", decode_hint},      {"prefetchu", decode_hint},     {"applypriority", decode_hint},
    {"discard", decode_hint},  {"createpolicy", decode_policy}, {"griddepcontrol", decode_hint}, {"setmaxnreg", decode_hint},
    {"pmevent", decode_hint},  {}};

}  // namespace gpukernel::emulator::ptx
