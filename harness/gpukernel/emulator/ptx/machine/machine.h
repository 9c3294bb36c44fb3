// The state of a running kernel: warps, blocks, clusters, and the host threads that run them.
#pragma once

#include "../program.h"

namespace gpukernel::emulator::ptx {

#define EACH_LANE for (int lane = 0; lane < WARP; ++lane)

// Each lane has its own program counter. Lanes with the same one, in the same state, are a group.
struct Group {
    enum State : u8 {
        READY,
        YIELDED,     // until others have had a turn
        CONVERGING,  // at an instruction for the whole warp
        GATHERING,   // at a .sync instruction, for the lanes of its mask
        ARRIVING,    // at a barrier, for the warp's other lanes
        PARKED,      // at a barrier, for other warps
    };
    const Instruction* at;  // the next to run, or the one at which it waits
    Lanes lanes;
    State state;
};

// One cp.async of a warp. It has read its source, and has yet to land.
struct AsyncCopy {
    Lanes lanes;
    u32 bytes, serial, group[WARP];
    char* to[WARP];
    char data[WARP][16];
};

// One lane's bulk copy to global memory, which has yet to be done.
struct BulkStore {
    int lane;
    u32 group;
    Task* task;
};

// One instruction that a warp ran under Watch::trace.
struct Step {
    const Instruction* instruction;
    Lanes running, active, selected;  // `active` by its guard, and `selected` by the predicate of a selp
    u32 read;                         // its place among the traced reads, from 1
};

struct Block;
struct Worker;

struct Warp {
    char *registers, *constants;
    Lanes alive, running;
    const Instruction* next;  // a handler may change this, or take lanes out of `running`
    Block* block;
    Worker* worker;
    races::Block* watch;  // null unless races are looked for
    u32 index, group_count;
    Group groups[WARP];  // all live lanes but the running ones
    char* stacks;        // each lane's local memory

    u64 offered[WARP];  // what gathering lanes bring, and whom they wait for
    Lanes wanted[WARP];
    u32 barrier;              // at which it is parked
    u32 cluster_phase[WARP];  // how often each lane has arrived at the cluster's barrier
    Lanes carry;
    u64 polls[8];                  // digests of its latest strong reads
    const Instruction* last_poll;  // that failed or saw nothing new
    u64 awaited;                   // its address
    u32 strong_reads;

    List<AsyncCopy> copies;
    List<BulkStore> bulk_stores;
    u32 copies_issued, copy_groups[WARP], bulk_groups[WARP];
    void (*finish_copies)(Warp&, Lanes);  // of lanes that end; set by the first copy
    List<Step> steps;

    template <class T = void> T* at(Operand operand) const {
        return (T*)((operand & IS_CONSTANT ? constants : registers) + (operand & OFFSET_BITS));
    }
    u64 get(Operand operand, int lane) const {
        return width_of(operand) == WORD ? at<u32>(operand)[lane]
               : width_of(operand) == DOUBLE_WORD ? at<u64>(operand)[lane] : *at<Lanes>(operand) >> lane & 1;
    }
    void set(Operand operand, int lane, u64 value) const {
        if (width_of(operand) == WORD) at<u32>(operand)[lane] = value;
        else if (width_of(operand) == DOUBLE_WORD) at<u64>(operand)[lane] = value;
        else set_mask(operand, 1u << lane, -Lanes(value & 1));
    }
    void set_mask(Operand operand, Lanes lanes, Lanes value) const { *at<Lanes>(operand) ^= (*at<Lanes>(operand) ^ value) & lanes; }
    void assign(Operand operand, Lanes lanes, const void* values) const;
    races::Lanes watched(Lanes lanes) const { return {watch, index * WARP, lanes}; }

    void run();  // until no lane is ready
    void join(const Instruction* at, Lanes lanes, Group::State state);
    void leave_for(const Instruction* at, Lanes lanes, Group::State state) { running &= ~lanes, join(at, lanes, state); }
    void resume(Lanes lanes);  // waiting lanes go on to their next instruction
    Lanes lanes_in(Group::State state) const;
    void end_lanes(Lanes lanes);
};

struct Mbarrier {
    char* memory;
    Block* block;
    s32 expected, pending, bytes;
    u32 phase;
    List<Task*> in_flight;  // what will arrive, or bring bytes, once somebody needs it to
};

struct Cluster;

struct Block {
    struct Barrier { u32 arrived, parked, expected, voters, yes; } barriers[NAMED_BARRIERS];
    Cluster* cluster;
    uint3 index;
    u32 rank, live_warps;
    char* shared;
    Warp* warps;
    races::Block* watch;
    List<Mbarrier*> mbarriers;
};

struct Cluster {
    Block* blocks;
    uint3 index;
    u32 live_threads, arrived, phase;
    u32 idle_polls;  // of global memory, in this turn
    char* memory;
};

struct PtxGrid final : Grid {
    const Kernel& kernel;
    char* parameters;
    u32 threads, warps, cluster_blocks;  // of a block, a block and a cluster
    u32 shared_bytes;                    // that a block can address
    u32* shared_ends = nullptr;          // of the variable that each granule belongs to
    u32 workspace[2] = {};               // for the barrier of a cooperative grid
    dim3 clusters;
    size_t clusters_started = 0;
    List<Worker*> workers;

    explicit PtxGrid(const Kernel& kernel) : kernel(kernel) {}
    ~PtxGrid() { free(parameters); }
    void execute() override;
    void locate(char* text, size_t room) override;
    void explain(uintptr_t address) override;
    void finish() override;
    SharedRange shared_range(size_t position) const;
};

// Who is at fault if something goes wrong now.
struct Culprit {
    const Instruction* instruction;
    const Warp* warp;
    int lane;  // or -1, for the one whose pointer it is
};

struct Worker {
    alignas(64) u64 scratch[WARP];
    alignas(64) char* pointers[WARP];  // of the latest access
    PtxGrid& grid;
    Culprit culprit;
    u32 slice;             // backward branches, before a warp must yield
    u64 clock;             // in nanoseconds. It is virtual, so that no deadline passes because we are slow
    u64 fruitless_polls;   // since anything last happened
    List<Cluster*> residents, spares;
    pthread_t thread;

    void note_progress() { fruitless_polls = 0; }
};
extern thread_local Worker* this_worker;

constexpr u32 SLICE = 1 << 14;
extern const u32 LANE_BITS[WARP];

inline uint3 unflatten(size_t index, dim3 sizes) {
    return {unsigned(index % sizes.x), unsigned(index / sizes.x % sizes.y), unsigned(index / sizes.x / sizes.y)};
}
inline bool lands_early(const Warp& warp) { return warp.worker->grid.schedule.reverse; }
inline u64 poison_of(const Warp& warp) { return warp.worker->grid.schedule.shared_poison * u64(0x100000001); }
void fill_words(void* start, size_t bytes, u32 word);

// Work that may be done later, and is then still blamed on the lane that asked for it.
template <class Work> Task* deferred(const Instruction& instruction, Warp& warp, int lane, const Work& work) {
    return make_task([work, issuer = Culprit{&instruction, &warp, lane}] {
        Culprit& culprit = issuer.warp->worker->culprit;
        const Culprit waiter = culprit;
        culprit = issuer;
        work();
        culprit = waiter;
    });
}

// reports.cpp
#define FAIL(warp, failing_lane, ...) ((warp).worker->culprit.lane = (failing_lane), stop(__VA_ARGS__))
[[noreturn]] void report_deadlock(Worker& worker, const Cluster& cluster);
[[noreturn]] void report_outside_shared(const Warp& warp, int lane, u32 address, Access access);
void describe_shared(const PtxGrid& grid, u32 address, char* text, size_t room);

// addresses.cpp. Both check alignment and bounds. The first fills Worker::pointers, also for lanes that do not run.
// It returns the space that all lanes are in, or GENERIC.
Space resolve(Warp& warp, Lanes lanes, Space space, Operand base, s64 offset, u32 bytes, Access access);
char* resolve_lane(const Warp& warp, int lane, Space space, u64 address, u32 bytes, u32 alignment, Access access);
Block& owner_of(const Warp& warp, int lane, u32 shared_address);
Space space_of(const Warp& warp, const char* pointer);
void observe(const Instruction& instruction, Warp& warp, Lanes lanes, Space space, races::Values stored = {});
void note_poll(const Instruction& instruction, Warp& warp, Lanes lanes, u64 digest);

// dropped_reads.cpp
inline bool seeks_dropped_reads(const Warp& warp) { return warp.watch && warp.worker->grid.schedule.watch >= Watch::trace; }
void note_step(Warp& warp, const Instruction& instruction);        // before it runs
Lanes lanes_that_use(const Instruction& instruction, Warp& warp);  // what an access reads
void find_dropped_reads(Warp& warp);                               // once it has ended

// What the families do when lanes end.
void settle_gatherings(Warp& warp);
void settle_barriers(Warp& warp);
void leave_cluster_barrier(Warp& warp, Lanes lanes);

// For an instruction that needs the whole warp: whether it is here. If not, these lanes wait for the rest.
bool wait_for_warp(const Instruction& instruction, Warp& warp, Lanes lanes);
inline bool converged(const Instruction& instruction, Warp& warp, Lanes lanes) {
    return lanes == WHOLE_WARP || wait_for_warp(instruction, warp, lanes);
}

}  // namespace gpukernel::emulator::ptx
