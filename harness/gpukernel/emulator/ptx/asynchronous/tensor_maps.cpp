// Tensor maps, and the copies that TMA does by them (PTX ISA 5.5 and 9.7.9.25).
#include "asynchronous.h"

namespace gpukernel::emulator::ptx {

constexpr u32 MAX_RANK = 5, MAX_BOX = 256;

// As the source engine's twins.h has it, with more in its last eight bytes. Axes run from the innermost outwards.
struct TensorMap {
    char* address;
    u32 element_bytes, rank, swizzle, box[MAX_RANK];
    u64 sizes[MAX_RANK], strides[MAX_RANK];
    u8 data_type, interleave, fills_with_nan, steps[MAX_RANK];  // a step of 0 is one of 1
};
static_assert(sizeof(TensorMap) == 128);

// By CUtensorMapDataType.
static const Type DATA_TYPES[] = {U8, U16, U32, S32, U64, S64, F16, F32, F64, BF16, F32, TF32, TF32};
constexpr int F32_FTZ = 10, TF32_FTZ = 12;
constexpr u32 DATA_TYPE_COUNT = sizeof DATA_TYPES;

static bool is_valid(const TensorMap& map) {
    if (map.rank - 1 >= MAX_RANK || map.data_type >= DATA_TYPE_COUNT || u64(map.address) % 16) return false;
    if (map.element_bytes - 1 >= 8 || map.element_bytes & (map.element_bytes - 1) || map.swizzle > 128) return false;
    for (u32 axis = 0; axis < map.rank; ++axis)
        if (map.box[axis] - 1 >= MAX_BOX || (axis && map.strides[axis] % 16)) return false;
    const u32 row_bytes = map.box[0] * map.element_bytes;
    return map.interleave || (row_bytes % 16 == 0 && (!map.swizzle || row_bytes <= map.swizzle));
}

namespace {

struct Box {
    TensorMap map;
    s32 corner[MAX_RANK];

    u32 step(u32 axis) const { return axis ? greater<u32>(map.steps[axis], 1) : 1; }
    u32 extent(u32 axis) const { return (map.box[axis] + step(axis) - 1) / step(axis); }
    u32 row_bytes() const { return map.box[0] * map.element_bytes; }
    u32 pitch() const { return greater(row_bytes(), map.swizzle); }  // of rows in shared memory

    u64 rows() const {
        u64 count = 1;
        for (u32 axis = 1; axis < map.rank; ++axis) count *= extent(axis);
        return count;
    }

    // The part of a row that is inside the tensor.
    struct Run { char* start; u32 skipped, bytes; };
    Run run_of(u32 row) const {
        const s64 first = greater<s64>(corner[0], 0), end = lesser<s64>(s64(corner[0]) + map.box[0], map.sizes[0]);
        char* start = map.address + first * map.element_bytes;
        for (u32 axis = 1; axis < map.rank; row /= extent(axis++)) {
            const u64 index = s64(corner[axis]) + row % extent(axis) * step(axis);
            if (index >= map.sizes[axis]) return {};
            start += index * map.strides[axis];
        }
        return first < end ? Run{start, u32(first - corner[0]) * map.element_bytes, u32(end - first) * map.element_bytes} : Run{};
    }

    // Between a row's buffer and the block's shared memory, which is at `shared`.
    void exchange(char* buffer, char* shared, u32 address, bool to_shared) const {
        for (u32 done = 0; done < row_bytes(); done += 16) {
            char* piece = shared + swizzled(address + done, map.swizzle);
            to_shared ? memcpy(piece, buffer + done, 16) : memcpy(buffer + done, piece, 16);
        }
    }

    void load(char* shared, u32 address) const {
        alignas(8) char buffer[MAX_BOX * 8];
        for (u32 row = 0, count = rows(); row < count; ++row, address += pitch()) {
            const Run run = run_of(row);
            if (run.bytes < row_bytes()) fill_words(buffer, row_bytes(), map.fills_with_nan ? 0x7ff77ff7 : 0);
            memcpy(buffer + run.skipped, run.start, run.bytes);
            if (DATA_TYPES[map.data_type] == TF32) {
                for (u32* word = (u32*)(buffer + run.skipped); word < (u32*)(buffer + run.skipped + run.bytes); ++word)
                    *word = rounded_to(TF32, as<float>(*word));
            }
            exchange(buffer, shared, address, true);
        }
    }

    void store(char* shared, u32 address, AtomicOperation operation) const {
        alignas(8) char buffer[MAX_BOX * 8];
        const Type type = DATA_TYPES[map.data_type];
        for (u32 row = 0, count = rows(); row < count; ++row, address += pitch()) {
            const Run run = run_of(row);
            exchange(buffer, shared, address, false);
            reduce_bytes(run.start, buffer + run.skipped, run.bytes, operation, type == TF32 ? F32 : type, map.data_type == F32_FTZ || map.data_type == TF32_FTZ);
        }
    }
};

}  // namespace

enum TensorCopyOperands { MAP, SHARED_ADDRESS, BARRIER, MULTICAST_MASK, CORNER };

static Box box_of(const Instruction& instruction, Warp& warp, int lane) {
    Box box{*(const TensorMap*)resolve_lane(warp, lane, GENERIC, warp.get(instruction.operands[MAP], lane), 128, 64, Access::read)};
    if (!is_valid(box.map)) stop(Failure::other, "the tensor map is not a valid one: was it encoded, and passed as a __grid_constant__?");
    if (box.map.interleave) stop(Failure::unsupported, "the emulator cannot run a copy by an interleaved tensor map");
    if (box.map.rank != instruction.count) stop(Failure::other, "a copy of %d axes is given a tensor map of %u", instruction.count, box.map.rank);
    for (int axis = 0; axis < instruction.count; ++axis) {
        box.corner[axis] = warp.get(instruction.operands[CORNER + axis], lane);
        if (box.corner[axis] < 0 && instruction.space == GLOBAL) stop(Failure::address, "a tensor's store starts at the negative index %d", box.corner[axis]);
    }
    if (s64(box.corner[0]) * box.map.element_bytes % 16)
        stop(Failure::misaligned, "misaligned address: a box starts at element %d of a row, which is not at a multiple of 16 bytes", box.corner[0]);
    return box;
}

static void observe_box(const Instruction& instruction, const Warp& warp, int lane, const Box& box, const char* in_shared, const char* barrier) {
    const races::Site &reading = *(const races::Site*)instruction.detail, &writing = instruction.site;
    races::access_range(warp.watched(bit(lane)), barrier ? writing : reading, in_shared, box.rows() * box.pitch(), barrier);
    for (u32 row = 0, count = box.rows(); row < count; ++row)
        if (const Box::Run run = box.run_of(row); run.bytes)
            races::access_range(warp.watched(bit(lane)), barrier ? reading : writing, run.start, run.bytes, barrier);
}

static HANDLER(copy_tensor) {
    const Operand* operands = instruction.operands;
    FOR_LANES(lane, lanes) {
        warp.worker->culprit.lane = lane;
        const Box box = box_of(instruction, warp, lane);
        const u32 address = warp.get(operands[SHARED_ADDRESS], lane), offset = low_bits(address, PEER_SHIFT);
        const u32 bytes = lesser<u64>(box.rows() * box.pitch(), 1 << PEER_SHIFT);
        if (instruction.space == GLOBAL) {
            char* start = resolve_lane(warp, lane, SHARED, address, bytes, 128, Access::read);
            if (warp.watch && !repeats_first_lane(instruction, warp, lanes, lane, CORNER + instruction.count))
                observe_box(instruction, warp, lane, box, start, nullptr);
            const auto operation = AtomicOperation(instruction.mode);
            land_in_group(warp, lane, deferred(instruction, warp, lane, [=] { box.store(start - offset, offset, operation); }));
            continue;
        }
        FOR_LANES(rank, receivers_of(instruction, warp, lane, address, operands[MULTICAST_MASK])) {
            char* start = resolve_lane(warp, lane, CLUSTER, in_peer(address, rank), bytes, 128, Access::write);
            Mbarrier& barrier = mbarrier_at(warp, lane, CLUSTER, in_peer(warp.get(operands[BARRIER], lane), rank));
            if (warp.watch) observe_box(instruction, warp, lane, box, start, barrier.memory);
            land_on(warp, barrier, deferred(instruction, warp, lane, [=, &warp, &barrier] {
                box.load(start - offset, offset);
                complete_bytes(warp, barrier, box.rows() * box.row_bytes());  // also what lay outside the tensor
            }));
        }
    }
}

COLD void decode_tensor_copy(Decoder& decoder) {
    const bool stores = decoder.common.space == GLOBAL, multicasts = decoder.common.flags & MULTICASTS;
    const int rank = 1 + decoder.require("1d 2d 3d 4d 5d"), policies = skip_cache_hints(decoder);
    decoder.ignore("tile cta_group::1");
    decoder.refuse_other_suffixes();
    decoder.expect(2 + !stores + multicasts + policies);
    const Argument& tensor = decoder[!stores];
    if (tensor.form != Argument::ADDRESS || tensor.count != 2) decoder.malformed("a tensor is written [map, {coordinates}]");
    decoder.add(whole_address(decoder, tensor, GENERIC));
    decoder.add(whole_address(decoder, decoder[stores], CLUSTER));
    decoder.add(stores ? ALWAYS : whole_address(decoder, decoder[2], CLUSTER));
    decoder.add(multicasts ? decoder.read(3, B16) : ALWAYS);
    decoder.add_vector(tensor[1], rank, S32, false);
    decoder.emit(copy_tensor).count = rank;
}

// Maps that a kernel builds. The operands are the map, the new value and the axis.

static const char FIELDS[] = "global_address rank box_dim global_dim global_stride element_stride elemtype interleave_layout swizzle_mode fill_mode";
enum Field { ADDRESS, RANK, BOX, SIZE, STRIDE, STEP, ELEMENT, INTERLEAVE, SWIZZLE, FILL };

static HANDLER(replace_field) {
    static const u8 FROM_ELEMTYPE[DATA_TYPE_COUNT] = {0, 1, 2, 3, 4, 5, 6, 7, 10, 8, 9, 11, 12};
    FOR_LANES(lane, lanes) {
        warp.worker->culprit.lane = lane;
        TensorMap& map = *(TensorMap*)resolve_lane(warp, lane, instruction.space, warp.get(instruction.operands[0], lane), 128, 128, Access::write);
        const u64 value = warp.get(instruction.operands[1], lane);
        const int axis = instruction.count;
        switch (instruction.mode) {
            case ADDRESS: map.address = (char*)value; break;
            case RANK: map.rank = value + 1; break;
            case BOX: map.box[axis] = value; break;
            case SIZE: map.sizes[axis] = value; break;
            case STRIDE: if (axis + 1 < MAX_RANK) map.strides[axis + 1] = value; break;
            case STEP: map.steps[axis] = value; break;
            case ELEMENT:
                if (value >= DATA_TYPE_COUNT) stop(Failure::unsupported, "the emulator cannot run a tensor map of elements narrower than a byte");
                map.element_bytes = bytes_of(DATA_TYPES[map.data_type = FROM_ELEMTYPE[value]]);
                break;
            case INTERLEAVE: map.interleave = value; break;
            case SWIZZLE: map.swizzle = value ? 16 << lesser<u64>(value, 4) : 0; break;
            default: map.fills_with_nan = value;
        }
    }
}

static HANDLER(publish_map) {
    const int lane = warp.worker->culprit.lane = first_lane(lanes);
    memcpy(resolve_lane(warp, lane, GLOBAL, warp.get(instruction.operands[0], lane), 128, 128, Access::write),
           resolve_lane(warp, lane, SHARED, warp.get(instruction.operands[1], lane), 128, 128, Access::read), 128);
}

DECODER(decode_tensormap) {
    if (decoder.has("cp_fenceproxy")) {
        decoder.ignore("global shared::cta tensormap::generic release cta cluster gpu sys sync aligned");
        decoder.add(whole_address(decoder, decoder[0], GLOBAL));
        decoder.add(whole_address(decoder, decoder[1], SHARED));
        return void(decoder.emit(publish_map));
    }
    decoder.ignore("replace tile b1024");
    const int field = decoder.common.mode = decoder.require(FIELDS), has_axis = field >= BOX && field <= STEP;
    decoder.expect(2 + has_axis);
    if (has_axis && decoder.immediate(decoder[1]) >= MAX_RANK) decoder.malformed("a tensor has at most %u axes", MAX_RANK);
    decoder.add(whole_address(decoder, decoder[0], decoder.common.space = decoder.space()));
    decoder.add(decoder.read(1 + has_axis, decoder.type(any_of(B32, B64))));
    decoder.emit(replace_field).count = has_axis ? decoder.immediate(decoder[1]) : 0;
}

static const Opcode TENSOR_MAP_OPCODES[] = {{"tensormap", decode_tensormap}, {}};
static const Extension TENSOR_MAPS(TENSOR_MAP_OPCODES);

}  // namespace gpukernel::emulator::ptx

int gpukernel::emulator::gpukernel_ptx_encode_tensor_map(void* encoded, int data_type, unsigned rank, void* address, const uint64_t* sizes,
                                                         const uint64_t* strides, const uint32_t* box, const uint32_t* steps,
                                                         int interleave, int swizzle, int l2_promotion, int fill) {
    using namespace ptx;
    if (u32(data_type) >= DATA_TYPE_COUNT || rank - 1 >= MAX_RANK || u32(interleave) > 2 || u32(swizzle) > 3 || u32(l2_promotion) > 3 ||
        u32(fill) > is_float(DATA_TYPES[data_type]))
        return INVALID_VALUE;
    TensorMap map{(char*)address, u32(bytes_of(DATA_TYPES[data_type])), rank, swizzle ? 16u << swizzle : 0, {1, 1, 1, 1, 1}, {1, 1, 1, 1, 1}};
    map.data_type = data_type;
    map.interleave = interleave;
    map.fills_with_nan = fill;
    for (u32 axis = 0; axis < rank; ++axis) {
        map.box[axis] = box[axis];
        map.sizes[axis] = sizes[axis];
        map.strides[axis] = axis ? strides[axis - 1] : map.element_bytes;
        map.steps[axis] = steps[axis];
        if ((sizes[axis] - 1) >> 32 || map.strides[axis] >> 40 || steps[axis] - 1 >= 8) return INVALID_VALUE;
    }
    if (!is_valid(map)) return INVALID_VALUE;
    return memcpy(encoded, &map, sizeof map), SUCCESS;
}
