// All that a check does on the device. It is one kernel, so that a first run waits for one compilation.
// The source that includes this defines `Problem` before it, and `contract_step` after it.
#pragma once

#include "memory.cuh"

#ifdef GPUKERNEL_EMULATED
#pragma gpukernel unwatched
#endif

// As in tools.py.
enum Step : Index { SURROUND, STRAYS, DIGEST, FIRST_OF_CONTRACT };

constexpr int MAP_ROWS = 16, MAP_COLUMNS = 48, INDEX_BITS = 44;

// As in tools.py. All start as zero, so the lowest row and column are kept as complements.
struct Tally {
  Word wrong, unchanged, not_finite, signature, worst, not_first_row, last_row, not_first_column, last_column;
  unsigned map[MAP_ROWS][MAP_COLUMNS];
};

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

__device__ inline void contract_step(const Problem& problem, const Job& job);

__global__ void __launch_bounds__(256, 3) check_step(const Problem problem, const Jobs jobs) {
  const Job& job = jobs.each[blockIdx.y];
  const Index first = job.numbers[0];
  switch (job.step) {
    case SURROUND: return surround(job.region, first);
    case STRAYS: return find_strays(job.region, first, (Watch*)job.out);
    case DIGEST: return digest(job.region, first, (Watch*)job.out);
    default: return contract_step(problem, job);
  }
}
