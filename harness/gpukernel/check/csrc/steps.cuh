// All that a check does on the device. It is one kernel, so that a first run waits for one compilation.
// The source that includes this defines `Problem` before it, and `contract_step` after it.
#pragma once

#include "memory.cuh"

#ifdef GPUKERNEL_EMULATED
#pragma gpukernel unwatched
#endif

// As in tools.py.
enum Step : Index { GUARD, INSPECT, FIRST_OF_CONTRACT };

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
  if (job.step >= FIRST_OF_CONTRACT) return contract_step(problem, job);
  const Index filler = job.numbers[0], finds_strays = job.numbers[1];
  Region kept = job.region;  // what a kernel must leave as it found it
  kept.width = job.numbers[2];
  if (job.step == GUARD) surround(job.region, filler);
  else if (finds_strays) find_strays(job.region, filler, (Watch*)job.out);
  digest(kept, job.step == GUARD ? 1 : -1, (Watch*)job.out);
}
