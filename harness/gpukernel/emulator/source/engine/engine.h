// The state that the source engine's files share. They are compiled as one unit.
#pragma once

#include "../../races/races.h"
#include "../include/gpukernel/interface.h"

// Kernels know these as threadIdx, blockIdx, blockDim and gridDim.
EXPORT gpukernel::emulator::uint3 gpukernel_thread_index, gpukernel_block_index;
EXPORT dim3 gpukernel_block_size, gpukernel_grid_size;

namespace gpukernel::emulator {

struct PendingCopy {
    void* to;
    unsigned bytes, group;
    char content[16];
};

struct Warp;

struct Thread {
    void* context;  // its stack pointer while it is suspended
    char* stack;    // null until it starts
    Warp* warp;
    uint3 index;
    int lane;

    // What it waits for. The warp's masks say which of these count.
    int site, barrier;
    Mask mask;
    Collective collective;
    bool (*condition)(const void*);
    void *data, *argument;
    const char* awaited;

    int last_site;  // of its last converged operation, and how often it has since come round a loop
    unsigned laps, idle_atomics, cluster_phase, copy_groups;
    List<PendingCopy> copies;
};

// Each live lane but the running one is in exactly one of the masks after `alive`.
struct Warp {
    Thread* threads;
    Mask alive, ready, gathering, converging, stepping, spinning, polling, parked;
    int barrier_site, steps, delays;
};

// Threads that have ended count as having arrived.
struct WideBarrier {
    size_t arrived, live;
    unsigned phase;
};

struct Block;

struct Cluster {
    Block* blocks[MAX_CLUSTER];  // null once ended
    WideBarrier barrier;
};

struct Block {
    Thread threads[MAX_THREADS];
    Warp warps[MAX_THREADS / 32];
    Warp* current;
    Cluster* cluster;
    races::Block* watched;
    uint3 index;
    int rank, live, idle_rounds;
    int arrived[NAMED_BARRIERS + MAX_THREADS / 32], votes;
    Count count;        // of the last __syncthreads
    char* saved;        // its shared memory, while another block's is in place
    bool saved_valid;
};

// The launch that is running.
struct Running {
    Launch launch;
    Schedule schedule;
    Task* body;
    unsigned long long serial;
    int threads, warps;  // of a block
    Thread* thread;      // null until one starts
    unsigned rank;       // of that thread
    Block* block;
    races::Lanes gathered;  // for the collective that is running
    List<Block*> residents;
    WideBarrier grid_barrier;
};
extern Running running;

struct SourceGrid final : Grid {
    Task* body;
    void execute() override;
    void finish() override;
    void locate(char* text, size_t room) override;
    void explain(uintptr_t address) override;
    ~SourceGrid() { delete body; }
};

// fibers.cpp
extern "C" void gpukernel_switch(void** save, void* resume);
char* take_stack();
void give_back_stack(char* stack);
void reclaim_stacks();
void* new_context(char* stack, void (*entry)());
bool overflowed_stack(uintptr_t address);

// scheduler.cpp
void suspend();
void step();
void poll(bool (*holds)(const void*), const void* context, const char* what);

// collectives.cpp
bool settle(Warp& warp);
void note_exit(Block& block);
[[noreturn]] void report_deadlock();

// shared.cpp
constexpr size_t SLOT_BYTES = 512 << 10, SLOTS = 512, ARENA_BYTES = SLOTS * SLOT_BYTES;
inline char* const arena = reserve(ARENA_BYTES);
void begin_shared();
void swap_shared(Block* from, Block& to);
void check_shared();
void discard_saved(Block& block);

}  // namespace gpukernel::emulator
