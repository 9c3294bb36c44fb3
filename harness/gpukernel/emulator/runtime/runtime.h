// The state that the runtime's files share. They are compiled as one unit, and one launch runs at a time.
#pragma once

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../source/include/gpukernel/interface.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

// Kernels know these as threadIdx, blockIdx, blockDim and gridDim.
EXPORT gpukernel::emulator::uint3 gpukernel_thread_index, gpukernel_block_index;
EXPORT dim3 gpukernel_block_size, gpukernel_grid_size;

namespace gpukernel::emulator {

enum Status { SUCCESS = 0, INVALID_VALUE = 1, NO_MEMORY = 2, INVALID_CONFIGURATION = 9, INVALID_HANDLE = 400 };

// A growing array of plain values. The standard containers would double the time to build this library.
template <class T> struct List {
    T* items = nullptr;
    size_t size = 0, capacity = 0;

    T* begin() const { return items; }
    T* end() const { return items + size; }
    T& operator[](size_t index) const { return items[index]; }

    void add(T item) {
        if (size == capacity) items = (T*)realloc((void*)items, (capacity = 2 * capacity + 8) * sizeof(T));
        items[size++] = item;
    }
    void remove(size_t index, size_t count = 1) {
        memmove((void*)(items + index), items + index + count, (size - index - count) * sizeof(T));
        size -= count;
    }
};

inline size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }
inline size_t volume(dim3 sizes) { return size_t(sizes.x) * sizes.y * sizes.z; }
inline Mask bit(int lane) { return Mask(1) << lane; }
inline int first_lane(Mask lanes) { return __builtin_ctzll(lanes); }
#define FOR_LANES(lane, mask) for (Mask rest = (mask), lane; rest && (lane = first_lane(rest), true); rest &= rest - 1)

// What the checks vary between runs.
struct Schedule {
    bool reverse = false;
    uint32_t shared_poison = 0xffffffff;
};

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
constexpr int MAX_CLUSTER = 16, NAMED_BARRIERS = 16, MAX_THREADS = 1024;

struct Cluster {
    Block* blocks[MAX_CLUSTER];  // null once ended
    WideBarrier barrier;
};

struct Block {
    Thread threads[MAX_THREADS];
    Warp warps[MAX_THREADS / 32];
    Warp* current;
    Cluster* cluster;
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
    pthread_t host_thread;
    int threads, warps;  // of a block
    Thread* thread;      // null between launches
    Block* block;
    List<Block*> residents;
    WideBarrier grid_barrier;
    volatile sig_atomic_t interrupts;
};
extern Running running;

inline bool in_kernel() { return running.thread && pthread_equal(running.host_thread, pthread_self()); }

// faults.cpp
struct Fault {
    Failure kind;
    int access;  // 0 if unknown, 1 for a read, 2 for a write
    uintptr_t address;
    char message[1024];
};
extern thread_local Fault fault;
extern thread_local int launchers_active;
void catch_signals();
void restore_signals();

// fibers.cpp
extern "C" void gpukernel_switch(void** save, void* resume);
char* take_stack();
void give_back_stack(char* stack);
void reclaim_stacks();
void* new_context(char* stack, void (*entry)());
bool overflowed_stack(uintptr_t address);

// scheduler.cpp
void run_launch(const Launch& launch, const Schedule& schedule, Task* body);
void suspend();
void step();
[[noreturn]] void leave_launch();

// collectives.cpp
bool settle(Warp& warp);
void note_exit(Block& block);
[[noreturn]] void report_deadlock();

// shared.cpp
void begin_shared();
void swap_shared(Block* from, Block& to);
void check_shared();
void discard_saved(Block& block);

// memory.cpp
char* reserve(size_t bytes);
void describe_address(uintptr_t address, char* text, size_t room);
int allocate_pages(void** pointer, size_t* bytes, bool guarded);
void unmap_released();

// streams.cpp
extern Schedule schedule;
bool work_is_pending();

struct Lock {
    static pthread_mutex_t mutex;
    Lock() { pthread_mutex_lock(&mutex); }
    ~Lock() { pthread_mutex_unlock(&mutex); }
};

}  // namespace gpukernel::emulator
