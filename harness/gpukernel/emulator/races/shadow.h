// Shadow memory: for each cell, the last plain write, and two of the accesses of each other kind since.
//
// A page's cells are as wide as its accesses allow, up to 16 bytes, and only the planes that it uses exist.
#pragma once

#include "clock.h"

namespace gpukernel::emulator::races {

// One access: who, when and by which instruction. All zeros is none.
struct Stamp {
    static constexpr unsigned SITE_BITS = 14, TIME_BITS = 23, THREAD_BITS = 27;
    static constexpr Time PENDING = (1 << TIME_BITS) - 1;  // asynchronous, and not yet waited for
    uint64_t bits;

    static Stamp of(unsigned thread, Time time, unsigned site) {
        return {(uint64_t(thread) << TIME_BITS | time) << SITE_BITS | site};
    }
    unsigned thread() const { return bits >> (TIME_BITS + SITE_BITS); }
    unsigned block() const { return thread() >> numbering.shift; }
    unsigned rank() const { return thread() & ((1 << numbering.shift) - 1); }
    Time time() const { return bits >> SITE_BITS & PENDING; }
    unsigned site() const { return bits & ((1 << SITE_BITS) - 1); }
    Stamp at(Time time) const { return of(thread(), time, site()); }
    Stamp of_lane(unsigned lane) const { return {bits + (uint64_t(lane) << (TIME_BITS + SITE_BITS))}; }
    explicit operator bool() const { return bits; }
};

// All but the first are pairs.
enum Plane { WRITE, STRONG_WRITES, READS = 3, STRONG_READS = 5, PLANES = 7 };

// Lanes, counted from the stamp's thread, that stored the value which a cell holds.
struct Writers {
    Stamp first;
    Mask lanes;
};

inline size_t shadow_bytes;

struct Page {
    static constexpr unsigned SHIFT = 10, BYTES = 1 << SHIFT, WIDEST = 4;
    Stamp* planes[PLANES];
    List<Writers>* equal_writers;  // for each cell, those beside the one in WRITE
    char* before;                  // its content before this launch, if another stream has written it
    uintptr_t start;
    unsigned shift;  // of a cell's bytes

    unsigned cells() const { return BYTES >> shift; }
    bool is_written() const { return planes[WRITE] || planes[STRONG_WRITES]; }
    Stamp get(int plane, unsigned cell) const { return planes[plane] ? planes[plane][cell] : Stamp{}; }
    Stamp& at(int plane, unsigned cell) { return (planes[plane] ? planes[plane] : planes[plane] = take_plane(shift))[cell]; }

    List<Writers>& writers(unsigned cell) {
        if (!equal_writers) equal_writers = (List<Writers>*)calloc(cells(), sizeof *equal_writers);
        return equal_writers[cell];
    }

    __attribute__((noinline)) void split(unsigned finer) {
        Page old = *this;
        *this = {{}, nullptr, before, start, finer};
        for (unsigned cell = 0; cell < cells() && old.equal_writers; ++cell)
            for (const Writers& each : old.equal_writers[cell >> (old.shift - finer)]) writers(cell).add(each);
        for (int plane = 0; plane < PLANES; ++plane)
            for (unsigned cell = 0; old.planes[plane] && cell < cells(); ++cell)
                at(plane, cell) = old.planes[plane][cell >> (old.shift - finer)];
        old.before = nullptr;
        old.clear();
    }

    __attribute__((noinline)) void clear() {
        for (Stamp* plane : planes)
            if (plane) give_back(plane, shift);
        for (unsigned cell = 0; equal_writers && cell < cells(); ++cell) free(equal_writers[cell].items);
        free(equal_writers);
        free(before);
    }

  private:
    // Fresh memory costs a page fault for every few accesses, so some is kept between launches.
    static constexpr size_t KEPT_BYTES = 128 << 20;
    static inline List<Stamp*> spare[WIDEST + 1];
    static inline size_t spare_bytes;

    __attribute__((noinline)) static Stamp* take_plane(unsigned shift) {
        const size_t bytes = sizeof(Stamp) * BYTES >> shift;
        shadow_bytes += bytes;
        if (!spare[shift].size) return (Stamp*)calloc(bytes, 1);
        spare_bytes -= bytes;
        return (Stamp*)memset(spare[shift][--spare[shift].size], 0, bytes);
    }

    static void give_back(Stamp* plane, unsigned shift) {
        const size_t bytes = sizeof(Stamp) * BYTES >> shift;
        shadow_bytes -= bytes;
        if (spare_bytes > KEPT_BYTES) return free(plane);
        spare_bytes += bytes;
        spare[shift].add(plane);
    }
};

// From words to values, by open addressing. A value that is all zeros is absent.
template <class Value> class Table {
  public:
    Table() = default;
    Table(const Table&) = delete;
    ~Table() { delete[] slots; }
    explicit operator bool() const { return used; }

    Value* find(uintptr_t key) const {
        Slot* slot = used ? &slot_of(key) : nullptr;
        return slot && slot->key ? &slot->value : nullptr;
    }

    Value& operator[](uintptr_t key) {
        if (2 * used >= capacity) grow();
        Slot& slot = slot_of(key);
        used += !slot.key;
        slot.key = ~key;
        return slot.value;
    }

    template <class Visit> void each(Visit visit) const {
        for (size_t index = 0; used && index < capacity; ++index)
            if (slots[index].key) visit(slots[index].value);
    }

    void clear() {
        delete[] slots;
        slots = nullptr;
        used = capacity = 0;
    }

  private:
    struct Slot {
        uintptr_t key;  // complemented, so that 0 is a key like any other
        Value value;
    }* slots = nullptr;
    size_t used = 0, capacity = 0;

    Slot& slot_of(uintptr_t key) const {
        size_t index = key * 0x9e3779b97f4a7c15 >> 32;
        while (slots[index &= capacity - 1].key && slots[index].key != ~key) ++index;
        return slots[index];
    }

    __attribute__((noinline)) void grow() {
        Slot* const old = slots;
        const size_t count = capacity;
        slots = new Slot[capacity = count ? 2 * count : 16]();
        for (size_t index = 0; index < count; ++index)
            if (old[index].key) slot_of(~old[index].key) = old[index];
        delete[] old;
    }
};

// The pages of global memory, or of one block's shared memory.
class Shadow {
  public:
    ~Shadow() { clear(); }

    Page* find(uintptr_t address) const {
        Page* const* page = pages.find(address >> Page::SHIFT);
        return page ? *page : nullptr;
    }

    Page& operator[](uintptr_t address) {
        Page*& recent = recents[(address >> Page::SHIFT) * 0x9e3779b97f4a7c15 >> 56];
        if (!recent || address - recent->start >= Page::BYTES) recent = &fetch(address);
        return *recent;
    }

    template <class Visit> void each(Visit visit) const { pages.each([&](Page* page) { visit(*page); }); }

    void clear() {
        if (!pages) return;
        each([](Page& page) { page.clear(), delete &page; });
        pages.clear();
        memset(recents, 0, sizeof recents);
    }

    void (*on_first_use)(Page&) = nullptr;

  private:
    Table<Page*> pages;
    Page* recents[256] = {};

    __attribute__((noinline)) Page& fetch(uintptr_t address) {
        Page*& page = pages[address >> Page::SHIFT];
        if (page) return *page;
        page = new Page{{}, nullptr, nullptr, address & -uintptr_t(Page::BYTES), Page::WIDEST};
        if (on_first_use) on_first_use(*page);
        return *page;
    }
};

}  // namespace gpukernel::emulator::races
