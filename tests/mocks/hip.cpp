// libamdhip64.so for hip.py beside it: every call goes to one Python function, by name.
#include <stdint.h>

typedef uint64_t Word;
static int (*answer)(const char* name, const Word* arguments);

extern "C" void mock_connect(decltype(answer) function) { answer = function; }

// No call has a floating-point parameter, and the longest has eleven.
#define CALL(name)                                                                                             \
  extern "C" int name(Word a, Word b, Word c, Word d, Word e, Word f, Word g, Word h, Word i, Word j, Word k) { \
    const Word arguments[] = {a, b, c, d, e, f, g, h, i, j, k};                                                \
    return answer ? answer(#name, arguments) : 100 /* hipErrorNoDevice */;                                     \
  }
CALL(hipGetDeviceCount) CALL(hipGetDevicePropertiesR0600) CALL(hipRuntimeGetVersion) CALL(hipDeviceGetAttribute)
CALL(hipSetDevice) CALL(hipGetLastError) CALL(hipDeviceSynchronize) CALL(hipMalloc) CALL(hipFree) CALL(hipMemGetInfo)
CALL(hipMemGetAllocationGranularity) CALL(hipMemCreate) CALL(hipMemRelease) CALL(hipMemAddressReserve)
CALL(hipMemAddressFree) CALL(hipMemMap) CALL(hipMemUnmap) CALL(hipMemSetAccess)
CALL(hipMemcpyAsync) CALL(hipMemcpy2DAsync) CALL(hipMemsetD8Async) CALL(hipMemsetD16Async) CALL(hipMemsetD32Async)
CALL(hipModuleLoadData) CALL(hipModuleGetFunction) CALL(hipFuncGetAttribute) CALL(hipModuleLaunchKernel)
CALL(hipModuleOccupancyMaxActiveBlocksPerMultiprocessor)
CALL(hipStreamCreateWithFlags) CALL(hipStreamDestroy) CALL(hipStreamSynchronize) CALL(hipStreamWaitEvent)
CALL(hipEventCreate) CALL(hipEventDestroy) CALL(hipEventRecord) CALL(hipEventSynchronize) CALL(hipEventElapsedTime)
