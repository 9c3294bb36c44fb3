// Decides which warp runs next.
//
// A warp runs until it must wait, and a cluster likewise. So warps get as far apart as their barriers allow. Further
// clusters start early only if those that run keep polling global memory. A large grid whose blocks cannot wait for
// each other is shared among the host's free cores.
#include <sched.h>
#include <time.h>

#include "machine.h"

namespace gpukernel::emulator::ptx {

constexpr u32 POLLS_PER_TURN = 32, MAX_FRUITLESS_POLLS = 1 << 21;
constexpr size_t MAX_RESIDENT_THREADS = 1 << 18, MAX_RESIDENT_BLOCKS = 4096, REVERSED_BLOCKS = 128;
constexpr double SECONDS_WORTH_A_THREAD = 1e-3;

thread_local Worker* this_worker;

static u32 in_order(const PtxGrid& grid, u32 index, u32 count) { return grid.schedule.reverse ? count - 1 - index : index; }

SharedRange PtxGrid::shared_range(size_t position) const {
    SharedRange range = kernel.shared[position];
    if (position == kernel.shared.size - 1) range.bytes = launch.shared;
    return range;
}

static Cluster* new_cluster(Worker& worker) {
    const PtxGrid& grid = worker.grid;
    const size_t stack_bytes = size_t(grid.kernel.stack_bytes) * WARP;
    const size_t block_bytes = grid.shared_bytes + grid.warps * (grid.kernel.register_bytes + stack_bytes);
    char* memory = (char*)aligned_alloc(GRANULE, round_up(grid.cluster_blocks * block_bytes, GRANULE));
    if (!memory) stop(Failure::other, "there is no memory for another block");
    Cluster* cluster = new Cluster{new Block[grid.cluster_blocks]()};
    cluster->memory = memory;
    for (u32 rank = 0; rank < grid.cluster_blocks; ++rank) {
        Block& block = cluster->blocks[rank];
        block.cluster = cluster;
        block.rank = rank;
        block.warps = new Warp[grid.warps]();
        block.shared = (char*)memset(memory, 0xff, grid.shared_bytes);  // a red zone reads as NaN
        memory += grid.shared_bytes;
    }
    for (u32 rank = 0; rank < grid.cluster_blocks; ++rank) {
        for (u32 index = 0; index < grid.warps; ++index) {
            Warp& warp = cluster->blocks[rank].warps[index];
            warp.registers = memory;
            warp.stacks = memory + grid.kernel.register_bytes;
            memory = warp.stacks + stack_bytes;
            warp.constants = grid.kernel.constants;
            warp.block = &cluster->blocks[rank];
            warp.worker = &worker;
            warp.index = index;
        }
    }
    return cluster;
}

static void drop_mbarriers(Block& block) {
    for (Mbarrier* barrier : block.mbarriers) {
        for (Task* task : barrier->in_flight) delete task;
        free(barrier->in_flight.items);
        delete barrier;
    }
    block.mbarriers.size = 0;
}

COLD static void delete_cluster(const PtxGrid& grid, Cluster* cluster) {
    for (Block* block = cluster->blocks; block < cluster->blocks + grid.cluster_blocks; ++block) {
        for (Warp* warp = block->warps; warp < block->warps + grid.warps; ++warp) {
            for (const BulkStore& store : warp->bulk_stores) delete store.task;
            free(warp->bulk_stores.items);
            free(warp->copies.items);
            free(warp->steps.items);
        }
        drop_mbarriers(*block);
        free(block->mbarriers.items);
        delete[] block->warps;
    }
    delete[] cluster->blocks;
    free(cluster->memory);
    delete cluster;
}

static void start_warp(const PtxGrid& grid, Warp& warp) {
    const Kernel& kernel = grid.kernel;
    const u32 poison = grid.schedule.shared_poison;
    warp.alive = WHOLE_WARP >> (WARP - lesser<u32>(grid.threads - warp.index * WARP, WARP));
    warp.groups[0] = {kernel.code.items, warp.alive, Group::READY};
    warp.group_count = 1;
    warp.watch = warp.block->watch;
    warp.last_poll = nullptr;
    memset(warp.cluster_phase, 0, sizeof warp.cluster_phase);
    *warp.at<Lanes>(ALWAYS) = WHOLE_WARP;
    memset(warp.at(FRAME), 0, storage_bytes(WORD));
    for (const Routine* routine : kernel.routines)
        fill_words(warp.registers + routine->first_register, routine->first_temporary - routine->first_register, poison);
    if (kernel.local_bytes) EACH_LANE fill_words(warp.stacks + size_t(lane) * kernel.stack_bytes, kernel.local_bytes, poison);
}

static void start_block(const PtxGrid& grid, Block& block) {
    const dim3 shape = grid.launch.cluster;
    const uint3 within = unflatten(block.rank, shape), cluster = block.cluster->index;
    block.index = {cluster.x * shape.x + within.x, cluster.y * shape.y + within.y, cluster.z * shape.z + within.z};
    block.live_warps = grid.warps;
    memset(block.barriers, 0, sizeof block.barriers);
    for (size_t position = 0; position < grid.kernel.shared.size; ++position) {
        const SharedRange range = grid.shared_range(position);
        fill_words(block.shared + range.start, round_up(range.bytes, 4), grid.schedule.shared_poison);
    }
    block.watch = races::watching() ? races::begin_block(block.index, block.shared, grid.shared_bytes) : nullptr;
    for (u32 index = 0; index < grid.warps; ++index) start_warp(grid, block.warps[index]);
}

// Blocks that may wait for earlier ones, as in a scan, are reversed only in runs that can be resident together.
static size_t cluster_in_order(const PtxGrid& grid, size_t serial) {
    if (!grid.schedule.reverse) return serial;
    const size_t total = volume(grid.clusters), run = grid.kernel.communicates ? REVERSED_BLOCKS / grid.cluster_blocks : total;
    const size_t first = serial / run * run;
    return lesser(first + run, total) - 1 - (serial - first);
}

static bool start_cluster(Worker& worker) {
    PtxGrid& grid = worker.grid;
    const size_t blocks = (worker.residents.size + 1) * grid.cluster_blocks;
    if (blocks > MAX_RESIDENT_BLOCKS || blocks * grid.threads > MAX_RESIDENT_THREADS) return false;
    const size_t serial = __atomic_fetch_add(&grid.clusters_started, 1, __ATOMIC_RELAXED);
    if (serial >= volume(grid.clusters)) return false;
    Cluster& cluster = *(worker.spares.size ? worker.spares[--worker.spares.size] : new_cluster(worker));
    worker.residents.add(&cluster);
    cluster.index = unflatten(cluster_in_order(grid, serial), grid.clusters);
    cluster.live_threads = grid.cluster_blocks * grid.threads;
    cluster.arrived = cluster.phase = 0;
    for (u32 rank = 0; rank < grid.cluster_blocks; ++rank) start_block(grid, cluster.blocks[rank]);
    worker.note_progress();
    return true;
}

static void end_cluster(Worker& worker, size_t position) {
    Cluster& cluster = *worker.residents[position];
    for (Block* block = cluster.blocks; block < cluster.blocks + worker.grid.cluster_blocks; ++block) {
        if (block->watch) races::end_block(block->watch);
        drop_mbarriers(*block);
    }
    worker.residents.remove(position);
    worker.spares.add(&cluster);
}

// After a barrier opens, the first warp goes first again.
static bool run_block(const PtxGrid& grid, Block& block) {
    bool any_ran = false;
    for (u32 position = 0; position < grid.warps;) {
        Warp& warp = block.warps[in_order(grid, position++, grid.warps)];
        if (!warp.lanes_in(Group::READY)) continue;
        warp.run();
        any_ran = true;
        if (position > 1 && block.warps[in_order(grid, 0, grid.warps)].lanes_in(Group::READY)) position = 0;
    }
    return any_ran;
}

static bool wake_yielded(const PtxGrid& grid, Cluster& cluster) {
    bool any_woke = false;
    for (Block* block = cluster.blocks; block < cluster.blocks + grid.cluster_blocks; ++block) {
        for (Warp* warp = block->warps; warp < block->warps + grid.warps; ++warp) {
            const Lanes lanes = warp->lanes_in(Group::YIELDED);
            if (lanes) warp->resume(lanes), any_woke = true;
        }
    }
    return any_woke;
}

// Returns whether the cluster has ended. If not, it seems to wait for another.
static bool take_turn(Worker& worker, Cluster& cluster) {
    const PtxGrid& grid = worker.grid;
    for (cluster.idle_polls = 0; cluster.idle_polls < POLLS_PER_TURN;) {
        for (bool any_ran = true; any_ran;) {
            heed_interrupt();
            any_ran = false;
            for (u32 rank = 0; rank < grid.cluster_blocks; ++rank)
                any_ran |= run_block(grid, cluster.blocks[in_order(grid, rank, grid.cluster_blocks)]);
        }
        if (!cluster.live_threads) return true;
        if (worker.fruitless_polls > MAX_FRUITLESS_POLLS || !wake_yielded(grid, cluster)) report_deadlock(worker, cluster);
    }
    return false;
}

// Runs clusters until none is resident.
static void run_residents(Worker& worker) {
    while (worker.residents.size) {
        const size_t before = worker.residents.size;
        for (size_t position = 0; position < worker.residents.size;) {
            if (take_turn(worker, *worker.residents[position])) end_cluster(worker, position);
            else ++position;
        }
        if (worker.residents.size == before)
            while (worker.residents.size < 2 * before && start_cluster(worker)) {}
    }
}

static void work(void* context) {
    Worker& worker = *(this_worker = (Worker*)context);
    while (start_cluster(worker)) run_residents(worker);
}

static double seconds_now() {
    timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

// Those that we may use, less those that others do, as under xdist.
static int free_cores() {
    cpu_set_t allowed;
    int runnable = 1;
    if (sched_getaffinity(0, sizeof allowed, &allowed)) return 0;
    if (FILE* load = fopen("/proc/loadavg", "r")) {
        if (fscanf(load, "%*s %*s %*s %d", &runnable) != 1) runnable = 1;
        fclose(load);
    }
    return lesser<long>(CPU_COUNT(&allowed) - 1, sysconf(_SC_NPROCESSORS_ONLN) - runnable);
}

COLD static void hire(PtxGrid& grid, double seconds_left) {
    const int wanted = lesser<double>(free_cores(), lesser<double>(seconds_left / SECONDS_WORTH_A_THREAD, volume(grid.clusters) - 2));
    for (int count = 0; count < wanted; ++count) {
        Worker* worker = new Worker{{}, {}, grid};
        const auto start = [](void* worker) -> void* { return contain(work, worker), nullptr; };
        if (pthread_create(&worker->thread, nullptr, start, worker)) return delete worker;
        grid.workers.add(worker);
    }
}

COLD static void map_shared(PtxGrid& grid) {
    const SharedRange dynamic = grid.shared_range(grid.kernel.shared.size - 1);
    grid.shared_bytes = round_up(dynamic.start + dynamic.bytes + SHARED_RED_ZONE, GRANULE);
    grid.shared_ends = (u32*)calloc(grid.shared_bytes / GRANULE, sizeof(u32));
    if (grid.kernel.uses_reserved_shared) fill_words(grid.shared_ends, RESERVED_SHARED / GRANULE * 4, RESERVED_SHARED);
    for (size_t position = 0; position < grid.kernel.shared.size; ++position) {
        const SharedRange range = grid.shared_range(position);
        for (u32 address = range.start; address < range.start + range.bytes; address += GRANULE)
            grid.shared_ends[address / GRANULE] = range.start + range.bytes;
        if (races::watching() && range.bytes) races::name_shared(range.start, range.bytes, range.name, range.element_bytes);
    }
}

void PtxGrid::execute() {
    threads = volume(launch.block);
    warps = (threads + WARP - 1) / WARP;
    cluster_blocks = volume(launch.cluster);
    clusters = {launch.grid.x / launch.cluster.x, launch.grid.y / launch.cluster.y, launch.grid.z / launch.cluster.z};
    workers.add(this_worker = new Worker{{}, {}, *this});
    map_shared(*this);
    if (!kernel.communicates && !races::watching() && volume(clusters) > 2) {
        const double start = seconds_now();
        start_cluster(*this_worker);
        run_residents(*this_worker);
        const double seconds_left = (seconds_now() - start) * (volume(clusters) - 1);
        if (seconds_left > 2 * SECONDS_WORTH_A_THREAD) hire(*this, seconds_left);
    }
    work(this_worker);
}

void PtxGrid::finish() {
    for (Worker* worker : workers) {
        if (worker != this_worker) pthread_join(worker->thread, nullptr);
        for (Cluster* cluster : worker->residents) delete_cluster(*this, cluster);
        for (Cluster* cluster : worker->spares) delete_cluster(*this, cluster);
        free(worker->residents.items);
        free(worker->spares.items);
        delete worker;
    }
    free(workers.items);
    free(shared_ends);
    this_worker = nullptr;
}

}  // namespace gpukernel::emulator::ptx
