// What the timer runs around the kernels that it times. All waits are counted in clock cycles.
#include "../device/backends/cycles.cuh"

// Takes a known number of cycles, so its duration gives the clock rate.
extern "C" __global__ void spin(long long cycles) {
    for (Stopwatch watch; watch.cycles() < cycles;) {
    }
}

// Keeps its stream waiting while the host queues work behind it. The deadline frees a host
// that waits for the stream in turn.
extern "C" __global__ void hold(const unsigned* released, unsigned ticket, long long deadline) {
    const volatile unsigned* flag = released;
    for (Stopwatch watch; *flag != ticket && watch.cycles() < deadline;) {
    }
}

// Flushes the caches. Unlike the driver's memset, it loads a card as the flush of Triton's timer does.
extern "C" __global__ void clear(uint4* memory) {
    uint4* own = memory + 2ll * blockIdx.x * blockDim.x + threadIdx.x;
    own[0] = own[blockDim.x] = uint4{0, 0, 0, 0};
}

// Reads each of `count` vectors once. The store never happens on zeros, but keeps the loads alive.
extern "C" __global__ void read_all(uint4* memory, long long count) {
    const long long step = (long long)gridDim.x * blockDim.x;
    unsigned seen = 0;
    for (long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x; i < count; i += step) {
        const uint4 vector = memory[i];
        seen |= vector.x | vector.y | vector.z | vector.w;
    }
    if (seen == 0x9e3779b9u) memory[0].x = 0;
}

// Independent chains of multiply-adds: 2 * 8 * 32 operations for each thread and round.
extern "C" __global__ void multiply_add(float* out, float factor, int rounds) {
    float chains[8];
#pragma unroll
    for (int i = 0; i < 8; ++i) chains[i] = float(threadIdx.x + i);
    for (int round = 0; round < rounds; ++round) {
#pragma unroll
        for (int step = 0; step < 8 * 32; ++step) chains[step % 8] = chains[step % 8] * factor + 1.0f;
    }
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) sum += chains[i];
    if (sum < 0) *out = sum;
}
