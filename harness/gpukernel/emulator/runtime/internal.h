// What the runtime's own files share.
#pragma once

#include "runtime.h"

namespace gpukernel::emulator {

struct Fault {
    Failure kind;
    Access access;
    bool in_shared;
    uintptr_t address;
    char message[1024];
};
extern thread_local Fault fault;
extern thread_local int launchers_active;
extern Schedule schedule;

int allocate_pages(void** pointer, size_t* bytes, bool guarded);
void unmap_released();
bool work_is_pending();

}  // namespace gpukernel::emulator
