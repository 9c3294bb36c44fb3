// PTX text as tokens, and the parts of its grammar that declarations and instructions share.
#pragma once

#include "../program.h"

namespace gpukernel::emulator::ptx {

constexpr int MAX_NESTING = 200;

struct Token : Text {
    // A directive is any word after a dot, so a suffix is one too. Its text leaves the dot out.
    enum Kind { END, NAME, DIRECTIVE, NUMBER, STRING, PUNCTUATION } kind;
};

struct Number {
    enum Kind { INTEGER, SINGLE, DOUBLE } kind;
    u64 bits;

    u64 bits_as(Type type) const;
};

// What precedes a declared name.
struct Attributes {
    Type type;
    u32 alignment, components;
};

struct Lexer {
    PtxModule& module;
    const char* position;
    Token token;  // the next one
    int nesting = 0;

    Lexer(PtxModule& module, const char* start);

    Token take();
    bool at(char punctuation) const;
    bool accept(char punctuation);
    bool accept_directive(const char* word);
    void expect(char punctuation);
    Text name();
    const char* string();
    Number expression(int precedence = 0);
    u64 integer(u64 limit);
    Attributes attributes();
    Variable* variable(Space space, const Attributes& attributes);
    void skip_block();
    void skip_statement();
    void skip_line(const char* within);

    int line_of(const char* place) const;
    [[noreturn]] PRINTF(3) void malformed(const char* place, const char* format, ...) const;
    [[noreturn]] PRINTF(3) void lacking(const char* place, const char* format, ...) const;
    [[noreturn]] void unexpected(const char* wanted) const;

private:
    void skip_blanks();
    Number operand();
    Number literal(Token digits) const;
    Number combine(Token operation, Number left, Number right) const;
};

Type type_named(Text name);

}  // namespace gpukernel::emulator::ptx
