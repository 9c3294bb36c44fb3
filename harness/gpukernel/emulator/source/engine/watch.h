// Tells the race detector what the running thread does.
#pragma once

#include "engine.h"

namespace gpukernel::emulator::watch {

struct How {
    races::Op op;
    races::Scope scope;
    races::Order order;
    bool is_volatile;
};

struct LoggedRead {
    uint32_t offset;
    uint16_t rank, bytes;
    void* caller;
};

inline bool is_on;  // off while a thread does the emulator's own work
// Most reads of shared memory go no further than this log, which the next barrier drops.
inline LoggedRead *log_next, *log_end;
// The inputs, and the libraries with their constants and references. Reads matter only once one is written.
inline List<races::Range> unwritten;

void begin_launch();
void end_launch();
void enter_block();
void pass_block_barrier(Block& block);
void finish_store();  // before another thread runs
void settle();        // before anything that synchronises

void read_now(char* address, size_t bytes, void* caller);
void write(char* address, size_t bytes, void* caller);
void strong(char* address, unsigned bytes, How how, void* caller);
bool is_saving();  // whether a fault is that of the store about to happen

inline void read(char* address, size_t bytes, void* caller) {
    const uintptr_t offset = address - arena;
    if (offset < ARENA_BYTES && log_next < log_end && bytes <= 256) {
        *log_next++ = {uint32_t(offset), uint16_t(running.rank), uint16_t(bytes), caller};
        return;
    }
    for (const races::Range& range : unwritten)
        if (range.holds(address)) return;
    read_now(address, bytes, caller);
}

inline races::Lanes lanes_of(const Block& block, const Warp& warp, Mask mask) {
    return {block.watched, unsigned(warp.threads - block.threads), mask};
}
inline races::Lanes own_lane() { return lanes_of(*running.block, *running.thread->warp, bit(running.thread->lane)); }

}  // namespace gpukernel::emulator::watch
