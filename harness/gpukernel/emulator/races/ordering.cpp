// What orders accesses: barriers, fences, and the releases and acquires of strong accesses.
#include "state.h"

namespace gpukernel::emulator::races {

static bool has(Order order, Order part) { return int(order) & int(part); }

// A cluster of one block is that block.
static int level_of(Scope scope) { return scope == Scope::cluster && state.cluster_size == 1 ? 0 : int(scope) - 1; }

static Mask whole_warp(unsigned first) {
    const unsigned left = numbering.threads - first;
    return ~Mask(0) >> (64 - (left < state.lanes ? left : state.lanes));
}

static Clock clock_of(const Fence& fence, Lanes lanes) {
    Clock clock = fence.known;
    const unsigned block = lanes.block->number;
    if (fence.warp_floor > fence.block_floor) clock.raise(block, 0, lanes.first, whole_warp(lanes.first), fence.warp_floor);
    clock.raise(block, fence.block_floor, lanes.first, lanes.mask, fence.time);
    return clock;
}

static Lanes lane_of(Block& block, unsigned rank) { return {&block, rank & -state.lanes, bit(rank % state.lanes)}; }

Clock released_by(Lanes lanes) {
    Block& block = *lanes.block;
    Fence now{{}, block.floor, warp_of(block, lanes.first).floor, tick(block)};
    const Clock* last = nullptr;
    FOR_LANES(lane, block.has_clocks ? lanes.mask : 0) {
        const Clock& known = block.threads[lanes.first + lane].known;
        if (!last || !(*last == known)) now.known.join(*(last = &known));
    }
    return clock_of(now, lanes);
}

void acquire(Lanes lanes, const Clock& clock) {
    if (!clock) return;
    lanes.block->has_clocks = lanes.block->has_new_clocks = true;
    Clock before, after = clock;
    FOR_LANES(lane, lanes.mask) {
        Clock& known = lanes.block->threads[lanes.first + lane].known;
        if (!(known == before)) (after = before = known).join(clock);
        known = after;
    }
}

// Barriers

static void share_knowledge(Thread* threads, unsigned count) {
    Clock all;
    for (unsigned rank = 0; rank < count; ++rank)
        if (!rank || !(threads[rank].known == threads[rank - 1].known)) all.join(threads[rank].known);
    for (unsigned rank = 0; rank < count; ++rank)
        if (!(threads[rank].known == all)) threads[rank].known = all;
}

void sync_warp(Lanes lanes) {
    if (!state.active) return;
    Block& block = *lanes.block;
    Warp& warp = warp_of(block, lanes.first);
    const Mask whole = whole_warp(lanes.first);
    if (!(lanes.mask &= whole)) return;
    if ((lanes.mask | warp.exited) != whole) {
        block.has_partial_barriers = true;
        return acquire(lanes, released_by(lanes));
    }
    warp.floor = tick(block);
    if (block.has_new_clocks) share_knowledge(block.threads + lanes.first, __builtin_popcountll(whole));
}

void sync_block(Block* which, const Site&) {
    if (!state.active) return;
    Block& block = *which;
    block.floor = tick(block);
    if (block.has_new_clocks) share_knowledge(block.threads, numbering.threads);
    block.has_new_clocks = false;
    block.has_deserters = block.has_exits && !state.in_step;
    for (unsigned first = 0; block.has_deserters && first < numbering.threads; first += 32)
        warp_of(block, first).deserted = warp_of(block, first).exited;
    // One thread may now finish the release or the acquire that another began.
    for (size_t index = 0; (block.has_fences || state.has_releases) && index < block.details.size; ++index) {
        Details& details = *block.details[index];
        for (int level = 0; level < LEVELS; ++level) {
            if (details.fences[level].time) block.fenced[level].join(clock_of(details.fences[level], lane_of(block, details.rank)));
            block.observed[level].join(details.observed[level]);
            details.fences[level] = {};
            details.observed[level] = {};
        }
    }
    block.log.size = 0;
    block.is_quiet = !block.is_never_quiet && !block.pending_accesses && !block.has_deserters;
}

void exit_lanes(Lanes lanes) {
    Block& block = *lanes.block;
    Warp& warp = warp_of(block, lanes.first);
    block.has_exits = true;
    warp.exited |= lanes.mask;
    FOR_LANES(lane, lanes.mask) block.threads[lanes.first + lane].exit_floor = block.floor > warp.floor ? block.floor : warp.floor;
}

static Barrier& barrier_of(Block& block, int name) {
    return name == GRID_BARRIER ? state.grid_barrier : name == CLUSTER_BARRIER ? block.cluster->barrier : block.named[name];
}

// Calls `visit` for the thread's own details, and for those of any other whose step at `time_of` precedes it.
template <class TimeOf, class Visit> static void each_before(Block& block, unsigned rank, TimeOf time_of, Visit visit) {
    const auto consider = [&](Details* details) {
        const Time time = details ? time_of(*details) : 0;
        if (time && precedes(Stamp::of(block.first_thread + details->rank, time, 0), block, rank)) visit(*details);
    };
    const unsigned first = rank & -state.lanes;
    if (block.has_partial_barriers) {
        for (Details* details : block.details) consider(details);
    } else if (warp_of(block, rank).floor > block.floor) {
        FOR_LANES(lane, whole_warp(first)) consider(block.threads[first + lane].details);
    } else {
        consider(block.threads[rank].details);
    }
}

// What a strong write of this thread releases, by the fences before it.
static Clock fenced_by(Block& block, unsigned rank, int level) {
    Clock clock = block.fenced[level];
    each_before(block, rank, [=](Details& details) { return details.fences[level].time; },
                [&](Details& details) { clock.join(clock_of(details.fences[level], lane_of(block, details.rank))); });
    return clock;
}

static void arrive(Lanes lanes, Barrier& barrier, Order order) {
    if (has(order, Order::release)) return barrier.arrived.join(released_by(lanes));
    FOR_LANES(lane, lanes.block->has_fences ? lanes.mask : 0) barrier.arrived.join(fenced_by(*lanes.block, lanes.first + lane, 0));
}

static void complete(Barrier& barrier) {
    barrier.completed = barrier.arrived;
    ++barrier.phases;
}

void barrier_arrive(Lanes lanes, int name, Order order) {
    if (!state.active || !lanes.mask) return;
    lanes.block->has_partial_barriers |= name < NAMED_BARRIERS;
    arrive(lanes, barrier_of(*lanes.block, name), order);
}

void barrier_complete(Block* block, int name) {
    Barrier& barrier = barrier_of(*block, name);
    complete(barrier);
    barrier.arrived = {};  // the next to meet here may be other threads
}

void barrier_pass(Lanes lanes, int name) {
    if (!state.active) return;
    acquire(lanes, barrier_of(*lanes.block, name).completed);
    if (name >= CLUSTER_BARRIER) lanes.block->mbarriers.each([](Mbarrier& barrier) { barrier.visit = {}; });  // even a relaxed one
}

// Fences, and strong accesses

void fence(Lanes lanes, Scope scope, Order order) {
    if (!state.active) return;
    Block& block = *lanes.block;
    const int widest = level_of(scope);
    const Time time = tick(block);
    block.has_fences = true;
    block.mbarriers.each([&](Mbarrier& barrier) {
        barrier.is_fenced |= barrier.initialised.rank() / 32 == lanes.first / 32 || precedes(barrier.initialised, block, leader(lanes));
    });
    FOR_LANES(lane, lanes.mask) {
        const unsigned rank = lanes.first + lane;
        for (int level = 0; level <= widest; ++level) {
            if (!has(order, Order::acquire) || !state.has_releases) break;
            acquire(only(lanes, lane), block.observed[level]);
            each_before(block, rank, [](Details& details) { return details.observed_at; },
                        [&](Details& details) { acquire(only(lanes, lane), details.observed[level]); });
        }
        for (int level = 0; level <= widest && has(order, Order::release); ++level)
            if (level != 1 || state.cluster_size > 1)
                details_of(block, rank).fences[level] = {block.threads[rank].known, block.floor, warp_of(block, rank).floor, time};
    }
}

// A location has a clock for each scope: what was released to the block, to the cluster and to the grid.
void synchronise_through(Lanes lane, const Site& site, Place place) {
    Block& block = *lane.block;
    const bool observes = site.op == Op::load || site.op == Op::atomic || site.op == Op::conditional;
    block.has_observed |= observes && !place.owner;
    if (!block.has_fences && !state.has_releases && site.order == Order::relaxed) return;
    const unsigned rank = leader(lane);
    const uintptr_t key = place.owner ? (uintptr_t(place.owner->number) + 1) << 48 ^ uintptr_t(place.owner->number) << 28 ^ place.address : place.address;
    Table<Clock>* const tables[LEVELS] = {&block.released, &block.cluster->released, &state.released};
    const int levels = place.owner ? LEVELS - 1 : LEVELS, own_level = level_of(site.scope);
    for (int level = 0; observes && level < levels; ++level) {
        const Clock* clock = tables[level]->find(key);
        if (!clock) continue;
        if (has(site.order, Order::acquire) && level <= own_level) {
            acquire(lane, *clock);
        } else {
            details_of(block, rank).observed[level].join(*clock);
            details_of(block, rank).observed_at = block.now;
        }
    }
    if (site.op == Op::load) return;
    const Clock own = has(site.order, Order::release) ? released_by(lane) : Clock();
    for (int level = 0; level < levels; ++level) {
        if (level == 1 && state.cluster_size == 1) continue;
        Clock clock = block.has_fences ? fenced_by(block, rank, level) : Clock();
        if (level <= own_level) clock.join(own);
        if (!clock && !tables[level]->find(key)) continue;
        state.has_releases = true;
        // An atomic passes on what was released before it, and a store does not.
        if (site.op == Op::store) (*tables[level])[key] = clock;
        else (*tables[level])[key].join(clock);
    }
}

// mbarriers

Mbarrier& mbarrier_at(Place place) { return place.owner->mbarriers[place.address]; }

void mbarrier_init(Lanes lane, const Site& site, const char* barrier) {
    const Place place = place_of(*lane.block, barrier);
    if (!state.active || !place.owner) return;
    const unsigned unit = WARPGROUP_UNITS + place.owner->mbarrier_count++ % (UNITS - WARPGROUP_UNITS);
    mbarrier_at(place) = {{}, stamp_of(lane, site), place.address, unit, place.owner->cluster->barrier.phases};
}

// fence.mbarrier_init makes even a relaxed barrier of the cluster publish it.
static Mbarrier* use_mbarrier(Lanes lanes, const Site& site, const char* pointer) {
    const Place place = place_of(*lanes.block, pointer);
    if (!state.active || !place.owner || !lanes.mask) return nullptr;
    Mbarrier& barrier = mbarrier_at(place);
    const Stamp initialised = barrier.initialised;
    const bool is_published = barrier.is_fenced && barrier.cluster_phases != place.owner->cluster->barrier.phases;
    if (initialised && !is_published && !precedes(initialised, *lanes.block, leader(lanes)))
        report(Kind::uninitialised_mbarrier, place, initialised, stamp_of(lanes, site));
    return &barrier;
}

void mbarrier_arrive(Lanes lanes, const Site& site, const char* pointer, Order order) {
    Mbarrier* barrier = use_mbarrier(lanes, site, pointer);
    if (!barrier) return;
    if (barrier->initialised.block() != lanes.block->number) barrier->visit = stamp_of(lanes, site), barrier->visited_phase = barrier->phases;
    arrive(lanes, *barrier, order);
}

void mbarrier_complete(Block* block, const char* pointer) {
    const Place place = place_of(*block, pointer);
    if (!state.active || !place.owner) return;
    complete(mbarrier_at(place));
    tick(*place.owner);  // so that later copies are not taken for this phase's
}

void mbarrier_pass(Lanes lanes, const Site& site, const char* pointer) {
    Mbarrier* barrier = use_mbarrier(lanes, site, pointer);
    if (!barrier) return;
    if (barrier->phases > barrier->visited_phase) barrier->visit = {};
    acquire(lanes, barrier->completed);
}

// A block's shared memory goes with it, so one of its threads must know that its peers have arrived.
void check_departure(Block& block) {
    block.mbarriers.each([&](const Mbarrier& barrier) {
        bool is_known = !barrier.visit;
        for (unsigned rank = 0; !is_known && rank < numbering.threads; ++rank) is_known = precedes(barrier.visit, block, rank);
        if (!is_known) report(Kind::departed, {&block, barrier.address}, barrier.initialised, barrier.visit);
    });
}

void note_butterfly(Lanes lanes) { warp_of(*lanes.block, lanes.first).has_butterfly = true; }

void undefined_shuffle(Lanes readers, const Site& site) {
    if (state.active && state.watch == Watch::explain && readers.mask)
        report(Kind::undefined_shuffle, {}, stamp_of(readers, site), stamp_of(readers, site));
}

}  // namespace gpukernel::emulator::races
