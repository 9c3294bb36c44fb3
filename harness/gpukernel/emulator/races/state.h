// What the detector knows of the launch that is running. Its files are compiled as one unit with the runtime's.
//
// Each block has a counter of time, which a release advances. The common barriers need no vector clock: they
// raise the `floor` of their block or warp, before which all of its accesses have happened for all of its threads.
#pragma once

#include <new>

#include "../runtime/internal.h"
#include "shadow.h"

#define ALWAYS_INLINE __attribute__((always_inline)) static inline

namespace gpukernel::emulator::races {

constexpr size_t MAX_SHADOW_BYTES = size_t(2) << 30;
constexpr int LEVELS = 3;  // the scopes but `none`
// Asynchronous units count as threads of their block: one for each warpgroup's wgmma, and one for each mbarrier.
constexpr unsigned WARPGROUP_UNITS = 8, UNITS = 64;

struct Instruction : Site {
    bool polls, precedes_atomic, has_replicas;  // as seen in this launch
    bool is_tritons;
    unsigned reloaded_by;  // a later instruction, by which a thread read again what this one read
};

// A byte of global memory, or of its owner's shared memory.
struct Place {
    Block* owner;
    uintptr_t address;
};

// What a thread knew at a fence. It becomes a clock only if something is then released.
struct Fence {
    Clock known;
    Time block_floor, warp_floor, time;
};

struct PendingAccess {
    Place place;
    size_t bytes;
    Stamp stamp;
    unsigned group;
};

// What few threads need.
struct Details {
    unsigned rank;
    Fence fences[LEVELS];
    Clock observed[LEVELS];  // by strong reads, until a fence acquires it
    Time observed_at;
    const void* last_volatile_read;
    List<PendingAccess> pending[2];  // of copies and of bulk copies
    unsigned groups[2];
    Clock handed_over;  // the copies that an mbarrier took over
    ~Details() { free(pending[0].items), free(pending[1].items); }
};

struct Thread {
    Clock known;  // beyond the floors
    Details* details;
    Time exit_floor;
};

struct Register {
    Stamp writer, user;  // the last wgmma, with its group as the time, and the last other instruction
};

struct Warp {
    Time floor, mma_fence;
    bool has_butterfly;
    Mask exited, deserted;  // the latter before a barrier of the block
    unsigned mma_groups, mma_groups_done;
    Table<Register> registers;
};

struct Barrier {
    Clock arrived, completed;
    unsigned phases;
};

struct Mbarrier : Barrier {
    Stamp initialised;
    uintptr_t address;
    unsigned unit, cluster_phases;
    bool is_fenced;
    Stamp visit;  // a peer's last arrival, until its own block has waited for that phase
    unsigned visited_phase;
};

struct Cluster {
    List<Block*> blocks;
    Barrier barrier;
    Table<Clock> released;
    unsigned live;
};

struct LoggedReads {
    Stamp first;
    uint32_t mask, offsets[32];
};

// The part of a block that starts as zeros.
struct BlockState {
    unsigned number, first_thread;
    const char *shared, *alias;
    size_t shared_bytes, pending_accesses;
    Cluster* cluster;
    Time now, floor;
    // While nothing is written to shared memory, its reads are only logged, and the next barrier drops them.
    bool is_quiet, is_never_quiet;
    bool has_clocks, has_new_clocks, has_fences, has_deserters, has_exits, has_partial_barriers;
    bool has_observed;  // other blocks, by a strong read of global memory
    Clock fenced[LEVELS], observed[LEVELS];  // by its threads, before its last barrier
    Clock proxy_fenced;
    Table<Clock> released;
    Barrier named[NAMED_BARRIERS];
    Table<Mbarrier> mbarriers;
    unsigned mbarrier_count;
};

struct Block : BlockState {
    List<LoggedReads> log;
    List<Details*> details;
    Shadow shadow;
    Warp warps[MAX_THREADS / 32];
    Thread threads[MAX_THREADS];
};

template <class T> void renew(T& object) { object.~T(), new (&object) T(); }

struct Variable {
    uintptr_t start;
    size_t bytes;
    const char* name;
    unsigned element_bytes;
    bool is_shared;
};

// What outlasts a launch, for as long as work on another stream may overlap it.
struct Trace {
    const char* name;
    dim3 block;
    Numbering numbering;
    Position position;
    List<Instruction> instructions;
    List<uint3> blocks;
    Shadow global;
    ~Trace() { free(instructions.items), free(blocks.items); }
};

struct State {
    Watch watch;
    bool active;  // until a limit is passed
    bool in_step, has_releases;
    unsigned serial, lanes, cluster_size;
    Trace* trace;
    List<Range>* inputs;
    Cluster* filling;
    List<Block*> blocks;
    List<Variable> variables;
    Table<Clock> released;
    Barrier grid_barrier;
};
inline State state;

// reports.py lists these in the same order. The last three are not races.
enum class Kind {
    unordered, narrow_scope, exited, in_step, in_flight, proxy, uninitialised_mbarrier, departed,
    register_in_flight, register_unfenced, streams, unwritten, undefined_shuffle, skipped
};

// reports.cpp
void report(Kind kind, Place place, Stamp earlier, Stamp later, const Trace* earlier_trace = state.trace);
void settle_reports();
const char* interned(const char* text);

// launches.cpp
unsigned number_site(const Site& site);

// accesses.cpp
void touch_range(Lanes lanes, Stamp stamp, Place place, size_t bytes, const char* pointer);
void touch_pieces(Lanes lanes, Stamp stamp, const char* const* pieces, size_t count);
void flush_log(Block& block);

// ordering.cpp
void synchronise_through(Lanes lane, const Site& site, Place place);
Clock released_by(Lanes lanes);
void acquire(Lanes lanes, const Clock& clock);
Mbarrier& mbarrier_at(Place place);
void check_departure(Block& block);

// asynchronous.cpp
bool crosses_proxy_fence(Block& block, Stamp write);
void note_pending(Lanes lane, Group kind, Place place, size_t bytes, Stamp stamp);

inline bool writes(Op op) { return op != Op::load && op != Op::copy_read && op != Op::bulk_read && op != Op::mma_read; }
inline unsigned number_of(const Site& site) { return site.launch == state.serial ? site.number : number_site(site); }
inline Instruction& instruction_of(Stamp stamp) { return state.trace->instructions[stamp.site()]; }
inline Warp& warp_of(Block& block, unsigned rank) { return block.warps[rank >> (state.lanes == 64 ? 6 : 5)]; }
inline Lanes only(Lanes lanes, int lane) { return {lanes.block, lanes.first, bit(lane)}; }
inline unsigned leader(Lanes lanes) { return lanes.first + first_lane(lanes.mask); }
inline unsigned unit_rank(unsigned unit) { return round_up(numbering.threads, 64) + unit; }

inline Stamp stamp_of(Lanes lanes, const Site& site) {
    return Stamp::of(lanes.block->first_thread + leader(lanes), lanes.block->now, number_of(site));
}

inline Time tick(Block& block) {
    if (block.now < Stamp::PENDING - 1) return ++block.now;
    return skip("a block synchronises more than 8 million times"), block.now;
}

inline Details& details_of(Block& block, unsigned rank) {
    Details*& details = block.threads[rank].details;
    if (!details) block.details.add(details = new Details{rank});
    return *details;
}

inline Place place_of(Block& block, const char* pointer) {
    if (size_t(pointer - block.shared) < block.shared_bytes) return {&block, size_t(pointer - block.shared)};
    for (size_t index = 0; state.cluster_size > 1 && index < block.cluster->blocks.size; ++index) {
        Block* peer = block.cluster->blocks[index];
        if (size_t(pointer - peer->alias) < peer->shared_bytes) return {peer, size_t(pointer - peer->alias)};
    }
    return {nullptr, uintptr_t(pointer)};
}

inline const Range* input_at(const char* pointer) {
    for (const Range& input : *state.inputs)
        if (input.holds(pointer)) return &input;
    return nullptr;
}

inline Page& page_of(Place place) { return (place.owner ? place.owner->shadow : state.trace->global)[place.address]; }

template <class Visit> inline void each_cell(Place place, size_t bytes, Visit visit) {
    const unsigned widest = __builtin_ctzll(place.address | bytes | 1 << Page::WIDEST);
    for (const uintptr_t end = place.address + bytes; place.address < end;) {
        Page& page = page_of(place);
        if (page.shift > widest) page.split(widest);
        do visit(page, (place.address - page.start) >> page.shift);
        while ((place.address += 1 << page.shift) < end && place.address % Page::BYTES);
    }
}

// Whether program order or a plain barrier puts an access before what a thread does now.
ALWAYS_INLINE bool plainly_precedes(Stamp earlier, Block& block, unsigned rank) {
    const unsigned other = earlier.thread() - block.first_thread;
    const Time time = earlier.time();
    if (other >= numbering.threads) return false;
    if (time < block.floor || (other == rank && time != Stamp::PENDING)) return true;
    return (other ^ rank) < state.lanes && time < warp_of(block, rank).floor;
}

inline bool precedes(Stamp earlier, Block& block, unsigned rank) {
    return plainly_precedes(earlier, block, rank) || earlier.time() < block.threads[rank].known.of(earlier.thread());
}

}  // namespace gpukernel::emulator::races
