// The functions of api.h that load and launch.
#include <stdarg.h>

#include "machine.h"

namespace gpukernel::emulator {

using namespace ptx;

// `stop` puts the failure on record, and `call_launcher` is where it returns to.
static int refuse(const Refusal& refusal) {
    const auto record = [](void* refusal, void**, void*) { stop(((Refusal*)refusal)->kind, "%s", ((Refusal*)refusal)->message); };
    call_launcher(record, (void*)&refusal, nullptr, nullptr);
    return PTX_INVALID;
}

PRINTF(2) static int refuse_launch(const Kernel& kernel, const char* format, ...) {
    Refusal refusal{Failure::launch};
    const int length = sprintf(refusal.message, "%.70s: ", kernel.name);
    va_list values;
    va_start(values, format);
    vsnprintf(refusal.message + length, sizeof refusal.message - length, format, values);
    va_end(values);
    return refuse(refusal), INVALID_CONFIGURATION;
}

int gpukernel_ptx_load(PtxModule** loaded, const char* text, size_t bytes, const char* label, const Module* gpu) try {
    while (bytes && !text[bytes - 1]) --bytes;
    char* copy = (char*)memcpy(calloc(bytes + 2, 1), text, bytes);
    PtxModule* module = new PtxModule{copy, copy + bytes, strdup(label), *gpu};
    module->gpu.arch = strdup(gpu->arch);
    read_declarations(*module);
    return *loaded = module, SUCCESS;
} catch (const Refusal& refusal) {
    return refuse(refusal);
}

static const Symbol* find(const PtxModule& module, const char* name, Symbol::Kind kind) {
    const Symbol* symbol = module.symbols.find({name, int(strlen(name))});
    return symbol && symbol->kind == kind ? symbol : nullptr;
}

int gpukernel_ptx_kernel(PtxKernel** kernel, PtxModule* module, const char* name) try {
    Lock lock;
    const Symbol* symbol = find(*module, name, Symbol::FUNCTION);
    if (!symbol || !symbol->function->is_kernel || !symbol->function->body) return PTX_NOT_FOUND;
    Function& function = *symbol->function;
    if (!function.decoded) function.decoded = decode_kernel(*module, function);
    return *kernel = function.decoded, SUCCESS;
} catch (const Refusal& refusal) {
    return refuse(refusal);
}

int gpukernel_ptx_global(void** address, size_t* bytes, PtxModule* module, const char* name) try {
    Lock lock;
    const Symbol* symbol = find(*module, name, Symbol::VARIABLE);
    if (!symbol || symbol->variable->space == SHARED) return PTX_NOT_FOUND;
    *address = (void*)address_of_global(*module, *symbol->variable);
    return *bytes = symbol->variable->bytes, SUCCESS;
} catch (const Refusal& refusal) {
    return refuse(refusal);
}

// What the kernel itself demands. The runtime checks the rest.
static int check(const Kernel& kernel, Launch& launch) {
    const u32 *block = kernel.function->required_block, *cluster = kernel.function->required_cluster;
    const Module& gpu = kernel.module->gpu;
    if (block[0] && memcmp(block, &launch.block, sizeof(dim3)))
        return refuse_launch(kernel, "its block must be (%u, %u, %u)", block[0], block[1], block[2]);
    if (kernel.max_threads < MAX_THREADS && volume(launch.block) > kernel.max_threads)
        return refuse_launch(kernel, "block has %zu threads, but the kernel's __launch_bounds__ allow %zu", volume(launch.block),
                             kernel.max_threads);
    if (kernel.static_shared && kernel.static_shared + launch.shared > gpu.shared_limit)
        return refuse_launch(kernel, "shared=%zu with the kernel's static %zu exceeds the %u bytes of shared memory that %s gives a block",
                             launch.shared, kernel.static_shared, gpu.shared_limit, gpu.arch);
    if (!cluster[0]) return SUCCESS;
    const dim3 shape(cluster[0], cluster[1], cluster[2]), grid = launch.grid;
    if ((volume(launch.cluster) > 1 && memcmp(&shape, &launch.cluster, sizeof shape)) || !volume(shape) ||
        volume(shape) > gpu.max_cluster || grid.x % shape.x || grid.y % shape.y || grid.z % shape.z)
        return refuse_launch(kernel, "__cluster_dims__(%u, %u, %u) does not fit the grid, the launch's cluster or %s", shape.x,
                             shape.y, shape.z, gpu.arch);
    return launch.cluster = shape, SUCCESS;
}

int gpukernel_ptx_launch(PtxKernel* handle, const dim3* sizes, size_t shared, ihipStream_t* stream, void** arguments, size_t flags) {
    const Kernel& kernel = *static_cast<Kernel*>(handle);
    Launch launch{&kernel.module->gpu, kernel.name, flags & PTX_SHARED_NEEDS_OPT_IN ? handle : nullptr,
                  sizes[0], sizes[1], sizes[2], shared, stream, bool(flags & PTX_COOPERATIVE)};
    if (const int status = check(kernel, launch)) return status;
    PtxGrid* grid = new PtxGrid(kernel);
    grid->launch = launch;
    grid->parameters = (char*)aligned_alloc(GRANULE, round_up(kernel.parameter_bytes + 1, GRANULE));
    for (const Variable* parameter : kernel.function->parameters) memcpy(grid->parameters + parameter->address, *arguments++, parameter->bytes);
    return submit(grid);
}

}  // namespace gpukernel::emulator
