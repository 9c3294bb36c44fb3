// Memory, copies, streams and events.
#include "cudart.h"

namespace gpukernel::emulator::cudart {

using Stream = ihipStream_t*;
using Event = ihipEvent_t*;

// Pinned memory is the emulator's too, so that an asynchronous copy to it lands late.
API(cudaMalloc)(void** pointer, size_t bytes) { ANSWER(allocate(pointer, bytes)); }
API(cudaMallocAsync)(void** pointer, size_t bytes) { ANSWER(allocate(pointer, bytes)); }
API(cudaMallocManaged)(void** pointer, size_t bytes) { ANSWER(allocate(pointer, bytes)); }
API(cudaMallocHost)(void** pointer, size_t bytes) { ANSWER(allocate(pointer, bytes)); }
API(cudaHostAlloc)(void** pointer, size_t bytes) { ANSWER(allocate(pointer, bytes)); }
API(cudaMallocPitch)(void** pointer, size_t* pitch, size_t width, size_t rows) {
    ANSWER(allocate(pointer, (*pitch = round_up(width, 512)) * rows));
}
API(cudaFree)(void* pointer) { ANSWER(synchronize_device(), release(pointer)); }
API(cudaFreeHost)(void* pointer) { return __wrap_cudaFree(pointer); }
API(cudaFreeAsync)(void* pointer) { ANSWER(release(pointer)); }
API(cudaMemGetInfo)(size_t* free, size_t* total) { return *free = free_memory(), *total = MEMORY_BYTES, SUCCESS; }
API(cudaHostGetDevicePointer)(void** device, void* host) { return *device = host, SUCCESS; }
API(cudaHostRegister)() { return SUCCESS; }
API(cudaHostUnregister)() { return SUCCESS; }
API(cudaMemPrefetchAsync)() { return SUCCESS; }
API(cudaMemAdvise)() { return SUCCESS; }

API(cudaPointerGetAttributes)(cudaPointerAttributes* attributes, void* pointer) {
    *attributes = {};
    if (is_device_memory(pointer)) attributes->type = cudaMemoryTypeDevice, attributes->devicePointer = pointer;
    return SUCCESS;
}

API(cudaMemcpy2DAsync)(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t rows, int, Stream stream) {
    ANSWER(width > to_pitch || width > from_pitch ? cudaErrorInvalidPitchValue : copy({to, to_pitch, from, from_pitch, width, rows}, stream, false));
}
API(cudaMemcpy2D)(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t rows, int kind) {
    return __wrap_cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, rows, kind, nullptr);
}
static int copy_bytes(void* to, const void* from, size_t bytes, Stream stream) { return copy({to, bytes, from, bytes, bytes, 1}, stream, false); }
API(cudaMemcpyAsync)(void* to, const void* from, size_t bytes, int, Stream stream) { ANSWER(copy_bytes(to, from, bytes, stream)); }
API(cudaMemcpy)(void* to, const void* from, size_t bytes) { ANSWER(copy_bytes(to, from, bytes, nullptr)); }

API(cudaMemsetAsync)(void* to, int value, size_t bytes, Stream stream) { ANSWER(fill(to, &value, 1, bytes, stream)); }
API(cudaMemset)(void* to, int value, size_t bytes) { ANSWER(fill(to, &value, 1, bytes, nullptr)); }
API(cuMemsetD32Async)(void* to, unsigned value, size_t count, Stream stream) { ANSWER(fill(to, &value, 4, count, stream)); }
API(cuMemsetD16Async)(void* to, uint16_t value, size_t count, Stream stream) { ANSWER(fill(to, &value, 2, count, stream)); }
API(cuMemsetD8Async)(void* to, uint8_t value, size_t count, Stream stream) { ANSWER(fill(to, &value, 1, count, stream)); }
API(cudaMemset2DAsync)(char* to, size_t pitch, int value, size_t width, size_t rows, Stream stream) {
    for (size_t row = 0; row < rows; ++row)
        if (const int status = __wrap_cudaMemsetAsync(to + row * pitch, value, width, stream)) return status;
    return SUCCESS;
}
API(cudaMemset2D)(char* to, size_t pitch, int value, size_t width, size_t rows) {
    return __wrap_cudaMemset2DAsync(to, pitch, value, width, rows, nullptr);
}

// Symbols

API(cudaGetSymbolAddress)(char** address, const void* shadow) { ANSWER(find_variable(address, shadow, 0, 0)); }
API(cudaGetSymbolSize)(size_t* size, const void* shadow) {
    char* address;
    ANSWER(find_variable(&address, shadow, 0, 0, size));
}
API(cudaMemcpyToSymbolAsync)(const void* shadow, const void* from, size_t bytes, size_t offset, int, Stream stream) {
    char* to;
    ANSWER(find_variable(&to, shadow, offset, bytes) ?: copy_bytes(to, from, bytes, stream));
}
API(cudaMemcpyFromSymbolAsync)(void* to, const void* shadow, size_t bytes, size_t offset, int, Stream stream) {
    char* from;
    ANSWER(find_variable(&from, shadow, offset, bytes) ?: copy_bytes(to, from, bytes, stream));
}
API(cudaMemcpyToSymbol)(const void* shadow, const void* from, size_t bytes, size_t offset, int kind) {
    return __wrap_cudaMemcpyToSymbolAsync(shadow, from, bytes, offset, kind, nullptr);
}
API(cudaMemcpyFromSymbol)(void* to, const void* shadow, size_t bytes, size_t offset, int kind) {
    return __wrap_cudaMemcpyFromSymbolAsync(to, shadow, bytes, offset, kind, nullptr);
}

// Streams and events. Work runs only when something waits for it, so a query must wait.

API(cudaStreamCreate)(Stream* stream) { return *stream = create_stream(true), SUCCESS; }
API(cudaStreamCreateWithFlags)(Stream* stream, unsigned flags) { return *stream = create_stream(!(flags & cudaStreamNonBlocking)), SUCCESS; }
API(cudaStreamCreateWithPriority)(Stream* stream, unsigned flags) { return __wrap_cudaStreamCreateWithFlags(stream, flags); }
API(cudaStreamDestroy)(Stream stream) { ANSWER(destroy_stream(stream)); }
API(cudaStreamSynchronize)(Stream stream) { ANSWER(synchronize(stream)); }
API(cuStreamSynchronize)(Stream stream) { ANSWER(synchronize(stream)); }
API(cudaStreamQuery)(Stream stream) { ANSWER(synchronize(stream)); }
API(cudaStreamWaitEvent)(Stream stream, Event event) { ANSWER(wait_event(event, stream)); }
API(cudaStreamGetDevice)(Stream, int* device) { return *device = 0, SUCCESS; }
API(cudaStreamIsCapturing)(Stream, int* status) { return *status = cudaStreamCaptureStatusNone, SUCCESS; }
API(cudaStreamSetAttribute)() { return SUCCESS; }
API(cudaLaunchHostFunc)(Stream stream, void (*function)(void*), void* data) {
    ANSWER(enqueue(stream, make_task([=] { function(data); })));
}
API(cudaStreamAddCallback)(Stream stream, void (*function)(Stream, int, void*), void* data) {
    ANSWER(enqueue(stream, make_task([=] { function(stream, SUCCESS, data); })));
}

API(cudaEventCreate)(Event* event) { return *event = create_event(), SUCCESS; }
API(cudaEventCreateWithFlags)(Event* event) { return *event = create_event(), SUCCESS; }
API(cudaEventDestroy)(Event event) { ANSWER(destroy_event(event)); }
API(cudaEventRecord)(Event event, Stream stream) { ANSWER(record_event(event, stream)); }
API(cudaEventRecordWithFlags)(Event event, Stream stream) { ANSWER(record_event(event, stream)); }
API(cudaEventSynchronize)(Event event) { ANSWER(synchronize_event(event)); }
API(cudaEventQuery)(Event event) { ANSWER(synchronize_event(event)); }
API(cudaEventElapsedTime)(float* milliseconds, Event start, Event end) { ANSWER(elapsed_milliseconds(milliseconds, start, end)); }

}  // namespace gpukernel::emulator::cudart
