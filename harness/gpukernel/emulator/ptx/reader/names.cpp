// Words, the table of types, and the table of declared names.
#include "lexer.h"

namespace gpukernel::emulator::ptx {

bool Text::is(const char* word) const { return !strncmp(start, word, size) && !word[size]; }

int Text::index_in(const char* words) const {
    for (int index = 0; *words; ++index) {
        const char* end = strchrnul(words, ' ');
        if (end - words == size && !memcmp(words, start, size)) return index;
        words = end + (*end == ' ');
    }
    return -1;
}

const TypeFacts TYPES[TYPE_COUNT] = {
    {"", 0, NO_TYPE}, {"pred", 1, PRED}, {"b1", 1, B1},
    {"b8", 8, B8}, {"b16", 16, B16}, {"b32", 32, B32}, {"b64", 64, B64}, {"b128", 128, B128},
    {"u4", 4, U4}, {"u8", 8, U8}, {"u16", 16, U16}, {"u32", 32, U32}, {"u64", 64, U64},
    {"s4", 4, S4}, {"s8", 8, S8}, {"s16", 16, S16}, {"s32", 32, S32}, {"s64", 64, S64},
    {"u16x2", 32, U16}, {"s16x2", 32, S16},
    {"f16", 16, F16, 5, 10}, {"bf16", 16, BF16, 8, 7}, {"tf32", 32, TF32, 8, 10}, {"f32", 32, F32, 8, 23},
    {"f64", 64, F64, 11, 52}, {"e4m3", 8, E4M3, 4, 3}, {"e5m2", 8, E5M2, 5, 2},
    {"f16x2", 32, F16}, {"bf16x2", 32, BF16}, {"e4m3x2", 16, E4M3}, {"e5m2x2", 16, E5M2},
};

Type type_named(Text name) {
    for (int type = PRED; type < TYPE_COUNT; ++type)
        if (*name.start == *TYPES[type].name && name.is(TYPES[type].name)) return Type(type);
    return NO_TYPE;
}

static int bucket_of(Text name) {
    u32 hash = 0;
    for (int index = 0; index < name.size; ++index) hash = hash * 31 + name.start[index];
    return hash % Symbols::BUCKETS;
}

Symbol& Symbols::add(Text name, Symbol::Kind kind) {
    Symbol symbol{name, kind};
    int& head = latest[bucket_of(name)];
    symbol.previous = head;
    all.add(symbol);
    head = all.size;
    return all[head - 1];
}

Symbol* Symbols::find(Text name, bool range) const {
    for (int position = latest[bucket_of(name)]; position; position = all[position - 1].previous) {
        Symbol& symbol = all[position - 1];
        if (symbol.name == name && (symbol.kind == Symbol::REGISTER_RANGE) == range) return &symbol;
    }
    return nullptr;
}

void Symbols::keep_first(size_t count) {
    while (all.size > count) {
        const Symbol& symbol = all[--all.size];
        latest[bucket_of(symbol.name)] = symbol.previous;
    }
}

}  // namespace gpukernel::emulator::ptx
