#pragma once
#include <cuda_fp16.h>
#include <cuda_runtime.h>
#include <sys/types.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

#define CEIL_DIV(a, b) (((a) + (b) - 1) / (b))
#define CUDA_CHECK(call) cuda_check((call), __FILE__, __LINE__)

void cuda_check(cudaError_t error, const char *file, int line);
