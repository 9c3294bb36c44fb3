// Stacks for GPU threads, and the switch between them. swapcontext would be 25 times slower.
#include "engine.h"

#if defined(__x86_64__)
constexpr int SAVED_WORDS = 8, RETURN_WORD = 6;
asm(R"(
    .pushsection .text
    .globl gpukernel_switch
    .hidden gpukernel_switch
    .type gpukernel_switch, @function
gpukernel_switch:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    ret
    .popsection
)");
#elif defined(__aarch64__)
constexpr int SAVED_WORDS = 20, RETURN_WORD = 11;
asm(R"(
    .pushsection .text
    .p2align 2
    .globl gpukernel_switch
    .hidden gpukernel_switch
    .type gpukernel_switch, %function
gpukernel_switch:
    sub sp, sp, #160
    stp x19, x20, [sp, #0];  stp x21, x22, [sp, #16]; stp x23, x24, [sp, #32]
    stp x25, x26, [sp, #48]; stp x27, x28, [sp, #64]; stp x29, x30, [sp, #80]
    stp d8, d9, [sp, #96]; stp d10, d11, [sp, #112]; stp d12, d13, [sp, #128]; stp d14, d15, [sp, #144]
    mov x2, sp
    str x2, [x0]
    mov sp, x1
    ldp x19, x20, [sp, #0];  ldp x21, x22, [sp, #16]; ldp x23, x24, [sp, #32]
    ldp x25, x26, [sp, #48]; ldp x27, x28, [sp, #64]; ldp x29, x30, [sp, #80]
    ldp d8, d9, [sp, #96]; ldp d10, d11, [sp, #112]; ldp d12, d13, [sp, #128]; ldp d14, d15, [sp, #144]
    add sp, sp, #160
    ret
    .popsection
)");
#else
#error "the emulator runs on x86-64 and aarch64 only"
#endif

namespace gpukernel::emulator {

// A GPU thread has at most 512 KiB of local memory. Only pages that are touched cost anything.
constexpr size_t STACK_BYTES = 640 << 10, STACK_GUARD = 64 << 10;
// Each guard is a mapping of its own, of which a process has only so many.
constexpr size_t GUARDED_STACKS = 2048;

static List<char*> all_stacks, free_stacks;

char* take_stack() {
    if (free_stacks.size) return free_stacks[--free_stacks.size];
    char* stack = reserve(STACK_BYTES);
    const size_t guard = all_stacks.size < GUARDED_STACKS ? STACK_GUARD : 0;
    if (!stack || mprotect(stack + guard, STACK_BYTES - guard, PROT_READ | PROT_WRITE))
        stop(Failure::other, "there is no memory for another thread's stack");
    all_stacks.add(stack);
    return stack;
}

void give_back_stack(char* stack) { free_stacks.add(stack); }

void reclaim_stacks() {
    if (free_stacks.size == all_stacks.size) return;
    free_stacks.size = 0;
    for (char* stack : all_stacks) free_stacks.add(stack);
}

void* new_context(char* stack, void (*entry)()) {
    // Stacks whose tops were equally far into a page would all compete for the same cache lines.
    const size_t stagger = uintptr_t(stack) / STACK_BYTES % 61 * 192;
    // The room above takes a small overrun of a local array, which a GPU would also survive.
    void** words = (void**)(stack + STACK_BYTES - 4096 - stagger) - SAVED_WORDS;
    memset(words, 0, SAVED_WORDS * sizeof(void*));
    words[RETURN_WORD] = (void*)entry;
    return words;
}

bool is_local(const volatile void* pointer) {
    return uintptr_t(pointer) - uintptr_t(running.thread->stack) < STACK_BYTES;
}

bool overflowed_stack(uintptr_t address) { return address - uintptr_t(running.thread->stack) < STACK_GUARD; }

}  // namespace gpukernel::emulator
