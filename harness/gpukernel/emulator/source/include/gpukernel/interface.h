// What compiled kernels ask of the source engine. Both sides include it.
#pragma once

#include "../../../runtime/host.h"

#pragma GCC visibility push(default)
namespace gpukernel::emulator {

using Bits = unsigned long long;  // any value of up to eight bytes

// Threads

int launch(const Launch& launch, Task* thread_body);
int lane();
void check_launch_bounds(size_t threads);
void require_cluster(dim3 cluster);
void yield();
void note_idle_atomic();
void wait_until(bool (*holds)(const void* context), const void* context, const char* what);
[[noreturn]] void exit_thread();

// Atomics and fences. `order` is one of the compiler's __ATOMIC_ values.

enum HipScope { SINGLE_THREAD = 1, WAVEFRONT, WORKGROUP, AGENT, SYSTEM };
enum class Atomic { load, store, update, conditional };
void begin_atomic(const volatile void* address, unsigned bytes, Atomic kind, int order, int scope);  // and unwatched
void begin_unwatched();  // the accesses until the end are the emulator's own
void end_unwatched();
void fence(int order, int scope);
// From within a collective: the warp's access to a matrix.
void note_matrix(const void* start, int rows, size_t row_bytes, size_t pitch, bool is_store, const char* file, int line);

// Warps. A `site` is a line of source. A mask of CONVERGED means the lanes that come this way together.

constexpr Mask CONVERGED = 0, ALL_LANES = ~Mask(0);
using Collective = void (*)(void* const* lanes, Mask members, void* context);
enum class Reduction { add, min_signed, max_signed, min_unsigned, max_unsigned, all, any, odd };

void gather(Mask mask, void* mine, Collective collective, void* context, int site, const char* what);
void gather_whole_warp(void* mine, Collective collective, void* context, const char* what);
void sync_warp(Mask mask, int site);
Bits shuffle(Mask mask, Bits value, int source_lane, int site);
struct Vote { Mask yes, members; };
Vote vote(Mask mask, bool predicate, int site);
Vote match(Mask mask, Bits value, int site);
unsigned reduce(Mask mask, unsigned value, Reduction how, int site);

// Blocks, clusters and grids

struct Count { int yes, members; };
Count sync_block(bool predicate, int site);
void named_barrier(int name, int threads);
void named_arrive(int name, int threads);
void gather_threads(int threads, void* mine, Collective collective, void* context);
dim3 cluster_shape();
int cluster_rank();
int cluster_size();
void cluster_arrive();
void cluster_wait();
void sync_grid();

// Shared memory

struct SharedVariable {
    char* data;
    size_t bytes;
    const char* name;
    unsigned element_bytes;
    const Module* module;
    unsigned long long last_launch;
    SharedVariable* next_global;
};

SharedVariable* place_shared(Module& module, size_t bytes, unsigned element_bytes, const char* name);
bool use_shared(SharedVariable* variable);
char* dynamic_shared();
bool is_shared(const volatile void* pointer);
bool is_local(const volatile void* pointer);
unsigned shared_address(const volatile void* pointer);
unsigned peer_address(unsigned address, int rank);
void* shared_pointer(unsigned address);

bool copies_land_early();
void async_copy(void* to, const void* from, size_t bytes, size_t source_bytes);
void async_commit();
void async_wait(int pending_groups);
void async_wait_all();

}  // namespace gpukernel::emulator
#pragma GCC visibility pop
