// Where threads meet: warp operations, and the barriers of blocks, clusters and grids.
#include "watch.h"

namespace gpukernel::emulator {

constexpr int STEPS_PER_TURN = 64, MAX_DELAYS = 64;

// The lanes of AMD's waves move in step, so wherever they meet here all that they did is in order.
static void order_lanes(Warp& warp, Mask members) {
    if (!running.block->watched) return;
    watch::settle();
    races::sync_warp(watch::lanes_of(*running.block, warp, running.launch.module->amd ? ALL_LANES : members));
}

static void complete(Warp& warp, Mask members) {
    const Thread& leader = warp.threads[first_lane(members)];
    if (!leader.collective || running.launch.module->amd) order_lanes(warp, members | (leader.mask & ~warp.alive));
    if (leader.collective) {
        void* lanes[64] = {};
        FOR_LANES(lane, members) lanes[lane] = warp.threads[lane].data;
        running.gathered = watch::lanes_of(*running.block, warp, members);
        leader.collective(lanes, members, leader.argument);
    }
    warp.ready |= members;
}

// One thread does a twin's or a matrix instruction's work for all, so it counts as a barrier among them.
static void run_unwatched(Collective collective, void* const* lanes, Mask members, void* context) {
    begin_unwatched();
    collective(lanes, members, context);
    end_unwatched();
}

// Completes each operation that has all the live lanes of its mask.
static void settle_masked(Warp& warp) {
    for (Mask left = warp.gathering; left;) {
        const Thread& leader = warp.threads[first_lane(left)];
        const Mask wanted = leader.mask & warp.alive;
        Mask members = 0;
        FOR_LANES(lane, left & wanted) {
            const Thread& other = warp.threads[lane];
            if (other.collective == leader.collective && (other.mask & warp.alive) == wanted) members |= bit(lane);
        }
        left &= ~members;
        if (members != wanted) continue;
        warp.gathering &= ~members;
        complete(warp, members);
    }
}

// Of lanes that took different paths, those furthest behind go first, so that the others can be met again.
// Source lines stand in for program counters, which the compiler's copying of code makes useless.
static void settle_converged(Warp& warp) {
    const Thread* last = &warp.threads[first_lane(warp.converging)];
    FOR_LANES(lane, warp.converging) {
        const Thread* other = &warp.threads[lane];
        if (other->laps != last->laps ? other->laps < last->laps : other->site < last->site) last = other;
    }
    Mask members = 0;
    unsigned laps = 0;
    FOR_LANES(lane, warp.converging) {
        const Thread& other = warp.threads[lane];
        if (other.site != last->site || other.collective != last->collective) continue;
        members |= bit(lane);
        laps = other.laps > laps ? other.laps : laps;
    }
    FOR_LANES(lane, members) warp.threads[lane].laps = laps;
    warp.converging &= ~members;
    warp.delays = 0;
    complete(warp, members);
}

// No lane of the warp is ready. Returns whether the warp can go on by itself.
bool settle(Warp& warp) {
    if (warp.stepping) {
        (++warp.steps % STEPS_PER_TURN ? warp.ready : warp.spinning) |= warp.stepping;
        warp.stepping = 0;
        if (running.launch.module->amd) order_lanes(warp, ALL_LANES);
    }
    if (warp.gathering && !warp.ready) settle_masked(warp);
    if (warp.converging && !warp.ready && (!warp.spinning || ++warp.delays > MAX_DELAYS)) settle_converged(warp);
    return warp.ready;
}

void gather(Mask mask, void* mine, Collective collective, void* context, int site, const char* what) {
    Thread& thread = *running.thread;
    const Mask self = bit(thread.lane);
    if (mask != CONVERGED && !(mask & self) && running.launch.module->amd)
        stop(Failure::barrier, "lane %d is not in the mask %#llx of %s; a wave of %s has %d lanes", thread.lane, mask,
             what, running.launch.module->arch, running.launch.module->lanes);
    thread.mask = mask;
    thread.data = mine;
    thread.collective = collective;
    thread.argument = context;
    thread.site = site;
    thread.awaited = what;
    if (mask & self) {
        thread.warp->gathering |= self;
    } else {
        thread.laps += site <= thread.last_site;
        thread.last_site = site;
        thread.warp->converging |= self;
    }
    suspend();
}

void gather_whole_warp(void* mine, Collective collective, void* context, const char* what) {
    struct Call { Collective collective; void* context; const char* what; } call{collective, context, what};
    struct Share { void* mine; Collective collective; } share{mine, collective};
    const auto checked = [](void* const* shares, Mask members, void* argument) {
        const Call& call = *(Call*)argument;
        const Module& module = *running.launch.module;
        void* lanes[64];
        int present = 0;
        FOR_LANES(lane, members) {
            lanes[lane] = ((Share*)shares[lane])->mine;
            present += ((Share*)shares[lane])->collective == call.collective;
        }
        if (present != module.lanes)
            stop(Failure::barrier, "%s needs all %d lanes of a warp of %s, but only %d reached it", call.what,
                 module.lanes, module.arch, present);
        Warp& warp = running.block->warps[running.gathered.first / module.lanes];
        order_lanes(warp, members);
        run_unwatched(call.collective, lanes, members, call.context);
        order_lanes(warp, members);
    };
    gather(ALL_LANES, &share, checked, &call, 0, what);
}

void sync_warp(Mask mask, int site) { gather(mask, nullptr, nullptr, nullptr, site, "__syncwarp"); }

struct Operand {
    Bits value;
    int source;
    Bits result;
    Mask members;
};
#define OPERAND(lane) (*(Operand*)lanes[lane])

// AMD's waves get zero. On NVIDIA's GPUs the value is undefined.
static Bits from_absent_lane(int lane) {
    if (running.launch.module->amd) return 0;
    const races::Lanes reader{running.gathered.block, running.gathered.first, bit(lane)};
    const unsigned line = running.block->threads[reader.first + lane].site;
    if (running.schedule.watch == Watch::explain) races::undefined_shuffle(reader, {"", line, races::Op::other});
    return running.schedule.shared_poison * 0x100000001;
}

Bits shuffle(Mask mask, Bits value, int source_lane, int site) {
    Operand mine{value, source_lane};
    const auto exchange = [](void* const* lanes, Mask members, void*) {
        FOR_LANES(lane, members) {
            const int source = OPERAND(lane).source;
            OPERAND(lane).result = members & bit(source) ? OPERAND(source).value : from_absent_lane(lane);
        }
    };
    gather(mask, &mine, exchange, nullptr, site, "a shuffle");
    return mine.result;
}

Vote vote(Mask mask, bool predicate, int site) {
    Operand mine{predicate};
    const auto count = [](void* const* lanes, Mask members, void*) {
        Mask yes = 0;
        FOR_LANES(lane, members) yes |= OPERAND(lane).value << lane;
        FOR_LANES(lane, members) OPERAND(lane) = {0, 0, yes, members};
    };
    gather(mask, &mine, count, nullptr, site, "a vote");
    return {mine.result, mine.members};
}

Vote match(Mask mask, Bits value, int site) {
    Operand mine{value};
    const auto compare = [](void* const* lanes, Mask members, void*) {
        FOR_LANES(lane, members) {
            OPERAND(lane).members = members;
            FOR_LANES(other, members) OPERAND(lane).result |= Mask(OPERAND(lane).value == OPERAND(other).value) << other;
        }
    };
    gather(mask, &mine, compare, nullptr, site, "a match");
    return {mine.result, mine.members};
}

static unsigned combine(Reduction how, unsigned a, unsigned b) {
    switch (how) {
        case Reduction::add: return a + b;
        case Reduction::min_signed: return int(a) < int(b) ? a : b;
        case Reduction::max_signed: return int(a) > int(b) ? a : b;
        case Reduction::min_unsigned: return a < b ? a : b;
        case Reduction::max_unsigned: return a > b ? a : b;
        case Reduction::all: return a & b;
        case Reduction::any: return a | b;
        default: return a ^ b;
    }
}

unsigned reduce(Mask mask, unsigned value, Reduction how, int site) {
    Operand mine{value};
    const auto fold = [](void* const* lanes, Mask members, void* how) {
        unsigned total = OPERAND(first_lane(members)).value;
        FOR_LANES(lane, members & (members - 1)) total = combine(*(Reduction*)how, total, OPERAND(lane).value);
        FOR_LANES(lane, members) OPERAND(lane).result = total;
    };
    gather(mask, &mine, fold, &how, site, "a warp reduction");
    return mine.result;
}

// Barriers of a block. Number 0 is __syncthreads.

static void park(int barrier, int site, const char* what) {
    Thread& thread = *running.thread;
    thread.barrier = barrier;
    thread.site = site;
    thread.awaited = what;
    thread.warp->parked |= bit(thread.lane);
}

static void open_barrier(Block& block, int barrier) {
    // The detector has only the named ones, and an operation of several warps borrows the last.
    const int name = barrier < NAMED_BARRIERS ? barrier : NAMED_BARRIERS - 1;
    block.arrived[barrier] = 0;
    if (block.watched) races::barrier_complete(block.watched, name);
    for (int index = 0; index < running.warps; ++index) {
        Warp& warp = block.warps[index];
        Mask passing = 0;
        FOR_LANES(lane, warp.parked) passing |= Mask(warp.threads[lane].barrier == barrier) << lane;
        warp.ready |= passing;
        warp.parked &= ~passing;
        if (block.watched) races::barrier_pass(watch::lanes_of(block, warp, passing), name);
    }
}

static void arrive(int name) {
    if (races::watching()) watch::settle(), races::barrier_arrive(watch::own_lane(), name);
}

static void open_block_barrier(Block& block) {
    watch::pass_block_barrier(block);
    block.count = {block.votes, block.arrived[0]};
    block.votes = block.arrived[0] = 0;
    block.current = nullptr;  // so that the first warp goes first again
    for (int index = 0; index < running.warps; ++index) {
        Warp& warp = block.warps[index];
        warp.ready |= warp.parked;
        warp.parked = warp.barrier_site = 0;
    }
}

Count sync_block(bool predicate, int site) {
    Block& block = *running.block;
    Warp& warp = *running.thread->warp;
    if (site && warp.barrier_site && warp.barrier_site != site)
        stop(Failure::barrier, "divergent barrier: lanes of one warp reached different __syncthreads, at lines %d and %d",
             warp.barrier_site, site);
    warp.barrier_site = site;
    park(0, site, "__syncthreads");
    block.votes += predicate;
    if (++block.arrived[0] == block.live) open_block_barrier(block);
    suspend();
    return block.count;
}

void named_arrive(int name, int threads) {
    if (unsigned(name) >= NAMED_BARRIERS) stop(Failure::barrier, "there is no barrier %d; a block has 16", name);
    arrive(name);
    if (++running.block->arrived[name] == threads) open_barrier(*running.block, name);
}

void named_barrier(int name, int threads) {
    park(name, 0, "a named barrier");
    named_arrive(name, threads);
    suspend();
}

void gather_threads(int threads, void* mine, Collective collective, void* context) {
    Block& block = *running.block;
    const int first = (running.thread - block.threads) / threads * threads, barrier = NAMED_BARRIERS + first / 32;
    running.thread->data = mine;
    park(barrier, 0, "an operation of several warps");
    arrive(NAMED_BARRIERS - 1);
    if (++block.arrived[barrier] == threads) {
        void* shares[MAX_THREADS];
        for (int index = 0; index < threads; ++index) shares[index] = block.threads[first + index].data;
        if (collective) run_unwatched(collective, shares, ALL_LANES, context);
        open_barrier(block, barrier);
    }
    suspend();
}

// Barriers across blocks

static int name_of(const WideBarrier& barrier) {
    return &barrier == &running.grid_barrier ? races::GRID_BARRIER : races::CLUSTER_BARRIER;
}

static void advance(WideBarrier& barrier) {
    if (!barrier.arrived || barrier.arrived < barrier.live) return;
    barrier.arrived = 0;
    ++barrier.phase;
    if (races::watching()) races::barrier_complete(running.block->watched, name_of(barrier));
}

static void wait_past(const WideBarrier& barrier, unsigned phase, const char* what) {
    struct Wait { const WideBarrier& barrier; unsigned phase; } wait{barrier, phase};
    poll([](const void* wait) { return ((Wait*)wait)->barrier.phase != ((Wait*)wait)->phase; }, &wait, what);
    if (races::watching()) races::barrier_pass(watch::own_lane(), name_of(barrier));
}

dim3 cluster_shape() { return running.launch.cluster; }
int cluster_rank() { return running.block->rank; }
int cluster_size() { return volume(running.launch.cluster); }

void cluster_arrive() {
    WideBarrier& barrier = running.block->cluster->barrier;
    running.thread->cluster_phase = barrier.phase + 1;
    arrive(races::CLUSTER_BARRIER);
    ++barrier.arrived;
    advance(barrier);
}

void cluster_wait() {
    wait_past(running.block->cluster->barrier, running.thread->cluster_phase - 1, "the cluster's barrier");
}

void sync_grid() {
    if (!running.launch.cooperative) stop(Failure::trap, "a grid's barrier needs cudaLaunchCooperativeKernel");
    const unsigned phase = running.grid_barrier.phase;
    arrive(races::GRID_BARRIER);
    ++running.grid_barrier.arrived;
    advance(running.grid_barrier);
    wait_past(running.grid_barrier, phase, "the grid's barrier");
}

// As on a GPU, a barrier does not wait for threads that have ended.
void note_exit(Block& block) {
    block.idle_rounds = 0;
    if (--block.live == block.arrived[0] && block.live) open_block_barrier(block);
    WideBarrier& barrier = block.cluster->barrier;
    barrier.arrived -= running.thread->cluster_phase == barrier.phase + 1;
    --barrier.live;
    advance(barrier);
    --running.grid_barrier.live;
    advance(running.grid_barrier);
}

void report_deadlock() {
    struct Group { const Thread* first; int site, count; } groups[4];
    int used = 0;
    for (int rank = 0; rank < running.threads; ++rank) {
        const Thread& thread = running.block->threads[rank];
        if (!(thread.warp->alive & bit(thread.lane))) continue;
        const int site = thread.warp->polling & bit(thread.lane) ? 0 : thread.site;
        int index = 0;
        while (index < used && (groups[index].first->awaited != thread.awaited || groups[index].site != site)) ++index;
        if (index == used && used < 4) groups[used++] = {&thread, site, 0};
        if (index < used) ++groups[index].count;
    }
    char text[800];
    int length = 0;
    for (int index = 0; index < used; ++index) {
        const Group& group = groups[index];
        const uint3 first = group.first->index;
        length += sprintf(text + length, "%s%d from thread (%u, %u, %u) wait for %.80s", index ? "; " : "", group.count,
                          first.x, first.y, first.z, group.first->awaited);
        if (group.site) length += sprintf(text + length, " at line %d", group.site);
    }
    running.thread = (Thread*)groups[0].first;
    stop(Failure::barrier, "deadlock: %s", text);
}

}  // namespace gpukernel::emulator
