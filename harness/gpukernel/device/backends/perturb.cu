#include "cycles.cuh"

// Fills the shared memory that the next kernel will find, and then keeps its stream busy.
__global__ void perturb(unsigned word, unsigned shared_words, long long cycles) {
  extern __shared__ unsigned words[];
  for (unsigned at = threadIdx.x; at < shared_words; at += blockDim.x) ((volatile unsigned*)words)[at] = word;
  for (Stopwatch watch; watch.cycles() < cycles;) {}
}
