// Two kernels that give each row of a matrix to one block of 128 threads.

constexpr int THREADS = 128;

template <class Combine> __device__ float across_block(float value, Combine combine) {
  __shared__ float values[THREADS];
  values[threadIdx.x] = value;
  for (int half = THREADS / 2; half; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) values[threadIdx.x] = combine(values[threadIdx.x], values[threadIdx.x + half]);
  }
  __syncthreads();
  const float total = values[0];
  __syncthreads();  // before the next call overwrites it
  return total;
}

__global__ void row_sums(const float* x, float* sums, int width) {
  float sum = 0;
  for (int i = threadIdx.x; i < width; i += THREADS) sum += x[blockIdx.x * width + i];
  sum = across_block(sum, [](float a, float b) { return a + b; });
  if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

__global__ void softmax(const float* x, float* y, int width) {
  x += blockIdx.x * width, y += blockIdx.x * width;
  float top = -3e38f, sum = 0;
  for (int i = threadIdx.x; i < width; i += THREADS) top = fmaxf(top, x[i]);
  top = across_block(top, [](float a, float b) { return fmaxf(a, b); });
  for (int i = threadIdx.x; i < width; i += THREADS) sum += __expf(x[i] - top);
  sum = across_block(sum, [](float a, float b) { return a + b; });
  for (int i = threadIdx.x; i < width; i += THREADS) y[i] = __expf(x[i] - top) / sum;
}
