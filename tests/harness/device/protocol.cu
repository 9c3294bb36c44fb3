// Kernels for the tests that every backend must pass.

extern "C" __global__ void axpy(int n, float alpha, const float* x, float* y) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] += alpha * x[i];
}

struct Span {
  char tag;
  double scale;
  int first;
};

// Sizes alternate, so that each parameter needs padding before it.
__global__ void echo(signed char a, double b, short c, unsigned long long d, bool e, float f, Span g,
                     double* out) {
  const double values[] = {double(a), b, double(c), double(d), double(e), f, double(g.tag), g.scale,
                           double(g.first)};
  for (int i = 0; i < 9; ++i) out[i] = values[i];
}

__global__ void count_threads(unsigned* counts) {
  const unsigned block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const unsigned thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  atomicAdd(&counts[block * blockDim.x * blockDim.y * blockDim.z + thread], 1u);
}

namespace tiles {

template <class T, int THREADS> __global__ void reverse(int n, T* values) {
  extern __shared__ unsigned char memory[];
  T* staged = reinterpret_cast<T*>(memory);
  for (int i = threadIdx.x; i < n; i += THREADS) staged[i] = values[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += THREADS) values[i] = staged[n - 1 - i];
}

}  // namespace tiles
