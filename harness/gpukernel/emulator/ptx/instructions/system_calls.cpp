// The functions that the driver gives every module: printf, assert, malloc and free.
#include "calls.h"

namespace gpukernel::emulator::ptx {

namespace {

struct Caller {
    const Call& site;
    Warp& warp;
    int lane;

    char* place_of(const Variable* variable) const { return stack_of(warp, lane) + warp.get(FRAME, lane) + variable->address; }

    u64 argument(size_t position) const {
        u64 value = 0;
        memcpy(&value, place_of(site.arguments[position]), lesser<size_t>(site.arguments[position]->bytes, 8));
        return value;
    }

    // A copy, so that a bad pointer faults here and not in the C library, which may hold a lock.
    void read_string(u64 address, List<char>& text) const {
        do text.add(*resolve_lane(warp, lane, GENERIC, address++, 1, 1, Access::read));
        while (text[text.size - 1]);
    }

    u64 next_value(u64& address, int size) const {
        u64 value = 0;
        address = round_up(address, size);
        memcpy(&value, resolve_lane(warp, lane, GENERIC, address, size, size, Access::read), size);
        return address += size, value;
    }
};

}  // namespace

// The values lie in one buffer, each at its own alignment. Returns how many there were.
static u64 print(const Caller& caller) {
    if (!caller.argument(0)) return -1;
    List<char> format, string;
    caller.read_string(caller.argument(0), format);
    u64 values = caller.argument(1), count = 0;
    for (const char* next = format.items; *next;) {
        if (*next != '%' || next[1] == '%') {
            putchar(*next);
            next += 1 + (*next == '%');
            continue;
        }
        char conversion[80] = "%";
        int length = 1;
        bool is_long = false;
        for (++next; *next && strchr("#0- +.123456789*hlzjt", *next) && length < 50; ++next) {
            if (*next == '*') length += sprintf(conversion + length, "%d", int(caller.next_value(values, 4)));
            else if (strchr("lzjt", *next)) is_long = true;
            else conversion[length++] = *next;
        }
        const char kind = *next ? *next++ : '%';
        sprintf(conversion + length, "%s%c", is_long && strchr("diouxX", kind) ? "ll" : "", kind);
        ++count;
        if (strchr("eEfFgGaA", kind)) {
            printf(conversion, as<double>(caller.next_value(values, 8)));
        } else if (strchr("diouxXcp", kind)) {
            printf(conversion, caller.next_value(values, is_long || kind == 'p' ? 8 : 4));
        } else if (kind == 's') {
            string.size = 0;
            const u64 address = caller.next_value(values, 8);
            if (address) caller.read_string(address, string);
            printf(conversion, address ? string.items : "(null)");
        } else {
            fputs(conversion, stdout);
        }
    }
    free(format.items);
    free(string.items);
    return count;
}

static u64 fail_assertion(const Caller& caller) {
    List<char> text, file;
    caller.read_string(caller.argument(0), text);
    caller.read_string(caller.argument(1), file);
    stop(Failure::assertion, "device assertion `%s` failed at %s:%u", text.items, file.items, unsigned(caller.argument(2)));
}

static u64 allocate_heap(const Caller& caller) {
    void* memory;
    const size_t bytes = round_up(caller.argument(0), 4);
    if (allocate(&memory, bytes) != SUCCESS) return 0;
    return fill_words(memory, bytes, poison_of(caller.warp)), u64(memory);
}

static u64 release_heap(const Caller& caller) {
    if (release((void*)caller.argument(0)) != SUCCESS) stop(Failure::address, "free of %#zx, which malloc did not give", caller.argument(0));
    return 0;
}

static const char SYSTEM_CALLS[] = "vprintf __assertfail malloc free";
static u64 (*const IMPLEMENTATIONS[])(const Caller&) = {print, fail_assertion, allocate_heap, release_heap};
static const size_t ARGUMENT_COUNTS[] = {2, 5, 1, 1};

static HANDLER(system_call) {
    FOR_LANES(lane, lanes) {
        const Caller caller{*(const Call*)instruction.detail, warp, warp.worker->culprit.lane = lane};
        const u64 result = IMPLEMENTATIONS[instruction.mode](caller);
        for (const Variable* variable : caller.site.results) memcpy(caller.place_of(variable), &result, lesser<size_t>(variable->bytes, 8));
    }
}

void decode_system_call(Decoder& decoder, const Function& function, const Call& site) {
    const int index = function.name.index_in(SYSTEM_CALLS);
    if (index < 0) {
        Refusal refusal{Failure::unsupported};
        snprintf(refusal.message, sizeof refusal.message, "the emulator cannot run a call of %.*s, which the module does not define",
                 SHOWN(function.name));
        decoder.emit(run_refusal).detail = strdup(refusal.message);
        return;
    }
    if (site.arguments.size != ARGUMENT_COUNTS[index]) decoder.malformed("%.*s takes %zu arguments", SHOWN(function.name), ARGUMENT_COUNTS[index]);
    decoder.kernel.communicates |= IMPLEMENTATIONS[index] != fail_assertion;
    decoder.emit(system_call).mode = index;
}

}  // namespace gpukernel::emulator::ptx
