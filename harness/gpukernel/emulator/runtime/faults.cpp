// Turns what goes wrong in a kernel into a record, and leaves the launch with the process intact.
#include <dlfcn.h>
#include <stdarg.h>
#include <ucontext.h>

#include "runtime.h"

extern "C" [[noreturn]] void __assert_fail(const char*, const char*, unsigned, const char*) noexcept;

namespace gpukernel::emulator {

thread_local Fault fault;
thread_local int launchers_active;
static thread_local bool launch_is_live;

void stop(Failure kind, const char* format, ...) {
    char cause[850];
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    fault.kind = kind;
    if (!launch_is_live) {
        snprintf(fault.message, sizeof fault.message, "%s", cause);
        if (launchers_active) throw Abandoned();
        fprintf(stderr, "%s\n", cause);
        abort();
    }
    char place[100] = "";
    if (kind != Failure::launch && kind != Failure::unsupported) {
        const uint3 block = gpukernel_block_index, thread = running.thread ? running.thread->index : uint3{};
        const int length = sprintf(place, ", in block (%u, %u, %u)", block.x, block.y, block.z);
        if (running.thread) sprintf(place + length, ", thread (%u, %u, %u)", thread.x, thread.y, thread.z);
    }
    snprintf(fault.message, sizeof fault.message, "%.70s%s: %s", running.launch.name, place, cause);
    leave_launch();
}

// What `assert` calls in place of __assert_fail.
EXPORT void gpukernel_assert_fail(const char* text, const char* file, unsigned line, const char* function) noexcept {
    if (!in_kernel()) __assert_fail(text, file, line, function);
    stop(Failure::assertion, "device assertion `%s` failed at %s:%u", text, file, line);
}

// Signals are caught only during a launch, so that a crash in host code stays a crash.

constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGINT};
static struct sigaction previous[NSIG];
static stack_t previous_stack;

#if defined(__x86_64__)
static void* instruction_of(const ucontext_t& context) { return (void*)context.uc_mcontext.gregs[REG_RIP]; }
static int access_of(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_ERR] & 2 ? 2 : 1; }
#else
static void* instruction_of(const ucontext_t& context) { return (void*)context.uc_mcontext.pc; }
static int access_of(const ucontext_t& context) {
    struct Record { uint32_t magic, size; uint64_t syndrome; };
    constexpr uint32_t SYNDROME_MAGIC = 0x45535201, WRITE_BIT = 1 << 6;
    for (auto* record = (const Record*)context.uc_mcontext.__reserved; record->size;
         record = (const Record*)((const char*)record + record->size))
        if (record->magic == SYNDROME_MAGIC) return record->syndrome & WRITE_BIT ? 2 : 1;
    return 0;
}
#endif

[[noreturn]] static void report_access(const siginfo_t& info, const ucontext_t& context) {
    const uintptr_t address = uintptr_t(info.si_addr);
    if (info.si_code == SI_KERNEL) stop(Failure::address, "illegal address: a pointer holds no address at all");
    if (overflowed_stack(address)) stop(Failure::other, "stack overflow: a thread has 512 KiB of local memory");
    fault.access = access_of(context);
    const char* access = fault.access == 2 ? "write" : fault.access ? "read" : "access";
    if (is_shared(info.si_addr)) stop(Failure::address, "illegal address: %s far outside shared memory", access);
    char place[200];
    describe_address(fault.address = address, place, sizeof place);
    stop(Failure::address, "illegal address: %s at %#zx%s", access, address, place);
}

static bool same_library(const void* one, const void* other) {
    Dl_info first, second;
    return dladdr(one, &first) && dladdr(other, &second) && first.dli_fbase == second.dli_fbase;
}

static void on_interrupt(const ucontext_t& context) {
    if (!launch_is_live) return void(pthread_kill(running.host_thread, SIGINT));
    running.interrupts = running.interrupts + 1;
    // Leaving malloc, printf or our own lists half done is the last resort; the scheduler also looks.
    const void* instruction = instruction_of(context);
    const bool delicate = same_library(instruction, (void*)fflush) || same_library(instruction, (void*)on_interrupt);
    if (!delicate || running.interrupts > 1) stop(Failure::interrupted, "interrupted");
}

static void on_signal(int number, siginfo_t* info, void* raw_context) {
    const ucontext_t& context = *(ucontext_t*)raw_context;
    if (number == SIGINT) return on_interrupt(context);
    if (!launch_is_live || info->si_code <= 0) {  // another thread's crash, or sent by kill
        sigaction(number, &previous[number], nullptr);
        if (info->si_code <= 0) raise(number);
        return;
    }
    if (number == SIGSEGV || number == SIGBUS) report_access(*info, context);
    if (number == SIGFPE) stop(Failure::other, "integer division by zero, whose result on a GPU is unspecified");
    stop(Failure::trap, "the kernel trapped");
}

void catch_signals() {
    static char handler_stack[128 << 10];
    const stack_t stack{handler_stack, 0, sizeof handler_stack};
    sigaltstack(&stack, &previous_stack);
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    // A handler leaves by switching stacks, so the signal must not stay blocked.
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    launch_is_live = true;
    for (int number : SIGNALS) sigaction(number, &action, &previous[number]);
    if (previous[SIGINT].sa_handler == SIG_IGN || previous[SIGINT].sa_handler == SIG_DFL)
        sigaction(SIGINT, &previous[SIGINT], nullptr);
}

void restore_signals() {
    for (int number : SIGNALS) sigaction(number, &previous[number], nullptr);
    launch_is_live = false;
    sigaltstack(&previous_stack, nullptr);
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
    fault.access = check->use < 2 ? check->use + 1 : 0;
    fault.address = is_shared(pointer) ? 0 : uintptr_t(pointer);
    const char* access = fault.access == 2 ? "write" : fault.access ? "read" : "access";
    stop(Failure::misaligned, "misaligned address: %s of %s at %p%s, which is not a multiple of %d, at %s:%u", access,
         check->type->name, pointer, is_shared(pointer) ? " in shared memory" : "", 1 << check->log_alignment,
         check->place.file, check->place.line);
}

EXPORT void __ubsan_handle_missing_return(SourcePlace* place) {
    stop(Failure::unsupported, "the function at %s:%u ends without returning a value, which the emulator cannot run",
         place->file, place->line);
}

}  // namespace gpukernel::emulator
