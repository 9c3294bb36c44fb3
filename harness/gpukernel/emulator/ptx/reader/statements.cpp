// A function's body: scopes, declarations, labels, source lines, and the handing of each statement to its family.
#include "body.h"

namespace gpukernel::emulator::ptx {

constexpr int MAX_ARGUMENTS = 400, NEWEST_KNOWN_VERSION = 94;
constexpr u32 MAX_REGISTERS = 1 << 22;

static const Opcode* const FAMILIES[] = {
    MOVE_OPCODES, INTEGER_OPCODES, BIT_OPCODES, FLOAT_OPCODES, MEMORY_OPCODES, COMPARE_OPCODES, CONVERT_OPCODES,
    CONTROL_OPCODES, COLLECTIVE_OPCODES, BARRIER_OPCODES, ATOMIC_OPCODES, VIDEO_OPCODES};

const Extension* extensions;

Extension::Extension(const Opcode* family, void (*after_body)(Body&)) : family(family), after_body(after_body), next(extensions) {
    extensions = this;
}

bool is_known_and_lacking(Text opcode) {
    return opcode.index_in("tcgen05 clusterlaunchcontrol multimem fabric tex tld4 txq istypep suld sust sured suq alloca "
                           "stacksave stackrestore vadd vsub vabsdiff vmin vmax vshl vshr vmad vset clmad") >= 0;
}

namespace {

struct BodyReader {
    Body& body;
    Lexer lexer;
    races::Site site{};
    const char* counted = lexer.module.text;  // lines are counted up to here
    unsigned line = 1;
    u32 frame_used = 0;

    // Source lines

    const char* path_of(u64 number) const {
        for (const SourceFile& file : lexer.module.files)
            if (file.number == number) return file.path;
        return "<unknown file>";
    }

    static bool is_library(const char* path) {
        static const char* const MARKS[] = {"/triton/language/", "/triton/experimental/", "/nvidia/cu", "/cuda/include/",
                                            "/include/cuda", "/include/crt/", "/targets/", "/cccl/", "/cub/", "/thrust/",
                                            "/include/cute/", "/include/cutlass/", "/cooperative_groups", "__nv_nvrtc",
                                            "/usr/include/"};
        for (const char* mark : MARKS)
            if (strstr(path, mark)) return true;
        return false;
    }

    Location read_location() { return {lexer.integer(~0u), lexer.integer(~0u), lexer.integer(~0u)}; }

    // Code inlined from a library counts as the user's line that called it.
    void read_loc() {
        Location here = read_location(), caller{};
        while (lexer.accept(',')) {
            if (lexer.name().is("inlined_at")) caller = read_location();
            else if (lexer.take(), lexer.accept('+')) lexer.integer(~0u);
        }
        if (!here.line) return;  // the compiler's own code
        here.site = site_of(here);
        if (caller.line && is_library(here.site.file)) {
            caller.site = site_of(caller);
            for (size_t index = body.locations.size; index--;) {
                const Location& earlier = body.locations[index];
                if (earlier.file != caller.file || earlier.line != caller.line || earlier.column != caller.column) continue;
                caller.site = earlier.site;
                break;
            }
            if (!is_library(caller.site.file)) here.site = caller.site;
        }
        site = here.site;
        body.locations.add(here);
    }

    races::Site site_of(const Location& location) const { return {path_of(location.file), unsigned(location.line), races::Op::other}; }

    races::Site current_site() {
        if (site.file) return site;
        for (; counted < lexer.token.start; ++counted) line += *counted == '\n';
        return {lexer.module.label, line, races::Op::other};
    }

    // Declarations

    void read_registers() {
        Attributes attributes = lexer.attributes();
        if (attributes.type == B128) attributes = {B64, 0, 2};
        do {
            const Text name = lexer.name();
            const bool is_range = lexer.accept('<');
            const u32 count = is_range ? lexer.integer(MAX_REGISTERS) : 1;
            if (is_range) lexer.expect('>');
            Symbol& symbol = body.symbols.add(name, is_range ? Symbol::REGISTER_RANGE : Symbol::REGISTER);
            symbol.first = body.is_temporary.size;
            symbol.count = count;
            symbol.components = attributes.components;
            symbol.type = attributes.type;
            if (symbol.first + count * symbol.components > MAX_REGISTERS)
                lexer.malformed(name.start, "a function may have %u registers", MAX_REGISTERS);
            for (u32 index = 0; index < count * symbol.components; ++index) body.is_temporary.add(false);
        } while (lexer.accept(','));
        lexer.expect(';');
    }

    void place_in_frame(Variable& variable) {
        variable.address = round_up(frame_used, greater(variable.alignment, FRAME_STEP));
        if (variable.address + variable.bytes > MAX_FRAME_BYTES)
            lexer.malformed(variable.name.start, "a thread has %u KiB of local memory", MAX_FRAME_BYTES >> 10);
        frame_used = variable.address + variable.bytes;
        body.routine->frame_bytes = greater<u32>(body.routine->frame_bytes, round_up(frame_used, FRAME_STEP));
    }

    void read_variables(Space space, bool is_extern) {
        const Attributes attributes = lexer.attributes();
        do {
            Variable* variable = lexer.variable(space, attributes);
            variable->is_extern = is_extern;
            if (space == PARAMETER) variable->alignment = 1;  // so that caller and callee agree on its place
            if (space == LOCAL || space == PARAMETER) place_in_frame(*variable);
            body.symbols.add(variable->name, Symbol::VARIABLE).variable = variable;
        } while (lexer.accept(','));
        lexer.expect(';');
    }

    // A stand-in for device code has this one in its place, which skips the test only if it is reached.
    void read_pragma() {
        static const char MARK[] = "\"gpukernel: ";
        const Token text = lexer.token;
        if (text.size > int(sizeof MARK) && !strncmp(text.start, MARK, sizeof MARK - 1))
            new_decoder().emit(run_refusal).detail = strndup(text.start + sizeof MARK - 1, text.size - sizeof MARK);
        lexer.skip_statement();
    }

    void read_directive() {
        static const Space SPACES[] = {LOCAL, PARAMETER, SHARED, GLOBAL, CONSTANT};
        const bool is_extern = lexer.accept_directive("extern");
        const Token word = lexer.take();
        const int space = word.index_in("local param shared global const");
        if (word.is("loc")) read_loc();
        else if (word.is("reg")) read_registers();
        else if (space >= 0) read_variables(SPACES[space], is_extern);
        else if (word.is("pragma")) read_pragma();
        else if (word.is("file")) lexer.skip_line(word.start);
        else lexer.malformed(word.start, "'.%.*s' does not belong in a function", SHOWN(word));
    }

    void read_label(size_t scope_start) {
        const Text name = lexer.name();
        lexer.take();
        const Symbol* earlier = body.symbols.find(name);
        if (earlier && earlier >= body.symbols.all.items + scope_start) lexer.malformed(name.start, "%.*s is defined twice", SHOWN(name));
        if (lexer.accept_directive("callprototype") || lexer.accept_directive("calltargets")) {
            body.symbols.add(name, Symbol::PROTOTYPE);
            lexer.skip_statement();
        } else if (lexer.accept_directive("branchtargets")) {
            Symbol& list = body.symbols.add(name, Symbol::TARGET_LIST);
            list.first = body.listed_labels.size;
            do body.listed_labels.add(lexer.name()), ++list.count;
            while (lexer.accept(','));
            lexer.expect(';');
        } else {
            body.symbols.add(name, Symbol::LABEL).first = body.kernel.code.size;
        }
    }

    // Instructions

    Decoder new_decoder() {
        Decoder decoder{body, body.kernel, lexer, {"ret", 3}};
        decoder.common.site = current_site();
        decoder.common.spelling = lexer.token.start;
        body.pending.size = body.widenings.size = 0;
        return decoder;
    }

    static bool decode_in(const Opcode* family, Decoder& decoder) {
        for (const Opcode* opcode = family; opcode->name; ++opcode) {
            if (*opcode->name != *decoder.opcode.start || !decoder.opcode.is(opcode->name)) continue;
            if (!opcode->suffix || decoder.has(opcode->suffix)) return opcode->decode(decoder), true;
        }
        return false;
    }

    static void decode(Decoder& decoder) {
        for (const Extension* extension = extensions; extension; extension = extension->next)
            if (decode_in(extension->family, decoder)) return;
        for (const Opcode* family : FAMILIES)
            if (decode_in(family, decoder)) return;
        if (is_known_and_lacking(decoder.opcode) || decoder.lexer.module.version > NEWEST_KNOWN_VERSION) decoder.lacking();
        decoder.malformed("PTX has no such instruction");
    }

    void read_instruction() {
        Argument room[MAX_ARGUMENTS];
        Decoder decoder = new_decoder();
        read_arguments(decoder, room, MAX_ARGUMENTS);
        const size_t instructions = body.kernel.code.size, jumps = body.open_jumps.size;
        try {
            decode(decoder);
            decoder.refuse_other_suffixes();
            for (const Widening& widening : body.widenings) resize(decoder, widening.d, widening.value, widening.type);
        } catch (const Refusal& refusal) {
            // A function may never be called, so what it has counts only if it is reached.
            if (refusal.kind != Failure::unsupported || body.routine->function->is_kernel) throw;
            body.kernel.code.size = instructions;
            body.open_jumps.size = jumps;
            body.pending.size = 0;
            decoder.emit(run_refusal).detail = strdup(refusal.message);
        }
    }

    // Scopes

    void close_jumps(size_t first_jump, size_t scope_start) {
        size_t kept = first_jump;
        for (size_t index = first_jump; index < body.open_jumps.size; ++index) {
            Jump jump = body.open_jumps[index];
            const Symbol* label = body.symbols.find(jump.label);
            if (label && label->kind == Symbol::LABEL && label >= body.symbols.all.items + scope_start) {
                jump.target = label->first;
                body.jumps.add(jump);
            } else {
                body.open_jumps[kept++] = jump;
            }
        }
        body.open_jumps.size = kept;
    }

    bool at_label() const {
        if (lexer.token.kind != Token::NAME) return false;
        return lexer.position[strspn(lexer.position, " \t\r\n")] == ':';
    }

    void read_scope(int depth) {
        if (depth > MAX_NESTING) lexer.malformed(lexer.token.start, "blocks are nested over %d deep", MAX_NESTING);
        const size_t scope_start = body.symbols.all.size, first_jump = body.open_jumps.size;
        const u32 outer_frame = frame_used;
        lexer.expect('{');
        while (!lexer.at('}')) {
            if (lexer.at('{')) read_scope(depth + 1);
            else if (lexer.token.kind == Token::DIRECTIVE) read_directive();
            else if (at_label()) read_label(scope_start);
            else if (!lexer.accept(';')) read_instruction();
        }
        close_jumps(first_jump, scope_start);
        body.symbols.keep_first(scope_start);
        frame_used = outer_frame;
        if (depth) lexer.take();
    }

    void declare(const List<Variable*>& parameters) {
        for (Variable* parameter : parameters) {
            if (!body.routine->function->is_kernel) parameter->alignment = 1, place_in_frame(*parameter);
            body.symbols.add(parameter->name, Symbol::VARIABLE).variable = parameter;
        }
    }

    void read() {
        const Function& function = *body.routine->function;
        if (!function.is_kernel) body.routine->frame_bytes = frame_used = FRAME_STEP;
        declare(function.results);
        declare(function.parameters);
        read_scope(0);
        if (body.open_jumps.size) {
            const Text label = body.open_jumps[0].label;
            lexer.malformed(label.start, "there is no label %.*s", SHOWN(label));
        }
        Decoder last = new_decoder();
        decode_return(last);
        body.symbols.keep_first(0);
    }
};

}  // namespace

void read_body(Body& body) { BodyReader{body, Lexer(*body.kernel.module, body.routine->function->body)}.read(); }

}  // namespace gpukernel::emulator::ptx
