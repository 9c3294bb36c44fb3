// Decides which GPU thread runs next.
//
// A thread runs until it must wait, a warp until all its lanes must, and a block likewise. So threads get
// as far apart as their barriers allow, and a missing one shows. Further blocks start early only if those
// that run cannot go on without them.
#include "watch.h"

gpukernel::emulator::uint3 gpukernel_thread_index, gpukernel_block_index;
dim3 gpukernel_block_size, gpukernel_grid_size;

namespace gpukernel::emulator {

constexpr size_t MAX_RESIDENT_THREADS = 1 << 18, MAX_RESIDENT_BLOCKS = 4096;
constexpr int SPINS_PER_TURN = 32, ATOMICS_PER_YIELD = 32;

Running running;
static void *host_context, *discarded_context;
static List<Block*> all_blocks, free_blocks;
static List<Cluster*> clusters;
static size_t clusters_started, turn, fruitless_turns;
static bool restarting;

static uint3 unflatten(size_t index, dim3 sizes) {
    return {unsigned(index % sizes.x), unsigned(index / sizes.x % sizes.y), unsigned(index / sizes.x / sizes.y)};
}

static size_t in_order(size_t index, size_t count) { return running.schedule.reverse ? count - 1 - index : index; }

static Block* take_block() {
    if (free_blocks.size) return free_blocks[--free_blocks.size];
    // With none free, all that this launch has prepared are resident.
    if (running.residents.size == all_blocks.size) all_blocks.add((Block*)calloc(1, sizeof(Block)));
    Block* block = all_blocks[running.residents.size];
    const int lanes = running.launch.module->lanes;
    for (int rank = 0; rank < running.threads; ++rank) {
        Thread& thread = block->threads[rank];
        thread.index = unflatten(rank, running.launch.block);
        thread.warp = &block->warps[rank / lanes];
        thread.lane = rank % lanes;
        thread.stack = nullptr;
    }
    return block;
}

static void start_block(Cluster& cluster, int rank, uint3 cluster_index) {
    Block& block = *take_block();
    const dim3 shape = running.launch.cluster;
    const uint3 within = unflatten(rank, shape);
    block.index = {cluster_index.x * shape.x + within.x, cluster_index.y * shape.y + within.y,
                   cluster_index.z * shape.z + within.z};
    block.cluster = &cluster;
    block.watched = races::watching() ? races::begin_block(block.index, arena, ARENA_BYTES) : nullptr;
    block.rank = rank;
    block.live = running.threads;
    block.current = nullptr;
    block.idle_rounds = block.votes = 0;
    block.saved_valid = false;
    memset(block.arrived, 0, sizeof block.arrived);
    const int lanes = running.launch.module->lanes;
    for (int index = 0; index < running.warps; ++index) {
        const int left = running.threads - index * lanes;
        const Mask present = ALL_LANES >> (64 - (left < lanes ? left : lanes));
        block.warps[index] = {block.threads + index * lanes, present, present};
    }
    cluster.blocks[rank] = &block;
    running.residents.add(&block);
}

static Cluster& take_cluster() {
    for (Cluster* cluster : clusters)
        if (!cluster->barrier.live) return *cluster;
    clusters.add(new Cluster());
    return *clusters[clusters.size - 1];
}

static bool start_cluster() {
    const dim3 grid = running.launch.grid, shape = running.launch.cluster;
    const dim3 counts(grid.x / shape.x, grid.y / shape.y, grid.z / shape.z);
    const size_t size = volume(shape), blocks = running.residents.size + size;
    if (clusters_started == volume(counts)) return false;
    if (blocks > MAX_RESIDENT_BLOCKS || blocks * running.threads > MAX_RESIDENT_THREADS) return false;
    const uint3 index = unflatten(in_order(clusters_started++, volume(counts)), counts);
    Cluster& cluster = take_cluster();
    cluster.barrier = {0, size * running.threads, 0};
    for (size_t rank = 0; rank < size; ++rank) start_block(cluster, in_order(rank, size), index);
    return true;
}

static void enter_block(size_t position, Block* from) {
    Block& block = *running.residents[turn = position % running.residents.size];
    if (from) watch::settle();
    if (&block != from) swap_shared(from, block);
    block.idle_rounds = 0;
    running.block = &block;
    gpukernel_block_index = block.index;
    watch::enter_block();
}

// Returns whether any block is left.
static bool retire(Block& block) {
    check_shared();
    if (block.watched) races::end_block(block.watched);
    block.cluster->blocks[block.rank] = nullptr;
    running.residents.remove(turn);
    free_blocks.add(&block);
    fruitless_turns = 0;
    if (!running.residents.size && !start_cluster()) return false;
    enter_block(turn < running.residents.size ? turn : 0, nullptr);
    return true;
}

static bool any_lane(const Block& block, Mask Warp::*state) {
    for (int index = 0; index < running.warps; ++index)
        if (block.warps[index].*state) return true;
    return false;
}

static bool choose_warp(Block& block) {
    for (int index = 0; index < running.warps; ++index) {
        block.current = &block.warps[in_order(index, running.warps)];
        if (block.current->ready) return true;
    }
    block.current = nullptr;
    return false;
}

static bool wake_pollers(Block& block) {
    for (int index = 0; index < running.warps; ++index) {
        Warp& warp = block.warps[index];
        FOR_LANES(lane, warp.polling) {
            if (warp.threads[lane].condition(warp.threads[lane].argument)) warp.ready |= bit(lane);
        }
        warp.polling &= ~warp.ready;
    }
    return any_lane(block, &Warp::ready);
}

static void wake_spinners(Block& block) {
    for (int index = 0; index < running.warps; ++index) {
        Warp& warp = block.warps[index];
        warp.ready |= warp.spinning;
        warp.spinning = 0;
    }
}

// The block can do nothing for now.
static void pass_turn(Block& block) {
    if (!any_lane(block, &Warp::spinning) && !any_lane(block, &Warp::polling)) report_deadlock();
    const size_t residents = running.residents.size;
    if (++fruitless_turns <= residents) return enter_block(turn + 1, &block);
    fruitless_turns = 0;
    while (running.residents.size < 2 * residents && start_cluster()) {}
    if (running.residents.size > residents) return enter_block(residents, &block);
    for (Block* other : running.residents)
        if (any_lane(*other, &Warp::spinning)) return enter_block(turn + 1, &block);
    report_deadlock();
}

// Returns whether any thread is left.
__attribute__((noinline)) static bool find_ready_warp() {
    for (;;) {
        heed_interrupt();
        Block& block = *running.block;
        if ((block.current && settle(*block.current)) || choose_warp(block)) return true;
        if (!block.live) {
            if (!retire(block)) return false;
        } else if (wake_pollers(block)) {
            fruitless_turns = 0;
        } else if (any_lane(block, &Warp::spinning) && block.idle_rounds++ < SPINS_PER_TURN) {
            wake_spinners(block);
        } else {
            pass_turn(block);
        }
    }
}

static inline Thread* next_thread() {
    Warp* warp = running.block->current;
    if (!warp || !warp->ready) {
        if (!find_ready_warp()) return nullptr;
        warp = running.block->current;
    }
    const int lane = running.schedule.reverse ? 63 - __builtin_clzll(warp->ready) : first_lane(warp->ready);
    warp->ready &= ~bit(lane);
    running.thread = warp->threads + lane;
    running.rank = running.thread - running.block->threads;
    gpukernel_thread_index = running.thread->index;
    return running.thread;
}

// Returns only if the next thread has yet to start. That one takes over the stack, with no switch.
static inline void finish_thread() {
    Thread& thread = *running.thread;
    if (thread.copies.size) async_wait_all();
    if (watch::is_on) watch::finish_store(), races::exit_lanes(watch::own_lane());
    thread.warp->alive &= ~bit(thread.lane);
    note_exit(*running.block);
    char* stack = thread.stack;
    thread.stack = nullptr;
    Thread* next = next_thread();
    if (next && !next->stack) {
        next->stack = stack;
        return;
    }
    give_back_stack(stack);
    gpukernel_switch(&discarded_context, next ? next->context : host_context);
}

static void run_threads() {
    for (;;) {
        Thread& thread = *running.thread;
        thread.last_site = thread.laps = thread.idle_atomics = thread.cluster_phase = thread.copy_groups = 0;
        thread.copies.size = 0;
        running.body->run();
        finish_thread();
    }
}

void exit_thread() {
    finish_thread();
    gpukernel_switch(&discarded_context, new_context(running.thread->stack, run_threads));
    __builtin_unreachable();
}

void suspend() {
    if (watch::is_on) watch::finish_store();
    Thread *self = running.thread, *next = next_thread();
    if (next == self) return;
    if (!next->stack) next->context = new_context(next->stack = take_stack(), run_threads);
    gpukernel_switch(&self->context, next->context);
}

static char* first_stack;

static void begin_launch() {
    begin_shared();
    while (start_cluster() && running.launch.cooperative) {}
    enter_block(0, nullptr);
    next_thread()->stack = first_stack;
    run_threads();
}

void SourceGrid::execute() {
    running.launch = launch;
    running.schedule = schedule;
    running.body = body;
    running.threads = volume(launch.block);
    running.warps = (running.threads + launch.module->lanes - 1) / launch.module->lanes;
    gpukernel_block_size = launch.block;
    gpukernel_grid_size = launch.grid;
    do {
        if (restarting) launch = running.launch, restart_watch();
        restarting = false;
        watch::begin_launch();
        ++running.serial;
        running.grid_barrier = {0, volume(launch.grid) * running.threads, 0};
        running.residents.size = free_blocks.size = clusters_started = fruitless_turns = 0;
        for (Cluster* cluster : clusters) cluster->barrier.live = 0;
        reclaim_stacks();
        first_stack = take_stack();
        running.thread = nullptr;
        gpukernel_switch(&host_context, new_context(first_stack, begin_launch));
    } while (restarting);
}

void SourceGrid::finish() {
    watch::end_launch();
    restarting = false;
    // A cluster's worth is kept, which the next launch may want again.
    for (size_t index = MAX_CLUSTER; index < all_blocks.size; ++index) discard_saved(*all_blocks[index]);
}

// These two come first in a kernel that has the attribute, so nothing has run yet.

void check_launch_bounds(size_t threads) {
    if (threads && size_t(running.threads) > threads)
        stop(Failure::launch, "block has %d threads, but the kernel's __launch_bounds__ allow %zu", running.threads,
             threads);
}

void require_cluster(dim3 shape) {
    const dim3 grid = running.launch.grid, given = running.launch.cluster;
    if (given.x == shape.x && given.y == shape.y && given.z == shape.z) return;
    if (volume(given) > 1 || volume(shape) > running.launch.module->max_cluster || grid.x % shape.x ||
        grid.y % shape.y || grid.z % shape.z)
        stop(Failure::launch, "__cluster_dims__(%u, %u, %u) does not fit the grid, the launch's cluster or %s", shape.x,
             shape.y, shape.z, running.launch.module->arch);
    running.launch.cluster = shape;
    restarting = true;
    gpukernel_switch(&discarded_context, host_context);
}

int lane() { return running.thread->lane; }

void yield() {
    running.thread->warp->spinning |= bit(lane());
    suspend();
}

// Lets the warp's other lanes catch up.
void step() {
    running.thread->warp->stepping |= bit(lane());
    suspend();
}

// Atomics that change nothing are how a thread waits for another.
void note_idle_atomic() {
    if (in_kernel() && ++running.thread->idle_atomics % ATOMICS_PER_YIELD == 0) yield();
}

void wait_until(bool (*holds)(const void*), const void* context, const char* what) {
    races::skip("a twin waits with wait_until, and what that orders is unknown", true);
    watch::is_on = false;
    poll(holds, context, what);
}

void poll(bool (*holds)(const void*), const void* context, const char* what) {
    Thread& thread = *running.thread;
    while (!holds(context)) {
        thread.condition = holds;
        thread.argument = (void*)context;
        thread.awaited = what;
        thread.warp->polling |= bit(thread.lane);
        suspend();
    }
}

}  // namespace gpukernel::emulator
