// Makes a GEMM's inputs and judges its result, in the same launches as the guards.
#include "compare.cuh"

// As in contract.py.
enum GemmStep : Index { CLEAR_TABLE = FIRST_OF_CONTRACT, TABLE, FILL, COMPARE, DESCRIBE };

__device__ inline void contract_step(const Problem& problem, const Job& job) {
  switch (GemmStep(job.step)) {
    case CLEAR_TABLE: return clear_table(problem);
    case TABLE: return make_table(problem);
    case FILL: return fill(problem, Operand(job.numbers[0]), job.matrix);
    case COMPARE: return compare(problem, job.matrix, job.numbers[0], (Tally*)job.out);
    case DESCRIBE: return describe(problem, job.matrix, job.numbers, (double*)job.out);
  }
}
