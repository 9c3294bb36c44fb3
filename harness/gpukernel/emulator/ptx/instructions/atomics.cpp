// atom and red (PTX ISA 9.7.13). A kernel that has them on global memory runs on one host thread.
#include "lanewise.h"

namespace gpukernel::emulator::ptx {

static u64 combined_floats(AtomicOperation operation, Type type, u64 old, u64 operand, bool in_global) {
    const bool flushes = type == F32 && in_global;
    if (flushes) old = flushed(old, F32), operand = flushed(operand, F32);
    const double a = value_of(old, type), b = value_of(operand, type);
    const bool is_less = a == b ? __builtin_signbit(a) : a < b;
    const double result = operation == ADD ? a + b : a != a ? b : b != b ? a : is_less == (operation == MIN) ? a : b;
    return type == F64 ? as<u64>(result) : rounded_to(type, result, NEAREST_EVEN, {false, flushes});
}

u64 combined(AtomicOperation operation, Type type, u64 old, u64 operand, bool in_global) {
    if (is_pair(type)) {
        const Type element = TYPES[type].element;
        return combined(operation, element, old, operand) | combined(operation, element, old >> 16, operand >> 16) << 16;
    }
    if (is_float(type) && operation <= MAX) return combined_floats(operation, type, old, operand, in_global);
    const u64 a = extended(old, type), b = extended(operand, type);
    const bool is_less = is_signed(type) ? s64(a) < s64(b) : a < b;
    switch (operation) {
        case ADD: return a + b;
        case MIN: return is_less ? a : b;
        case MAX: return is_less ? b : a;
        case INC: return a >= b ? 0 : a + 1;
        case DEC: return !a || a > b ? b : a - 1;
        case AND: return a & b;
        case OR: return a | b;
        case XOR: return a ^ b;
        default: return b;
    }
}

// The operands are `count` results, as many new values, as many to compare with, and the address.
static HANDLER(atomic) {
    const int count = instruction.count, size = bytes_of(instruction.type);
    const Operand *results = instruction.operands, *values = results + count, *expected = values + count;
    const auto operation = AtomicOperation(instruction.mode);
    const Space space = resolve(warp, lanes, instruction.space, expected[count], instruction.offset, count * size, Access::write);
    if (warp.watch) observe(instruction, warp, lanes, space);
    u64 digest = 0;
    bool changed = false;
    for (int turn = 0; turn < WARP; ++turn) {
        const int lane = lands_early(warp) ? WARP - 1 - turn : turn;
        if (!(lanes >> lane & 1)) continue;
        char* memory = warp.worker->pointers[lane];
        u64 old[8] = {}, fresh[8];
        bool stores = true;
        for (int index = 0; index < count; ++index) {
            memcpy(old + index, memory + index * size, size);
            fresh[index] = combined(operation, instruction.type, old[index], warp.get(values[index], lane), space_of(warp, memory) == GLOBAL);
            if (operation == COMPARE_AND_SWAP) stores &= old[index] == low_bits(warp.get(expected[index], lane), 8 * size);
        }
        for (int index = 0; index < count; ++index) {
            changed |= stores && memcmp(old + index, fresh + index, size);
            if (stores) memcpy(memory + index * size, fresh + index, size);
            warp.set(results[index], lane, old[index]);
            digest = digest * 31 + old[index];
        }
    }
    if (changed) warp.worker->note_progress();
    else if (instruction.site.op != races::Op::reduction) note_poll(instruction, warp, lanes, digest);
}

DECODER(decode_atomic) {
    const bool returns = decoder.opcode.is("atom");
    const int operation = decoder.require(ATOMIC_OPERATIONS), compares = operation == COMPARE_AND_SWAP;
    decoder.ordering(RELAXED, GPU_SCOPE);
    decoder.has("noftz");
    Space space = decoder.space();
    int count = decoder.vector_size();
    Type type = decoder.type(BIT_TYPES | HALVES | any_of(U32, S32, U64, S64, F32, F64, B128));
    decoder.expect(2 + returns + compares + skip_cache_hints(decoder));
    if (type == B128) type = B64, count = 2;
    if (count * bytes_of(type) > 16) decoder.lacking();
    const Address address = decoder.address(decoder[returns], space);
    const bool is_conditional = compares || operation == MIN || operation == MAX;
    decoder.accesses(is_conditional ? races::Op::conditional : returns ? races::Op::atomic : races::Op::reduction, count * bytes_of(type));
    decoder.kernel.communicates |= space <= GLOBAL;
    if (returns && decoder[0].form != Argument::SINK) decoder.add_vector(decoder[0], count, type, true);
    else for (int index = 0; index < count; ++index) decoder.add(decoder.temporary(width_for(type)));
    decoder.add_vector(decoder[returns + 1 + compares], count, type, false);
    decoder.add_vector(decoder[returns + 1], count, type, false);
    decoder.add(address.base);
    Instruction& instruction = decoder.emit(atomic);
    instruction.type = type;
    instruction.mode = operation;
    instruction.space = space;
    instruction.offset = address.offset;
    instruction.count = count;
}

const Opcode ATOMIC_OPCODES[] = {{"atom", decode_atomic}, {"red", decode_atomic}, {}};

}  // namespace gpukernel::emulator::ptx
