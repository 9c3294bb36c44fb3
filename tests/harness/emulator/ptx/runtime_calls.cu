// Host code that leans on CUDA's runtime and driver.
#include <cooperative_groups.h>
#include <cublas_v2.h>
#include <cuda.h>
#include <cudaTypedefs.h>
#include <curand.h>

#include <cuda/barrier>
#include <stdexcept>

#define CHECK(call) if (const int status = (call)) return status

__constant__ int weights[4];
__device__ int launches;
__managed__ int total;

__global__ void weigh(int* x) {
  atomicAdd(&total, x[threadIdx.x] *= weights[threadIdx.x]);
  if (threadIdx.x == 0) ++launches;
}

int symbols(int* x) {
  const int tail[] = {2, 3, 4};
  int count = 0;
  CHECK(cudaMemcpyToSymbol(launches, &count, sizeof count));
  CHECK(cudaMemcpyToSymbol(weights, tail, sizeof tail, sizeof(int)));
  if (cudaMemcpyToSymbol(weights, tail, sizeof tail, 2 * sizeof(int)) != cudaGetLastError()) return -1;
  total = 100;
  weigh<<<1, 4>>>(x);
  CHECK(cudaMemcpyFromSymbol(&count, launches, sizeof count));
  return 1000 * count + total;
}

__global__ void add(int* x, int amount) { x[threadIdx.x] += amount; }
__global__ void twice(int* x) { x[threadIdx.x] *= 2; }

int two_streams(int* x, bool wait) {
  cudaStream_t first, second;
  cudaEvent_t added;
  CHECK(cudaStreamCreate(&first) | cudaStreamCreate(&second) | cudaEventCreate(&added));
  add<<<1, 4, 0, first>>>(x, 10);
  CHECK(cudaEventRecord(added, first));
  if (wait) CHECK(cudaStreamWaitEvent(second, added));
  twice<<<1, 4, 0, second>>>(x);
  return cudaDeviceSynchronize();
}

int describe() {
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  return 100 * properties.major + properties.warpSize;
}

__global__ void roomy(int* x) {
  extern __shared__ int room[];
  x[0] = room[20000] = 7;
}
void large_shared(int* x, bool opt_in) {
  if (opt_in) cudaFuncSetAttribute(roomy, cudaFuncAttributeMaxDynamicSharedMemorySize, 90000);
  roomy<<<1, 1, 90000>>>(x);
}

__global__ void second_row(const __grid_constant__ CUtensorMap map, int* out) {
  __shared__ alignas(128) int row[4];
#pragma nv_diag_suppress static_var_with_dynamic_init
  __shared__ cuda::barrier<cuda::thread_scope_block> landed;
  init(&landed, 1);
  cuda::device::experimental::fence_proxy_async_shared_cta();
  cuda::device::experimental::cp_async_bulk_tensor_2d_global_to_shared(row, &map, 0, 1, landed);
  landed.wait(cuda::device::barrier_arrive_tx(landed, 1, sizeof row));
  for (int i = 0; i < 4; ++i) out[i] = row[i];
}

int through_tma(int* x, int* out, cuuint64_t pitch) {
  void* found;
  CHECK(cudaGetDriverEntryPointByVersion("cuTensorMapEncodeTiled", &found, 12000, cudaEnableDefault));
  CUtensorMap map;
  const cuuint64_t sizes[] = {4, 2};
  const cuuint32_t box[] = {4, 1}, steps[] = {1, 1};
  CHECK(PFN_cuTensorMapEncodeTiled_v12000(found)(&map, CU_TENSOR_MAP_DATA_TYPE_INT32, 2, x, sizes, &pitch, box, steps,
                                                 CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_NONE,
                                                 CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE));
  second_row<<<1, 1>>>(map, out);
  return 0;
}

__global__ void stray(int* x) { x[1 << 20] = 1; }
void stray_and_go_on(int* x) { stray<<<1, 1>>>(x), abort(); }
void stray_in_noexcept(int* x) { [x]() noexcept { stray<<<1, 1>>>(x), cudaDeviceSynchronize(), abort(); }(); }

__global__ void rotate_blocks(int* x) {
  const int mine = x[blockIdx.x];
  cooperative_groups::this_grid().sync();
  x[(blockIdx.x + 1) % gridDim.x] = mine;
}
int cooperate(int* x) {
  void* values[] = {&x};
  return cudaLaunchCooperativeKernel((const void*)rotate_blocks, 4, 1, values);
}

void vendor(float* x) {
  cublasHandle_t handle;
  cublasCreate(&handle);
  cublasSaxpy(handle, 1, x, x, 1, x, 1);
}

void record_a_graph(cudaStream_t stream) { cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal); }
void throws() { throw std::runtime_error("too tall"); }
