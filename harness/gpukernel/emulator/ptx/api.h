// What the PTX engine offers to Python and to the stand-in CUDA runtime.
//
// Each function returns a Status. Text that is malformed, or that has an instruction we lack, is left in `fault`.
#pragma once

#include "../runtime/runtime.h"

namespace gpukernel::emulator {

struct PtxModule;

struct PtxKernel {
    size_t parameter_count;
    const size_t* parameter_sizes;
    size_t static_shared, constant_bytes, local_bytes, max_threads;
    size_t cluster[3];  // zeros, unless the kernel demands a shape
};

enum PtxLaunchFlags { PTX_COOPERATIVE = 1, PTX_SHARED_NEEDS_OPT_IN = 2 };
constexpr int PTX_INVALID = 218, PTX_NOT_FOUND = 500;

// Reads the declarations only. A kernel's body is decoded when it is first asked for.
EXPORT int gpukernel_ptx_load(PtxModule** module, const char* text, size_t bytes, const char* label, const Module* gpu);
EXPORT int gpukernel_ptx_kernel(PtxKernel** kernel, PtxModule* module, const char* name);
EXPORT int gpukernel_ptx_global(void** address, size_t* bytes, PtxModule* module, const char* name);

// `sizes` has the grid, the block and the cluster. The arguments are copied.
EXPORT int gpukernel_ptx_launch(PtxKernel* kernel, const dim3* sizes, size_t shared, ihipStream_t* stream, void** arguments,
                                size_t flags);

// As cuTensorMapEncodeTiled.
EXPORT int gpukernel_ptx_encode_tensor_map(void* map, int data_type, unsigned rank, void* address, const uint64_t* sizes,
                                           const uint64_t* strides, const uint32_t* box, const uint32_t* element_strides,
                                           int interleave, int swizzle, int l2_promotion, int fill);

}  // namespace gpukernel::emulator
