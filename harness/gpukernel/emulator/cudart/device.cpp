// What the imitated GPU says of itself, to the runtime's calls and the driver's.
#include "cudart.h"

namespace gpukernel::emulator::cudart {

// Any other attribute is a feature that the emulator lacks, or a limit of one.
static int attribute_value(int attribute) {
    switch (attribute) {
        case cudaDevAttrComputeCapabilityMajor: return gpu.major;
        case cudaDevAttrComputeCapabilityMinor: return gpu.minor;
        case cudaDevAttrMultiProcessorCount: return MULTIPROCESSORS;
        case cudaDevAttrWarpSize: return gpu.lanes;
        case cudaDevAttrMaxThreadsPerBlock:
        case cudaDevAttrMaxBlockDimX:
        case cudaDevAttrMaxBlockDimY: return MAX_THREADS;
        case cudaDevAttrMaxBlockDimZ: return 64;
        case cudaDevAttrMaxGridDimX: return 0x7fffffff;
        case cudaDevAttrMaxGridDimY:
        case cudaDevAttrMaxGridDimZ: return 65535;
        case cudaDevAttrMaxThreadsPerMultiProcessor: return 2048;
        case cudaDevAttrMaxBlocksPerMultiprocessor: return 32;
        case cudaDevAttrMaxSharedMemoryPerBlock: return gpu.static_shared_limit;
        case cudaDevAttrMaxSharedMemoryPerBlockOptin: return gpu.shared_limit;
        case cudaDevAttrReservedSharedMemoryPerBlock: return gpu.major >= 8 ? 1024 : 0;
        case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return gpu.shared_limit + attribute_value(cudaDevAttrReservedSharedMemoryPerBlock);
        case cudaDevAttrTotalConstantMemory:
        case cudaDevAttrMaxRegistersPerBlock:
        case cudaDevAttrMaxRegistersPerMultiprocessor: return 64 << 10;
        case cudaDevAttrL2CacheSize: return 1 << 20;
        case cudaDevAttrClockRate:
        case cudaDevAttrMemoryClockRate: return 1000000;
        case cudaDevAttrGlobalMemoryBusWidth: return 64;
        case cudaDevAttrClusterLaunch: return gpu.max_cluster > 1;
        case cudaDevAttrCooperativeLaunch:
        case cudaDevAttrConcurrentKernels:
        case cudaDevAttrManagedMemory:
        case cudaDevAttrMemoryPoolsSupported:
        case cudaDevAttrUnifiedAddressing: return true;
        default: return 0;
    }
}

static int only_device(int device) { ANSWER(device ? cudaErrorInvalidDevice : cudaSuccess); }

API(cudaDeviceGetAttribute)(int* value, int attribute, int device) { return *value = attribute_value(attribute), only_device(device); }
API(cuDeviceGetAttribute)(int* value, int attribute, int device) { return *value = attribute_value(attribute), only_device(device); }

API(cudaGetDeviceProperties)(cudaDeviceProp* properties, int device) {
    cudaDeviceProp& it = *properties = {"CPU emulator"};
    it.totalGlobalMem = MEMORY_BYTES;
#define FIELD(field, attribute) it.field = attribute_value(cudaDevAttr##attribute)
    FIELD(major, ComputeCapabilityMajor), FIELD(minor, ComputeCapabilityMinor);
    FIELD(multiProcessorCount, MultiProcessorCount), FIELD(warpSize, WarpSize);
    FIELD(maxThreadsPerBlock, MaxThreadsPerBlock), FIELD(maxThreadsPerMultiProcessor, MaxThreadsPerMultiProcessor);
    FIELD(maxThreadsDim[0], MaxBlockDimX), FIELD(maxThreadsDim[1], MaxBlockDimY), FIELD(maxThreadsDim[2], MaxBlockDimZ);
    FIELD(maxGridSize[0], MaxGridDimX), FIELD(maxGridSize[1], MaxGridDimY), FIELD(maxGridSize[2], MaxGridDimZ);
    FIELD(maxBlocksPerMultiProcessor, MaxBlocksPerMultiprocessor), FIELD(totalConstMem, TotalConstantMemory);
    FIELD(sharedMemPerBlock, MaxSharedMemoryPerBlock), FIELD(sharedMemPerBlockOptin, MaxSharedMemoryPerBlockOptin);
    FIELD(sharedMemPerMultiprocessor, MaxSharedMemoryPerMultiprocessor), FIELD(reservedSharedMemPerBlock, ReservedSharedMemoryPerBlock);
    FIELD(regsPerBlock, MaxRegistersPerBlock), FIELD(regsPerMultiprocessor, MaxRegistersPerMultiprocessor);
    FIELD(l2CacheSize, L2CacheSize), FIELD(memoryBusWidth, GlobalMemoryBusWidth);
    FIELD(clusterLaunch, ClusterLaunch), FIELD(cooperativeLaunch, CooperativeLaunch), FIELD(concurrentKernels, ConcurrentKernels);
    FIELD(managedMemory, ManagedMemory), FIELD(memoryPoolsSupported, MemoryPoolsSupported), FIELD(unifiedAddressing, UnifiedAddressing);
#if CUDART_VERSION < 13000
    FIELD(clockRate, ClockRate), FIELD(memoryClockRate, MemoryClockRate);
#endif
    return only_device(device);
}

API(cudaSetDevice)(int device) { return only_device(device); }
API(cudaGetDevice)(int* device) { return *device = 0, SUCCESS; }
API(cudaGetDeviceCount)(int* count) { return *count = 1, SUCCESS; }
API(cudaRuntimeGetVersion)(int* version) { return *version = CUDART_VERSION, SUCCESS; }
API(cudaDriverGetVersion)(int* version) { return *version = CUDA_VERSION, SUCCESS; }
API(cudaDeviceSynchronize)() { ANSWER(synchronize_device()); }
API(cudaDeviceReset)() { ANSWER(synchronize_device()); }
API(cudaDeviceGetStreamPriorityRange)(int* least, int* greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = 0;
    return SUCCESS;
}

// These only tune a card.
API(cudaSetDeviceFlags)() { return SUCCESS; }
API(cudaDeviceSetLimit)() { return SUCCESS; }
API(cudaDeviceSetCacheConfig)() { return SUCCESS; }
API(cudaDeviceSetSharedMemConfig)() { return SUCCESS; }
API(cudaCtxResetPersistingL2Cache)() { return SUCCESS; }

API(cuInit)() { return SUCCESS; }
API(cuDriverGetVersion)(int* version) { return *version = CUDA_VERSION, SUCCESS; }
API(cuDeviceGet)(int* device, int ordinal) { return *device = 0, only_device(ordinal); }
API(cuDeviceGetCount)(int* count) { return *count = 1, SUCCESS; }
API(cuCtxGetDevice)(int* device) { return *device = 0, SUCCESS; }
API(cuCtxGetCurrent)(void** context) { return *context = &gpu, SUCCESS; }
API(cuDevicePrimaryCtxRetain)(void** context, int device) { return *context = &gpu, only_device(device); }
API(cuCtxSetCurrent)() { return SUCCESS; }
API(cuCtxSynchronize)() { ANSWER(synchronize_device()); }

}  // namespace gpukernel::emulator::cudart
