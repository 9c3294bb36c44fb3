// What the runtime's own files share.
#pragma once

#include "runtime.h"

namespace gpukernel::emulator {

struct Fault {
    Failure kind;
    Access access;
    bool in_shared;
    uintptr_t address;
    char message[1024];
};
extern thread_local Fault fault;
extern thread_local int launchers_active;
extern thread_local Schedule schedule;

int allocate_pages(void** pointer, size_t* bytes, bool guarded);
void unmap_released();
bool work_is_pending();

// A point in a stream, with the last work of each stream that precedes it. Streams may share a slot.
struct Position {
    static constexpr int SLOTS = 32;
    int slot;
    size_t serials[SLOTS];

    bool follows(const Position& other) const { return serials[other.slot] >= other.serials[other.slot]; }
    void join(const Position& other) {
        for (int each = 0; each < SLOTS; ++each)
            if (other.serials[each] > serials[each]) serials[each] = other.serials[each];
    }
};
const Position& current_position();  // of the work that is running
bool may_be_overlapped(const Position& work);
void host_follows_all_streams();

namespace races {
void begin_launch(const Launch& launch, Watch watch);
void note_transfer(const Copy& copy, Watch watch);  // begins like a launch; `from` is null in a memset
void end_launch();
void forget_finished_work();
}  // namespace races

}  // namespace gpukernel::emulator
