#include "lexer.h"

#include <ctype.h>
#include <stdarg.h>

namespace gpukernel::emulator::ptx {

constexpr size_t MAX_VARIABLE_BYTES = size_t(1) << 36;

static bool in_word(char letter) { return isalnum(u8(letter)) || letter == '_' || letter == '$'; }

Text opcode_at(const char* spelling) {
    int size = 0;
    while (in_word(spelling[size]) || spelling[size] == '.' || spelling[size] == ':') ++size;
    return {spelling, size};
}

Lexer::Lexer(PtxModule& module, const char* start) : module(module), position(start), token() { take(); }

// The text ends in a null, so a look ahead by one is safe.
void Lexer::skip_blanks() {
    for (;;) {
        if (isspace(u8(*position))) {
            ++position;
        } else if ((position[0] == '/' && position[1] == '/') || position[0] == '#') {
            position = strchrnul(position, '\n');
        } else if (position[0] == '/' && position[1] == '*') {
            const char* close = strstr(position + 2, "*/");
            if (!close) malformed(position, "a comment is never closed");
            position = close + 2;
        } else {
            return;
        }
    }
}

Token Lexer::take() {
    const Token taken = token;
    skip_blanks();
    const char *start = position, first = *position;
    Token::Kind kind = Token::PUNCTUATION;
    if (position == module.end) {
        kind = Token::END;
    } else if (isdigit(u8(first))) {
        kind = Token::NUMBER;
        const bool decimal = first != '0' || !isalpha(u8(position[1])) || tolower(position[1]) == 'e';
        while (isalnum(u8(*position)) || *position == '.' ||
               (decimal && (*position == '-' || *position == '+') && tolower(position[-1]) == 'e'))
            ++position;
    } else if (first == '.' && in_word(position[1])) {
        kind = Token::DIRECTIVE;
        start = ++position;
        while (in_word(*position) || (position[0] == ':' && position[1] == ':' && ++position)) ++position;
    } else if (in_word(first) || (first == '%' && in_word(position[1]))) {
        kind = Token::NAME;
        do ++position;
        while (in_word(*position));
    } else if (first == '"') {
        kind = Token::STRING;
        for (++position; *position != '"'; position += position[0] == '\\' && position[1] ? 2 : 1)
            if (!*position || *position == '\n') malformed(start, "a string is never closed");
        ++position;
    } else if (ispunct(u8(first))) {
        position += Text{position, 2}.index_in("<< >> <= >= == != && ||") < 0 ? 1 : 2;
    } else {
        malformed(position, "the byte %#04x cannot be part of PTX", u8(first));
    }
    token = {{start, int(position - start)}, kind};
    return taken;
}

bool Lexer::at(char punctuation) const {
    return token.kind == Token::PUNCTUATION && token.size == 1 && *token.start == punctuation;
}

bool Lexer::accept(char punctuation) { return at(punctuation) && (take(), true); }

bool Lexer::accept_directive(const char* word) { return token.kind == Token::DIRECTIVE && token.is(word) && (take(), true); }

void Lexer::expect(char punctuation) {
    const char quoted[] = {'\'', punctuation, '\'', 0};
    if (!accept(punctuation)) unexpected(quoted);
}

Text Lexer::name() {
    if (token.kind != Token::NAME) unexpected("a name");
    return take();
}

const char* Lexer::string() {
    if (token.kind != Token::STRING) unexpected("a string");
    const Token quoted = take();
    char *text = (char*)calloc(quoted.size, 1), *end = text;
    for (const char* from = quoted.start + 1; from < quoted.start + quoted.size - 1; ++from) {
        unsigned code;
        int digits;
        if (*from != '\\') *end++ = *from;
        else if (sscanf(++from, "%3o%n", &code, &digits) == 1 && isdigit(u8(*from))) *end++ = code, from += digits - 1;
        else *end++ = *from;
    }
    return text;
}

void Lexer::skip_block() {
    const char* start = token.start;
    if (!at('{')) unexpected("'{'");
    for (int depth = 1; depth;) {  // not by tokens, since most bodies of a module are never needed
        position += strcspn(position, "{}/\"");
        if (!*position) malformed(start, "this '{' is never closed");
        if (*position == '{' || *position == '}') depth += *position++ == '{' ? 1 : -1;
        else if (*position == '"') take();
        else if (position[1] == '/' || position[1] == '*') skip_blanks();
        else ++position;
    }
    take();
}

void Lexer::skip_statement() {
    while (!accept(';')) {
        if (token.kind == Token::END) unexpected("';'");
        take();
    }
}

void Lexer::skip_line(const char* within) {
    const char* end = strchrnul(within, '\n');
    while (token.kind != Token::END && token.start < end) take();
}

// Constant expressions

u64 Number::bits_as(Type type) const {
    if (type != F32 && type != F64 && !(type == B32 && kind == DOUBLE)) return bits;
    if (kind == (type == F64 ? DOUBLE : SINGLE)) return bits;
    const double value = kind == INTEGER ? double(s64(bits)) : kind == SINGLE ? as<float>(u32(bits)) : as<double>(bits);
    return type == F64 ? as<u64>(value) : as<u32>(float(value));
}

Number Lexer::literal(Token digits) const {
    const char *start = digits.start, *stop = start + digits.size;
    const char prefix = digits.size > 2 && start[0] == '0' ? tolower(start[1]) : 0;
    char* end;
    Number number{};
    if (prefix == 'f' || prefix == 'd') {
        number = {prefix == 'f' ? Number::SINGLE : Number::DOUBLE, strtoull(start + 2, &end, 16)};
        if (digits.size != (prefix == 'f' ? 10 : 18)) end = nullptr;
    } else {
        number.bits = prefix == 'b' ? strtoull(start + 2, &end, 2) : strtoull(start, &end, 0);
        if (*end == 'U') ++end;
        if (end != stop && prefix != 'x') number = {Number::DOUBLE, as<u64>(strtod(start, &end))};
    }
    if (end != stop) malformed(start, "'%.*s' is not a number", SHOWN(digits));
    return number;
}

Number Lexer::operand() {
    if (token.kind == Token::NUMBER) return literal(take());
    if (token.kind == Token::NAME && token.is("WARP_SZ")) return take(), Number{Number::INTEGER, WARP};
    if (accept('(')) {
        if (accept_directive("s64") || accept_directive("u64")) return expect(')'), expression(100);
        const Number inner = expression();
        return expect(')'), inner;
    }
    if (!at('-') && !at('+') && !at('~') && !at('!')) unexpected("a number");
    const char sign = *take().start;
    Number number = expression(100);
    if (sign == '-' && number.kind != Number::INTEGER) number.bits ^= u64(1) << (number.kind == Number::SINGLE ? 31 : 63);
    else if (sign != '+') number.bits = sign == '-' ? -number.bits : sign == '~' ? ~number.bits : !number.bits;
    return number;
}

static const char OPERATORS[] = "|| && | ^ & == != < > <= >= << >> + - * / %";
static const int PRECEDENCES[] = {1, 2, 3, 4, 5, 6, 6, 7, 7, 7, 7, 8, 8, 9, 9, 10, 10, 10};

Number Lexer::combine(Token operation, Number left, Number right) const {
    if (left.kind != Number::INTEGER || right.kind != Number::INTEGER) {
        const double a = as<double>(left.bits_as(F64)), b = as<double>(right.bits_as(F64));
        const double results[] = {a + b, a - b, a * b, a / b};
        const int index = operation.index_in("+ - * /");
        if (index < 0) lacking(operation.start, "'%.*s' between floating-point constants", SHOWN(operation));
        return {Number::DOUBLE, as<u64>(results[index])};
    }
    const s64 a = left.bits, b = right.bits;
    if (!b && operation.index_in("/ %") >= 0) malformed(operation.start, "a constant is divided by zero");
    const s64 quotient = b == -1 ? -a : b ? a / b : 0;
    const s64 results[] = {a || b, a && b, a | b, a ^ b, a & b, a == b, a != b, a < b, a > b, a <= b, a >= b,
                           a << (b & 63), a >> (b & 63), a + b, a - b, a * b, quotient, a - quotient * b};
    return {Number::INTEGER, u64(results[operation.index_in(OPERATORS)])};
}

Number Lexer::expression(int precedence) {
    if (++nesting > MAX_NESTING) malformed(token.start, "an expression is nested over %d deep", MAX_NESTING);
    Number value = operand();
    for (int index; token.kind == Token::PUNCTUATION && (index = token.index_in(OPERATORS)) >= 0;) {
        if (PRECEDENCES[index] <= precedence) break;
        const Token operation = take();
        value = combine(operation, value, expression(PRECEDENCES[index]));
    }
    if (!precedence && accept('?')) {
        const Number yes = expression(), no = (expect(':'), expression());
        value = value.bits ? yes : no;
    }
    --nesting;
    return value;
}

u64 Lexer::integer(u64 limit) {
    const char* start = token.start;
    const Number number = operand();
    if (number.kind != Number::INTEGER || number.bits > limit)
        malformed(start, "expected a whole number from 0 to %llu", (unsigned long long)limit);
    return number.bits;
}

// Declarations

Attributes Lexer::attributes() {
    Attributes found{NO_TYPE, 0, 1};
    bool is_pointer = false;  // what follows .ptr is about the memory pointed to
    while (token.kind == Token::DIRECTIVE) {
        const Token word = take();
        if (word.is("align")) {
            const u32 alignment = integer(1 << 16);
            if (!alignment || alignment & (alignment - 1)) malformed(word.start, "an alignment must be a power of two");
            if (!is_pointer) found.alignment = alignment;
        } else if (word.is("attribute")) {
            while (!accept(')') && token.kind != Token::END) take();
        } else if (const int index = word.index_in("v2 v4 v8"); index >= 0) {
            found.components = 2 << index;
        } else if (word.index_in("texref samplerref surfref") >= 0) {
            found.type = B64;
        } else if (word.index_in("ptr global shared const local") >= 0) {
            is_pointer = true;
        } else if (!(found.type = type_named(word))) {
            malformed(word.start, "'.%.*s' is not a type", SHOWN(word));
        }
    }
    if (!found.type) unexpected("a type");
    return found;
}

// Reads a name with its sizes, and passes over any initialiser.
Variable* Lexer::variable(Space space, const Attributes& attributes) {
    const u32 element_bytes = bytes_of(attributes.type) * attributes.components;
    if (!element_bytes) malformed(token.start, "only a register can be of type .%s", TYPES[attributes.type].name);
    Variable variable{name(), space, greater(attributes.alignment, element_bytes), element_bytes, attributes.type};
    bool is_unsized = false;
    for (; accept('['); expect(']')) {
        if (at(']')) is_unsized = true;
        else variable.bytes *= integer(MAX_VARIABLE_BYTES / greater<size_t>(variable.bytes, 1));
    }
    size_t values = 0;
    if (accept('=')) {
        variable.initialiser = token.start;
        values = 1;
        for (int depth = 0; token.kind != Token::END && !at(';') && (depth || !at(',')); take()) {
            depth += at('{') - at('}');
            values += at(',');
        }
    }
    if (is_unsized) variable.bytes = values * bytes_of(attributes.type);
    return new Variable(variable);
}

// Errors

int Lexer::line_of(const char* place) const {
    int line = 1;
    for (const char* next = module.text; (next = (const char*)memchr(next, '\n', place - next)); ++next) ++line;
    return line;
}

#define FORMAT_INTO(text)                         \
    char text[400];                               \
    va_list values;                               \
    va_start(values, format);                     \
    vsnprintf(text, sizeof text, format, values); \
    va_end(values)

void Lexer::malformed(const char* place, const char* format, ...) const {
    FORMAT_INTO(cause);
    const char* start = place;
    while (start > module.text && start[-1] != '\n') --start;
    start += strspn(start, " \t");
    Refusal refusal{Failure::malformed};
    snprintf(refusal.message, sizeof refusal.message, "%.250s:%d: error: %s\n  %.*s", module.label, line_of(place), cause,
             lesser<int>(strcspn(start, "\r\n"), 160), start);
    throw refusal;
}

void Lexer::lacking(const char* place, const char* format, ...) const {
    FORMAT_INTO(what);
    Refusal refusal{Failure::unsupported};
    snprintf(refusal.message, sizeof refusal.message, "the emulator cannot run %s (line %d of %.250s)", what, line_of(place),
             module.label);
    throw refusal;
}

void Lexer::unexpected(const char* wanted) const {
    if (token.kind == Token::END) malformed(token.start, "expected %s, but the text ends", wanted);
    malformed(token.start, "expected %s, not '%s%.*s'", wanted, token.kind == Token::DIRECTIVE ? "." : "", SHOWN(token));
}

}  // namespace gpukernel::emulator::ptx
