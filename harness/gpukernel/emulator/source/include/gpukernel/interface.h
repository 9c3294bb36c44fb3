// What compiled kernels ask of the runtime library. Both sides include it.
#pragma once

#include <stddef.h>

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    template <class Triple, class = decltype(Triple::z)> constexpr dim3(Triple sizes) : x(sizes.x), y(sizes.y), z(sizes.z) {}
};

struct ihipStream_t;
struct ihipEvent_t;

#pragma GCC visibility push(default)
namespace gpukernel::emulator {

struct uint3 {
    unsigned x, y, z;
};

using Mask = unsigned long long;  // a bit for each lane
using Bits = unsigned long long;  // any value of up to eight bytes

// Few, so that a persistent kernel takes several turns even on a small problem.
constexpr int MULTIPROCESSORS = 8;
constexpr size_t MEMORY_BYTES = size_t(80) << 30;

// One compiled library, and the GPU that it was built to imitate.
struct Module {
    const char* arch;
    bool amd;
    int major, minor, lanes;
    unsigned shared_limit, static_shared_limit, max_cluster;
    unsigned shared_variables;  // placed so far
};

// Ending a launch. The backend, cpu.py, lists these in the same order.

enum class Failure { none, address, misaligned, assertion, trap, barrier, other, unsupported, launch, interrupted };

// Thrown through a host launcher once the failure is on record, so that it does not go on with bad data.
struct Abandoned {};

[[noreturn]] __attribute__((format(printf, 2, 3))) void stop(Failure kind, const char* format, ...);

// Threads

int lane();
void check_launch_bounds(size_t threads);
void require_cluster(dim3 cluster);
void yield();
void note_idle_atomic();
void wait_until(bool (*holds)(const void* context), const void* context, const char* what);
[[noreturn]] void exit_thread();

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
    const Module* module;
    unsigned long long last_launch;
    SharedVariable* next_global;
};

SharedVariable* place_shared(Module& module, size_t bytes, const char* name);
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

// The host's side. Results are cudaError_t values.

// Work for a stream, which deletes it when done.
struct Task {
    virtual void run() = 0;
    virtual ~Task() {}
};

template <class Function> struct TaskOf final : Task {
    Function function;
    explicit TaskOf(const Function& function) : function(function) {}
    void run() override { function(); }
};

template <class Function> Task* make_task(const Function& function) { return new TaskOf<Function>(function); }

struct Launch {
    const Module* module;
    const char* name;
    const void* kernel;  // if its address is known
    dim3 grid, block, cluster;
    size_t shared;
    ihipStream_t* stream;
    bool cooperative;
};

struct Copy {
    void* to;
    size_t to_pitch;
    const void* from;
    size_t from_pitch, width, rows;
};

int launch(const Launch& launch, Task* thread_body);
int allow_dynamic_shared(const Module& module, const void* kernel, int bytes);
int enqueue(ihipStream_t* stream, Task* task);
int copy(const Copy& copy, ihipStream_t* stream, bool wait);
int fill(void* to, const void* pattern, size_t pattern_bytes, size_t count, ihipStream_t* stream);
int allocate(void** pointer, size_t bytes);
int release(void* pointer);
bool is_device_memory(const void* pointer);
size_t free_memory();
ihipStream_t* create_stream(bool blocking);
int destroy_stream(ihipStream_t* stream);
int synchronize(ihipStream_t* stream);
int synchronize_device();
ihipEvent_t* create_event();
int destroy_event(ihipEvent_t* event);
int record_event(ihipEvent_t* event, ihipStream_t* stream);
int wait_event(ihipEvent_t* event, ihipStream_t* stream);
int synchronize_event(ihipEvent_t* event);
int elapsed_milliseconds(float* milliseconds, ihipEvent_t* start, ihipEvent_t* end);
int& last_error();
void call_launcher(void (*call)(void*, void**, void*), void* function, void** arguments, void* result);

}  // namespace gpukernel::emulator
#pragma GCC visibility pop
