// Copies and wgmma, which happen at some time between their issue and the wait for them.
//
// A copy that ends with its thread's group is stamped PENDING, which precedes nothing, and gets a time at the wait.
// One that ends on an mbarrier, and a wgmma, is the access of a unit, which only those who wait learn about.
#include "state.h"

namespace gpukernel::emulator::races {

static void restamp(const PendingAccess& access, Stamp stamp) {
    each_cell(access.place, access.bytes, [&](Page& page, unsigned cell) {
        if (page.get(WRITE, cell).bits == access.stamp.bits) return void(page.planes[WRITE][cell] = stamp);
        for (Stamp* plane : page.planes)
            if (plane && plane[cell].bits == access.stamp.bits) plane[cell] = stamp;
    });
}

void note_pending(Lanes lane, Group kind, Place place, size_t bytes, Stamp stamp) {
    Details& details = details_of(*lane.block, leader(lane));
    details.pending[int(kind)].add({place, bytes, stamp, details.groups[int(kind)]});
    ++lane.block->pending_accesses;
}

static void make_loud(Block& block) {
    if (block.is_quiet) flush_log(block);
    block.is_never_quiet = true;
}

static void raise_unit(Clock& clock, Stamp unit) { clock.raise(unit.block(), 0, unit.rank(), 1, unit.time() + 1); }

// The stamp of an access that the next phase of an mbarrier will cover.
static Stamp ending_on(Place place, unsigned site) {
    Mbarrier& barrier = mbarrier_at(place);
    Block& owner = *place.owner;
    make_loud(owner);
    const Stamp stamp = Stamp::of(owner.first_thread + unit_rank(barrier.unit), owner.now, site);
    if (barrier.arrived.of(stamp.thread()) <= stamp.time()) raise_unit(barrier.arrived, stamp);
    return stamp;
}

static Stamp of_warpgroup(Lanes warp, Time group, unsigned site) {
    return Stamp::of(warp.block->first_thread + unit_rank(warp.first / 128), group, site);
}

void access_range(Lanes lanes, const Site& site, const char* start, size_t bytes, const char* mbarrier) {
    if (!state.active || !lanes.mask || !bytes) return;
    if (!writes(site.op) && input_at(start)) return;
    Block& block = *lanes.block;
    const Place place = place_of(block, start), barrier = mbarrier ? place_of(block, mbarrier) : Place{};
    Stamp stamp = stamp_of(lanes, site);
    if (barrier.owner) {
        stamp = ending_on(barrier, stamp.site());
    } else if (site.op >= Op::copy_write) {
        note_pending(lanes, site.op == Op::copy_write ? Group::copy : Group::bulk, place, bytes, stamp = stamp.at(Stamp::PENDING));
    }
    touch_range(lanes, stamp, place, bytes, start);
}

void mma_reads(Lanes warp, const Site& site, const char* const* pieces, size_t count) {
    if (!state.active) return;
    make_loud(*warp.block);
    touch_pieces(warp, of_warpgroup(warp, warp_of(*warp.block, warp.first).mma_groups + 1, number_of(site)), pieces, count);
}

void mbarrier_arrive_after_copies(Lanes lanes, const char* pointer) {
    Block& block = *lanes.block;
    const Place barrier = place_of(block, pointer);
    if (!state.active || !barrier.owner || !lanes.mask) return;
    const Stamp unit = ending_on(barrier, 0);
    FOR_LANES(lane, lanes.mask) {
        Details& details = details_of(block, lanes.first + lane);
        List<PendingAccess>& copies = details.pending[int(Group::copy)];
        for (const PendingAccess& copy : copies) restamp(copy, {unit.bits | copy.stamp.site()});
        block.pending_accesses -= copies.size;
        copies.size = 0;
        raise_unit(details.handed_over, unit);
    }
    mbarrier_at(barrier).arrived.join(released_by(lanes));
}

void commit_group(Lanes lanes, Group kind) {
    if (!state.active) return;
    if (kind == Group::mma) return void(++warp_of(*lanes.block, lanes.first).mma_groups);
    FOR_LANES(lane, lanes.mask) ++details_of(*lanes.block, lanes.first + lane).groups[int(kind)];
}

static void wait_for_products(Lanes lanes, unsigned pending) {
    Warp& warp = warp_of(*lanes.block, lanes.first);
    if (warp.mma_groups <= warp.mma_groups_done + pending) return;
    Clock done;
    raise_unit(done, of_warpgroup(lanes, warp.mma_groups_done = warp.mma_groups - pending, 0));
    acquire(lanes, done);
}

void wait_group(Lanes lanes, Group kind, unsigned pending, bool only_reads) {
    if (!state.active) return;
    if (kind == Group::mma) return wait_for_products(lanes, pending);
    Block& block = *lanes.block;
    FOR_LANES(lane, lanes.mask) {
        Details& details = details_of(block, lanes.first + lane);
        List<PendingAccess>& accesses = details.pending[int(kind)];
        size_t kept = 0;
        for (const PendingAccess& access : accesses) {
            const bool ends = access.group + pending < details.groups[int(kind)] && !(only_reads && !access.place.owner);
            if (ends) restamp(access, access.stamp.at(block.now));
            else accesses[kept++] = access;
        }
        block.pending_accesses -= accesses.size - kept;
        accesses.size = kept;
        if (kind == Group::copy) acquire(only(lanes, lane), details.handed_over);
    }
}

// The async proxy

void fence_async_proxy(Lanes lanes) {
    if (!state.active || !lanes.mask) return;
    Block& block = *lanes.block;
    const Clock known = released_by(lanes);
    block.proxy_fenced.join(known);
    for (Block* peer : block.cluster->blocks)
        if (peer != &block) peer->proxy_fenced.join(known);
}

// Any thread's fence will do that follows the write. Copies need none.
bool crosses_proxy_fence(Block& block, Stamp write) {
    return instruction_of(write).op != Op::store || write.time() < block.proxy_fenced.of(write.thread());
}

// wgmma's registers

void mma_fence(Lanes lanes) {
    if (state.active) warp_of(*lanes.block, lanes.first).mma_fence = tick(*lanes.block);
}

void mma_registers(Lanes lanes, const Site& site, const unsigned* registers, size_t count) {
    if (!state.active) return;
    Warp& warp = warp_of(*lanes.block, lanes.first);
    const Stamp now = stamp_of(lanes, site);
    if (!warp.mma_fence) report(Kind::register_unfenced, {}, now, now);
    for (size_t index = 0; index < count; ++index) {
        Register& used = warp.registers[registers[index]];
        if (used.user && used.user.time() >= warp.mma_fence) report(Kind::register_unfenced, {}, used.user, now);
        used = {now.at(warp.mma_groups + 1)};
    }
}

void move_register(Lanes lanes, unsigned to, unsigned from) {
    if (!state.active) return;
    Table<Register>& registers = warp_of(*lanes.block, lanes.first).registers;
    const Stamp writer = registers[from].writer;
    if (writer.time() > registers[to].writer.time()) registers[to].writer = writer;
}

void use_register(Lanes lanes, const Site& site, unsigned name) {
    if (!state.active || !lanes.mask) return;
    Warp& warp = warp_of(*lanes.block, lanes.first);
    Register& used = warp.registers[name];
    used.user = stamp_of(lanes, site);
    if (used.writer.time() > warp.mma_groups_done) report(Kind::register_in_flight, {}, used.writer, used.user);
}

}  // namespace gpukernel::emulator::races
