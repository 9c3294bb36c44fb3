// Turns the accesses of compiled code into the detector's. An instruction is known by its address in its library.
#include "watch.h"

#include <dlfcn.h>
#include <link.h>

namespace gpukernel::emulator::watch {

using races::Op;

constexpr size_t LOG_ENTRIES = 1 << 18, SAVED_BYTES = 64;
static LoggedRead logged[LOG_ENTRIES];

// A store is reported only after it has happened, when it is known whether it changed anything.
static struct {
    char* address;
    size_t bytes;
    void* caller;
    volatile bool is_saving;
    char before[SAVED_BYTES];
} store;

struct KnownSite {
    races::Site site;
    void* caller;
    KnownSite* next;
};

__attribute__((noinline)) static const races::Site& add_site(KnownSite*& bucket, void* caller, unsigned bytes, How how) {
    Dl_info library{};
    dladdr(caller, &library);
    char name[24];
    sprintf(name, "%p", library.dli_fbase);  // as lines.py reads it
    const unsigned offset = (char*)caller - 1 - (char*)library.dli_fbase;
    bucket = new KnownSite{{strdup(name), offset, how.op, how.scope, how.order, how.is_volatile, bytes}, caller, bucket};
    return bucket->site;
}

__attribute__((always_inline)) static inline const races::Site& site_of(void* caller, unsigned bytes, How how) {
    static KnownSite* buckets[4096];
    KnownSite*& bucket = buckets[uintptr_t(caller) % 4096];
    for (const KnownSite* known = bucket; known; known = known->next) {
        const races::Site& site = known->site;
        if (known->caller == caller && site.bytes == bytes && site.op == how.op && site.scope == how.scope && site.order == how.order)
            return site;
    }
    return add_site(bucket, caller, bytes, how);
}

static void report(unsigned rank, char* address, size_t bytes, How how, void* caller, races::Values stored = {}) {
    const unsigned lane = rank & (running.launch.module->lanes - 1);
    char* addresses[64];
    addresses[lane] = address;
    races::access({running.block->watched, rank - lane, bit(lane)}, site_of(caller, bytes, how), addresses, stored);
}

static void reopen_log() {
    log_next = logged;
    log_end = running.block->watched && races::reads_are_safe(running.block->watched) ? logged + LOG_ENTRIES : logged;
}

static void empty_log() {
    for (const LoggedRead* read = logged; read < log_next; ++read)
        report(read->rank, arena + read->offset, read->bytes, {Op::load}, read->caller);
    log_next = logged;
}

static void close_log() {
    empty_log();
    log_end = logged;
}

void finish_store() {
    if (!store.address) return;
    // The detector compares this with the memory, so it does not matter which of the two is the new value.
    const auto old = [](const void*, int, char* bytes) { memcpy(bytes, store.before, store.bytes); };
    if (!races::store_quickly(running.block->watched, running.rank, site_of(store.caller, store.bytes, {Op::store}), store.address))
        report(running.rank, store.address, store.bytes, {Op::store}, store.caller, {old});
    store.address = nullptr;
}

void settle() {
    finish_store();
    empty_log();
}

void read_now(char* address, size_t bytes, void* caller) {
    if (!in_kernel() || is_local(address)) return;
    // A copy of a struct calls for its store, then for its load, and only then does either.
    if (address < store.address + store.bytes && store.address < address + bytes) finish_store();
    if (log_next == logged + LOG_ENTRIES) empty_log();
    report(running.rank, address, bytes, {Op::load}, caller);
}

static void before_store(char* address) {
    finish_store();
    if (is_shared(address)) return close_log();
    for (size_t index = unwritten.size; index--;)
        if (unwritten[index].holds(address)) unwritten.remove(index);
}

void write(char* address, size_t bytes, void* caller) {
    if (!in_kernel() || is_local(address)) return;
    before_store(address);
    if (bytes > SAVED_BYTES) return report(running.rank, address, bytes, {Op::store}, caller);
    store.is_saving = true;
    asm volatile("" ::: "memory");
    memcpy(store.before, address, bytes);
    asm volatile("" ::: "memory");
    store.is_saving = false;
    store.address = address, store.bytes = bytes, store.caller = caller;
}

bool is_saving() { return store.is_saving; }

void strong(char* address, unsigned bytes, How how, void* caller) {
    if (!is_on) return;
    if (how.op == Op::load || how.op == Op::copy_read) finish_store();
    else before_store(address);
    if (how.order != races::Order::relaxed) empty_log();
    report(running.rank, address, bytes, how, caller);
}

void enter_block() {
    if (races::watching()) reopen_log();
}

void pass_block_barrier(Block& block) {
    if (!block.watched) return;
    finish_store();
    races::sync_block(block.watched, {});
    reopen_log();
}

static void add_library_of(const void* variable) {
    dl_iterate_phdr([](dl_phdr_info* library, size_t, void* variable) -> int {
        for (const ElfW(Phdr)* part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; ++part)
            if (part->p_type == PT_LOAD && uintptr_t(variable) - library->dlpi_addr - part->p_vaddr < part->p_memsz)
                return unwritten.add({library->dlpi_addr, part->p_vaddr + part->p_memsz}), true;
        return false;
    }, (void*)variable);
}

void begin_launch() {
    end_launch();
    if (!(is_on = races::watching())) return;
    for (const races::Range& input : races::inputs()) unwritten.add(input);
    add_library_of(running.launch.module);
    add_library_of(&running);  // threadIdx and its kin
}

void end_launch() {
    is_on = store.is_saving = false;
    store.address = nullptr;
    unwritten.size = 0;
    log_next = log_end = logged;
}

}  // namespace gpukernel::emulator::watch

namespace gpukernel::emulator {

void note_matrix(const void* start, int rows, size_t row_bytes, size_t pitch, bool is_store, const char* file, int line) {
    if (!races::watching()) return;
    if (is_store) watch::before_store((char*)start);
    const races::Site site{file, unsigned(line), is_store ? races::Op::store : races::Op::load};
    for (int row = 0; row < rows; ++row) races::access_range(running.gathered, site, (const char*)start + row * pitch, row_bytes);
}

}  // namespace gpukernel::emulator
