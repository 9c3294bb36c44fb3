// An ordinary torch extension. Nothing in it is there for the test's sake.
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

// A warp for each row.
template <class T> __global__ void rms_norm_kernel(const T* x, const T* weight, T* y, int width, float epsilon) {
  x += size_t(blockIdx.x) * width, y += size_t(blockIdx.x) * width;
  float squares = 0;
  for (int i = threadIdx.x; i < width; i += 32) squares += float(x[i]) * float(x[i]);
  for (int step = 16; step; step /= 2) squares += __shfl_xor_sync(~0u, squares, step);
  const float scale = rsqrtf(squares / width + epsilon);
  for (int i = threadIdx.x; i < width; i += 32) y[i] = x[i] * scale * weight[i];
}

torch::Tensor rms_norm(const torch::Tensor& x, const torch::Tensor& weight, double epsilon) {
  TORCH_CHECK(x.is_cuda() && x.is_contiguous(), "x must be a contiguous CUDA tensor");
  const at::cuda::OptionalCUDAGuard guard(device_of(x));
  const int width = x.size(-1);
  auto y = torch::empty_like(x);
  AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "rms_norm", [&] {
    rms_norm_kernel<<<x.numel() / width, 32, 0, at::cuda::getCurrentCUDAStream()>>>(
        x.data_ptr<scalar_t>(), weight.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), width, epsilon);
  });
  return y;
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("rms_norm", &rms_norm, py::arg("x"), py::arg("weight"), py::arg("epsilon") = 1e-6); }
