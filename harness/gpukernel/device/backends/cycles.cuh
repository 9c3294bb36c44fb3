// Counts clock cycles, for waits that must end on every GPU.
#pragma once

class Stopwatch {
  // RDNA's counter has only 20 bits, so there it is read as a sum of short steps.
#ifdef __AMDGCN__
  static constexpr long long STEP_MASK = (1 << 20) - 1;
#else
  static constexpr long long STEP_MASK = -1;
#endif
  long long last, total = 0;

 public:
  __device__ Stopwatch() : last(clock64()) {}

  __device__ long long cycles() {
    const long long now = clock64();
    total += (now - last) & STEP_MASK;
    last = now;
    return total;
  }
};
