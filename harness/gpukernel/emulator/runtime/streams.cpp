// Streams, events and launches.
//
// Work on the default stream runs at once. All other work runs as late as it may, when something waits for
// it, so that a missing wait or a launch on the wrong stream gives a wrong result every time.
#include <time.h>

#include "internal.h"

struct ihipStream_t {
    bool blocking, destroyed;
    gpukernel::emulator::Position position;
};

struct ihipEvent_t {
    ihipStream_t* stream;
    size_t serial;  // of the work that records it; 0 if never recorded
    double seconds;
    bool destroyed;
    gpukernel::emulator::Position position;
};

namespace gpukernel::emulator {

pthread_mutex_t Lock::mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
thread_local Schedule schedule;

struct Work {
    ihipStream_t* stream;
    size_t serial;
    Task* task;
    Position position;
};

struct Allowance {
    const void* kernel;
    size_t bytes;
};

constexpr size_t EVERYTHING = ~size_t(0), MAX_PENDING = 1024;
static List<Work> pending;
static List<ihipStream_t*> streams;
static List<ihipEvent_t*> events;
static List<Allowance> allowances;
static size_t last_serial, running_tasks;

static Position host_position, default_position, running_position;

bool work_is_pending() { return pending.size || running_tasks; }

// 1 and 2 are the runtime's other names for the default stream.
static bool is_default(ihipStream_t* stream) { return uintptr_t(stream) <= 2; }

template <class Handle> static bool is_live(const List<Handle*>& handles, const Handle* handle) {
    for (size_t index = handles.size; index--;)
        if (handles[index] == handle) return !handle->destroyed;
    return false;
}

template <class Handle> static void delete_destroyed(List<Handle*>& handles) {
    for (size_t index = handles.size; index--;) {
        if (!handles[index]->destroyed) continue;
        delete handles[index];
        handles.remove(index);
    }
}

template <class Handle> static int destroy(List<Handle*>& handles, Handle* handle) {
    Lock lock;
    if (!is_live(handles, handle)) return INVALID_HANDLE;
    handle->destroyed = true;
    if (!work_is_pending()) delete_destroyed(handles);
    return SUCCESS;
}

// The order that CUDA promises, which the race detector holds work to, whatever order it runs in here.

static Position& position_of(ihipStream_t* stream) {
    if (!is_default(stream)) {
        if (stream->blocking) stream->position.join(default_position);
        return stream->position;
    }
    for (const ihipStream_t* other : streams)
        if (other->blocking) default_position.join(other->position);
    return default_position;
}

static const Position& advance(ihipStream_t* stream) {
    Position& position = position_of(stream);
    position.join(host_position);
    position.serials[position.slot] = last_serial;
    return position;
}

static void host_follows(const Position& position) {
    host_position.join(position);
    races::forget_finished_work();
}

void host_follows_all_streams() {
    Position all;
    for (size_t& serial : all.serials) serial = last_serial;
    host_follows(all);
}

const Position& current_position() { return running_position; }

bool may_be_overlapped(const Position& work) {
    bool has_streams = false;
    for (const ihipStream_t* stream : streams) has_streams |= !stream->destroyed;
    return pending.size || (work.slot && running_tasks) || ((has_streams || work.slot) && !host_position.follows(work));
}

// After a failure nothing more runs until it has been reported.
static void perform(Task* task, const Position& position) {
    running_position = position;
    ++running_tasks;
    if (fault.kind == Failure::none) task->run();
    --running_tasks;
    delete task;
}

static void drain(ihipStream_t* stream, size_t last) {
    for (size_t index = 0; index < pending.size && pending[index].serial <= last;) {
        const Work work = pending[index++];
        if (work.stream != stream) continue;
        pending.remove(index - 1);
        perform(work.task, work.position);
        index = 0;
    }
    if (!work_is_pending()) unmap_released();
}

// The stream that was given work last goes first, which is the order least likely to be assumed.
static void drain_all(bool only_blocking) {
    for (size_t index = pending.size; index--;) {
        if (only_blocking && !pending[index].stream->blocking) continue;
        drain(pending[index].stream, EVERYTHING);
        index = pending.size;
    }
}

int enqueue(ihipStream_t* stream, Task* task) {
    Lock lock;
    ++last_serial;
    if (is_default(stream)) {
        drain_all(true);
        perform(task, advance(stream));
    } else if (is_live(streams, stream)) {
        pending.add({stream, last_serial, task, advance(stream)});
        if (pending.size > MAX_PENDING) drain(pending[0].stream, pending[0].serial);
    } else {
        delete task;
        return INVALID_HANDLE;
    }
    return SUCCESS;
}

int synchronize(ihipStream_t* stream) {
    Lock lock;
    if (is_default(stream)) drain_all(true);
    else if (is_live(streams, stream)) drain(stream, EVERYTHING);
    else return INVALID_HANDLE;
    host_follows(position_of(stream));
    return SUCCESS;
}

int synchronize_device() {
    Lock lock;
    drain_all(false);
    host_follows_all_streams();
    return SUCCESS;
}

ihipStream_t* create_stream(bool blocking) {
    Lock lock;
    static unsigned created;
    streams.add(new ihipStream_t{blocking, false, {int(1 + created++ % (Position::SLOTS - 1))}});
    return streams[streams.size - 1];
}

ihipEvent_t* create_event() {
    Lock lock;
    events.add(new ihipEvent_t{});
    return events[events.size - 1];
}

int destroy_stream(ihipStream_t* stream) { return destroy(streams, stream); }
int destroy_event(ihipEvent_t* event) { return destroy(events, event); }

int record_event(ihipEvent_t* event, ihipStream_t* stream) {
    Lock lock;
    if (!is_live(events, event)) return INVALID_HANDLE;
    event->stream = stream;
    event->serial = last_serial + 1;
    if (is_default(stream) || is_live(streams, stream)) (event->position = position_of(stream)).join(host_position);
    return enqueue(stream, make_task([event] {
        timespec now;
        clock_gettime(CLOCK_MONOTONIC, &now);
        event->seconds = now.tv_sec + now.tv_nsec * 1e-9;
    }));
}

int wait_event(ihipEvent_t* event, ihipStream_t* stream) {
    Lock lock;
    if (!is_live(events, event)) return INVALID_HANDLE;
    if (is_default(stream) || is_live(streams, stream)) position_of(stream).join(event->position);
    return enqueue(stream, make_task([recorded = *event] { drain(recorded.stream, recorded.serial); }));
}

int synchronize_event(ihipEvent_t* event) {
    Lock lock;
    if (!is_live(events, event)) return INVALID_HANDLE;
    drain(event->stream, event->serial);
    host_follows(event->position);
    return SUCCESS;
}

int elapsed_milliseconds(float* milliseconds, ihipEvent_t* start, ihipEvent_t* end) {
    Lock lock;
    if (synchronize_event(start) || synchronize_event(end) || !start->serial || !end->serial) return INVALID_HANDLE;
    *milliseconds = (end->seconds - start->seconds) * 1000;
    return SUCCESS;
}

int allow_dynamic_shared(const Module& module, const void* kernel, int bytes) {
    Lock lock;
    if (unsigned(bytes) > module.shared_limit) return INVALID_VALUE;
    for (size_t index = allowances.size; index--;)
        if (allowances[index].kernel == kernel) allowances.remove(index);
    allowances.add({kernel, size_t(bytes)});
    return SUCCESS;
}

static size_t dynamic_shared_limit(const Launch& launch) {
    if (!launch.kernel || launch.module->amd) return launch.module->shared_limit;
    for (const Allowance& allowance : allowances)
        if (allowance.kernel == launch.kernel) return allowance.bytes;
    return launch.module->static_shared_limit;
}

static int validate(const Launch& launch) {
    const dim3 grid = launch.grid, block = launch.block, cluster = launch.cluster;
    const bool amd = launch.module->amd;
    if (!volume(grid) || grid.x > 0x7fffffff || grid.y > 65535 || grid.z > 65535) return INVALID_CONFIGURATION;
    if (!volume(block) || volume(block) > MAX_THREADS || (block.z > 64 && !amd)) return INVALID_CONFIGURATION;
    if (!volume(cluster) || volume(cluster) > launch.module->max_cluster) return INVALID_CONFIGURATION;
    if (grid.x % cluster.x || grid.y % cluster.y || grid.z % cluster.z) return INVALID_CONFIGURATION;
    return launch.shared > dynamic_shared_limit(launch) ? INVALID_VALUE : SUCCESS;
}

int submit(Grid* grid) {
    if (in_kernel()) stop(Failure::unsupported, "the emulator cannot launch a kernel from a kernel");
    Lock lock;
    grid->schedule = schedule;
    int status = validate(grid->launch);
    if (status == SUCCESS) status = enqueue(grid->launch.stream, grid);
    else delete grid;
    if (fault.kind != Failure::none && launchers_active) throw Abandoned();
    return status;
}

int& last_error() {
    static thread_local int error;
    return error;
}

void call_launcher(void (*call)(void*, void**, void*), void* function, void** arguments, void* result) {
    ++launchers_active;
    try {
        call(function, arguments, result);
    } catch (const Abandoned&) {
        last_error() = SUCCESS;
    }
    --launchers_active;
}

}  // namespace gpukernel::emulator
