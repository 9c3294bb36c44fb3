// Checks each access against those that its cells remember, and then remembers it.
#include "state.h"

namespace gpukernel::emulator::races {

constexpr size_t MAX_LOGGED = 8192, MAX_WRITERS = 64, MAX_ACCESS_BYTES = 64;

// One lane's access, or one run of an asynchronous one.
struct Attempt {
    Block& block;
    unsigned rank;  // of the thread whose knowledge counts
    Stamp stamp;
    const Site& site;
    Place place;
    const char* pointer;
    // For a store of a whole warp, which has yet to happen.
    const Values* values = nullptr;
    char* const* addresses = nullptr;
    Mask lanes = 0;
    int lane = 0;
    // The cells of a run mostly have the same stamps. These were last found to come before it.
    mutable Stamp cleared[PLANES] = {};
};

static bool covers(Scope scope, Stamp one, Stamp other) {
    const unsigned size = scope == Scope::cluster ? state.cluster_size : 1;
    return scope == Scope::gpu || (scope != Scope::none && one.block() / size == other.block() / size);
}

// A barrier does not order what a thread wrote if it then exited without reaching it.
static bool was_deserted(Stamp write, const Attempt& now) {
    const unsigned rank = write.thread() - now.block.first_thread;
    if (rank >= numbering.threads || !(warp_of(now.block, rank).deserted >> rank % 32 & 1)) return false;
    return write.time() >= now.block.threads[rank].exit_floor && write.time() >= now.block.threads[now.rank].known.of(write.thread()) &&
           !((rank ^ now.rank) < 32 && write.time() < warp_of(now.block, rank).floor);
}

static inline bool follows_write(Stamp write, const Attempt& now) {
    return precedes(write, now.block, now.rank) && !(now.block.has_deserters && was_deserted(write, now));
}

// The block that a counter shows to be the last sets counters back with a plain store. The others' atomics and polls
// have returned by then. A store that starts a counter off comes first in one order of the blocks, and is reported.
static bool resets_a_counter(const Site& other, Stamp earlier, const Attempt& now) {
    return now.site.op == Op::store && other.scope == Scope::gpu && other.op != Op::store && now.block.has_observed &&
           earlier.block() != now.block.number;
}

__attribute__((noinline)) static void conflict(Stamp earlier, const Attempt& now, uintptr_t address) {
    const Site& other = instruction_of(earlier);
    Kind kind = Kind::unordered;
    if (other.scope != Scope::none && now.site.scope != Scope::none) {
        if (covers(other.scope, earlier, now.stamp) && covers(now.site.scope, earlier, now.stamp)) {
            // Volatile data between the lanes of a warp counts on their moving in step. A flag has a fence.
            const bool exchanges = other.is_volatile && now.site.is_volatile && other.op != now.site.op;
            if (!exchanges || (earlier.thread() ^ now.stamp.thread()) >= 32 || now.block.has_fences || state.in_step) return;
            kind = Kind::in_step;
        } else {
            kind = Kind::narrow_scope;
        }
    } else if (resets_a_counter(other, earlier, now)) {
        return;
    } else if (earlier.time() == Stamp::PENDING || earlier.rank() >= numbering.threads) {
        kind = Kind::in_flight;
    } else if (plainly_precedes(earlier, now.block, now.rank)) {
        kind = Kind::exited;
    }
    report(kind, {now.place.owner, address}, earlier, now.stamp);
}

static inline void check_pair(const Page& page, int plane, unsigned cell, const Attempt& now) {
    for (int each = plane; each < plane + 2 && page.planes[each]; ++each) {
        const Stamp earlier = page.planes[each][cell];
        if (!earlier) continue;
        // Most atomics meet only their like, and need no look at a clock.
        if (now.site.scope == Scope::gpu && !now.site.is_volatile && instruction_of(earlier).scope == Scope::gpu) continue;
        if (!precedes(earlier, now.block, now.rank)) conflict(earlier, now, page.start + (cell << page.shift));
    }
}

// Threads that stored the same value

template <class Test> static Stamp find_writer(const Page& page, unsigned cell, Test test) {
    if (test(page.planes[WRITE][cell])) return page.planes[WRITE][cell];
    for (size_t index = 0; page.equal_writers && index < page.equal_writers[cell].size; ++index) {
        const Writers writers = page.equal_writers[cell][index];
        FOR_LANES(lane, writers.lanes) {
            if (test(writers.first.of_lane(lane))) return writers.first.of_lane(lane);
        }
    }
    return {};
}

static void add_writer(Page& page, unsigned cell, Stamp stamp) {
    List<Writers>& writers = page.writers(cell);
    const unsigned lane = stamp.thread() % 64;
    const Stamp first = Stamp::of(stamp.thread() - lane, stamp.time(), stamp.site());
    if (writers.size && writers[writers.size - 1].first.bits == first.bits) return void(writers[writers.size - 1].lanes |= bit(lane));
    if (writers.size == MAX_WRITERS) writers.remove(0);
    writers.add({first, bit(lane)});
}

// Whether a store leaves the cell as it is, or as an earlier lane of the same instruction will.
static bool stores_the_same(const Page& page, unsigned cell, const Attempt& now) {
    if (!now.values || !now.values->get || now.site.bytes > MAX_ACCESS_BYTES) return false;
    char stored[MAX_ACCESS_BYTES], held[MAX_ACCESS_BYTES];
    const char* present = now.pointer;
    // The lanes of a butterfly reduction may differ in their last bits, as each fuses its own product into an fma.
    const bool is_reduced = warp_of(now.block, now.rank).has_butterfly;
    FOR_LANES(lane, now.lanes & (bit(now.lane) - 1)) {
        if (now.addresses[lane] != now.pointer) continue;
        if (is_reduced) return true;
        now.values->get(now.values->context, lane, held);
        present = held;
        break;
    }
    const size_t offset = page.start + (cell << page.shift) - now.place.address;
    FOR_LANES(lane, is_reduced ? now.lanes : bit(now.lane)) {
        if (now.addresses[lane] != now.pointer) continue;
        now.values->get(now.values->context, lane, stored);
        if (!memcmp(stored + offset, present + offset, 1 << page.shift)) return true;
    }
    return false;
}

// Reads

__attribute__((noinline)) static void read_after_unordered_write(const Page& page, unsigned cell, const Attempt& now) {
    if (page.equal_writers && page.equal_writers[cell].size == MAX_WRITERS) return;  // one that it follows may be forgotten
    if (!find_writer(page, cell, [&](Stamp write) { return follows_write(write, now); }))
        conflict(page.planes[WRITE][cell], now, page.start + (cell << page.shift));
}

ALWAYS_INLINE void check_read(const Page& page, unsigned cell, const Attempt& now) {
    const Stamp write = page.get(WRITE, cell);
    if (write && write.bits != now.cleared[WRITE].bits) {
        if (!follows_write(write, now)) read_after_unordered_write(page, cell, now);
        else if (now.site.op >= Op::bulk_read && now.place.owner && !crosses_proxy_fence(*now.place.owner, write))
            report(Kind::proxy, {now.place.owner, page.start + (cell << page.shift)}, write, now.stamp);
        else now.cleared[WRITE] = write;
    }
    if (page.planes[STRONG_WRITES]) check_pair(page, STRONG_WRITES, cell, now);
}

// 0 within a warp, then within a warpgroup, a block and the grid.
static inline int distance(Stamp one, Stamp other) {
    const unsigned bits = one.thread() ^ other.thread();
    return bits >> numbering.shift ? 3 : (bits >= 32) + (bits >= 128);
}

// Of accesses that nothing orders, two that lie furthest apart stand for all: what follows both has mostly passed
// a barrier that covers the rest. Among equals each cell keeps another, so that a tile's cells cover them all.
ALWAYS_INLINE void remember(Page& page, int plane, unsigned cell, Stamp stamp, Block& block, unsigned rank) {
    const auto is_needless = [&](Stamp old) __attribute__((always_inline)) {
        return !old || (old.thread() == stamp.thread() && old.time() <= stamp.time()) || plainly_precedes(old, block, rank);
    };
    Stamp& first = page.at(plane, cell);
    if (is_needless(first)) return void(first = stamp);
    Stamp& second = page.at(plane + 1, cell);
    const int gain = distance(first, stamp) - distance(first, second), toss = (stamp.thread() ^ cell << 12) * 0x9e3779b1u >> 31;
    second.bits ^= (second.bits ^ stamp.bits) & -uint64_t(is_needless(second) | (gain + toss > 0));  // no branch can guess a toss
}

// Where Triton has more threads than elements, several load each one, and one of them stores it.
static void note_replicas(const Page& page, unsigned cell, Stamp now) {
    const bool is_store = writes(instruction_of(now).op);
    for (const Stamp read : {page.get(READS, cell), page.get(READS + 1, cell)}) {
        if (!read || read.block() != now.block()) continue;
        const bool is_own = read.thread() == now.thread();
        if (is_store ? is_own : !is_own && read.site() == now.site() && !page.get(WRITE, cell)) instruction_of(read).has_replicas = true;
        else if (is_own && read.site() < now.site()) instruction_of(read).reloaded_by = now.site();
    }
}

ALWAYS_INLINE void read_cell(Page& page, unsigned cell, const Attempt& now) {
    if (!now.place.owner && now.site.op == Op::load && instruction_of(now.stamp).is_tritons) note_replicas(page, cell, now.stamp);
    if (page.is_written()) check_read(page, cell, now);
    remember(page, now.site.scope == Scope::none ? READS : STRONG_READS, cell, now.stamp, now.block, now.rank);
    if (state.watch == Watch::explain && now.place.owner && !page.get(WRITE, cell) && !page.get(STRONG_WRITES, cell))
        report(Kind::unwritten, now.place, now.stamp, now.stamp);
}

// Writes

// Returns whether the store is one more of the value that the cell holds.
__attribute__((noinline)) static bool write_after_unordered(Page& page, unsigned cell, const Attempt& now) {
    const Stamp last = page.get(WRITE, cell);
    const bool is_plain = now.site.op == Op::store && last && instruction_of(last).op == Op::store && !page.get(STRONG_WRITES, cell);
    if (is_plain && stores_the_same(page, cell, now)) return add_writer(page, cell, now.stamp), true;
    if (const Stamp write = last ? find_writer(page, cell, [&](Stamp each) { return !precedes(each, now.block, now.rank); }) : last)
        conflict(write, now, page.start + (cell << page.shift));
    for (int plane = STRONG_WRITES; plane < PLANES; plane += 2) check_pair(page, plane, cell, now);
    return false;
}

static inline void write_cell(Page& page, unsigned cell, const Attempt& now) {
    if (page.planes[READS] && !now.place.owner && instruction_of(now.stamp).is_tritons) note_replicas(page, cell, now.stamp);
    bool is_ordered = !page.equal_writers || !page.equal_writers[cell].size;
    _Pragma("GCC unroll 7") for (int plane = 0; plane < PLANES; ++plane) {
        const Stamp earlier = page.get(plane, cell);
        if (is_ordered && earlier && earlier.bits != now.cleared[plane].bits && (is_ordered = precedes(earlier, now.block, now.rank))) now.cleared[plane] = earlier;
    }
    if (!is_ordered && write_after_unordered(page, cell, now)) return;
    _Pragma("GCC unroll 7") for (Stamp* plane : page.planes)
        if (plane) plane[cell] = {};
    if (page.equal_writers) page.equal_writers[cell].size = 0;
    page.at(WRITE, cell) = now.stamp;
}

static void write_cell_strongly(Page& page, unsigned cell, const Attempt& now) {
    const Stamp last = page.get(WRITE, cell);
    if (last && !follows_write(last, now)) read_after_unordered_write(page, cell, now);
    for (int plane = READS; plane < READS + 2 && now.site.op == Op::conditional; ++plane) {
        const Stamp read = page.get(plane, cell);
        if (read && read.thread() == now.stamp.thread() && read.time() == now.stamp.time()) instruction_of(read).precedes_atomic = true;
    }
    for (int plane = STRONG_WRITES; plane < PLANES; plane += 2) check_pair(page, plane, cell, now);
    remember(page, STRONG_WRITES, cell, now.stamp, now.block, now.rank);
}

// Ranges and lanes

__attribute__((noinline)) void flush_log(Block& block) {
    block.is_quiet = false;
    for (const LoggedReads& reads : block.log) {
        FOR_LANES(lane, reads.mask) {
            const Stamp stamp = reads.first.of_lane(lane);
            each_cell({&block, reads.offsets[lane]}, instruction_of(stamp).bytes,
                      [&](Page& page, unsigned cell) { remember(page, READS, cell, stamp, block, stamp.rank()); });
        }
    }
    block.log.size = 0;
}

static inline bool logged(const Lanes& lanes, Stamp first, char* const* addresses) {
    Block& block = *lanes.block;
    if (size_t(addresses[first_lane(lanes.mask)] - block.shared) >= block.shared_bytes) return false;
    if (block.log.size == MAX_LOGGED) flush_log(block), block.is_quiet = true;
    if (block.log.size == block.log.capacity) block.log.add({}), --block.log.size;
    LoggedReads& reads = block.log[block.log.size];
    const uintptr_t base = uintptr_t(block.shared);
    uintptr_t all = 0;
    if (lanes.mask == 0xffffffff) {
        using Two __attribute__((vector_size(16), aligned(4), may_alias)) = uint64_t;
        using Four __attribute__((vector_size(16), aligned(4))) = uint32_t;
        Two bits{};
        _Pragma("GCC unroll 8") for (int lane = 0; lane < 32; lane += 4) {
            const Two low = *(const Two*)(addresses + lane) - base, high = *(const Two*)(addresses + lane + 2) - base;
            *(Four*)(reads.offsets + lane) = __builtin_shuffle(Four(low), Four(high), Four{0, 2, 4, 6});
            bits |= low | high;
        }
        all = bits[0] | bits[1];
    } else {
        FOR_LANES(lane, lanes.mask) all |= uintptr_t(addresses[lane]) - base, reads.offsets[lane] = uintptr_t(addresses[lane]) - base;
    }
    if (all >= 2 * block.shared_bytes) return false;  // a generic load of several spaces
    reads.first = first, reads.mask = lanes.mask;
    return ++block.log.size;
}

static inline bool reads_an_input(Mask mask, char* const* addresses) {
    const Range* input = input_at(addresses[first_lane(mask)]);
    if (!input) return false;
    bool holds_all = true;
    if (mask == 0xffffffff) {
        _Pragma("GCC unroll 32") for (int lane = 0; lane < 32; ++lane) holds_all &= input->holds(addresses[lane]);
    } else {
        FOR_LANES(lane, mask) holds_all &= input->holds(addresses[lane]);
    }
    return holds_all;
}

static void touch(const Attempt& now, size_t bytes) {
    if (!writes(now.site.op)) return each_cell(now.place, bytes, [&](Page& page, unsigned cell) { read_cell(page, cell, now); });
    if (now.place.owner && now.place.owner->is_quiet) flush_log(*now.place.owner);
    if (now.site.scope == Scope::none) each_cell(now.place, bytes, [&](Page& page, unsigned cell) { write_cell(page, cell, now); });
    else each_cell(now.place, bytes, [&](Page& page, unsigned cell) { write_cell_strongly(page, cell, now); });
}

void touch_range(Lanes lanes, Stamp stamp, Place place, size_t bytes, const char* pointer) {
    touch({*lanes.block, leader(lanes), stamp, instruction_of(stamp), place, pointer}, bytes);
}

void touch_pieces(Lanes lanes, Stamp stamp, const char* const* pieces, size_t count) {
    Block& block = *lanes.block;
    Attempt now{block, leader(lanes), stamp, instruction_of(stamp), {&block}};
    Page* page = nullptr;
    for (size_t index = 0; index < count; ++index) {
        const uintptr_t address = now.place.address = pieces[index] - block.shared;
        if (!page || address - page->start >= Page::BYTES) page = &block.shadow[address];
        if (page->shift == Page::WIDEST) read_cell(*page, (address - page->start) >> Page::WIDEST, now);
        else touch(now, 1 << Page::WIDEST);
    }
}

static void note_volatile(Block& block, unsigned rank, const Site& site, const char* pointer) {
    const void*& last = details_of(block, rank).last_volatile_read;
    if (site.op == Op::load && last == pointer) state.trace->instructions[site.number].polls = true;
    last = site.op == Op::load ? pointer : nullptr;
}

ALWAYS_INLINE bool is_plain_cell(const Page& page, size_t offset, const Site& site) {
    return site.bytes == 1u << page.shift && !(offset & (site.bytes - 1)) && !page.planes[STRONG_WRITES];
}

// Nearly every plain access is of one whole cell, which has seen only plain accesses. `quickly` gets those, and
// says whether it dealt with them. The others take the long way.
template <class Quickly>
ALWAYS_INLINE void each_lane(const Lanes& lanes, Stamp first, const Site& site, char* const* addresses, const Values* stored, Quickly quickly) {
    Block& block = *lanes.block;
    Page* page = nullptr;
    Place place;
    const char* start = nullptr;  // of the page, which neighbouring lanes mostly share
    FOR_LANES(lane, lanes.mask) {
        const char* pointer = addresses[lane];
        if (!page || size_t(pointer - start) >= Page::BYTES || (place.owner && size_t(pointer - start) + page->start >= place.owner->shared_bytes)) {
            page = &page_of(place = place_of(block, pointer));
            start = pointer - (place.address - page->start);
            if (stored && place.owner && place.owner->is_quiet) flush_log(*place.owner);
        }
        const unsigned offset = pointer - start, rank = lanes.first + lane;
        if (is_plain_cell(*page, offset, site) && quickly(*page, offset >> page->shift, first.of_lane(lane), rank, place.owner)) continue;
        const Place own{place.owner, page->start + offset};
        touch({block, rank, first.of_lane(lane), site, own, pointer, stored, addresses, lanes.mask, int(lane)}, site.bytes);
    }
}

__attribute__((noinline)) static void load_plainly(const Lanes& lanes, Stamp first, const Site& site, char* const* addresses) {
    Block& block = *lanes.block;
    const bool is_tritons = instruction_of(first).is_tritons && site.op == Op::load;
    each_lane(lanes, first, site, addresses, nullptr, [&](Page& page, unsigned cell, Stamp stamp, unsigned rank, bool is_shared) {
        const Stamp write = page.get(WRITE, cell);
        if (write ? block.has_deserters || !precedes(write, block, rank) : is_shared) return false;
        if (is_tritons && !is_shared) note_replicas(page, cell, stamp);
        return remember(page, READS, cell, stamp, block, rank), true;
    });
}

ALWAYS_INLINE bool overwrite(Page& page, unsigned cell, Stamp stamp, Block& block, unsigned rank) {
    if (page.equal_writers || page.planes[READS] || page.planes[STRONG_READS]) return false;
    Stamp& write = page.at(WRITE, cell);
    return (!write || plainly_precedes(write, block, rank)) && (write = stamp);
}

__attribute__((noinline)) static void store_plainly(const Lanes& lanes, Stamp first, const Site& site, char* const* addresses, const Values& stored) {
    each_lane(lanes, first, site, addresses, &stored,
              [&](Page& page, unsigned cell, Stamp stamp, unsigned rank, bool) { return overwrite(page, cell, stamp, *lanes.block, rank); });
}

bool store_quickly(Block* block, unsigned rank, const Site& site, const char* address) {
    const size_t offset = address - block->shared;
    if (!state.active || block->is_quiet || offset >= block->shared_bytes) return false;
    Page& page = block->shadow[offset];
    const Stamp stamp = Stamp::of(block->first_thread + rank, block->now, number_of(site));
    return is_plain_cell(page, offset, site) && overwrite(page, (offset - page.start) >> page.shift, stamp, *block, rank);
}

__attribute__((noinline)) static void access_strongly_or_copy(const Lanes& lanes, Stamp first, const Site& site, char* const* addresses, const Values& stored) {
    Block& block = *lanes.block;
    const bool is_copy = site.op == Op::copy_write;
    FOR_LANES(lane, lanes.mask) {
        const unsigned rank = lanes.first + lane;
        const Place place = place_of(block, addresses[lane]);
        const Stamp stamp = is_copy ? first.of_lane(lane) : first.of_lane(lane).at(block.now);
        touch({block, rank, stamp, site, place, addresses[lane], &stored, addresses, lanes.mask, int(lane)}, site.bytes);
        if (is_copy) note_pending(only(lanes, lane), Group::copy, place, site.bytes, stamp);
        if (site.is_volatile) note_volatile(block, rank, site, addresses[lane]);
        if (site.scope != Scope::none) synchronise_through(only(lanes, lane), site, place);
    }
}

void access(const Lanes& lanes, const Site& site, char* const* addresses, Values stored) {
    if (!state.active || !lanes.mask) return;
    Block& block = *lanes.block;
    const bool is_copy = site.op == Op::copy_write;
    const Stamp first = Stamp::of(block.first_thread + lanes.first, is_copy ? Stamp::PENDING : block.now, number_of(site));
    if (shadow_bytes > MAX_SHADOW_BYTES) return skip("the launch touches more memory than 2 GiB of records can cover");
    if (site.scope == Scope::none && (site.op == Op::load || site.op == Op::copy_read)) {
        if (block.is_quiet && state.lanes == 32 && lanes.mask & (lanes.mask - 1) && logged(lanes, first, addresses)) return;
        if (!reads_an_input(lanes.mask, addresses)) load_plainly(lanes, first, site, addresses);
        return;
    }
    if (site.scope == Scope::none && site.op == Op::store) return store_plainly(lanes, first, site, addresses, stored);
    access_strongly_or_copy(lanes, first, site, addresses, stored);
}

bool reads_are_safe(Block* block) { return block->is_quiet; }

}  // namespace gpukernel::emulator::races
