// Device memory. Every allocation is a mapping of its own between unmapped ranges.
#include "internal.h"

namespace gpukernel::emulator {

// The wide guard is as far as a 32-bit index of 8-byte elements can stray.
constexpr size_t WIDE_GUARD = size_t(16) << 30, NARROW_GUARD = 16 << 20, ALIGNMENT = 256, POISONED_BYTES = 64 << 20;

struct Allocation {
    char *mapping, *data;
    size_t mapped, bytes;
    bool released;  // but work in a stream may still use it
};

static List<Allocation> allocations;
static size_t allocated_bytes, released_count;

char* reserve(size_t bytes) {
    void* start = mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return start == MAP_FAILED ? nullptr : (char*)start;
}

int allocate_pages(void** pointer, size_t* bytes, bool guarded) {
    Lock lock;
    if (*bytes > MEMORY_BYTES - allocated_bytes) return NO_MEMORY;
    const size_t pages = round_up(*bytes, getpagesize());
    size_t guard = guarded ? WIDE_GUARD : NARROW_GUARD;
    char* mapping;
    while (!(mapping = reserve(pages + 2 * guard))) {  // address space may be limited
        if ((guard /= 16) < size_t(getpagesize())) return NO_MEMORY;
    }
    if (mprotect(mapping + guard, pages, PROT_READ | PROT_WRITE)) {
        munmap(mapping, pages + 2 * guard);
        return NO_MEMORY;
    }
    if (guarded) *bytes = pages;
    *pointer = mapping + guard + pages - round_up(*bytes, ALIGNMENT);
    allocations.add({mapping, (char*)*pointer, pages + 2 * guard, *bytes, false});
    allocated_bytes += *bytes;
    return SUCCESS;
}

// A card's fresh memory holds whatever was there. Of a huge block only the ends do here, as pages cost memory.
int allocate(void** pointer, size_t bytes) {
    *pointer = nullptr;
    if (!bytes) return SUCCESS;
    if (const int status = allocate_pages(pointer, &bytes, false)) return status;
    const size_t end = bytes < POISONED_BYTES ? bytes : POISONED_BYTES;
    memset(*pointer, 0xff, end);
    if (bytes > end) memset((char*)*pointer + bytes - end, 0xff, end);
    return SUCCESS;
}

void unmap_released() {
    for (size_t index = allocations.size; released_count && index--;) {
        if (!allocations[index].released) continue;
        munmap(allocations[index].mapping, allocations[index].mapped);
        allocations.remove(index);
        --released_count;
    }
}

int release(void* pointer) {
    Lock lock;
    for (size_t index = allocations.size; index--;) {
        Allocation& allocation = allocations[index];
        if (allocation.data != pointer || allocation.released) continue;
        allocation.released = true;
        allocated_bytes -= allocation.bytes;
        ++released_count;
        host_follows_all_streams();  // as cudaFree waits, and the address may be used again
        if (!work_is_pending()) unmap_released();
        return SUCCESS;
    }
    return pointer ? INVALID_VALUE : SUCCESS;
}

static const Allocation* allocation_around(uintptr_t address) {
    for (const Allocation& allocation : allocations)
        if (address - uintptr_t(allocation.mapping) < allocation.mapped) return &allocation;
    return nullptr;
}

bool is_device_memory(const void* pointer) {
    Lock lock;
    return allocation_around(uintptr_t(pointer));
}

// Whether a range that starts at or near an allocation leaves it. Other memory is not ours to judge.
static bool overruns(const void* start, size_t bytes) {
    const Allocation* allocation = allocation_around(uintptr_t(start));
    if (!allocation || !bytes) return !start && bytes;
    const size_t offset = (const char*)start - allocation->data;
    return offset > allocation->bytes || bytes > allocation->bytes - offset;
}

size_t free_memory() { return MEMORY_BYTES - allocated_bytes; }

void describe_address(uintptr_t address, char* text, size_t room) {
    const Allocation* allocation = allocation_around(address);
    if (!allocation) return void(snprintf(text, room, address < 1 << 20 ? ", near a null pointer" : ", in no allocation"));
    const ptrdiff_t offset = address - uintptr_t(allocation->data);
    snprintf(text, room, ", %td bytes %s an allocation of %zu bytes", offset < 0 ? -offset : offset - allocation->bytes,
             offset < 0 ? "before" : "past the end of", allocation->bytes);
}

static void copy_rows(const Copy& copy, Watch watch = Watch::off) {
    races::note_transfer(copy, watch);
    for (size_t row = 0; row < copy.rows; ++row)
        memmove((char*)copy.to + row * copy.to_pitch, (const char*)copy.from + row * copy.from_pitch, copy.width);
    races::end_launch();
}

int copy(const Copy& copy, ihipStream_t* stream, bool wait) {
    Lock lock;
    if (!copy.rows || !copy.width) return SUCCESS;
    if (overruns(copy.to, (copy.rows - 1) * copy.to_pitch + copy.width) ||
        overruns(copy.from, (copy.rows - 1) * copy.from_pitch + copy.width))
        return INVALID_VALUE;
    if (wait || !stream || !is_device_memory(copy.to)) {
        const int status = synchronize(stream);
        if (status == SUCCESS) copy_rows(copy);
        return status;
    }
    const Watch watch = schedule.watch;
    if (is_device_memory(copy.from)) return enqueue(stream, make_task([=] { copy_rows(copy, watch); }));
    // The host may reuse its memory at once.
    struct Staged final : Task {
        Copy copy;
        void run() override { copy_rows(copy); }
        ~Staged() { free((void*)copy.from); }
    }* staged = new Staged;
    void* stage = malloc(copy.rows * copy.width);
    copy_rows({stage, copy.width, copy.from, copy.from_pitch, copy.width, copy.rows});
    staged->copy = {copy.to, copy.to_pitch, stage, copy.width, copy.width, copy.rows};
    return enqueue(stream, staged);
}

int fill(void* to, const void* pattern, size_t pattern_bytes, size_t count, ihipStream_t* stream) {
    Lock lock;
    const size_t bytes = pattern_bytes * count;
    if (overruns(to, bytes)) return INVALID_VALUE;
    uint32_t word;
    for (size_t offset = 0; offset < 4; offset += pattern_bytes) memcpy((char*)&word + offset, pattern, pattern_bytes);
    return enqueue(stream, make_task([=, watch = schedule.watch] {
        races::note_transfer({to, 0, nullptr, 0, bytes, 1}, watch);
        for (size_t index = 0; index < bytes / 4; ++index) memcpy((char*)to + 4 * index, &word, 4);
        memcpy((char*)to + bytes / 4 * 4, &word, bytes % 4);
        races::end_launch();
    }));
}

}  // namespace gpukernel::emulator
