// What an engine tells the race detector. docs/races.md has the rules.
//
// Call these only while `watching()`, from one host thread. None of them stops the launch: races are collected.
// Addresses are the host's own pointers. Leave out local, constant and parameter memory.
#pragma once

#include "../runtime/runtime.h"

#pragma GCC visibility push(default)
namespace gpukernel::emulator::races {

enum class Scope : uint8_t { none, block, cluster, gpu };  // `none` is a weak access; .sys is `gpu`
enum class Order : uint8_t { relaxed = 0, acquire = 1, release = 2, acq_rel = 3 };  // .sc is `acq_rel`

enum class Op : uint8_t {
    load, store,
    atomic, reduction,        // atom; red, which observes nothing
    conditional,              // atom or red with .cas, .min or .max
    copy_read, copy_write,    // cp.async: its source and its destination
    bulk_read, bulk_write,    // cp.async.bulk and TMA, st.async; a bulk reduction is a bulk_write with a scope
    mma_read,                 // an operand of wgmma in shared memory
    other                     // barriers, shuffles and uses of registers, where only the line matters
};

// One instruction. It must stay at its address while its module is loaded.
struct Site {
    const char* file;  // the user's own line, past any inlining
    unsigned line;
    Op op;
    Scope scope = Scope::none;
    Order order = Order::relaxed;
    bool is_volatile = false;  // with Scope::gpu
    unsigned bytes = 0;        // of one lane, a whole vector; 16 for a row of ldmatrix
    mutable unsigned launch = 0, number = 0;  // the detector's own
};

struct Block;

// Lanes of one warp. `first` is the rank in the block of its lane 0.
struct Lanes {
    Block* block;
    unsigned first;
    Mask mask;
};

// Writes the `Site::bytes` that a lane is about to store. It is called only on a conflict.
struct Values {
    void (*get)(const void* context, int lane, char* bytes) = nullptr;
    const void* context = nullptr;
};

// Launches and blocks

bool watching();  // constant during a launch
// `shared` is all of the block's shared memory. Begin every block of a cluster before any of them runs.
Block* begin_block(uint3 index, const char* shared, size_t shared_bytes);
void show_to_peers(Block* block, const char* shared);  // if they find its shared memory at another address
void end_block(Block* block);
// Gives up on the launch. What was found so far stands, unless it `is_unsound`.
void skip(const char* reason, bool is_unsound = false);
void exit_lanes(Lanes lanes);
// For messages, in each launch. `element_bytes` is 0 if unknown.
void name_shared(size_t offset, size_t bytes, const char* name, unsigned element_bytes = 0);
void name_global(const void* start, size_t bytes, const char* name);

// Global memory that the host expects no kernel to write, such as a check's inputs. Its reads need no record.
// A range is dropped at the first other access to it, so only the reads before that go unseen.
struct Range {
    uintptr_t start, bytes;
    bool holds(const char* pointer) const { return uintptr_t(pointer) - start < bytes; }
};
const List<Range>& inputs();

// The plain loads of the last run under Watch::trace, in order, for an engine to keep until it has sifted them.
struct TracedReads {
    struct Read {
        const void* instruction;
        uint32_t used;  // lanes
    };
    List<Read> all;
    size_t repeated;
};
TracedReads& traced_reads();

// Loads, stores, atomics and cp.async, each before it is done. `addresses` is indexed by lane.

void access(const Lanes& lanes, const Site& site, char* const* addresses, Values stored = {});
// The usual plain store of one thread to its block's shared memory. If this is false, `access` must be told of it.
bool store_quickly(Block* block, unsigned rank, const Site& site, const char* address);
// Whether plain reads of its shared memory may be put off until the next other call, and dropped at `sync_block`.
bool reads_are_safe(Block* block);
void fence(Lanes lanes, Scope scope, Order order = Order::acq_rel);
void fence_async_proxy(Lanes lanes);

// Barriers

void sync_warp(Lanes lanes);  // bar.warp.sync, once all of its mask have come
// bar.sync and bar.red of all the block's live threads, once the last has come. It needs no other call.
void sync_block(Block* block, const Site& site);

// Any other barrier: 0 to 15 are the block's named ones, with a count or with bar.arrive.
constexpr int CLUSTER_BARRIER = 16, GRID_BARRIER = 17;
void barrier_arrive(Lanes lanes, int barrier, Order order = Order::release);
void barrier_complete(Block* block, int barrier);
void barrier_pass(Lanes lanes, int barrier);  // lanes that waited; before the barrier completes again

// An mbarrier may lie in a peer's shared memory.
void mbarrier_init(Lanes lane, const Site& site, const char* barrier);
void mbarrier_arrive(Lanes lanes, const Site& site, const char* barrier, Order order = Order::release);
void mbarrier_arrive_after_copies(Lanes lanes, const char* barrier);  // cp.async.mbarrier.arrive, when issued
void mbarrier_complete(Block* block, const char* barrier);            // a phase has ended
void mbarrier_pass(Lanes lanes, const Site& site, const char* barrier);  // a wait returned true

// Asynchronous work. Report it when it is issued, however late it lands.

enum class Group { copy, bulk, mma };
void commit_group(Lanes lanes, Group kind);
void wait_group(Lanes lanes, Group kind, unsigned pending, bool only_reads = false);

// One run of bytes of a bulk copy, which one lane issues.
// A copy that ends on an mbarrier gives it for both its sides (the destination's own, in a multicast).
// Without one it ends with its group. Report a box in shared memory as one run.
void access_range(Lanes lanes, const Site& site, const char* start, size_t bytes, const char* mbarrier = nullptr);

// wgmma's operands in the block's shared memory, as aligned pieces of 16 bytes. Each warp reports them.
void mma_reads(Lanes warp, const Site& site, const char* const* pieces, size_t count);

// wgmma's registers, by any small numbers that name them.
void mma_fence(Lanes warp);
void mma_registers(Lanes warp, const Site& site, const unsigned* registers, size_t count);  // accumulators and A
// Any other instruction but `mov` that names a register which some wgmma of the kernel names.
void use_register(Lanes warp, const Site& site, unsigned name);
void move_register(Lanes warp, unsigned to, unsigned from);  // the copy of an accumulator is in flight as long as it is

void note_butterfly(Lanes warp);  // shfl.bfly

// A shuffle from a lane outside its mask, or one that has exited. Give the lanes Schedule::shared_poison.
void undefined_shuffle(Lanes readers, const Site& site);

}  // namespace gpukernel::emulator::races
#pragma GCC visibility pop
