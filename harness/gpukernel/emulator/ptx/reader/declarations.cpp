// The top level of a module: its header, variables and functions. Bodies and initialisers are read when needed.
#include "lexer.h"

namespace gpukernel::emulator::ptx {

static void read_parameters(Lexer& lexer, List<Variable*>& list) {
    if (!lexer.accept('(') || lexer.accept(')')) return;
    do {
        if (lexer.accept_directive("reg")) lexer.lacking(lexer.token.start, "a function with .reg parameters");
        if (!lexer.accept_directive("param")) lexer.unexpected("'.param'");
        list.add(lexer.variable(PARAMETER, lexer.attributes()));
        if (list[list.size - 1]->bytes > 1 << 16) lexer.malformed(lexer.token.start, "a parameter has over 64 KiB");
    } while (lexer.accept(','));
    lexer.expect(')');
}

static void read_sizes(Lexer& lexer, u32 (&sizes)[3]) {
    sizes[0] = lexer.integer(1024);
    for (int axis = 1; axis < 3; ++axis) sizes[axis] = lexer.accept(',') ? lexer.integer(1024) : 1;
}

static void read_tuning(Lexer& lexer, Function& function) {
    while (lexer.token.kind == Token::DIRECTIVE) {
        u32 sizes[3];
        if (lexer.accept_directive("maxntid")) {
            read_sizes(lexer, sizes);
            function.max_threads = sizes[0] * sizes[1] * sizes[2];
        } else if (lexer.accept_directive("reqntid")) {
            read_sizes(lexer, function.required_block);
        } else if (lexer.accept_directive("reqnctapercluster")) {
            read_sizes(lexer, function.required_cluster);
        } else if (lexer.accept_directive("pragma")) {
            lexer.skip_statement();
        } else if (lexer.token.index_in("maxnreg minnctapersm maxnctapersm maxclusterrank abi_preserve "
                                        "abi_preserve_control") >= 0) {
            lexer.take();
            lexer.integer(1 << 16);
        } else if (lexer.token.is("blocksareclusters")) {
            lexer.lacking(lexer.token.start, ".blocksareclusters");
        } else if (!lexer.accept_directive("explicitcluster") && !lexer.accept_directive("noreturn")) {
            return;
        }
    }
}

static void read_function(Lexer& lexer, bool is_kernel) {
    Function function{};
    function.is_kernel = is_kernel;
    if (lexer.accept_directive("attribute"))
        for (int depth = 0; depth += lexer.at('(') - lexer.at(')'), lexer.take().kind != Token::END && depth;) {}
    read_parameters(lexer, function.results);
    function.name = lexer.name();
    read_parameters(lexer, function.parameters);
    read_tuning(lexer, function);
    if (lexer.at('{')) {
        function.body = lexer.token.start;
        lexer.skip_block();
    } else if (!lexer.accept(';') && lexer.token.kind != Token::DIRECTIVE) {
        lexer.unexpected("'{' or ';'");
    }
    const Symbol* earlier = lexer.module.symbols.find(function.name);
    if (!earlier) {
        lexer.module.functions.add(lexer.module.symbols.add(function.name, Symbol::FUNCTION).function = new Function(function));
    } else if (earlier->kind != Symbol::FUNCTION || (earlier->function->body && function.body)) {
        lexer.malformed(function.name.start, "%.*s is defined twice", SHOWN(function.name));
    } else if (function.body) {
        *earlier->function = function;
    }
}

static void read_variables(Lexer& lexer, Space space, bool is_extern) {
    const Attributes attributes = lexer.attributes();
    do {
        Variable* variable = lexer.variable(space, attributes);
        variable->is_extern = is_extern;
        if (!is_extern || !lexer.module.symbols.find(variable->name))
            lexer.module.symbols.add(variable->name, Symbol::VARIABLE).variable = variable;
    } while (lexer.accept(','));
    lexer.expect(';');
}

static void read_header(Lexer& lexer) {
    if (!lexer.accept_directive("version")) lexer.unexpected("'.version'");
    int major, minor;
    if (lexer.token.kind != Token::NUMBER || sscanf(lexer.token.start, "%3d.%1d", &major, &minor) != 2)
        lexer.unexpected("a version such as 8.0");
    lexer.module.version = 10 * major + minor;
    lexer.take();
    if (!lexer.accept_directive("target")) lexer.unexpected("'.target'");
    do sscanf(lexer.name().start, "sm_%4d", &lexer.module.target);
    while (lexer.accept(','));
    if (!lexer.module.target) lexer.malformed(lexer.token.start, ".target names no GPU, such as sm_80");
    if (!lexer.accept_directive("address_size") || lexer.integer(64) != 64)
        lexer.lacking(lexer.token.start, "PTX without .address_size 64");
}

static void read_alias(Lexer& lexer) {
    const Text alias = lexer.name(), original = (lexer.expect(','), lexer.name());
    const Symbol* found = lexer.module.symbols.find(original);
    if (!found || found->kind != Symbol::FUNCTION) lexer.malformed(original.start, "%.*s is no function", SHOWN(original));
    Function* function = found->function;
    lexer.module.symbols.add(alias, Symbol::FUNCTION).function = function;
    lexer.expect(';');
}

void read_declarations(PtxModule& module) {
    Lexer lexer(module, module.text);
    read_header(lexer);
    while (lexer.token.kind != Token::END) {
        if (lexer.accept(';')) continue;
        const bool is_extern = lexer.accept_directive("extern");
        if (lexer.token.kind == Token::DIRECTIVE && lexer.token.index_in("visible weak common") >= 0) lexer.take();
        if (lexer.token.kind != Token::DIRECTIVE) lexer.unexpected("a declaration");
        const Token word = lexer.take();
        if (word.is("entry") || word.is("func")) {
            read_function(lexer, word.is("entry"));
        } else if (const int index = word.index_in("global shared const"); index >= 0) {
            read_variables(lexer, index == 0 ? GLOBAL : index == 1 ? SHARED : CONSTANT, is_extern);
        } else if (word.is("file")) {
            const u64 number = lexer.integer(~0u);
            const char *path = lexer.string(), *label = strstr(path, "/<");  // NVRTC takes "<source>" for a relative path
            module.files.add({number, label && path[strlen(path) - 1] == '>' ? label + 1 : path});
            lexer.skip_line(word.start);
        } else if (word.is("section")) {
            while (!lexer.at('{') && lexer.token.kind != Token::END) lexer.take();
            lexer.skip_block();
        } else if (word.is("alias")) {
            read_alias(lexer);
        } else if (word.is("pragma")) {
            lexer.skip_statement();
        } else if (word.is("loc")) {
            lexer.skip_line(word.start);
        } else {
            lexer.malformed(word.start, "'.%.*s' does not start a declaration", SHOWN(word));
        }
    }
}

// Initialisers

static u64 read_pointer(Lexer& lexer) {
    const bool is_generic = lexer.token.is("generic") && (lexer.take(), lexer.expect('('), true);
    const Text name = lexer.name();
    if (is_generic) lexer.expect(')');
    const Symbol* symbol = lexer.module.symbols.find(name);
    if (!symbol || (symbol->kind == Symbol::VARIABLE && symbol->variable->space == SHARED))
        lexer.malformed(name.start, "%.*s is no global variable or function", SHOWN(name));
    const u64 offset = lexer.accept('+') ? lexer.expression().bits : 0;
    if (symbol->kind == Symbol::FUNCTION) return FUNCTION_WINDOW | u64(symbol->function);
    return address_of_global(lexer.module, *symbol->variable) + offset;
}

static u64 read_value(Lexer& lexer, Type type) {
    if (lexer.token.kind == Token::NAME && !lexer.token.is("WARP_SZ")) return read_pointer(lexer);
    const u64 bits = lexer.expression().bits_as(type);
    if (!bits || !lexer.accept('(')) return bits;
    const u64 masked = lexer.token.kind == Token::NAME ? read_pointer(lexer) : lexer.expression().bits;  // as in 0xFF00(x)
    lexer.expect(')');
    return (masked & bits) >> __builtin_ctzll(bits);
}

static void initialise(Lexer& lexer, const Variable& variable) {
    const size_t size = bytes_of(variable.type);
    size_t done = 0;
    int depth = 0;
    do {
        while (lexer.accept('{')) ++depth;
        if (done + size > variable.bytes) lexer.malformed(lexer.token.start, "%.*s has too many values", SHOWN(variable.name));
        const u64 value = read_value(lexer, variable.type);
        memcpy((char*)variable.address + done, &value, lesser(size, sizeof value));
        done += size;
        while (depth && lexer.accept('}')) --depth;
    } while (depth && (lexer.expect(','), true));
}

u64 address_of_global(PtxModule& module, Variable& variable) {
    if (variable.address) return variable.address;
    Lexer lexer(module, variable.initialiser ? variable.initialiser : module.end);
    if (variable.is_extern) lexer.lacking(variable.name.start, "a use of %.*s, which another module defines", SHOWN(variable.name));
    void* memory;
    if (allocate(&memory, round_up(variable.bytes + !variable.bytes, variable.alignment)) != SUCCESS)
        lexer.malformed(variable.name.start, "there is no memory for the %zu bytes of %.*s", variable.bytes, SHOWN(variable.name));
    variable.address = u64(memset(memory, 0, variable.bytes));
    if (variable.initialiser) initialise(lexer, variable);
    return variable.address;
}

}  // namespace gpukernel::emulator::ptx
