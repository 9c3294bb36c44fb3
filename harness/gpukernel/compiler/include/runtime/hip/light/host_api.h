// Declares the runtime calls that launchers commonly make, so that a file with host code still gives
// its kernels. The emulator defines them; for a GPU, host code is checked but only hipcc builds it.
#pragma once

typedef enum hipError_t {
  hipSuccess = 0,
  hipErrorInvalidValue = 1,
  hipErrorOutOfMemory = 2,
  hipErrorMemoryAllocation = 2,
  hipErrorInvalidConfiguration = 9,
  hipErrorNoDevice = 100,
  hipErrorInvalidDevice = 101,
  hipErrorNotReady = 600,
  hipErrorIllegalAddress = 700,
  hipErrorLaunchFailure = 719,
  hipErrorNotSupported = 801,
  hipErrorUnknown = 999,
} hipError_t;
enum hipMemcpyKind {
  hipMemcpyHostToHost,
  hipMemcpyHostToDevice,
  hipMemcpyDeviceToHost,
  hipMemcpyDeviceToDevice,
  hipMemcpyDefault,
};
enum hipFuncAttribute {
  hipFuncAttributeMaxDynamicSharedMemorySize = 8,
  hipFuncAttributePreferredSharedMemoryCarveout = 9,
};
enum hipDeviceAttribute_t {
  hipDeviceAttributeClockRate = 5,
  hipDeviceAttributeL2CacheSize = 19,
  hipDeviceAttributeComputeCapabilityMajor = 23,
  hipDeviceAttributeMaxThreadsPerBlock = 56,
  hipDeviceAttributeMaxThreadsPerMultiProcessor = 57,
  hipDeviceAttributeComputeCapabilityMinor = 61,
  hipDeviceAttributeMultiprocessorCount = 63,
  hipDeviceAttributeMaxSharedMemoryPerBlock = 74,
  hipDeviceAttributeSharedMemPerBlockOptin = 75,
  hipDeviceAttributeWarpSize = 87,
};
enum { hipStreamDefault, hipStreamNonBlocking };
enum { hipEventDefault, hipEventBlockingSync, hipEventDisableTiming };
enum { hipHostMallocDefault };

typedef struct ihipStream_t* hipStream_t;
typedef struct ihipEvent_t* hipEvent_t;

struct hipDeviceProp_t {
  char name[256], gcnArchName[256];
  size_t totalGlobalMem, totalConstMem, sharedMemPerBlock, sharedMemPerBlockOptin, sharedMemPerMultiprocessor;
  size_t maxSharedMemoryPerMultiProcessor;
  int major, minor, warpSize, multiProcessorCount, regsPerBlock, regsPerMultiprocessor, l2CacheSize;
  int maxThreadsPerBlock, maxThreadsPerMultiProcessor, maxThreadsDim[3], maxGridSize[3];
  int clockRate, memoryClockRate, memoryBusWidth;
};
struct hipFuncAttributes {
  size_t sharedSizeBytes, constSizeBytes, localSizeBytes;
  int maxThreadsPerBlock, numRegs, maxDynamicSharedSizeBytes;
};

// Clang turns <<<...>>> into calls of these two.
extern "C" hipError_t __hipPushCallConfiguration(dim3 grid, dim3 block, size_t shared = 0, hipStream_t = 0);
extern "C" hipError_t hipLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                      size_t shared = 0, hipStream_t = 0);
hipError_t hipLaunchCooperativeKernel(const void* kernel, dim3 grid, dim3 block, void** arguments,
                                      size_t shared = 0, hipStream_t = 0);
#define HIP_KERNEL_NAME(...) __VA_ARGS__
#define HIP_SYMBOL(name) name
#define GK_LAUNCH(kernel, grid, block, shared, stream, ...) kernel<<<grid, block, shared, stream>>>(__VA_ARGS__)
#define hipLaunchKernelGGL(kernel, ...) GK_LAUNCH((kernel), __VA_ARGS__)

hipError_t hipGetLastError();
hipError_t hipPeekAtLastError();
const char* hipGetErrorName(hipError_t);
const char* hipGetErrorString(hipError_t);

hipError_t hipGetDevice(int*);
hipError_t hipSetDevice(int);
hipError_t hipGetDeviceCount(int*);
hipError_t hipGetDeviceProperties(hipDeviceProp_t*, int device);
hipError_t hipDeviceGetAttribute(int*, hipDeviceAttribute_t, int device);
hipError_t hipDeviceSynchronize();
hipError_t hipDeviceReset();

hipError_t hipMalloc(void**, size_t);
hipError_t hipFree(void*);
hipError_t hipFreeAsync(void*, hipStream_t);
hipError_t hipHostFree(void*);
hipError_t hipMemGetInfo(size_t* free, size_t* total);
hipError_t hipMemset(void*, int byte, size_t);
hipError_t hipMemsetAsync(void*, int byte, size_t, hipStream_t = 0);
hipError_t hipMemset2D(void*, size_t pitch, int byte, size_t width, size_t rows);
hipError_t hipMemset2DAsync(void*, size_t pitch, int byte, size_t width, size_t rows, hipStream_t = 0);
hipError_t hipMemcpy(void* to, const void* from, size_t, hipMemcpyKind);
hipError_t hipMemcpyAsync(void* to, const void* from, size_t, hipMemcpyKind, hipStream_t = 0);
hipError_t hipMemcpy2D(void* to, size_t, const void* from, size_t, size_t width, size_t rows, hipMemcpyKind);
hipError_t hipMemcpy2DAsync(void* to, size_t, const void* from, size_t, size_t width, size_t rows, hipMemcpyKind,
                            hipStream_t = 0);
template <class Value> hipError_t hipMalloc(Value**, size_t);
template <class Value> hipError_t hipMallocAsync(Value**, size_t, hipStream_t);
template <class Value> hipError_t hipMallocPitch(Value**, size_t* pitch, size_t width, size_t rows);
template <class Value> hipError_t hipMallocManaged(Value**, size_t, unsigned flags = 1);
template <class Value> hipError_t hipHostMalloc(Value**, size_t, unsigned flags = 0);
template <class Symbol>
hipError_t hipMemcpyToSymbol(const Symbol&, const void*, size_t, size_t offset = 0, hipMemcpyKind = {});
template <class Symbol>
hipError_t hipMemcpyFromSymbol(void*, const Symbol&, size_t, size_t offset = 0, hipMemcpyKind = {});

hipError_t hipStreamCreate(hipStream_t*);
hipError_t hipStreamCreateWithFlags(hipStream_t*, unsigned);
hipError_t hipStreamDestroy(hipStream_t);
hipError_t hipStreamSynchronize(hipStream_t);
hipError_t hipStreamWaitEvent(hipStream_t, hipEvent_t, unsigned flags = 0);
hipError_t hipEventCreate(hipEvent_t*);
hipError_t hipEventCreateWithFlags(hipEvent_t*, unsigned);
hipError_t hipEventDestroy(hipEvent_t);
hipError_t hipEventRecord(hipEvent_t, hipStream_t = 0);
hipError_t hipEventSynchronize(hipEvent_t);
hipError_t hipEventElapsedTime(float* milliseconds, hipEvent_t start, hipEvent_t end);

template <class Kernel> hipError_t hipFuncSetAttribute(Kernel, hipFuncAttribute, int value);
template <class Kernel> hipError_t hipFuncGetAttributes(hipFuncAttributes*, Kernel);
template <class Kernel> hipError_t hipOccupancyMaxActiveBlocksPerMultiprocessor(int*, Kernel, int threads, size_t shared);
template <class Kernel>
hipError_t hipOccupancyMaxPotentialBlockSize(int* grid, int* block, Kernel, size_t shared = 0, int limit = 0);
