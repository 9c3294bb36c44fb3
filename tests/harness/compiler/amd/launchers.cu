// A file as CUDA repositories have them: kernels, launchers, error macros and a main(), with few includes.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cuda_fp8.h>

#include <cstdio>
#include <vector>

#define CHECK(call)                                         \
  if (cudaError_t error = (call); error != cudaSuccess) {   \
    fprintf(stderr, "%s\n", cudaGetErrorString(error));     \
    exit(EXIT_FAILURE);                                     \
  }

__device__ float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

template <class T> __global__ void scale(int n, const T* in, __nv_bfloat16* out, __nv_fp8_e4m3* small, half by) {
  float4 sum = {0};
  for (int i = threadIdx.x; i < n; i += blockDim.x) sum = sum + make_float4(std::exp(float(in[i])), 0, 0, 0);
  sum.x = std::max(sum.x, __shfl_xor_sync(0xffffffff, sum.x, 16));
  __syncwarp();
  out[threadIdx.x] = __float2bfloat16(sum.x * __half2float(by));
  small[threadIdx.x] = __nv_fp8_e4m3(sum.x);
}

int launch(int n, const half* in, __nv_bfloat16* out, cudaStream_t stream) {
  dim3 blockDim(std::min(n, 256)), gridDim(ceil(n / 256.0));
  CHECK(cudaFuncSetAttribute(scale<half>, cudaFuncAttributeMaxDynamicSharedMemorySize, 1024));
  scale<half><<<gridDim, blockDim, 0, stream>>>(n, in, out, nullptr, 2.0f);
  return cudaGetLastError();
}

int main() {
  std::vector<half> host(64);
  half* in;
  CHECK(cudaMalloc(&in, 128));
  CHECK(cudaMemcpy(in, host.data(), 128, cudaMemcpyHostToDevice));
  return launch(64, in, nullptr, 0);
}
