// What the Python backend calls. Each function but the first returns a Status.
#include "../races/races.h"
#include "internal.h"

namespace gpukernel::emulator {

// Hands over the calling thread's failure, if it has one.
EXPORT bool gpukernel_take_fault(Fault* taken) {
    if (fault.kind == Failure::none) return false;
    *taken = fault;
    fault = {};
    return true;
}

EXPORT int gpukernel_call_launcher(void (*call)(void*, void**, void*), void* function, void** arguments, void* result) {
    return call_launcher(call, function, arguments, result), SUCCESS;
}

EXPORT int gpukernel_set_schedule(size_t reverse, size_t shared_poison) {
    schedule = {bool(reverse), uint32_t(shared_poison), schedule.watch};
    return SUCCESS;
}

EXPORT int gpukernel_set_watch(size_t watch) {
    schedule.watch = Watch(watch);
    if (schedule.watch == Watch::trace) races::traced_reads().all.size = races::traced_reads().repeated = 0;
    return SUCCESS;
}

EXPORT int gpukernel_capacity(size_t* multiprocessors, size_t* total_bytes, size_t* free_bytes) {
    *multiprocessors = MULTIPROCESSORS;
    *total_bytes = MEMORY_BYTES;
    *free_bytes = free_memory();
    return SUCCESS;
}

EXPORT int gpukernel_allocate(void** pointer, size_t* bytes, size_t guarded) {
    return guarded || !*bytes ? allocate_pages(pointer, bytes, guarded) : allocate(pointer, *bytes);
}
EXPORT int gpukernel_free(void* pointer) { return release(pointer); }
EXPORT int gpukernel_owns(size_t* answer, void* pointer) { return *answer = is_device_memory(pointer), SUCCESS; }

EXPORT int gpukernel_copy(void* to, size_t to_pitch, void* from, size_t from_pitch, size_t width, size_t rows,
                          ihipStream_t* stream) {
    return copy({to, to_pitch, from, from_pitch, width, rows}, stream, false);
}

EXPORT int gpukernel_fill(void* to, const void* pattern, size_t pattern_bytes, size_t count, ihipStream_t* stream) {
    return fill(to, pattern, pattern_bytes, count, stream);
}

EXPORT int gpukernel_create_stream(ihipStream_t** stream) { return *stream = create_stream(false), SUCCESS; }
EXPORT int gpukernel_create_event(ihipEvent_t** event) { return *event = create_event(), SUCCESS; }
EXPORT int gpukernel_destroy_stream(ihipStream_t* stream) { return destroy_stream(stream); }
EXPORT int gpukernel_destroy_event(ihipEvent_t* event) { return destroy_event(event); }
EXPORT int gpukernel_synchronize_device() { return synchronize_device(); }
EXPORT int gpukernel_synchronize_stream(ihipStream_t* stream) { return synchronize(stream); }
EXPORT int gpukernel_synchronize_event(ihipEvent_t* event) { return synchronize_event(event); }
EXPORT int gpukernel_record_event(ihipEvent_t* event, ihipStream_t* stream) { return record_event(event, stream); }
EXPORT int gpukernel_wait_event(ihipEvent_t* event, ihipStream_t* stream) { return wait_event(event, stream); }

EXPORT int gpukernel_elapsed(float* milliseconds, ihipEvent_t* start, ihipEvent_t* end) {
    return elapsed_milliseconds(milliseconds, start, end);
}

}  // namespace gpukernel::emulator
