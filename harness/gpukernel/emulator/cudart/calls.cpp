// The way into a launcher and out of it, and CUDA's errors.
#include <dlfcn.h>
#include <setjmp.h>

#include <exception>

#include "cudart.h"

namespace gpukernel::emulator::cudart {

static thread_local jmp_buf* launcher_start;

EXPORT int gpukernel_cudart_imitate(const Module* imitated) { return gpu = *imitated, SUCCESS; }
EXPORT int gpukernel_cudart_lacks(const char* name) { return lacks(name); }

EXPORT int gpukernel_cudart_call(const Module* imitated, void (*call)(void*, void**, void*), void* function, void** arguments,
                                 void* result) {
    struct Call {
        void (*call)(void*, void**, void*);
        void* function;
    } target{call, function};
    const auto run = [](void* target, void** arguments, void* result) {
        jmp_buf start;
        launcher_start = &start;
        if (!setjmp(start)) ((Call*)target)->call(((Call*)target)->function, arguments, result);
    };
    gpu = *imitated;
    const std::terminate_handler usual = std::get_terminate();
    call_launcher(run, &target, arguments, result);
    launcher_start = nullptr;
    std::set_terminate(usual);
    if (has_failed()) last_error() = SUCCESS;
    return SUCCESS;
}

int answer(int (*work)(void*), void* context) {
    int status = cudaErrorLaunchFailure;
    const bool had_failed = has_failed();
    const auto run = [](void* work, void** context, void* status) { *(int*)status = ((int (*)(void*))work)(context); };
    call_launcher(run, (void*)work, (void**)context, &status);
    if (has_failed() && !had_failed && launcher_start) {
        // Unwinding frees the launcher's memory and locks. Where it meets a noexcept function, we jump the rest.
        std::set_terminate([] { launcher_start ? longjmp(*launcher_start, 1) : abort(); });
        throw Abandoned();
    }
    if (status) last_error() = status;
    return status;
}

API(cudaPeekAtLastError)() { return last_error(); }
API(cudaGetLastError)() {
    const int error = last_error();
    return last_error() = SUCCESS, error;
}

struct Error {
    int code;
    const char *name, *text;
};

static Error describe(int code) {
#define ERROR(name, text) {name, #name, text}
    static constexpr Error ERRORS[] = {
        ERROR(cudaSuccess, "no error"),
        ERROR(cudaErrorInvalidValue, "invalid argument"),
        ERROR(cudaErrorMemoryAllocation, "out of memory"),
        ERROR(cudaErrorInvalidConfiguration, "invalid configuration argument"),
        ERROR(cudaErrorInvalidPitchValue, "invalid pitch argument"),
        ERROR(cudaErrorInvalidSymbol, "invalid device symbol"),
        ERROR(cudaErrorInvalidDeviceFunction, "invalid device function"),
        ERROR(cudaErrorInvalidDevice, "invalid device ordinal"),
        ERROR(cudaErrorInvalidResourceHandle, "invalid resource handle"),
        ERROR(cudaErrorLaunchFailure, "unspecified launch failure"),
        ERROR(cudaErrorNotSupported, "operation not supported"),
    };
    for (const Error& error : ERRORS)
        if (error.code == code) return error;
    return {code, "cudaErrorUnknown", "unknown error"};
}

EXPORT const char* __wrap_cudaGetErrorName(int code) { return describe(code).name; }
EXPORT const char* __wrap_cudaGetErrorString(int code) { return describe(code).text; }
API(cuGetErrorName)(int code, const char** name) { return *name = describe(code).name, SUCCESS; }
API(cuGetErrorString)(int code, const char** text) { return *text = describe(code).text, SUCCESS; }

// CUTLASS and many others reach the driver this way, so as not to link it.
static int entry_point(const char* name, void** function, int* result) {
    char wrapped[200];
    snprintf(wrapped, sizeof wrapped, "__wrap_%s", name);
    if (result) *result = cudaDriverEntryPointSuccess;
    if ((*function = dlsym(RTLD_DEFAULT, wrapped))) return SUCCESS;
    // Asking for a function is not yet calling it.
    *function = (void*)+[] { return lacks("a function that cudaGetDriverEntryPoint gave"); };
    return SUCCESS;
}

API(cudaGetDriverEntryPoint)(const char* name, void** function, uint64_t, int* result) { return entry_point(name, function, result); }
API(cudaGetDriverEntryPointByVersion)(const char* name, void** function, unsigned, uint64_t, int* result) {
    return entry_point(name, function, result);
}
API(cuGetProcAddress)(const char* name, void** function, int, uint64_t, int* result) { return entry_point(name, function, result); }

API(cuTensorMapEncodeTiled)(void* map, int data_type, unsigned rank, void* address, const uint64_t* sizes, const uint64_t* strides,
                            const uint32_t* box, const uint32_t* steps, int interleave, int swizzle, int l2_promotion, int fill) {
    // Its library is built only for code that needs it.
    const auto encode = (decltype(&gpukernel_ptx_encode_tensor_map))dlsym(RTLD_DEFAULT, "gpukernel_ptx_encode_tensor_map");
    if (gpu.major < 9) return CUDA_ERROR_NOT_SUPPORTED;
    return encode(map, data_type, rank, address, sizes, strides, box, steps, interleave, swizzle, l2_promotion, fill);
}

// A launcher may make a library's handle and never use it.
#define HANDLE(create, destroy)                                           \
    API(create)(void** handle) { return *handle = (void*)&gpu, SUCCESS; } \
    API(destroy)() { return SUCCESS; }
HANDLE(cublasCreate_v2, cublasDestroy_v2)
HANDLE(cublasLtCreate, cublasLtDestroy)
HANDLE(cudnnCreate, cudnnDestroy)
API(cublasSetStream_v2)() { return SUCCESS; }
API(cublasSetMathMode)() { return SUCCESS; }
API(cudaProfilerStart)() { return SUCCESS; }
API(cudaProfilerStop)() { return SUCCESS; }

}  // namespace gpukernel::emulator::cudart
