// All that a check does on the device. It is one kernel, so that a first run waits for one compilation.
#include "compare.cuh"
#include "memory.cuh"

// As in tools.py.
enum Step : Index { PATTERNS, TABLE, FILL, COMPARE, DESCRIBE, SURROUND, STRAYS, DIGEST, POLLUTE, LINGER };

struct Job {
  Step step;
  Matrix matrix;
  Region region;
  Index numbers[5];
  void* out;
};

// Launches take longer than most steps do, so those that do not depend on each other share one.
struct Jobs {
  Job each[12];
};

__global__ void __launch_bounds__(256) check_step(const Problem problem, const Jobs jobs) {
  const Job job = jobs.each[blockIdx.y];
  const Index first = job.numbers[0];
  switch (job.step) {
    case PATTERNS: return make_patterns(problem);
    case TABLE: return make_table(problem);
    case FILL: return fill(problem, Operand(first), job.matrix);
    case COMPARE: return compare(problem, job.matrix, first, (Tally*)job.out);
    case DESCRIBE: return describe(problem, job.matrix, job.numbers, (double*)job.out);
    case SURROUND: return surround(job.region, first);
    case STRAYS: return find_strays(job.region, first, (Watch*)job.out);
    case DIGEST: return digest(job.region, first, (Watch*)job.out);
#ifndef GPUKERNEL_EMULATED
    case POLLUTE: return pollute_shared(first, job.numbers[1]);
    case LINGER: return linger(first);
#endif
  }
}
