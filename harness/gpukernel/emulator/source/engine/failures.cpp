// Where a fault is, and what a kernel calls when one of its own checks fails.
#include "watch.h"

extern "C" [[noreturn]] void __assert_fail(const char*, const char*, unsigned, const char*) noexcept;

namespace gpukernel::emulator {

void SourceGrid::locate(char* text, size_t room) {
    const uint3 block = gpukernel_block_index, thread = running.thread ? running.thread->index : uint3{};
    const int length = snprintf(text, room, ", in block (%u, %u, %u)", block.x, block.y, block.z);
    if (running.thread) snprintf(text + length, room - length, ", thread (%u, %u, %u)", thread.x, thread.y, thread.z);
}

void SourceGrid::explain(uintptr_t address) {
    if (watch::is_saving()) note_access(Access::write, address);
    if (running.thread && overflowed_stack(address))
        stop(Failure::other, "stack overflow: a thread has 512 KiB of local memory");
    if (is_shared((void*)address))
        stop(Failure::address, "illegal address: %s far outside shared memory", note_access(Access::unknown, 0, true));
}

// What `assert` calls in place of __assert_fail.
EXPORT void gpukernel_assert_fail(const char* text, const char* file, unsigned line, const char* function) noexcept {
    if (!in_kernel()) __assert_fail(text, file, line, function);
    stop(Failure::assertion, "device assertion `%s` failed at %s:%u", text, file, line);
}

// Kernels are built with two of the compiler's own checks, which call these.

struct SourcePlace {
    const char* file;
    unsigned line, column;
};

struct AlignmentCheck {
    SourcePlace place;
    struct Type { uint16_t kind, info; char name[1]; }* type;
    unsigned char log_alignment, use;
};

EXPORT void __ubsan_handle_type_mismatch_v1(AlignmentCheck* check, void* pointer) {
    // AMD's cards take any alignment, and local arrays live in registers.
    if (!in_kernel() || running.launch.module->amd || is_local(pointer)) return;
    const bool shared = is_shared(pointer);
    const char* access = note_access(Access(check->use < 2 ? check->use + 1 : 0), shared ? 0 : uintptr_t(pointer), shared);
    stop(Failure::misaligned, "misaligned address: %s of %s at %p%s, which is not a multiple of %d, at %s:%u", access,
         check->type->name, pointer, shared ? " in shared memory" : "", 1 << check->log_alignment,
         check->place.file, check->place.line);
}

EXPORT void __ubsan_handle_missing_return(SourcePlace* place) {
    stop(Failure::unsupported, "the function at %s:%u ends without returning a value, which the emulator cannot run",
         place->file, place->line);
}

}  // namespace gpukernel::emulator
