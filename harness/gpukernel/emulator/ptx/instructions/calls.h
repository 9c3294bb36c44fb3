// A call's arguments and results, which are variables in the caller's frame.
#pragma once

#include "lanewise.h"

namespace gpukernel::emulator::ptx {

struct Call {
    const Routine* caller;
    List<const Variable*> arguments, results;
};

inline char* stack_of(const Warp& warp, int lane) { return warp.stacks + size_t(lane) * warp.worker->grid.kernel.stack_bytes; }

void decode_system_call(Decoder& decoder, const Function& function, const Call& site);

}  // namespace gpukernel::emulator::ptx
