// The same things under the names of torch's stable ABI.
#pragma once

#define STD_TORCH_CHECK TORCH_CHECK
#define STD_CUDA_CHECK C10_CUDA_CHECK
#define STD_CUDA_KERNEL_LAUNCH_CHECK C10_CUDA_KERNEL_LAUNCH_CHECK
#define TORCH_ERROR_CODE_CHECK(call) TORCH_CHECK(!(call))
#define THO_DISPATCH_SWITCH AT_DISPATCH_SWITCH
#define THO_DISPATCH_CASE AT_DISPATCH_CASE

namespace torch::stable {
using namespace at;
namespace accelerator { using c10::DeviceGuard, c10::DeviceIndex; }
inline Tensor contiguous(const Tensor& self) { return self.contiguous(); }
inline Tensor zero_(const Tensor& self) { return self.zero_(); }
inline Tensor fill_(const Tensor& self, double value) { return self.fill_(value); }
inline Tensor new_empty(const Tensor& self, IntArrayRef sizes, optional<ScalarType> dtype = {}) { return self.new_empty(sizes, dtype); }
inline Tensor new_zeros(const Tensor& self, IntArrayRef sizes, optional<ScalarType> dtype = {}) { return self.new_zeros(sizes, dtype); }
}  // namespace torch::stable

inline int aoti_torch_get_current_cuda_stream(int, void** stream) { return *stream = c10::cuda::getCurrentCUDAStream().stream(), 0; }
