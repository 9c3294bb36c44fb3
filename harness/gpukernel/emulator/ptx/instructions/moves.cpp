// mov, special registers (PTX ISA 10), and the conversion of addresses between spaces.
#include "lanewise.h"

namespace gpukernel::emulator::ptx {

MASKWISE(copy_mask, a)
PURE(copy_32) { memmove(result, first, WARP * 4); }
PURE(copy_64) { memmove(result, first, WARP * 8); }
LANEWISE(high_16, u32, u32, a >> 16)
LANEWISE(pack_16, u32, u32, (a & 0xffff) | b << 16)
static LANEWISE(pack_32, u64, u32, a | u64(b) << 32)
static LANEWISE(word_from_bit, u32, u64, a >> immediate)

static SCALAR(pack_parts) {
    const u64 parts[] = {a, b, c, e};
    const int bits = bits_of(instruction.type) / instruction.count;
    u64 result = 0;
    for (int index = 0; index < instruction.count; ++index) result |= low_bits(parts[index], bits) << index * bits;
    return result;
}

static SCALAR(shifted_down) { return a >> instruction.offset; }

// Special registers. The first eight have three components.

enum Special {
    TID, NTID, CTAID, NCTAID, CLUSTERID, NCLUSTERID, CLUSTER_CTAID, CLUSTER_NCTAID,
    LANEID, LANEMASK_EQ, LANEMASK_LE, LANEMASK_LT, LANEMASK_GE, LANEMASK_GT, WARPID, NWARPID, SMID, NSMID,
    CLUSTER_CTARANK, CLUSTER_NCTARANK, IS_EXPLICIT_CLUSTER, DYNAMIC_SMEM_SIZE, TOTAL_SMEM_SIZE, AGGR_SMEM_SIZE, ENVREG1, ENVREG2,
    RESERVED_BEGIN, RESERVED_END, RESERVED_CAP, RESERVED_0, RESERVED_1,
    CLOCK, CLOCK_HI, GLOBALTIMER_LO, GLOBALTIMER_HI, CLOCK64, GLOBALTIMER, GRIDID, PARAMETER_BASE
};
static const char SPECIALS[] =
    "%tid %ntid %ctaid %nctaid %clusterid %nclusterid %cluster_ctaid %cluster_nctaid "
    "%laneid %lanemask_eq %lanemask_le %lanemask_lt %lanemask_ge %lanemask_gt %warpid %nwarpid %smid %nsmid "
    "%cluster_ctarank %cluster_nctarank %is_explicit_cluster %dynamic_smem_size %total_smem_size %aggr_smem_size %envreg1 %envreg2 "
    "%reserved_smem_offset_begin %reserved_smem_offset_end %reserved_smem_offset_cap %reserved_smem_offset_0 %reserved_smem_offset_1 "
    "%clock %clock_hi %globaltimer_lo %globaltimer_hi %clock64 %globaltimer %gridid";
constexpr int LACKING_SPECIAL = 1000, NANOSECONDS_PER_READING = 64;

int special_register(Text name, Text component) {
    const int index = name.index_in(SPECIALS), axis = component.index_in("x y z");
    if (index < 0) return Text{name.start, 3}.index_in("%pm %en %cu") >= 0 && name.size > 3 ? LACKING_SPECIAL : -1;
    return (index < LANEID) == (axis >= 0) ? 4 * index + greater(axis, 0) : -1;
}

static u64 uniform_value(int special, int axis, const Warp& warp) {
    const PtxGrid& grid = warp.worker->grid;
    const Launch& launch = grid.launch;
    const Block& block = *warp.block;
    const u64 workspace = launch.cooperative ? u64(grid.workspace) : 0;
    if (special < LANEID) {
        const dim3 triples[] = {{}, launch.block, block.index, launch.grid, block.cluster->index, grid.clusters,
                                special == CLUSTER_CTAID ? unflatten(block.rank, launch.cluster) : uint3{}, launch.cluster};
        return (&triples[special].x)[axis];
    }
    switch (special) {
        case WARPID: return warp.index;
        case NWARPID: return 64;
        case SMID: return (block.index.x + launch.grid.x * (block.index.y + launch.grid.y * block.index.z)) % MULTIPROCESSORS;
        case NSMID: return MULTIPROCESSORS;
        case CLUSTER_CTARANK: return block.rank;
        case CLUSTER_NCTARANK: return grid.cluster_blocks;
        case IS_EXPLICIT_CLUSTER: return grid.cluster_blocks > 1 || grid.kernel.cluster[0];
        case DYNAMIC_SMEM_SIZE: return launch.shared;
        case TOTAL_SMEM_SIZE: return round_up(launch.shared + grid.kernel.static_shared, 128);
        case AGGR_SMEM_SIZE: return round_up(launch.shared + grid.kernel.static_shared, 128) + RESERVED_SHARED;
        case ENVREG1: return workspace >> 32;  // where cooperative groups find the grid's barrier
        case ENVREG2: return workspace;
        case RESERVED_BEGIN: case RESERVED_0: case RESERVED_1: return 0;
        case RESERVED_END: case RESERVED_CAP: return RESERVED_SHARED;
        case CLOCK_HI: case GLOBALTIMER_HI: return warp.worker->clock >> 32;
        case GRIDID: return 1;
        case PARAMETER_BASE: return u64(grid.parameters);
        default: return warp.worker->clock += NANOSECONDS_PER_READING;
    }
}

static HANDLER(read_uniform) {
    const Operand d = instruction.operands[0];
    const u64 value = uniform_value(instruction.mode, instruction.flags, warp);
    if (width_of(d) != WORD) FOR_LANES(lane, lanes) warp.set(d, lane, value);
    else fill_words(warp.worker->scratch, WARP * 4, value), warp.assign(d, lanes, warp.worker->scratch);
}

static HANDLER(read_thread_index) {
    const dim3 block = warp.worker->grid.launch.block;
    uint3 index = unflatten(warp.index * WARP, block);
    u32 values[WARP];
    EACH_LANE {
        values[lane] = instruction.flags == 0 ? index.x : instruction.flags == 1 ? index.y : index.z;
        if (++index.x < block.x) continue;
        index.x = 0;
        if (++index.y == block.y) index.y = 0, ++index.z;
    }
    warp.assign(instruction.operands[0], lanes, values);
}

static HANDLER(read_lane) {
    FOR_LANES(lane, lanes) {
        const u64 self = bit(lane), values[] = {lane, self, 2 * self - 1, self - 1, -self, -2 * self};
        warp.set(instruction.operands[0], lane, values[instruction.mode - LANEID]);
    }
}

COLD Operand read_special(Decoder& decoder, int index) {
    if (index == LACKING_SPECIAL) decoder.lacking();
    const int special = index / 4;
    decoder.kernel.uses_reserved_shared |= special >= RESERVED_BEGIN && special <= RESERVED_1;
    const Operand value = decoder.temporary(special == IS_EXPLICIT_CLUSTER ? MASK : special >= CLOCK64 ? DOUBLE_WORD : WORD);
    Instruction& read = decoder.scalar(nullptr, value, ALWAYS);
    read.run = special == TID ? read_thread_index : special >= LANEID && special <= LANEMASK_GT ? read_lane : read_uniform;
    read.mode = special;
    read.flags = index % 4;
    return value;
}

COLD static Type part_type(Decoder& decoder, Type whole, int count) {
    const int bits = bits_of(whole) / greater(count, 1);
    if ((count != 2 && count != 4) || bits < 8) decoder.malformed("a .%s has no %d parts", TYPES[whole].name, count);
    return Type(B8 + __builtin_ctz(bits / 8));
}

DECODER(decode_move) {
    const int components = decoder.vector_size();
    const Type type = decoder.type(BIT_TYPES | INTEGERS | any_of(PRED, B128, F32, F64, F16, F16X2));
    decoder.expect(2);
    const Argument &to = decoder[0], &from = decoder[1];
    if (components > 1 || type == B128) {
        const int count = type == B128 ? 2 : components;
        const Type part = type == B128 ? B64 : type;
        Operand values[8];
        for (int index = 0; index < count; ++index)
            decoder.move(values[index] = decoder.temporary(width_for(part)), decoder.read(decoder.element(from, index, count), part));
        for (int index = 0; index < count; ++index) decoder.move(decoder.write(decoder.element(to, index, count), part), values[index]);
    } else if (from.form == Argument::VECTOR && from.count > 1) {
        const Type part = part_type(decoder, type, decoder.common.count = from.count);
        Operand parts[4] = {};
        for (int index = 0; index < from.count; ++index) parts[index] = decoder.read(from[index], part);
        if (from.count == 2 && part != B8) decoder.pure(part == B16 ? pack_16 : pack_32, decoder.write(to, type), parts[0], parts[1]);
        else decoder.scalar(pack_parts, decoder.write(to, type), parts[0], parts[1], parts[2], parts[3]);
    } else if (to.form == Argument::VECTOR && to.count > 1) {
        const Type part = part_type(decoder, type, to.count);
        const Operand whole = decoder.read(from, type);
        for (int index = 0; index < to.count; ++index) {
            const int shift = decoder.common.offset = index * bits_of(part);
            const Operand d = decoder.write(to[index], part);
            if (width_of(whole) == WORD && shift % 16) decoder.scalar(shifted_down, d, whole);
            else decoder.pure(width_of(whole) == DOUBLE_WORD ? word_from_bit : shift ? high_16 : copy_32, d, whole);
        }
    } else {
        decoder.move(decoder.write(to, type), decoder.read(from, type));
    }
}

// Addresses. Those of global and constant memory are the host's own, and are generic as they stand.

static SCALAR(negated_sum) { return a - b; }

DECODER(decode_cvta) {
    const bool to_space = decoder.has("to");
    const Space space = decoder.space();
    const Type type = decoder.type(any_of(U64));
    decoder.expect(2);
    if (space == GENERIC) decoder.malformed("it lacks a state space");
    const Operand d = decoder.write(0, type), a = decoder.read(1, type);
    const u64 window = space == LOCAL ? LOCAL_WINDOW : SHARED_WINDOW;
    if (space == GLOBAL || space == CONSTANT) decoder.move(d, a);
    else if (space != PARAMETER) decoder.pure(add_64, d, a, decoder.constant(to_space ? -window : window, DOUBLE_WORD));
    else if (to_space) decoder.scalar(negated_sum, d, a, read_special(decoder, 4 * PARAMETER_BASE));
    else decoder.pure(add_64, d, a, read_special(decoder, 4 * PARAMETER_BASE));
}

static Space space_of_generic(const Warp& warp, u64 address) {
    const PtxGrid& grid = warp.worker->grid;
    const u32 peer = u32(address) >> PEER_SHIFT;
    if (address >> 32 == SHARED_WINDOW >> 32) return !peer || peer == warp.block->rank + 1 ? SHARED : CLUSTER;
    if (address >> 32 == LOCAL_WINDOW >> 32) return LOCAL;
    if (address - u64(grid.parameters) < grid.kernel.parameter_bytes) return PARAMETER;
    for (const Symbol& symbol : grid.kernel.module->symbols.all) {
        const Variable* variable = symbol.kind == Symbol::VARIABLE ? symbol.variable : nullptr;
        if (variable && variable->space == CONSTANT && variable->address && address - variable->address < variable->bytes) return CONSTANT;
    }
    return GLOBAL;
}

// Parameters are a part of global memory, and a block's shared memory of its cluster's.
static HANDLER(test_space) {
    FOR_LANES(lane, lanes) {
        const Space found = space_of_generic(warp, warp.get(instruction.operands[1], lane)), asked = instruction.space;
        warp.set(instruction.operands[0], lane, found == asked || (found == SHARED && asked == CLUSTER) || (found == PARAMETER && asked == GLOBAL));
    }
}

DECODER(decode_isspacep) {
    decoder.expect(2);
    decoder.common.space = decoder.space();
    decoder.add(decoder.write(0, PRED));
    decoder.add(decoder.read(1, U64));
    decoder.emit(test_space);
}

static SCALAR(map_to_peer) { return (a >> 32 << 32) | low_bits(a, PEER_SHIFT) | (lesser<u64>(b, MAX_CLUSTER - 1) + 1) << PEER_SHIFT; }
static SCALAR(rank_of_owner) { return u32(a) >> PEER_SHIFT ? (u32(a) >> PEER_SHIFT) - 1 : b; }

DECODER(decode_peer) {
    decoder.has("shared::cluster");
    const Type type = decoder.type(any_of(U32, U64));
    const bool maps = decoder.opcode.is("mapa");
    decoder.expect(2 + maps);
    if (maps) decoder.scalar(map_to_peer, decoder.write(0, type), decoder.read(1, type), decoder.read(2, U32));
    else decoder.scalar(rank_of_owner, decoder.write(0, U32), decoder.read(1, type), read_special(decoder, 4 * CLUSTER_CTARANK));
}

const Opcode MOVE_OPCODES[] = {{"mov", decode_move},  {"cvta", decode_cvta},       {"isspacep", decode_isspacep},
                               {"mapa", decode_peer}, {"getctarank", decode_peer}, {}};

}  // namespace gpukernel::emulator::ptx
