#pragma once

template <int THREADS> __global__ void scale_kernel(float* values, int count, float factor) {
  const int i = blockIdx.x * THREADS + threadIdx.x;
  if (i < count) values[i] *= factor;
}

template <int THREADS> void scale(float* values, int count, float factor, cudaStream_t stream) {
  scale_kernel<THREADS><<<(count + THREADS - 1) / THREADS, THREADS, 0, stream>>>(values, count, factor);
}
