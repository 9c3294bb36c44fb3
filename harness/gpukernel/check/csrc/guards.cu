// For a contract that makes its inputs and judges its results elsewhere.
struct Problem {
  long long unused;
};

#include "steps.cuh"

__device__ inline void contract_step(const Problem&, const Job&) {}
