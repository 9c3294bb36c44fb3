// Turns what goes wrong in a kernel into a record, and leaves the launch with the process intact.
#include <dlfcn.h>
#include <sys/syscall.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <ucontext.h>

#include "internal.h"

namespace gpukernel::emulator {

thread_local Fault fault;
thread_local int launchers_active;
static thread_local sigjmp_buf* way_out;

static struct {
    Grid* grid;
    pthread_t host_thread;
    Fault first_fault;  // of any of its host threads
    volatile sig_atomic_t interrupts, failures;
} live;

bool in_kernel() { return way_out; }
bool has_failed() { return fault.kind != Failure::none; }

void stop(Failure kind, const char* format, ...) {
    char cause[850], place[400] = "";
    va_list values;
    va_start(values, format);
    vsnprintf(cause, sizeof cause, format, values);
    va_end(values);
    fault.kind = kind;
    if (!way_out) {
        snprintf(fault.message, sizeof fault.message, "%s", cause);
        if (launchers_active) throw Abandoned();
        fprintf(stderr, "%s\n", cause);
        abort();
    }
    if (kind != Failure::launch && kind != Failure::unsupported) live.grid->locate(place, sizeof place);
    snprintf(fault.message, sizeof fault.message, "%.70s%s: %s", live.grid->launch.name, place, cause);
    if (!__sync_fetch_and_add(&live.failures, 1)) live.first_fault = fault;
    siglongjmp(*way_out, 1);
}

const char* note_access(Access access, uintptr_t global_address, bool in_shared) {
    if (access != Access::unknown) fault.access = access;
    fault.address = global_address;
    fault.in_shared = in_shared;
    return fault.access == Access::write ? "write" : fault.access == Access::read ? "read" : "access";
}

void heed_interrupt() {
    if (live.interrupts || live.failures) stop(Failure::interrupted, "interrupted");
}

// Signals are caught only during a launch, so that a crash in host code stays a crash.

constexpr int SIGNALS[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGINT};
static struct sigaction previous[NSIG];

#if defined(__x86_64__)
static void* instruction_of(const ucontext_t& context) { return (void*)context.uc_mcontext.gregs[REG_RIP]; }
static Access access_of(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_ERR] & 2 ? Access::write : Access::read; }
#else
static void* instruction_of(const ucontext_t& context) { return (void*)context.uc_mcontext.pc; }
static Access access_of(const ucontext_t& context) {
    struct Record { uint32_t magic, size; uint64_t syndrome; };
    constexpr uint32_t SYNDROME_MAGIC = 0x45535201, WRITE_BIT = 1 << 6;
    for (auto* record = (const Record*)context.uc_mcontext.__reserved; record->size;
         record = (const Record*)((const char*)record + record->size))
        if (record->magic == SYNDROME_MAGIC) return record->syndrome & WRITE_BIT ? Access::write : Access::read;
    return Access::unknown;
}
#endif

[[noreturn]] static void report_access(const siginfo_t& info, const ucontext_t& context) {
    const uintptr_t address = uintptr_t(info.si_addr);
    if (info.si_code == SI_KERNEL) stop(Failure::address, "illegal address: a pointer holds no address at all");
    note_access(access_of(context), address);
    live.grid->explain(address);
    const char* access = note_access(Access::unknown, address);
    char place[200];
    describe_address(address, place, sizeof place);
    stop(Failure::address, "illegal address: %s at %#zx%s", access, address, place);
}

static bool same_library(const void* one, const void* other) {
    Dl_info first, second;
    return dladdr(one, &first) && dladdr(other, &second) && first.dli_fbase == second.dli_fbase;
}

// A loop with no barrier never makes the engine look, so an interrupt that was put off comes again.
// These are raw system calls, as a handler may not allocate.
static int reminder = -1;

static void start_reminding() {
    if (reminder >= 0) return;
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID, event.sigev_signo = SIGINT, event._sigev_un._tid = syscall(SYS_gettid);
    const itimerspec every_millisecond{{0, 1000000}, {0, 1000000}};
    if (!syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &reminder)) syscall(SYS_timer_settime, reminder, 0, &every_millisecond, nullptr);
}

static void stop_reminding() {
    if (reminder >= 0) syscall(SYS_timer_delete, reminder), reminder = -1;
}

static void on_interrupt(const ucontext_t& context, bool is_reminder) {
    if (!pthread_equal(live.host_thread, pthread_self())) return void(pthread_kill(live.host_thread, SIGINT));
    live.interrupts = live.interrupts + !is_reminder;
    // Leaving malloc, printf or our own lists half done is the last resort; the engine also looks.
    const void *instruction = instruction_of(context), *engine = *(void**)live.grid;
    const bool delicate = same_library(instruction, (void*)fflush) || same_library(instruction, &live) ||
                          same_library(instruction, engine);
    if (way_out && (!delicate || live.interrupts > 1)) stop(Failure::interrupted, "interrupted");
    if (way_out) start_reminding();
}

static void on_signal(int number, siginfo_t* info, void* raw_context) {
    const ucontext_t& context = *(ucontext_t*)raw_context;
    if (number == SIGINT) return on_interrupt(context, reminder >= 0 && info->si_code == SI_TIMER);
    if (!way_out || info->si_code <= 0) {  // another thread's crash, or sent by kill
        sigaction(number, &previous[number], nullptr);
        if (info->si_code <= 0) raise(number);
        return;
    }
    if (number == SIGSEGV || number == SIGBUS) report_access(*info, context);
    if (number == SIGFPE) stop(Failure::other, "integer division by zero, whose result on a GPU is unspecified");
    stop(Failure::trap, "the kernel trapped");
}

void contain(void (*work)(void*), void* context) {
    char handler_stack[64 << 10];
    stack_t previous_stack, stack{handler_stack, 0, sizeof handler_stack};
    sigaltstack(&stack, &previous_stack);
    sigjmp_buf here, *const outer = way_out;
    way_out = &here;
    if (!sigsetjmp(here, false)) work(context);
    way_out = outer;
    sigaltstack(&previous_stack, nullptr);
}

void Grid::restart_watch() {
    races::end_launch();
    races::begin_launch(launch, schedule.watch);
}

void Grid::run() {
    live.grid = this;
    live.host_thread = pthread_self();
    live.interrupts = live.failures = 0;
    struct sigaction action = {};
    action.sa_sigaction = on_signal;
    // A handler leaves by a jump, so the signal must not stay blocked.
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER;
    for (int number : SIGNALS) sigaction(number, &action, &previous[number]);
    if (previous[SIGINT].sa_handler == SIG_IGN || previous[SIGINT].sa_handler == SIG_DFL)
        sigaction(SIGINT, &previous[SIGINT], nullptr);
    races::begin_launch(launch, schedule.watch);
    contain([](void* grid) { ((Grid*)grid)->execute(); }, this);
    stop_reminding();
    for (int number : SIGNALS) sigaction(number, &previous[number], nullptr);
    finish();
    races::end_launch();
    fflush(stdout);
    if (live.failures) fault = live.first_fault;
    else if (live.interrupts) fault = {Failure::interrupted};
}

}  // namespace gpukernel::emulator
