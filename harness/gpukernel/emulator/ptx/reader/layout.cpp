// Puts a kernel together: its routines, and the places of its registers, constants, parameters and shared variables.
#include <cxxabi.h>

#include "body.h"

namespace gpukernel::emulator::ptx {

constexpr u32 FIRST_FREE_REGISTER = 256, STACK_FOR_CALLS = 64 << 10, MAX_PARAMETER_BYTES = 32764;
constexpr u32 SHARED_ADDRESSES = 1 << 18;  // what a matrix descriptor can reach

// Compilers give almost every value a register of its own. One that is written and then read with no branch target
// between shares its place with others, which keeps a warp in the host's cache, and it needs no poison.
namespace {

struct Life {
    size_t first, last;
    bool is_seen, is_brief, is_placed;
    Operand place;
};

struct Placer {
    Body& body;
    Kernel& kernel;
    Routine& routine;
    Scratch<Life> lives;
    Scratch<Operand> free_places[3];
    u32 next_mask = 0;  // predicates are packed into the room of one register

    template <class Visit> void for_each_register(Instruction& instruction, Visit visit) {
        Operand* operands = body.operands_of(instruction);
        for (int index = instruction.operand_count; index >= 0; --index) {  // so that reads come before writes
            Operand& operand = index == instruction.operand_count ? instruction.guard : operands[index];
            if (!(operand & IS_CONSTANT) && operand >> NUMBER_SHIFT >= FIRST_NUMBER) visit(operand, lives[operand >> NUMBER_SHIFT]);
        }
    }

    void measure() {
        Scratch<bool> is_target;
        for (size_t index = routine.entry; index <= kernel.code.size; ++index) is_target.add(false);
        for (const Jump& jump : body.jumps)
            if (jump.target >= routine.entry) is_target[jump.target - routine.entry] = true;
        for (size_t number = 0; number < body.is_temporary.size; ++number) lives.add({});
        for (size_t index = routine.entry, entered = index; index < kernel.code.size; ++index) {
            if (is_target[index - routine.entry]) entered = index;
            const bool is_guarded = kernel.code[index].guard != ALWAYS;
            for_each_register(kernel.code[index], [&](Operand operand, Life& life) {
                const bool is_temporary = body.is_temporary[operand >> NUMBER_SHIFT], is_set = operand & IS_WRITTEN && !is_guarded;
                if (!life.is_seen) life = {index, index, true, true};
                if (!is_temporary && (life.first < entered || (life.first == index && !is_set))) life.is_brief = false;
                life.last = index;
            });
        }
    }

    Operand new_place(Width width) {
        u32 offset = next_mask;
        if (width != MASK || offset % storage_bytes(WORD) == 0) {
            offset = kernel.register_bytes;
            kernel.register_bytes += storage_bytes(width == MASK ? WORD : width);
        }
        if (width == MASK) next_mask = offset + storage_bytes(MASK);
        routine.registers.add(offset | width);
        return offset | width;
    }

    void assign(bool brief) {
        for (size_t index = routine.entry; index < kernel.code.size; ++index) {
            for_each_register(kernel.code[index], [&](Operand operand, Life& life) {
                if (life.is_brief != brief || life.is_placed) return;
                List<Operand>& places = free_places[width_of(operand) / 2];
                life.place = places.size ? places[--places.size] : new_place(width_of(operand));
                life.is_placed = true;
            });
            for_each_register(kernel.code[index], [&](Operand operand, Life& life) {
                if (!brief || !life.is_brief || life.last != index || !life.is_seen) return;
                free_places[width_of(operand) / 2].add(life.place);
                life.is_seen = false;
            });
        }
    }

    void count_fresh_results(size_t index) {
        Instruction& instruction = kernel.code[index];
        for (u8& count = instruction.fresh_results; count < lesser<int>(instruction.operand_count, UINT8_MAX); ++count) {
            const Operand operand = body.operands_of(instruction)[count];
            if (operand & IS_CONSTANT || !lives[operand >> NUMBER_SHIFT].is_brief || lives[operand >> NUMBER_SHIFT].first != index) return;
        }
    }

    void place() {
        measure();
        routine.first_register = kernel.register_bytes;
        assign(false);
        routine.first_temporary = kernel.register_bytes;
        assign(true);
        for (size_t index = routine.entry; index < kernel.code.size; ++index) {
            count_fresh_results(index);
            for_each_register(kernel.code[index], [](Operand& operand, Life& life) { operand = life.place; });
        }
    }
};

}  // namespace

static void place_parameters(Kernel& kernel) {
    const List<Variable*>& parameters = kernel.function->parameters;
    size_t* sizes = new size_t[parameters.size];
    kernel.parameter_sizes = sizes;
    kernel.parameter_count = parameters.size;
    for (Variable* parameter : parameters) {
        parameter->address = round_up(kernel.parameter_bytes, parameter->alignment);
        kernel.parameter_bytes = parameter->address + (*sizes++ = parameter->bytes);
        if (kernel.parameter_bytes > MAX_PARAMETER_BYTES)
            Lexer(*kernel.module, kernel.module->end).malformed(parameter->name.start, "a kernel's parameters may take %u bytes", MAX_PARAMETER_BYTES);
    }
}

// Of _ZZ6kernelPfE4tile, "tile".
static const char* plain_name(Text name) {
    for (int size = lesser(name.size - 4, 99); size > 0 && !strncmp(name.start, "_Z", 2); --size) {
        for (int serial = 0; serial <= 2; serial += 2) {  // a second variable of one name ends in _0
            const char* start = name.start + name.size - serial - size;
            const char* digits = start - (size < 10 ? 1 : 2);
            if (digits > name.start && digits[-1] == 'E' && atoi(digits) == size && (!serial || start[size] == '_'))
                return strndup(start, size);
        }
    }
    return strndup(name.start, name.size);
}

// Of _Z4gemmILi8EEvPf, "gemm<8>".
static const char* kernel_name(Text symbol) {
    char* mangled = strndup(symbol.start, symbol.size);
    char* name = strncmp(mangled, "_Z", 2) ? nullptr : abi::__cxa_demangle(mangled, nullptr, nullptr, nullptr);
    if (!name) return mangled;
    free(mangled);
    int depth = 0;
    for (char* at = name + strlen(name); at-- > name;) {
        depth += (*at == ')') - (*at == '(');
        if (depth) continue;
        if (*at == '(') *at = 0;
        break;
    }
    return strncmp(name, "void ", 5) ? name : name + 5;
}

// Red zones lie between the variables, as wide as there is room for. The dynamic memory comes last.
static void place_shared(Body& body) {
    Kernel& kernel = body.kernel;
    const Module& gpu = kernel.module->gpu;
    for (const Variable* variable : body.shared)
        if (!variable->is_extern) kernel.static_shared = round_up(kernel.static_shared, variable->alignment) + variable->bytes;
    if (kernel.static_shared > gpu.shared_limit)
        Lexer(*kernel.module, kernel.module->end).malformed(kernel.function->name.start,
            "its shared variables take %zu bytes, and %s gives a block %u", kernel.static_shared, gpu.arch, gpu.shared_limit);
    const s64 spare = s64(SHARED_ADDRESSES) - gpu.shared_limit - 2 * RESERVED_SHARED;
    const u32 gap = lesser<s64>(greater<s64>(spare / s64(body.shared.size + 1) - GRANULE, 0), SHARED_RED_ZONE);
    u32 end = RESERVED_SHARED;
    for (const Variable* variable : body.shared) {
        kernel.uses_dynamic_shared |= variable->is_extern;
        if (variable->is_extern) continue;
        const u32 start = round_up(end, greater(variable->alignment, GRANULE));
        kernel.shared.add({plain_name(variable->name), start, u32(variable->bytes), variable->type == B8 ? 0u : bytes_of(variable->type)});
        end = start + variable->bytes + gap;
    }
    // Triton's swizzled tiles count on this alignment, though they ask for less.
    kernel.shared.add({"the dynamic shared memory", u32(round_up(end, 1024)), 0});
}

static u32 shared_address(const Body& body, const Variable* wanted) {
    size_t position = 0;
    for (const Variable* variable : body.shared) {
        if (variable == wanted && !variable->is_extern) break;
        position += !variable->is_extern;
    }
    return body.kernel.shared[position].start;
}

static void fill_constants(const Body& body) {
    body.kernel.constants = (char*)aligned_alloc(128, body.constant_bytes + 128);
    for (const Constant& constant : body.constants) {
        const u64 value = constant.value + (constant.shared ? shared_address(body, constant.shared) : 0);
        char* lanes = body.kernel.constants + (constant.operand & OFFSET_BITS);
        for (int lane = 0; lane < WARP; ++lane) {
            if (constant.width == DOUBLE_WORD) ((u64*)lanes)[lane] = value;
            else ((u32*)lanes)[lane] = value;
        }
    }
}

static void link(const Body& body) {
    Kernel& kernel = body.kernel;
    for (Instruction& instruction : kernel.code) instruction.operands = body.operands_of(instruction);
    for (const Jump& jump : body.jumps) {
        Instruction& branch = kernel.code[jump.instruction];
        (jump.slot < 0 ? branch.target : ((const Instruction**)branch.detail)[jump.slot]) = &kernel.code[jump.target];
    }
}

Kernel* decode_kernel(PtxModule& module, Function& function) {
    Kernel& kernel = *new Kernel();
    kernel.module = &module;
    kernel.function = &function;
    kernel.name = kernel_name(function.name);
    kernel.register_bytes = FIRST_FREE_REGISTER;
    kernel.routines.add(new Routine{&function});
    place_parameters(kernel);
    Body body{kernel};
    for (size_t index = 0; index < kernel.routines.size; ++index) {
        Routine& routine = *(body.routine = kernel.routines[index]);
        routine.entry = kernel.code.size;
        for (body.is_temporary.size = 0; body.is_temporary.size < FIRST_NUMBER;) body.is_temporary.add(false);
        read_body(body);
        for (const Extension* extension = extensions; extension; extension = extension->next)
            if (extension->after_body) extension->after_body(body);
        Placer{body, kernel, routine}.place();
        kernel.stack_bytes += routine.frame_bytes;
    }
    kernel.local_bytes = kernel.routines[0]->frame_bytes;
    if (kernel.routines.size > 1) kernel.stack_bytes = round_up(kernel.stack_bytes + STACK_FOR_CALLS, GRANULE);
    place_shared(body);
    fill_constants(body);
    link(body);
    const u32* block = function.required_block;
    kernel.max_threads = block[0] ? block[0] * block[1] * block[2] : function.max_threads ? function.max_threads : 1024;
    for (int axis = 0; axis < 3; ++axis) kernel.cluster[axis] = function.required_cluster[axis];
    return &kernel;
}

}  // namespace gpukernel::emulator::ptx
