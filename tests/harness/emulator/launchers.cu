// The ways in which host code names a kernel and gives it arguments.
#include <cooperative_groups.h>
#include <cublas_v2.h>

#include <algorithm>
#include <memory>
#include <vector>
using namespace std;

struct Amount { int by; };
namespace ops {
template <class T, int TIMES = 1> __global__ void add(T* x, T by, const T* unless = nullptr) {
  if (!unless) x[threadIdx.x] += min(TIMES, 9) * by;
}
}  // namespace ops
__global__ void add_amount(int* x, Amount amount, const int* unless) { if (!unless) x[threadIdx.x] += amount.by; }
#define LAUNCH(kernel, ...) kernel<<<1, dim3(4)>>>(__VA_ARGS__)

void every_way(int* x, cudaStream_t stream) {
  int calls = 0;
  vector<int> amounts{1, 10};
  const auto kept = make_shared<int>(100);
  ops::add<<<1, 4>>>(x, amounts[calls++]);
  if (calls == 1) ::ops::add<int, (4 > 2) + 1><<<1, max(4, 1), 0, 0>>>(x, amounts[calls++]);
  else ops::add<<<1, 4>>>(x, -1);
  LAUNCH(add_amount, x, {*kept}, 0);
  void (*table[])(int*, Amount, const int*) = {add_amount};
  table[0]<<<1, 8 >> 1>>>(x, Amount{1000}, NULL);
  (*table[0])<<<1,
                4>>>(x, Amount{10000}, nullptr);
  Amount amount{100000};
  const int* none = nullptr;
  void* values[] = {&x, &amount, &none};
  cudaDeviceSynchronize();
  cudaLaunchKernel((void*)add_amount, 1, 4, values, 0, stream);
}

__global__ void rotate_blocks(int* x) {
  const int mine = x[blockIdx.x];
  cooperative_groups::this_grid().sync();
  x[(blockIdx.x + 1) % gridDim.x] = mine;
}
void cooperate(int* x) {
  void* values[] = {&x};
  cudaLaunchCooperativeKernel((const void*)rotate_blocks, 4, 1, values);
}

__global__ void roomy(int* x) {
  extern __shared__ int room[];
  x[0] = room[20000] = 7;
}
void large_shared(int* x, bool opt_in) {
  if (opt_in) cudaFuncSetAttribute(roomy, cudaFuncAttributeMaxDynamicSharedMemorySize, 90000);
  roomy<<<1, 1, 90000>>>(x);
}

void vendor(float* x) {
  cublasHandle_t handle;
  cublasCreate(&handle);
  cublasSaxpy(handle, 1, x, x, 1, x, 1);
}
