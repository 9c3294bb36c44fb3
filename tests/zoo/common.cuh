// What the zoo's kernels share. IN and OUT are the element types, and SUM is what they are summed in.
#pragma once
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

typedef IN In;
typedef OUT Out;
typedef SUM Sum;
typedef long long Index;

#define GEMM_PARAMETERS \
  int m, int n, int k, Sum alpha, const In *a, int lda, const In *b, int ldb, Sum beta, Out *c, int ldc

__device__ inline void finish(Out& out, Sum product, Sum beta) {
  out = Out(beta == 0 ? product : product + beta * Sum(out));
}
