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
    Mask earlier_lanes = 0;
    int lane = 0;
};

static bool writes(Op op) { return op != Op::load && op != Op::copy_read && op != Op::bulk_read && op != Op::mma_read; }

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
    now.values->get(now.values->context, now.lane, stored);
    FOR_LANES(lane, now.earlier_lanes) {
        if (now.addresses[lane] != now.pointer) continue;
        now.values->get(now.values->context, lane, held);
        present = held;
        break;
    }
    const size_t offset = page.start + (cell << page.shift) - now.place.address;
    return !memcmp(stored + offset, present + offset, 1 << page.shift);
}

// Reads

__attribute__((noinline)) static void read_after_unordered_write(const Page& page, unsigned cell, const Attempt& now) {
    if (page.equal_writers && page.equal_writers[cell].size == MAX_WRITERS) return;  // one that it follows may be forgotten
    if (!find_writer(page, cell, [&](Stamp write) { return follows_write(write, now); }))
        conflict(page.planes[WRITE][cell], now, page.start + (cell << page.shift));
}

static inline void check_read(const Page& page, unsigned cell, const Attempt& now) {
    const Stamp write = page.get(WRITE, cell);
    if (write && !follows_write(write, now)) read_after_unordered_write(page, cell, now);
    else if (write && now.site.op >= Op::bulk_read && now.place.owner && !crosses_proxy_fence(*now.place.owner, write))
        report(Kind::proxy, {now.place.owner, page.start + (cell << page.shift)}, write, now.stamp);
    check_pair(page, STRONG_WRITES, cell, now);
}

// 0 within a warp, then within a warpgroup, a block and the grid.
static inline int distance(Stamp one, Stamp other) {
    const unsigned bits = one.thread() ^ other.thread();
    return bits >> numbering.shift ? 3 : (bits >= 32) + (bits >= 128);
}

// Of accesses that nothing orders, two that lie furthest apart stand for all: what follows both has mostly passed
// a barrier that covers the rest. Among equals each cell keeps another, so that a tile's cells cover them all.
static inline void remember(Page& page, int plane, unsigned cell, Stamp stamp, Block& block, unsigned rank) {
    const auto is_needless = [&](Stamp old) {
        return !old || (old.thread() == stamp.thread() && old.time() <= stamp.time()) || plainly_precedes(old, block, rank);
    };
    Stamp& first = page.at(plane, cell);
    if (is_needless(first)) return void(first = stamp);
    Stamp& second = page.at(plane + 1, cell);
    const int gain = distance(first, stamp) - distance(first, second);
    if (is_needless(second) || gain > 0 || (!gain && (stamp.thread() ^ cell << 12) * 0x9e3779b1u >> 31)) second = stamp;
}

static inline void read_cell(Page& page, unsigned cell, const Attempt& now) {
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
    bool is_ordered = !page.equal_writers || !page.equal_writers[cell].size;
    for (const Stamp* plane : page.planes)
        is_ordered = is_ordered && (!plane || !plane[cell] || precedes(plane[cell], now.block, now.rank));
    if (!is_ordered && write_after_unordered(page, cell, now)) return;
    for (Stamp* plane : page.planes)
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

static inline bool logged(Lanes lanes, Stamp first, char* const* addresses) {
    Block& block = *lanes.block;
    if (size_t(addresses[first_lane(lanes.mask)] - block.shared) >= block.shared_bytes) return false;
    if (block.log.size == MAX_LOGGED) flush_log(block), block.is_quiet = true;
    if (block.log.size == block.log.capacity) block.log.add({}), --block.log.size;
    LoggedReads& reads = block.log[block.log.size];
    const uintptr_t base = uintptr_t(block.shared);
    uintptr_t all = 0;
    if (lanes.mask == 0xffffffff) {
        for (int lane = 0; lane < 32; ++lane) all |= uintptr_t(addresses[lane]) - base, reads.offsets[lane] = uintptr_t(addresses[lane]) - base;
    } else {
        FOR_LANES(lane, lanes.mask) all |= uintptr_t(addresses[lane]) - base, reads.offsets[lane] = uintptr_t(addresses[lane]) - base;
    }
    if (all >= 2 * block.shared_bytes) return false;  // a generic load of several spaces
    reads.first = first, reads.mask = lanes.mask;
    return ++block.log.size;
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

static void note_volatile(Block& block, unsigned rank, const Site& site, const char* pointer) {
    const void*& last = details_of(block, rank).last_volatile_read;
    if (site.op == Op::load && last == pointer) state.trace->instructions[site.number].polls = true;
    last = site.op == Op::load ? pointer : nullptr;
}

// Nearly all loads are of this kind, and most of those of memory that the launch does not write.
static inline void load_plainly(Lanes lanes, Stamp first, const Site& site, char* const* addresses) {
    Block& block = *lanes.block;
    FOR_LANES(lane, lanes.mask) {
        const Place place = place_of(block, addresses[lane]);
        const unsigned rank = lanes.first + lane;
        const Stamp stamp = first.of_lane(lane);
        Page& page = page_of(place);
        const unsigned cell = (place.address - page.start) >> page.shift;
        const Stamp write = page.get(WRITE, cell);
        const bool is_simple = site.bytes == 1u << page.shift && !(place.address & (site.bytes - 1)) && !page.planes[STRONG_WRITES] &&
                               (write ? !block.has_deserters && precedes(write, block, rank) : !place.owner);
        if (is_simple) remember(page, READS, cell, stamp, block, rank);
        else touch({block, rank, stamp, site, place, addresses[lane]}, site.bytes);
    }
}

void access(Lanes lanes, const Site& site, char* const* addresses, Values stored) {
    if (!state.active || !lanes.mask) return;
    Block& block = *lanes.block;
    const bool is_copy = site.op == Op::copy_write;
    const Stamp first = Stamp::of(block.first_thread + lanes.first, is_copy ? Stamp::PENDING : block.now, number_of(site));
    if (shadow_bytes > MAX_SHADOW_BYTES) return skip("the launch touches more memory than 2 GiB of records can cover");
    if (site.scope == Scope::none && (site.op == Op::load || site.op == Op::copy_read)) {
        if (!block.is_quiet || state.lanes > 32 || !(lanes.mask & (lanes.mask - 1)) || !logged(lanes, first, addresses)) load_plainly(lanes, first, site, addresses);
        return;
    }
    FOR_LANES(lane, lanes.mask) {
        const unsigned rank = lanes.first + lane;
        const Place place = place_of(block, addresses[lane]);
        const Stamp stamp = is_copy ? first.of_lane(lane) : first.of_lane(lane).at(block.now);
        touch({block, rank, stamp, site, place, addresses[lane], &stored, addresses, lanes.mask & (bit(lane) - 1), int(lane)}, site.bytes);
        if (is_copy) note_pending(only(lanes, lane), Group::copy, place, site.bytes, stamp);
        if (site.is_volatile) note_volatile(block, rank, site, addresses[lane]);
        if (site.scope != Scope::none) synchronise_through(only(lanes, lane), site, place);
    }
}

bool reads_are_safe(Block* block) { return block->is_quiet; }

}  // namespace gpukernel::emulator::races
