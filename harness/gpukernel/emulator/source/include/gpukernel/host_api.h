// The runtime's calls, under HIP's names. cuda_runtime.h leads CUDA's to them.
#pragma once

#include <hip/light/host_api.h>

#define GK_RUNTIME(call) hipError_t(gpukernel::emulator::noted(gpukernel::emulator::call))

inline hipError_t hipPeekAtLastError() { return hipError_t(gpukernel::emulator::last_error()); }
inline hipError_t hipGetLastError() {
    const hipError_t error = hipPeekAtLastError();
    gpukernel::emulator::last_error() = 0;
    return error;
}
inline const char* hipGetErrorString(hipError_t error) {
    switch (int(error)) {
        case hipSuccess: return "no error";
        case hipErrorInvalidValue: return "invalid argument";
        case hipErrorOutOfMemory: return "out of memory";
        case hipErrorInvalidConfiguration: return "invalid configuration argument";
        case hipErrorInvalidDevice: return "invalid device ordinal";
        case 400: return "invalid resource handle";
        default: return "unknown error";
    }
}
inline const char* hipGetErrorName(hipError_t error) { return hipGetErrorString(error); }

inline hipError_t hipGetDevice(int* device) { return *device = 0, hipSuccess; }
inline hipError_t hipSetDevice(int device) { return GK_RUNTIME(noted(device ? hipErrorInvalidDevice : 0)); }
inline hipError_t hipGetDeviceCount(int* count) { return *count = 1, hipSuccess; }
inline hipError_t hipDeviceSynchronize() { return GK_RUNTIME(synchronize_device()); }
inline hipError_t hipDeviceReset() { return hipDeviceSynchronize(); }

inline hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int) {
    using namespace gpukernel::emulator;
    hipDeviceProp_t& it = *properties = {"CPU emulator"};
    strcpy(it.gcnArchName, module.arch);
    it.totalGlobalMem = MEMORY_BYTES, it.totalConstMem = 64 << 10, it.l2CacheSize = 1 << 20;
    it.sharedMemPerBlock = module.static_shared_limit;
    it.sharedMemPerBlockOptin = it.sharedMemPerMultiprocessor = it.maxSharedMemoryPerMultiProcessor = module.shared_limit;
    it.major = module.major, it.minor = module.minor, it.warpSize = module.lanes;
    it.multiProcessorCount = MULTIPROCESSORS;
    it.regsPerBlock = it.regsPerMultiprocessor = 64 << 10;
    it.maxThreadsPerBlock = it.maxThreadsDim[0] = it.maxThreadsDim[1] = 1024, it.maxThreadsDim[2] = 64;
    it.maxThreadsPerMultiProcessor = 2048;
    it.maxGridSize[0] = INT_MAX, it.maxGridSize[1] = it.maxGridSize[2] = 65535;
    it.clockRate = it.memoryClockRate = 1000000, it.memoryBusWidth = 64;
    return hipSuccess;
}

inline hipError_t hipDeviceGetAttribute(int* value, hipDeviceAttribute_t attribute, int device) {
    hipDeviceProp_t it;
    (void)hipGetDeviceProperties(&it, device);
    switch (attribute) {
        case hipDeviceAttributeClockRate: *value = it.clockRate; break;
        case hipDeviceAttributeL2CacheSize: *value = it.l2CacheSize; break;
        case hipDeviceAttributeComputeCapabilityMajor: *value = it.major; break;
        case hipDeviceAttributeComputeCapabilityMinor: *value = it.minor; break;
        case hipDeviceAttributeMaxThreadsPerBlock: *value = it.maxThreadsPerBlock; break;
        case hipDeviceAttributeMaxThreadsPerMultiProcessor: *value = it.maxThreadsPerMultiProcessor; break;
        case hipDeviceAttributeMultiprocessorCount: *value = it.multiProcessorCount; break;
        case hipDeviceAttributeMaxSharedMemoryPerBlock: *value = it.sharedMemPerBlock; break;
        case hipDeviceAttributeSharedMemPerBlockOptin: *value = it.sharedMemPerBlockOptin; break;
        case hipDeviceAttributeWarpSize: *value = it.warpSize; break;
    }
    return hipSuccess;
}

// Memory

inline hipError_t hipMalloc(void** pointer, size_t bytes) { return GK_RUNTIME(allocate(pointer, bytes)); }
inline hipError_t hipFree(void* pointer) { return GK_RUNTIME(release(pointer)); }
inline hipError_t hipFreeAsync(void* pointer, hipStream_t) { return hipFree(pointer); }
inline hipError_t hipHostFree(void* pointer) { return hipFree(pointer); }
template <class Value> hipError_t hipMalloc(Value** pointer, size_t bytes) { return hipMalloc((void**)pointer, bytes); }
template <class Value> hipError_t hipMallocAsync(Value** pointer, size_t bytes, hipStream_t) { return hipMalloc(pointer, bytes); }
template <class Value> hipError_t hipMallocManaged(Value** pointer, size_t bytes, unsigned) { return hipMalloc(pointer, bytes); }
template <class Value> hipError_t hipHostMalloc(Value** pointer, size_t bytes, unsigned) { return hipMalloc(pointer, bytes); }
template <class Value> hipError_t hipMallocPitch(Value** pointer, size_t* pitch, size_t width, size_t rows) {
    return hipMalloc(pointer, (*pitch = (width + 511) / 512 * 512) * rows);
}
inline hipError_t hipMemGetInfo(size_t* free, size_t* total) {
    return *free = gpukernel::emulator::free_memory(), *total = gpukernel::emulator::MEMORY_BYTES, hipSuccess;
}

inline hipError_t hipMemsetAsync(void* to, int value, size_t bytes, hipStream_t stream) {
    const char byte = value;
    return GK_RUNTIME(fill(to, &byte, 1, bytes, stream));
}
inline hipError_t hipMemset(void* to, int value, size_t bytes) { return hipMemsetAsync(to, value, bytes); }
inline hipError_t hipMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t rows, hipStream_t stream) {
    for (size_t row = 0; row < rows; ++row)
        if (const hipError_t error = hipMemsetAsync((char*)to + row * pitch, value, width, stream)) return error;
    return hipSuccess;
}
inline hipError_t hipMemset2D(void* to, size_t pitch, int value, size_t width, size_t rows) {
    return hipMemset2DAsync(to, pitch, value, width, rows);
}
inline hipError_t hipMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                                   size_t rows, hipMemcpyKind, hipStream_t stream) {
    return GK_RUNTIME(copy({to, to_pitch, from, from_pitch, width, rows}, stream, false));
}
inline hipError_t hipMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t rows,
                              hipMemcpyKind kind) {
    return hipMemcpy2DAsync(to, to_pitch, from, from_pitch, width, rows, kind);
}
inline hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
    return hipMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}
inline hipError_t hipMemcpy(void* to, const void* from, size_t bytes, hipMemcpyKind kind) {
    return hipMemcpyAsync(to, from, bytes, kind);
}
template <class Symbol>
hipError_t hipMemcpyToSymbol(const Symbol& symbol, const void* from, size_t bytes, size_t offset, hipMemcpyKind kind) {
    return hipMemcpy((char*)&symbol + offset, from, bytes, kind);
}
template <class Symbol>
hipError_t hipMemcpyFromSymbol(void* to, const Symbol& symbol, size_t bytes, size_t offset, hipMemcpyKind kind) {
    return hipMemcpy(to, (const char*)&symbol + offset, bytes, kind);
}

// Streams and events

inline hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned flags) {
    return *stream = gpukernel::emulator::create_stream(flags != hipStreamNonBlocking), hipSuccess;
}
inline hipError_t hipStreamCreate(hipStream_t* stream) { return hipStreamCreateWithFlags(stream, hipStreamDefault); }
inline hipError_t hipStreamDestroy(hipStream_t stream) { return GK_RUNTIME(destroy_stream(stream)); }
inline hipError_t hipStreamSynchronize(hipStream_t stream) { return GK_RUNTIME(synchronize(stream)); }
inline hipError_t hipStreamWaitEvent(hipStream_t stream, hipEvent_t event, unsigned) { return GK_RUNTIME(wait_event(event, stream)); }
inline hipError_t hipEventCreate(hipEvent_t* event) { return *event = gpukernel::emulator::create_event(), hipSuccess; }
inline hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned) { return hipEventCreate(event); }
inline hipError_t hipEventDestroy(hipEvent_t event) { return GK_RUNTIME(destroy_event(event)); }
inline hipError_t hipEventRecord(hipEvent_t event, hipStream_t stream) { return GK_RUNTIME(record_event(event, stream)); }
inline hipError_t hipEventSynchronize(hipEvent_t event) { return GK_RUNTIME(synchronize_event(event)); }
inline hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end) {
    return GK_RUNTIME(elapsed_milliseconds(milliseconds, start, end));
}

// Kernels

template <class Kernel> hipError_t hipFuncSetAttribute(Kernel kernel, hipFuncAttribute attribute, int value) {
    if (attribute != hipFuncAttributeMaxDynamicSharedMemorySize) return hipSuccess;
    return GK_RUNTIME(allow_dynamic_shared(gpukernel::emulator::module, (const void*)kernel, value));
}
template <class Kernel> hipError_t hipFuncGetAttributes(hipFuncAttributes* attributes, Kernel) {
    return *attributes = {0, 0, 0, 1024, 32, int(gpukernel::emulator::module.shared_limit)}, hipSuccess;
}
template <class Kernel> hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Kernel, int, size_t shared) {
    return *blocks = shared <= gpukernel::emulator::module.shared_limit, hipSuccess;
}
template <class Kernel> hipError_t hipOccupancyMaxPotentialBlockSize(int* grid, int* block, Kernel, size_t, int limit) {
    return *grid = gpukernel::emulator::MULTIPROCESSORS, *block = limit ? limit : 256, hipSuccess;
}

// An untyped pointer says nothing of the parameters, so the rewriting drops a cast to one.
#define GK_LAUNCH_CALL(name, cooperative)                                                                            \
    template <class... Parameters>                                                                                   \
    hipError_t name(void (*kernel)(Parameters...), dim3 grid, dim3 block, void** values, size_t shared = 0,          \
                    hipStream_t stream = nullptr) {                                                                  \
        const gpukernel::emulator::Launch how{&gpukernel::emulator::module, "a kernel", (const void*)kernel, grid,   \
                                              block, dim3(), shared, stream, cooperative};                           \
        const auto start = [&](Parameters... given) { return gpukernel::emulator::start(how, kernel, given...); };   \
        return hipError_t(gpukernel::emulator::InOrder{start, *(Parameters*)*values++...}.status);                   \
    }
namespace gpukernel::emulator {
// Braces evaluate their elements from left to right, which a call does not promise.
struct InOrder {
    int status;
    template <class Call, class... Values> InOrder(Call call, Values&... values) : status(call(values...)) {}
};
}  // namespace gpukernel::emulator
GK_LAUNCH_CALL(hipLaunchKernel, false)
GK_LAUNCH_CALL(hipLaunchCooperativeKernel, true)
inline hipError_t hipLaunchCooperativeKernel(const void*, dim3, dim3, void**, size_t, hipStream_t) {
    gpukernel::emulator::unsupported("the emulator cannot launch a kernel through an untyped pointer");
}
extern "C" inline hipError_t hipLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** values, size_t, hipStream_t) {
    return hipLaunchCooperativeKernel(kernel, grid, block, values);
}

enum cudaLaunchAttributeID { cudaLaunchAttributeCooperative = 2, cudaLaunchAttributeClusterDimension = 4,
                             cudaLaunchAttributeProgrammaticStreamSerialization = 6 };
struct cudaLaunchAttribute {
    cudaLaunchAttributeID id;
    union {
        struct { unsigned x, y, z; } clusterDim;
        int cooperative, programmaticStreamSerializationAllowed;
    } val;
};
struct cudaLaunchConfig_t {
    dim3 gridDim, blockDim;
    size_t dynamicSmemBytes;
    hipStream_t stream;
    cudaLaunchAttribute* attrs;
    unsigned numAttrs;
};

template <class... Parameters, class... Arguments>
hipError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...), Arguments&&... arguments) {
    gpukernel::emulator::Launch how{&gpukernel::emulator::module, "a kernel", (const void*)kernel, config->gridDim,
                                    config->blockDim, dim3(), config->dynamicSmemBytes, config->stream, false};
    for (const cudaLaunchAttribute* each = config->attrs; each != config->attrs + config->numAttrs; ++each) {
        if (each->id == cudaLaunchAttributeClusterDimension) how.cluster = each->val.clusterDim;
        if (each->id == cudaLaunchAttributeCooperative) how.cooperative = each->val.cooperative;
    }
    return hipError_t(gpukernel::emulator::start(how, kernel, Parameters(arguments)...));
}
