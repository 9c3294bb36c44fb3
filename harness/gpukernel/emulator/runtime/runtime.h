// What an engine builds on. Each engine is a library of its own, and one launch runs at a time.
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host.h"

#define EXPORT extern "C" __attribute__((visibility("default")))

#pragma GCC visibility push(default)
namespace gpukernel::emulator {

enum Status { SUCCESS = 0, INVALID_VALUE = 1, NO_MEMORY = 2, INVALID_CONFIGURATION = 9, INVALID_HANDLE = 400 };
constexpr int MAX_CLUSTER = 16, NAMED_BARRIERS = 16, MAX_THREADS = 1024;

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

// The race detector. To `explain` it also notes undefined values, and takes longer.
// One run to `trace`, then the same to `sift`, leave out the reads whose values are dropped. Only the PTX engine can.
enum class Watch { off, races, explain, trace, sift };

// What the checks vary between runs.
struct Schedule {
    bool reverse = false;                 // the order of blocks and threads; asynchronous work then lands early
    uint32_t shared_poison = 0xffffffff;  // what unwritten shared memory holds, and any other undefined value
    Watch watch = Watch::off;
};

// One launch, which an engine implements.
struct Grid : Task {
    Launch launch;
    Schedule schedule;  // `submit` sets it

    virtual void execute() = 0;  // runs every block, under `contain`
    // Writes where the calling host thread is, as in ", in block (0, 0, 0), thread (1, 0, 0)".
    virtual void locate(char* text, size_t room) = 0;
    virtual void explain(uintptr_t illegal_address) {}  // may `stop` with a message of its own
    virtual void finish() {}                            // follows `execute`, also after a failure
    void run() final;
    void restart_watch();                               // after `launch.cluster` has changed
};

int submit(Grid* grid);  // validates it, and queues it on its stream, which owns it

// Calls `work` so that `stop`, or a crash, returns from here. An engine's further host threads begin with it.
void contain(void (*work)(void*), void* context);
bool in_kernel();       // whether the caller is under `contain`
void heed_interrupt();  // stops after Ctrl-C, or after another host thread's failure; call it often

enum class Access { unknown, read, write };
const char* note_access(Access access, uintptr_t global_address, bool in_shared = false);  // for `stop`; returns the verb
void describe_address(uintptr_t address, char* text, size_t room);

char* reserve(size_t bytes);  // address space that cannot yet be touched

struct Lock {
    static pthread_mutex_t mutex;
    Lock() { pthread_mutex_lock(&mutex); }
    ~Lock() { pthread_mutex_unlock(&mutex); }
};

}  // namespace gpukernel::emulator
#pragma GCC visibility pop
