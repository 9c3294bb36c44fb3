// All that a check does on the device. It is one kernel, so that a first run waits for one compilation.
#include "compare.cuh"
#include "memory.cuh"

// As in tools.py.
enum Step : int { PATTERNS, TABLE, FILL, COMPARE, DESCRIBE, SURROUND, STRAYS, DIGEST, POLLUTE, LINGER };

struct Numbers {
  Index values[5];
};

__global__ void __launch_bounds__(256)
    check_step(Step step, const Problem problem, const Matrix matrix, const Region region, const Numbers numbers, void* out) {
  const Index first = numbers.values[0];
  switch (step) {
    case PATTERNS: return make_patterns(problem);
    case TABLE: return make_table(problem);
    case FILL: return fill(problem, Operand(first), matrix);
    case COMPARE: return compare(problem, matrix, first, (Tally*)out);
    case DESCRIBE: return describe(problem, matrix, numbers.values, (double*)out);
    case SURROUND: return surround(region, first);
    case STRAYS: return find_strays(region, first, (Watch*)out);
    case DIGEST: return digest(region, first, (Watch*)out);
#ifndef GPUKERNEL_EMULATED
    case POLLUTE: return pollute_shared(first, numbers.values[1]);
    case LINGER: return linger(first);
#endif
  }
}
