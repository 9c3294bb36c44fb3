#include "cycles.cuh"

struct Copy {
  char* to;
  const char* from;
  size_t bytes;
};

struct Copies {
  Copy each[8];
};

// The worst kernel that a programmatic dependent launch may follow: it lets that start at once, and writes late.
__global__ void predecessor(const Copies copies, long long cycles) {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
  for (Stopwatch watch; watch.cycles() < cycles;) {}
  for (const Copy& copy : copies.each)
    for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < copy.bytes; at += gridDim.x * blockDim.x)
      copy.to[at] = copy.from[at];
}
