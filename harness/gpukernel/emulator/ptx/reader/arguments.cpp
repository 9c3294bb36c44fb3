// The arguments of a statement, with their names looked up.
#include <ctype.h>

#include "body.h"

namespace gpukernel::emulator::ptx {

const Argument& Argument::operator[](int position) const {
    const Argument* item = items;
    while (position--) item = item->next;
    return *item;
}

namespace {

struct ArgumentReader {
    Decoder& decoder;
    Lexer& lexer;
    Argument* room;
    int capacity;

    Argument& fresh(Argument::Form form) {
        if (!capacity--) decoder.malformed("it has too many operands");
        return *room++ = {form, lexer.token};
    }

    void add_suffix() {
        if (decoder.suffix_count == Decoder::MAX_SUFFIXES) decoder.malformed("it has too many suffixes");
        decoder.suffixes[decoder.suffix_count++] = lexer.take();
    }

    // Such as %r12, of `.reg .b32 %r<20>`.
    const Symbol* in_range(Text name, u32& position) const {
        for (int digits = 1; digits < lesser(name.size, 9) && isdigit(u8(name.start[name.size - digits])); ++digits) {
            const Symbol* range = decoder.body.symbols.find({name.start, name.size - digits}, true);
            position = atoi(name.start + name.size - digits);
            if (range && position < range->count) return range;
        }
        return nullptr;
    }

    void as_register(Argument& argument, const Symbol& symbol, u32 position) {
        argument.form = Argument::REGISTER;
        argument.type = symbol.type;
        argument.index = symbol.first + position * symbol.components;
        if (symbol.components == 1) return;
        if (lexer.token.kind == Token::DIRECTIVE) {
            const int component = lexer.take().index_in("x y z w r g b a");
            if (component < 0 || u32(component % 4) >= symbol.components) decoder.malformed("the vector has no such element");
            argument.index += component % 4;
            return;
        }
        argument.form = Argument::VECTOR;
        for (Argument** link = &argument.items; u32(argument.count) < symbol.components; link = &(*link)->next) {
            *link = &fresh(Argument::REGISTER);
            (*link)->name = argument.name;
            (*link)->type = symbol.type;
            (*link)->index = argument.index + argument.count++;
        }
    }

    Argument& named() {
        Argument& argument = fresh(Argument::LABEL);
        const Text name = lexer.name();
        u32 position = 0;
        const Symbol *symbol = decoder.body.symbols.find(name), *range = in_range(name, position);
        if (range && symbol > range) range = nullptr;
        if (!symbol) symbol = lexer.module.symbols.find(name);
        if (range) {
            as_register(argument, *range, position);
        } else if (name.is("_")) {
            argument.form = Argument::SINK;
        } else if (!symbol && *name.start == '%') {
            const int index = special_register(name, lexer.token.kind == Token::DIRECTIVE ? Text(lexer.take()) : Text{"", 0});
            if (index >= 0) argument.form = Argument::SPECIAL, argument.index = index;
        } else if (symbol && symbol->kind == Symbol::REGISTER) {
            as_register(argument, *symbol, 0);
        } else if (symbol && symbol->kind == Symbol::FUNCTION) {
            argument.form = Argument::FUNCTION;
            argument.function = symbol->function;
        } else if (symbol && symbol->kind == Symbol::VARIABLE) {
            argument.form = Argument::VARIABLE;
            argument.variable = symbol->variable;
            if (lexer.accept('[')) argument.offset = lexer.expression().bits * bytes_of(symbol->variable->type), lexer.expect(']');
        }
        if (lexer.at('+') || lexer.at('-')) argument.offset += lexer.expression().bits;
        return argument;
    }

    void read_list(Argument& list, char close, int depth) {
        if (depth > 2) decoder.malformed("its operands are nested too deeply");
        for (Argument** link = &list.items; !lexer.accept(close); link = &(*link)->next) {
            if (list.count++ && !lexer.accept(',')) lexer.unexpected(close == ';' ? "',' or ';'" : "',' or a closing bracket");
            *link = &read(depth + 1);
        }
    }

    Argument& enclosed(Argument::Form form, char close, int depth) {
        Argument& list = fresh(form);
        lexer.take();
        read_list(list, close, depth);
        if (!list.count && form != Argument::LIST) decoder.malformed("its brackets are empty");
        return list;
    }

    Argument& read(int depth) {
        if (lexer.at('{')) return enclosed(Argument::VECTOR, '}', depth);
        if (lexer.at('[')) return enclosed(Argument::ADDRESS, ']', depth);
        if (lexer.at('(') && decoder.opcode.is("call")) return enclosed(Argument::LIST, ')', depth);
        const bool negated = lexer.accept('!');
        if (lexer.token.kind != Token::NAME || lexer.token.is("WARP_SZ")) {
            Argument& argument = fresh(Argument::NUMBER);
            argument.number = lexer.expression();
            if (negated) argument.number.bits = !argument.number.bits;
            return argument;
        }
        Argument& argument = named();
        argument.negated = negated;
        // A video instruction's selector of parts, as in %r1.b3210, is a suffix that no family takes.
        if (lexer.token.kind == Token::DIRECTIVE && *decoder.opcode.start == 'v') add_suffix();
        if (lexer.accept('|')) argument.partner = &named();
        return argument;
    }
};

}  // namespace

// Reads the guard, the opcode, its suffixes and its arguments.
void read_arguments(Decoder& decoder, Argument* room, int capacity) {
    Lexer& lexer = decoder.lexer;
    ArgumentReader reader{decoder, lexer, room, capacity};
    if (lexer.accept('@')) {
        decoder.common.guard_flip = lexer.accept('!') ? WHOLE_WARP : 0;
        const Argument& guard = reader.named();
        if (guard.form != Argument::REGISTER || guard.type != PRED)
            lexer.malformed(guard.name.start, "the guard %.*s is no declared predicate", SHOWN(guard.name));
        decoder.common.guard = decoder.read(guard, PRED);
    }
    decoder.opcode = lexer.name();
    decoder.common.spelling = decoder.opcode.start;
    while (lexer.token.kind == Token::DIRECTIVE) reader.add_suffix();
    if (is_known_and_lacking(decoder.opcode)) {  // its operands may have a syntax of their own
        lexer.skip_statement();
        return;
    }
    reader.read_list(decoder.arguments, ';', 0);
}

}  // namespace gpukernel::emulator::ptx
