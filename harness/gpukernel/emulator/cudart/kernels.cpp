// What nvcc's generated code registers, and the launching of it.
#include "cudart.h"

namespace gpukernel::emulator::cudart {

// One translation unit. Its PTX is read when a kernel or a variable of it is first wanted.
struct Unit {
    const char* ptx;
    PtxModule* module;
};

// A kernel or a variable, which the host knows by the address of a stub or a shadow.
struct Symbol {
    const void* host;
    Unit* unit;
    const char* name;
    bool is_managed;  // then `host` is a pointer to it, which we fill in
};

struct Configuration {
    dim3 grid, block;
    size_t shared;
    ihipStream_t* stream;
};

static List<Symbol> symbols;
static thread_local List<Configuration> configurations;  // a launch's arguments may launch too

// The headers are those of fatbinary_section.h's wrapper and, as observed, of the fat binary. It is not compressed.
EXPORT Unit* __wrap___cudaRegisterFatBinary(const char* const* wrapper) {
    const char* image = wrapper[1];
    return new Unit{(const char*)memmem(image, 16 + *(const uint64_t*)(image + 8), ".version ", 9)};
}
API(__cudaRegisterFatBinaryEnd)() { return SUCCESS; }
API(__cudaUnregisterFatBinary)() { return SUCCESS; }

static int add(const Symbol& symbol) {
    Lock lock;
    return symbols.add(symbol), SUCCESS;
}
API(__cudaRegisterFunction)(Unit* unit, const void* stub, const char*, const char* name) { return add({stub, unit, name}); }
API(__cudaRegisterVar)(Unit* unit, const void* shadow, const char*, const char* name) { return add({shadow, unit, name}); }
API(__cudaRegisterManagedVar)(Unit* unit, const void* pointer, const char*, const char* name) { return add({pointer, unit, name, true}); }

static PtxModule* module_of(Unit& unit) {
    if (!unit.module && unit.ptx) gpukernel_ptx_load(&unit.module, unit.ptx, strlen(unit.ptx), "<PTX of the launcher>", &gpu);
    return unit.module;
}

static const Symbol* find(const void* host) {
    for (const Symbol& symbol : symbols)
        if (symbol.host == host || (symbol.is_managed && *(void**)symbol.host == host)) return module_of(*symbol.unit) ? &symbol : nullptr;
    return nullptr;
}

API(__cudaInitModule)(Unit* unit) {
    return !answer([&] {
        Lock lock;
        size_t bytes;
        for (const Symbol& symbol : symbols)
            if (symbol.unit == unit && symbol.is_managed && module_of(*unit))
                gpukernel_ptx_global((void**)symbol.host, &bytes, unit->module, symbol.name);
        return SUCCESS;
    });
}

int find_variable(char** address, const void* shadow, size_t offset, size_t bytes, size_t* size) {
    Lock lock;
    size_t whole;
    const Symbol* symbol = find(shadow);
    if (!symbol || gpukernel_ptx_global((void**)address, &whole, symbol->unit->module, symbol->name)) return cudaErrorInvalidSymbol;
    if (size) *size = whole;
    *address += offset;
    return offset > whole || bytes > whole - offset ? INVALID_VALUE : SUCCESS;
}

template <class Work> static int with_kernel(const void* stub, Work work) {
    return answer([&]() -> int {
        Lock lock;
        PtxKernel* kernel;
        const Symbol* symbol = find(stub);
        if (!symbol || gpukernel_ptx_kernel(&kernel, symbol->unit->module, symbol->name)) return cudaErrorInvalidDeviceFunction;
        return work(*kernel);
    });
}

// Launches

static int launch(const void* stub, const Configuration& how, void** arguments, dim3 cluster = {}, bool cooperative = false) {
    const dim3 sizes[] = {how.grid, how.block, cluster};
    const size_t flags = PTX_SHARED_NEEDS_OPT_IN | (cooperative ? PTX_COOPERATIVE : 0);
    return with_kernel(stub, [&](PtxKernel& kernel) { return gpukernel_ptx_launch(&kernel, sizes, how.shared, how.stream, arguments, flags); });
}

API(__cudaPushCallConfiguration)(dim3 grid, dim3 block, size_t shared, ihipStream_t* stream) {
    return configurations.add({grid, block, shared, stream}), SUCCESS;
}
API(__cudaPopCallConfiguration)(dim3* grid, dim3* block, size_t* shared, ihipStream_t** stream) {
    if (!configurations.size) return cudaErrorMissingConfiguration;
    const Configuration& how = configurations[--configurations.size];
    return *grid = how.grid, *block = how.block, *shared = how.shared, *stream = how.stream, SUCCESS;
}

// A kernel's handle is its stub.
API(__cudaGetKernel)(const void** handle, const void* stub) { return *handle = stub, SUCCESS; }
API(cudaGetKernel)(const void** handle, const void* stub) { return *handle = stub, SUCCESS; }
API(cudaGetFuncBySymbol)(const void** handle, const void* stub) { return *handle = stub, SUCCESS; }

API(cudaLaunchKernel)(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared, ihipStream_t* stream) {
    return launch(stub, {grid, block, shared, stream}, arguments);
}
API(__cudaLaunchKernel)(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared, ihipStream_t* stream) {
    return launch(stub, {grid, block, shared, stream}, arguments);
}
API(cudaLaunchCooperativeKernel)(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared, ihipStream_t* stream) {
    return launch(stub, {grid, block, shared, stream}, arguments, {}, true);
}

static const cudaLaunchAttributeValue* attribute(const cudaLaunchConfig_t& config, cudaLaunchAttributeID id) {
    for (unsigned index = 0; index < config.numAttrs; ++index)
        if (config.attrs[index].id == id) return &config.attrs[index].val;
    return nullptr;
}

static dim3 cluster_of(const cudaLaunchConfig_t& config) {
    const auto* value = attribute(config, cudaLaunchAttributeClusterDimension);
    return value ? dim3(value->clusterDim) : dim3();
}

API(cudaLaunchKernelExC)(const cudaLaunchConfig_t* config, const void* stub, void** arguments) {
    const auto* cooperative = attribute(*config, cudaLaunchAttributeCooperative);
    const Configuration how{config->gridDim, config->blockDim, config->dynamicSmemBytes, (ihipStream_t*)config->stream};
    return launch(stub, how, arguments, cluster_of(*config), cooperative && cooperative->cooperative);
}

// Attributes and occupancy. An SM holds one block, so that a persistent kernel takes several turns.

API(cudaFuncSetAttribute)(const void* stub, cudaFuncAttribute attribute, int value) {
    return with_kernel(stub, [&](PtxKernel& kernel) -> int {
        if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return SUCCESS;
        return kernel.static_shared + value > gpu.shared_limit ? INVALID_VALUE : allow_dynamic_shared(gpu, &kernel, value);
    });
}
API(cudaFuncSetCacheConfig)() { return SUCCESS; }
API(cudaFuncSetSharedMemConfig)() { return SUCCESS; }

API(cudaFuncGetAttributes)(cudaFuncAttributes* attributes, const void* stub) {
    return with_kernel(stub, [&](PtxKernel& kernel) {
        *attributes = {kernel.static_shared, kernel.constant_bytes, kernel.local_bytes, int(kernel.max_threads)};
        attributes->numRegs = 32;
        attributes->ptxVersion = attributes->binaryVersion = 10 * gpu.major + gpu.minor;
        attributes->maxDynamicSharedSizeBytes = gpu.static_shared_limit - kernel.static_shared;
        return SUCCESS;
    });
}

API(cudaOccupancyMaxActiveBlocksPerMultiprocessor)(int* blocks, const void* stub, int threads, size_t shared) {
    return with_kernel(stub, [&](PtxKernel& kernel) {
        return *blocks = size_t(threads) <= kernel.max_threads && kernel.static_shared + shared <= gpu.shared_limit, SUCCESS;
    });
}
API(cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags)(int* blocks, const void* stub, int threads, size_t shared) {
    return __wrap_cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, stub, threads, shared);
}
API(cudaOccupancyMaxActiveClusters)(int* clusters, const void* stub, const cudaLaunchConfig_t* config) {
    return with_kernel(stub, [&](PtxKernel& kernel) {
        const size_t blocks = kernel.cluster[0] ? kernel.cluster[0] * kernel.cluster[1] * kernel.cluster[2] : volume(cluster_of(*config));
        return blocks ? *clusters = MULTIPROCESSORS / blocks, SUCCESS : INVALID_VALUE;
    });
}
API(cudaOccupancyMaxPotentialClusterSize)(int* blocks) { return *blocks = gpu.max_cluster, SUCCESS; }

}  // namespace gpukernel::emulator::cudart
