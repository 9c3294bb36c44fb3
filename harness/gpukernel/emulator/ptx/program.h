// A PTX module, and the decoded form in which its kernels run.
#pragma once

#include "../races/races.h"
#include "api.h"

#define COLD __attribute__((cold))
#define PRINTF(at) __attribute__((format(printf, at, at + 1)))

namespace gpukernel::emulator::ptx {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using s32 = int32_t;
using s64 = int64_t;

using Lanes = u32;  // a bit for each
constexpr int WARP = 32;
constexpr Lanes WHOLE_WARP = ~0u;

template <class To, class From> inline To as(From value) { return __builtin_bit_cast(To, value); }
template <class T> inline T lesser(T a, T b) { return a < b ? a : b; }
template <class T> inline T greater(T a, T b) { return a < b ? b : a; }
inline u64 low_bits(u64 value, int bits) { return bits < 64 ? value & ((u64(1) << bits) - 1) : value; }
inline s64 sign_extended(u64 value, int bits) { return s64(value << (64 - bits)) >> (64 - bits); }

// A piece of the module's text.
struct Text {
    const char* start;
    int size;

    bool operator==(Text other) const { return size == other.size && !memcmp(start, other.start, size); }
    bool is(const char* word) const;
    int index_in(const char* words) const;  // among words parted by spaces, or -1
};
#define SHOWN(text) lesser((text).size, 80), (text).start  // for "%.*s"

// Types. TYPES has a row for each, in this order.

enum Type : u8 {
    NO_TYPE, PRED, B1, B8, B16, B32, B64, B128, U4, U8, U16, U32, U64, S4, S8, S16, S32, S64, U16X2, S16X2,
    F16, BF16, TF32, F32, F64, E4M3, E5M2, F16X2, BF16X2, E4M3X2, E5M2X2, TYPE_COUNT
};

struct TypeFacts {
    const char* name;
    int bits;
    Type element;  // of a pair; otherwise the type itself
    int exponent_bits, fraction_bits;
};
extern const TypeFacts TYPES[TYPE_COUNT];

inline int bits_of(Type type) { return TYPES[type].bits; }
inline int bytes_of(Type type) { return TYPES[type].bits / 8; }
inline bool is_float(Type type) { return type >= F16; }
inline bool is_pair(Type type) { return TYPES[type].element != type; }
inline bool is_signed(Type type) { return (type >= S4 && type <= S64) || type == S16X2; }
inline u64 extended(u64 value, Type type) {
    return is_signed(type) ? sign_extended(value, bits_of(type)) : low_bits(value, bits_of(type));
}

enum Space : u8 { GENERIC, GLOBAL, SHARED, CLUSTER, LOCAL, CONSTANT, PARAMETER };
enum Rounding : u8 { NEAREST_EVEN, TOWARD_ZERO, DOWN, UP, NEAREST_AWAY };
enum Order : u8 { WEAK, RELAXED, ACQUIRE, RELEASE, ACQUIRE_RELEASE, SEQUENTIAL };
enum Reach : u8 { CTA_SCOPE, CLUSTER_SCOPE, GPU_SCOPE, SYSTEM_SCOPE };

// Generic addresses of shared and local memory lie where no host pointer does.
constexpr u64 SHARED_WINDOW = u64(0xa) << 60, LOCAL_WINDOW = u64(0xb) << 60, FUNCTION_WINDOW = u64(0xc) << 60;
// A peer's shared address has its rank, plus one, from this bit.
constexpr int PEER_SHIFT = 24;
// Shared variables start at multiples of GRANULE, after RESERVED_SHARED bytes.
constexpr u32 GRANULE = 256, RESERVED_SHARED = 1024, SHARED_RED_ZONE = 4096;

// Operands. A register is 32 lanes side by side, of four bytes or eight, and a predicate is a mask.
// Values of 8 and 16 bits have four bytes too, of which the upper ones mean nothing.
// An operand is an offset among the warp's registers or the kernel's constants, with these in its low bits.

using Operand = u32;
enum Width : u32 { MASK = 0, WORD = 2, DOUBLE_WORD = 4 };
constexpr Operand IS_CONSTANT = 1, WIDTH_BITS = 6, OFFSET_BITS = ~7u;
// The first registers of every kernel: a predicate that is always true, and the base of the running function's frame.
constexpr Operand ALWAYS = 0, FRAME = 128 | WORD;

inline Width width_of(Operand operand) { return Width(operand & WIDTH_BITS); }
inline Width width_for(Type type) { return type == PRED ? MASK : bits_of(type) > 32 ? DOUBLE_WORD : WORD; }
inline u32 storage_bytes(Width width) { return width == MASK ? 8 : width * 2 * WARP; }

struct Instruction;
struct Warp;

// A handler does a whole warp. Most are pure: they fill every lane of `d`, and the caller keeps those that run.
using Handler = void (*)(const Instruction&, Warp&, Lanes);
using Pure = void (*)(void* d, const void* a, const void* b, const void* c, const Instruction&);
// Rare instructions are written for one lane, which builds faster.
using Scalar = u64 (*)(u64 a, u64 b, u64 c, u64 e, const Instruction&);

struct Instruction {
    Pure pure;
    Handler run;
    const Operand* operands;  // results first
    Operand guard;
    Lanes guard_flip;
    union {
        const Instruction* target;
        Scalar scalar;
        const void* detail;
    };
    s64 offset;  // of an address, or any other immediate
    // What the suffixes said. Each family gives `mode` its own meanings.
    Type type, source_type;
    Space space;
    Order order;
    Reach scope;
    Rounding rounding;
    u8 mode;
    u8 fresh_results;  // its first operands, which take over the place of a dead register
    u16 count, operand_count;
    u32 flags;
    const unsigned* watched;  // registers of some wgmma that it names, ended by 0; or null
    races::Site site;
    const char* spelling;  // where its opcode stands in the text
};

// A mov is no use of a register, since the assembler drops it.
inline bool is_move(const Instruction& instruction) { return !strncmp(instruction.spelling, "mov.", 4); }

// Declarations

struct Variable {
    Text name;
    Space space;
    u32 alignment;
    size_t bytes;
    Type type;
    bool is_extern;
    const char* initialiser;  // in the text, or null
    u64 address;              // in its space. A global's is 0 until it is first used
};

struct Function {
    Text name;
    bool is_kernel;
    List<Variable*> results, parameters;
    const char* body;  // its opening brace, or null
    u32 max_threads, required_block[3], required_cluster[3];
    struct Kernel* decoded;
};

struct SourceFile {
    u64 number;
    const char* path;
};

// Names in nested scopes: the latest declaration hides earlier ones.
struct Symbol {
    Text name;
    enum Kind { REGISTER, REGISTER_RANGE, VARIABLE, FUNCTION, LABEL, TARGET_LIST, PROTOTYPE } kind;
    union { Variable* variable; Function* function; };
    u32 first, count, components;
    Type type;
    int previous;  // in its bucket
};

struct Symbols {
    static constexpr int BUCKETS = 1024;
    List<Symbol> all;
    int latest[BUCKETS] = {};  // positions, from 1

    Symbol& add(Text name, Symbol::Kind kind);
    Symbol* find(Text name, bool range = false) const;
    void keep_first(size_t count);
};

}  // namespace gpukernel::emulator::ptx

struct gpukernel::emulator::PtxModule {
    const char *text, *end, *label;
    Module gpu;
    int version, target;  // such as 88 and 90
    ptx::Symbols symbols;
    List<ptx::Function*> functions;
    List<ptx::SourceFile> files;
};

namespace gpukernel::emulator::ptx {

// A function as one kernel has it. Its registers are its own, and a recursive call saves them.
struct Routine {
    Function* function;
    size_t entry;
    u32 frame_bytes;
    u32 first_register, first_temporary;  // offsets. No temporary is read before it is written
    List<Operand> registers;
};

struct SharedRange {
    const char* name;
    u32 start, bytes, element_bytes;
};

struct Kernel : PtxKernel {
    PtxModule* module;
    Function* function;
    const char* name;
    List<Instruction> code;
    List<Operand> operands;
    List<Routine*> routines;   // the kernel's own comes first
    List<SharedRange> shared;  // the last is the dynamic memory, whose size a launch gives
    char* constants;
    u32 register_bytes, stack_bytes, parameter_bytes;
    bool uses_reserved_shared, uses_dynamic_shared;
    bool communicates;  // whether blocks may wait for each other, or the order in which they run may show
};

// Thrown while reading, and caught at the edge of the engine.
struct Refusal {
    Failure kind;
    char message[900];
};

void read_declarations(PtxModule& module);
u64 address_of_global(PtxModule& module, Variable& variable);
Kernel* decode_kernel(PtxModule& module, Function& function);
Text opcode_at(const char* spelling);

}  // namespace gpukernel::emulator::ptx
