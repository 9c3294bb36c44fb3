// Launches of compiled kernels, from a host launcher or from Python.
#include "engine.h"

namespace gpukernel::emulator {

int launch(const Launch& launch, Task* thread_body) {
    auto* grid = new SourceGrid;
    grid->launch = launch;
    grid->body = thread_body;
    return submit(grid);
}

// A launch's arguments, copied since it may run later.
struct PackedCall final : Task {
    void (*call)(void*, void**, void*);
    void* kernel;
    char* values;
    List<void*> pointers;

    void run() override { call(kernel, pointers.items, nullptr); }
    ~PackedCall() {
        free(values);
        free(pointers.items);
    }
};

// `sizes` has the grid, the block and the cluster. The list `arguments` starts with the lowest address.
EXPORT int gpukernel_launch(const Module* module, const char* name, void (*call)(void*, void**, void*), void* kernel,
                            const dim3* sizes, size_t shared, ihipStream_t* stream, char** arguments, size_t bytes) {
    auto* body = new PackedCall;
    body->call = call;
    body->kernel = kernel;
    body->values = (char*)aligned_alloc(128, round_up(bytes + 1, 128));
    if (bytes) memcpy(body->values, arguments[0], bytes);
    for (char** each = arguments; bytes && *each; ++each) body->pointers.add(body->values + (*each - arguments[0]));
    return launch({module, name, nullptr, sizes[0], sizes[1], sizes[2], shared, stream, false}, body);
}

}  // namespace gpukernel::emulator
