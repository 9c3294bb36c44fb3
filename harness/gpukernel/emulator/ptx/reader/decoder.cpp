#include <stdarg.h>

#include "../instructions/lanewise.h"
#include "body.h"

namespace gpukernel::emulator::ptx {

// Suffixes

int Decoder::pick(const char* choices) {
    for (int position = 0; position < suffix_count; ++position) {
        const int index = taken >> position & 1 ? -1 : suffixes[position].index_in(choices);
        if (index >= 0) return taken |= 1 << position, index;
    }
    return -1;
}

bool Decoder::has(const char* suffix) { return pick(suffix) >= 0; }

int Decoder::require(const char* choices) {
    const int index = pick(choices);
    if (index < 0) lacking();
    return index;
}

void Decoder::ignore(const char* choices) {
    while (has(choices)) {}
}

void Decoder::refuse_other_suffixes() const {
    if (taken + 1 != 1u << suffix_count) lacking();
}

bool Decoder::shape(int& m, int& n, int& k) {
    for (int position = 0; position < suffix_count; ++position) {
        char word[20] = {};
        memcpy(word, suffixes[position].start, lesser(suffixes[position].size, 19));
        k = 0;
        if (sscanf(word, "m%3dn%3dk%3d", &m, &n, &k) >= 2) return taken |= 1 << position, true;
    }
    return false;
}

static int next_type_position(const Decoder& decoder) {
    for (int position = 0; position < decoder.suffix_count; ++position)
        if (!(decoder.taken >> position & 1) && type_named(decoder.suffixes[position])) return position;
    return -1;
}

bool Decoder::next_type_is(u64 allowed) const {
    const int position = next_type_position(*this);
    return position >= 0 && allowed >> type_named(suffixes[position]) & 1;
}

Type Decoder::type(u64 allowed) {
    const int position = next_type_position(*this);
    if (position < 0 && taken + 1 == 1u << suffix_count) malformed("it lacks a type");
    if (!next_type_is(allowed)) lacking();
    taken |= 1 << position;
    const Type found = type_named(suffixes[position]);
    (common.type ? common.source_type : common.type) = found;
    return found;
}

Space Decoder::space() {
    static const Space SPACES[] = {GENERIC, GLOBAL, SHARED, SHARED, CLUSTER, LOCAL, CONSTANT, PARAMETER, PARAMETER, PARAMETER};
    return SPACES[1 + pick("global shared shared::cta shared::cluster local const param param::entry param::func")];
}

void Decoder::ordering(Order default_order, Reach default_scope) {
    const int order = pick("weak relaxed acquire release acq_rel sc"), scope = pick("cta cluster gpu sys");
    common.order = order < 0 ? default_order : Order(order);
    common.scope = scope < 0 ? default_scope : Reach(scope);
}

void Decoder::accesses(races::Op op, unsigned bytes) {
    static const races::Scope SCOPES[] = {races::Scope::block, races::Scope::cluster, races::Scope::gpu, races::Scope::gpu};
    common.site.op = op;
    common.site.bytes = bytes;
    if (common.order == WEAK) return;
    common.site.scope = SCOPES[common.scope];
    common.site.order = races::Order(lesser(common.order, ACQUIRE_RELEASE) - RELAXED);
}

int Decoder::vector_size() { return 1 << (1 + pick("v2 v4 v8")); }

// Arguments

void Decoder::expect(int wanted) const {
    if (count() != wanted) malformed("it takes %d operands, not %d", wanted, count());
}

const Argument& Decoder::operator[](int position) const {
    if (position < 0 || position >= count()) malformed("it has too few operands");
    return arguments[position];
}

const Argument& Decoder::element(const Argument& vector, int position, int wanted) const {
    const int found = vector.form == Argument::VECTOR ? vector.count : 1;
    if (found != wanted) malformed("an operand must have %d elements, not %d", wanted, found);
    return vector.form == Argument::VECTOR ? vector[position] : vector;
}

u64 Decoder::immediate(const Argument& argument) const {
    if (argument.form != Argument::NUMBER) malformed("%.*s must be a constant", SHOWN(argument.name));
    return argument.number.bits;
}

Operand Body::constant(u64 value, Width width, const Variable* variable) {
    int& head = latest_constant[value % CONSTANT_BUCKETS];
    for (int position = head; position; position = constants[position - 1].previous) {
        const Constant& known = constants[position - 1];
        if (known.value == value && known.width == width && known.shared == variable) return known.operand;
    }
    const Operand operand = constant_bytes | width | IS_CONSTANT;
    constants.add({value, width, variable, operand, head});
    head = constants.size;
    constant_bytes += storage_bytes(width == MASK ? WORD : width);
    return operand;
}

Operand Decoder::constant(u64 value, Width width) { return body.constant(value, width); }

Operand Decoder::temporary(Width width) {
    body.is_temporary.add(true);
    return (body.is_temporary.size - 1) << NUMBER_SHIFT | width;
}

bool is_in_frame(const Decoder& decoder, const Variable& variable) {
    if (variable.space != PARAMETER) return variable.space == LOCAL;
    for (const Variable* parameter : decoder.kernel.function->parameters)
        if (parameter == &variable) return false;
    return true;
}

static Operand variable_address(Decoder& decoder, Variable& variable, s64 offset, Width width) {
    if (variable.space == SHARED) {
        bool is_known = false;
        for (const Variable* other : decoder.body.shared) is_known |= other == &variable;
        if (!is_known) decoder.body.shared.add(&variable);
        return decoder.body.constant(offset, width, &variable);
    }
    if (variable.space == GLOBAL || variable.space == CONSTANT) {
        if (width != DOUBLE_WORD) decoder.lacking();
        if (variable.space == CONSTANT && !variable.address) decoder.kernel.constant_bytes += variable.bytes;
        return decoder.constant(address_of_global(decoder.lexer.module, variable) + offset, width);
    }
    if (!is_in_frame(decoder, variable) || decoder.routine().function->is_kernel)
        return decoder.constant(variable.address + offset, width);
    return resized(decoder, decoder.computed(add_32, WORD, FRAME, decoder.constant(variable.address + offset)), U32, width);
}

static Operand register_operand(const Decoder& decoder, const Argument& argument, Type type) {
    if (argument.form == Argument::LABEL) decoder.malformed("%.*s is not declared", SHOWN(argument.name));
    if (argument.form != Argument::REGISTER) decoder.malformed("a register must stand at '%.*s'", SHOWN(argument.name));
    if ((argument.type == PRED) != (type == PRED) || bits_of(argument.type) < bits_of(type))
        decoder.malformed("%.*s is a .%s, and cannot hold a .%s", SHOWN(argument.name), TYPES[argument.type].name, TYPES[type].name);
    return argument.index << NUMBER_SHIFT | width_for(argument.type);
}

Operand Decoder::read(const Argument& argument, Type type) {
    const Width width = width_for(type);
    if (argument.form == Argument::VECTOR && argument.count == 1) return read(argument[0], type);
    if (argument.form == Argument::NUMBER)
        return constant(type == PRED ? -u64(argument.number.bits != 0) : argument.number.bits_as(type), width);
    if (argument.form == Argument::VARIABLE && width != MASK)
        return variable_address(*this, *argument.variable, argument.offset, width);
    if (argument.form == Argument::FUNCTION && width == DOUBLE_WORD) return constant(FUNCTION_WINDOW | u64(argument.function), width);
    Operand value = argument.form == Argument::SPECIAL ? read_special(*this, argument.index) : register_operand(*this, argument, type);
    if ((width_of(value) == MASK) != (width == MASK) || (argument.negated && width != MASK))
        malformed("%.*s is of the wrong type", SHOWN(argument.name));
    if (argument.negated) return computed(not_mask, MASK, value);
    value = resized(*this, value, U32, width);
    return argument.offset ? computed(width == WORD ? add_32 : add_64, width, value, constant(argument.offset, width)) : value;
}

Operand Decoder::read_extended(const Argument& argument, Type type) {
    if (bits_of(type) >= 32) return read(argument, type);
    if (argument.form == Argument::NUMBER) return constant(extended(argument.number.bits, type));
    return resized(*this, read(argument, type), type, WORD);
}

Operand Decoder::write(const Argument& argument, Type type) {
    const Width width = width_for(type);
    if (argument.form == Argument::VECTOR && argument.count == 1) return write(argument[0], type);
    if (argument.form == Argument::SINK) return temporary(width);
    const Operand operand = register_operand(*this, argument, type) | IS_WRITTEN;
    if (bits_of(argument.type) == bits_of(type)) return operand;
    body.widenings.add({operand, temporary(width), type});
    return body.widenings[body.widenings.size - 1].value;
}

// A variable's name settles the space of a generic access, and parameters of functions are in local memory.
Address Decoder::address(const Argument& argument, Space& space) {
    if (argument.form != Argument::ADDRESS) malformed("an address in brackets must stand at '%.*s'", SHOWN(argument.name));
    Argument base = argument[0];
    const s64 offset = base.offset;
    base.offset = 0;
    if (base.form != Argument::VARIABLE) {
        const bool is_narrow = base.form == Argument::REGISTER && bits_of(base.type) <= 32;
        return {is_narrow ? read(base, U32) : read(base, U64), offset};
    }
    const Space home = base.variable->space;
    if (space != GENERIC && space != home && !(space == CLUSTER && home == SHARED))
        malformed("%.*s is in another state space", SHOWN(base.name));
    space = is_in_frame(*this, *base.variable) ? LOCAL : home;
    return {read(base, space == GLOBAL || space == CONSTANT ? U64 : U32), offset};
}

// Instructions

void Decoder::add(Operand operand) { body.pending.add(operand); }

void Decoder::add_vector(const Argument& vector, int wanted, Type type, bool written) {
    const Argument* item = &element(vector, 0, wanted);
    for (int position = 0; position < wanted; ++position, item = item->next) add(written ? write(*item, type) : read(*item, type));
}

static Instruction& append(Decoder& decoder, const Operand* operands, size_t count) {
    Instruction instruction = decoder.common;
    instruction.operands = (const Operand*)decoder.kernel.operands.size;  // a position, until the list stops moving
    instruction.operand_count = count;
    for (size_t index = 0; index < count; ++index) decoder.kernel.operands.add(operands[index]);
    decoder.kernel.code.add(instruction);
    return decoder.kernel.code[decoder.kernel.code.size - 1];
}

Instruction& Decoder::emit(Handler handler) {
    Instruction& instruction = append(*this, body.pending.items, body.pending.size);
    body.pending.size = 0;
    instruction.run = handler;
    return instruction;
}

Instruction& Decoder::pure(Pure function, Operand d, Operand a, Operand b, Operand c) {
    const Operand operands[] = {d, a, b, c};
    Instruction& instruction = append(*this, operands, 4);
    instruction.pure = function;
    return instruction;
}

Operand Decoder::computed(Pure function, Width width, Operand a, Operand b, Operand c) {
    const Operand result = temporary(width);
    return pure(function, result, a, b, c), result;
}

Instruction& Decoder::scalar(Scalar function, Operand d, Operand a, Operand b, Operand c, Operand e) {
    const Operand operands[] = {d, a, b, c, e};
    Instruction& instruction = append(*this, operands, 5);
    instruction.run = run_scalar;
    instruction.scalar = function;
    return instruction;
}

Instruction& Decoder::move(Operand d, Operand a) {
    return pure(width_of(d) == MASK ? copy_mask : width_of(d) == WORD ? copy_32 : copy_64, d, a);
}

void Decoder::keep_guard() {
    if (common.guard == ALWAYS) return;
    const Operand kept = temporary(MASK);
    Instruction& copy = move(kept, common.guard);
    copy.guard = ALWAYS;
    copy.guard_flip = 0;
    common.guard = kept;
}

void Decoder::branch_to(Text label) { body.open_jumps.add({kernel.code.size - 1, -1, label}); }

void Decoder::branch_to_list(Text name) {
    const Symbol* list = body.symbols.find(name);
    if (!list || list->kind != Symbol::TARGET_LIST) malformed("%.*s is no list of .branchtargets", SHOWN(name));
    Instruction& branch = kernel.code[kernel.code.size - 1];
    branch.offset = list->count;
    branch.detail = new const Instruction*[list->count];
    for (u32 slot = 0; slot < list->count; ++slot)
        body.open_jumps.add({kernel.code.size - 1, int(slot), body.listed_labels[list->first + slot]});
}

Routine* Decoder::routine_of(Function& function) {
    for (Routine* known : kernel.routines)
        if (known->function == &function) return known;
    kernel.routines.add(new Routine{&function});
    return kernel.routines[kernel.routines.size - 1];
}

Routine& Decoder::routine() const { return *body.routine; }

void Decoder::malformed(const char* format, ...) const {
    char cause[300];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    lexer.malformed(common.spelling, "%.*s: %s", SHOWN(opcode_at(common.spelling)), cause);
}

void Decoder::lacking() const {
    const Text whole = opcode_at(common.spelling);
    const races::Site& site = common.site;
    if (site.file == lexer.module.label) lexer.lacking(whole.start, "the PTX instruction %.*s", lesser(whole.size, 150), whole.start);
    lexer.lacking(whole.start, "the PTX instruction %.*s, at %.200s:%u", lesser(whole.size, 150), whole.start, site.file, site.line);
}

}  // namespace gpukernel::emulator::ptx
