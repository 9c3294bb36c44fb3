// The current stream and device.
#pragma once

namespace c10 {
// There is nothing to switch to.
struct DeviceGuard {
  template <class... Any> DeviceGuard(const Any&...) {}
  template <class Any> void set_index(const Any&) {}
  template <class Any> void set_device(const Any&) {}
};
typedef DeviceGuard OptionalDeviceGuard;

namespace cuda {
typedef DeviceGuard CUDAGuard, OptionalCUDAGuard;

struct CUDAStream {
  cudaStream_t handle;
  operator cudaStream_t() const { return handle; }
  cudaStream_t stream() const { return handle; }
  void synchronize() const { C10_CUDA_CHECK(cudaStreamSynchronize(handle)); }
};
inline CUDAStream getCurrentCUDAStream(int = -1) { return {(cudaStream_t)gk_torch::call("current_stream")->whole}; }
inline CUDAStream getDefaultCUDAStream(int = -1) { return {nullptr}; }
inline DeviceIndex current_device() { return 0; }
inline void set_device(DeviceIndex) {}
inline cudaError_t MaybeSetDevice(DeviceIndex) { return cudaSuccess; }
}  // namespace cuda
}  // namespace c10

namespace at::cuda {
using namespace c10::cuda;

inline cudaDeviceProp* getCurrentDeviceProperties() {
  static cudaDeviceProp properties = [] {
    cudaDeviceProp found;
    int index;
    C10_CUDA_CHECK(cudaGetDevice(&index));
    C10_CUDA_CHECK(cudaGetDeviceProperties(&found, index));
    return found;
  }();
  return &properties;
}
inline cudaDeviceProp* getDeviceProperties(int) { return getCurrentDeviceProperties(); }
namespace detail {
constexpr int CUDA_NUM_THREADS = 1024;
inline int GET_BLOCKS(int64_t count, int64_t threads = CUDA_NUM_THREADS) { return ceil_div(count, threads); }
}  // namespace detail
inline int warp_size() { return getCurrentDeviceProperties()->warpSize; }
}  // namespace at::cuda

namespace torch {
struct NoGradGuard { NoGradGuard() {} };
namespace cuda {
inline bool is_available() { return true; }
inline void synchronize(int = -1) { C10_CUDA_CHECK(cudaDeviceSynchronize()); }
}  // namespace cuda
}  // namespace torch
