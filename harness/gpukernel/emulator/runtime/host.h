// What host code asks of the runtime: memory, streams and events. Results are cudaError_t values.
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

// __init__.py lists these in the same order.
enum class Failure { none, address, misaligned, assertion, trap, barrier, other, unsupported, launch, interrupted, malformed };

// Thrown through a host launcher once the failure is on record, so that it does not go on with bad data.
struct Abandoned {};

// Records a failure, and leaves the launch or the host launcher. No destructor runs on the way out of a launch.
[[noreturn]] __attribute__((format(printf, 2, 3))) void stop(Failure kind, const char* format, ...);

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
    const void* kernel;  // as `allow_dynamic_shared` knows it; if null, all shared memory is allowed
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
bool has_failed();  // whether this thread has a failure on record
void call_launcher(void (*call)(void*, void**, void*), void* function, void** arguments, void* result);

}  // namespace gpukernel::emulator
#pragma GCC visibility pop
