// What an instruction family sees of one statement, and how it turns that into instructions.
//
// A family takes the suffixes that it understands. Any that is left over makes the statement one that we lack, so
// nothing is guessed. A statement may become several instructions, which all have its guard.
#pragma once

#include "lexer.h"

namespace gpukernel::emulator::ptx {

struct Argument {
    enum Form { REGISTER, NUMBER, VARIABLE, FUNCTION, SPECIAL, SINK, LABEL, VECTOR, ADDRESS, LIST } form;
    Text name;
    bool negated;
    u32 index;  // of a register or a special one
    Type type;  // of a register
    Number number;
    s64 offset;  // from a variable or an address
    Variable* variable;
    Function* function;
    Argument *items, *next, *partner;  // what it holds; the next of those; the p of d|p
    int count;

    const Argument& operator[](int position) const;
};

struct Address {
    Operand base;
    s64 offset;
};

// A set of types.
template <class... Types> constexpr u64 any_of(Types... types) { return ((u64(1) << types) | ...); }
constexpr u64 INTEGERS = any_of(U16, U32, U64, S16, S32, S64), BIT_TYPES = any_of(B16, B32, B64);
constexpr u64 HALVES = any_of(F16, BF16, F16X2, BF16X2), ANY_TYPE = ~u64(0);

struct Body;

struct Decoder {
    static constexpr int MAX_SUFFIXES = 24;
    Body& body;
    Kernel& kernel;
    Lexer& lexer;
    Text opcode;
    Text suffixes[MAX_SUFFIXES];
    int suffix_count;
    u32 taken;  // a bit for each suffix
    Argument arguments;
    Instruction common;  // what each of its instructions starts as

    // Suffixes
    bool has(const char* suffix);
    int pick(const char* choices);  // the position of the one that is there, or -1
    int require(const char* choices);
    void ignore(const char* choices);
    void refuse_other_suffixes() const;  // early, where one may change what the operands are
    bool shape(int& m, int& n, int& k);
    bool next_type_is(u64 allowed) const;
    Type type(u64 allowed);
    Space space();
    void ordering(Order default_order, Reach default_scope);
    void accesses(races::Op op, unsigned bytes);  // after `ordering`, if it has any
    int vector_size();

    // Arguments
    int count() const { return arguments.count; }
    void expect(int count) const;
    const Argument& operator[](int position) const;
    const Argument& element(const Argument& vector, int position, int count) const;
    u64 immediate(const Argument& argument) const;
    Operand read(const Argument& argument, Type type);
    Operand read(int position, Type type) { return read((*this)[position], type); }
    Operand read_extended(const Argument& argument, Type type);  // to 32 bits, if it has fewer
    Operand write(const Argument& argument, Type type);
    Operand write(int position, Type type) { return write((*this)[position], type); }
    Address address(const Argument& argument, Space& space);
    Operand constant(u64 value, Width width = WORD);
    Operand temporary(Width width);

    // Instructions. One that `emit` returns takes the operands given to `add` since the last, and is valid until the next.
    void add(Operand operand);
    void add_vector(const Argument& vector, int count, Type type, bool written);
    Instruction& emit(Handler handler);
    Instruction& pure(Pure function, Operand d, Operand a, Operand b = ALWAYS, Operand c = ALWAYS);
    Operand computed(Pure function, Width width, Operand a, Operand b = ALWAYS, Operand c = ALWAYS);
    Instruction& scalar(Scalar function, Operand d, Operand a, Operand b = ALWAYS, Operand c = ALWAYS, Operand e = ALWAYS);
    Instruction& move(Operand d, Operand a);
    void keep_guard();  // for a statement that writes a predicate before its last instruction
    void branch_to(Text label);  // the last instruction's target
    void branch_to_list(Text list);
    Routine* routine_of(Function& function);
    Routine& routine() const;

    [[noreturn]] PRINTF(2) void malformed(const char* format, ...) const;
    [[noreturn]] void lacking() const;
};

struct Opcode {
    const char* name;
    void (*decode)(Decoder&);
    const char* suffix;  // without which the row does not apply, if any
};

// Each family ends with its table, which ends with an empty row.
extern const Opcode INTEGER_OPCODES[], BIT_OPCODES[], FLOAT_OPCODES[], COMPARE_OPCODES[], CONVERT_OPCODES[], MOVE_OPCODES[],
    MEMORY_OPCODES[], ATOMIC_OPCODES[], CONTROL_OPCODES[], COLLECTIVE_OPCODES[], BARRIER_OPCODES[], VIDEO_OPCODES[];

// A family in another library, which is built only for PTX that needs it, joins by defining one of these.
struct Extension {
    explicit Extension(const Opcode* family, void (*after_body)(Body&) = nullptr);
    const Opcode* family;
    void (*after_body)(Body&);
    const Extension* next;
};
extern const Extension* extensions;

// What the decoder itself needs of the families.
int special_register(Text name, Text component);  // or -1
Operand read_special(Decoder& decoder, int index);
Operand resized(Decoder& decoder, Operand value, Type from, Width to);
void resize(Decoder& decoder, Operand d, Operand value, Type from);
void run_scalar(const Instruction& instruction, Warp& warp, Lanes lanes);
void run_refusal(const Instruction& instruction, Warp& warp, Lanes lanes);
void decode_return(Decoder& decoder);

}  // namespace gpukernel::emulator::ptx
