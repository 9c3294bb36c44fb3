// The state of decoding one kernel and the functions that it calls.
#pragma once

#include "decoder.h"

namespace gpukernel::emulator::ptx {

// Until registers are placed, an operand has a register's number from bit 4, and this if it is written.
constexpr Operand IS_WRITTEN = 8;
constexpr int NUMBER_SHIFT = 4;
constexpr u32 ALWAYS_NUMBER = 0, FRAME_NUMBER = FRAME >> NUMBER_SHIFT, FIRST_NUMBER = FRAME_NUMBER + 1;
// A frame starts with the record of its call. Then come the results and the parameters, each at a multiple of this.
constexpr u32 FRAME_STEP = 16, MAX_FRAME_BYTES = 512 << 10;

struct Constant {
    u64 value;
    Width width;
    const Variable* shared;  // whose address is to be added, once it has one
    Operand operand;
    int previous;  // in its bucket
};

// A use of a label. The instruction's `count` targets are filled in when their scope closes.
struct Jump {
    size_t instruction;
    int slot;  // in the instruction's list of targets, or -1 for its only one
    Text label;
    size_t target;
};

struct Location {
    u64 file, line, column;
    races::Site site;
};

struct Widening {
    Operand d, value;
    Type type;
};

// Lists that are freed when decoding ends, as it may by an error.
template <class T> struct Scratch : List<T> {
    ~Scratch() { free((void*)this->items); }
};

struct Body {
    static constexpr int CONSTANT_BUCKETS = 509;
    Kernel& kernel;
    Routine* routine;
    Symbols symbols;
    Scratch<bool> is_temporary;    // of each register of the routine
    Scratch<Operand> pending;      // for the next instruction
    Scratch<Widening> widenings;   // for the end of the statement
    Scratch<Constant> constants;
    int latest_constant[CONSTANT_BUCKETS];
    u32 constant_bytes;
    Scratch<const Variable*> shared;
    Scratch<Jump> open_jumps, jumps;
    Scratch<Text> listed_labels;
    Scratch<Location> locations;

    ~Body() { free(symbols.all.items); }
    Operand constant(u64 value, Width width, const Variable* shared_variable = nullptr);
    Operand* operands_of(const Instruction& instruction) const { return kernel.operands.items + size_t(instruction.operands); }
};

void read_body(Body& body);
void read_arguments(Decoder& decoder, Argument* room, int capacity);
bool is_known_and_lacking(Text opcode);
bool is_in_frame(const Decoder& decoder, const Variable& variable);

}  // namespace gpukernel::emulator::ptx
