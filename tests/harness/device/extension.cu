#include <ATen/TensorUtils.h>
#include <ATen/cuda/Atomic.cuh>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/detail/IndexUtils.cuh>
#include <pybind11/stl.h>
#include <torch/extension.h>

template <class T> using Matrix = torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits>;

template <class T> __global__ void scale_kernel(Matrix<T> x, Matrix<T> y, const T* bias, float by) {
  y[blockIdx.x][threadIdx.x] = x[blockIdx.x][threadIdx.x] * by + (bias ? bias[threadIdx.x] : T(0));
}

#define LAUNCHER(suffix, T)                                                                                  \
  void scale_##suffix(torch::Tensor& y, at::Tensor x, const std::optional<at::Tensor>& bias, double by) {    \
    TORCH_CHECK(x.sizes() == y.sizes(), "x is ", x.sizes(), ", but y is ", y.sizes());                       \
    scale_kernel<T><<<x.size(0), x.size(1), 0, at::cuda::getCurrentCUDAStream()>>>(                          \
        x.packed_accessor32<T, 2, torch::RestrictPtrTraits>(), y.packed_accessor32<T, 2, torch::RestrictPtrTraits>(), \
        bias ? bias->data_ptr<T>() : nullptr, by);                                                           \
    C10_CUDA_KERNEL_LAUNCH_CHECK();                                                                          \
  }
LAUNCHER(half, at::Half)

std::tuple<at::Tensor, std::vector<at::Tensor>, int64_t> several(at::Tensor x, std::vector<int64_t> shape, const std::string& mode, at::ScalarType dtype) {
  auto on_host = torch::full({2}, 3, torch::kInt32);
  on_host.data_ptr<int>()[1] = 4;
  auto twice = torch::empty_like(x);
  scale_half(twice, x.contiguous(), std::nullopt, mode == "twice" ? 2 : 0);
  return {twice.view({-1}), {torch::zeros(shape, x.options().dtype(dtype)), on_host.to(x.device()), x.new_empty({1})}, x.numel()};
}

at::Tensor remember(at::Tensor x) {
  static at::Tensor first = x.clone();
  return first;
}

typedef c10::complex<float> Complex;
__global__ void spin_kernel(const Complex* x, Complex* y) {
  Complex z = x[threadIdx.x];
  z *= 2 * std::conj(z + 1.f) - std::exp(-z);
  gpuAtomicAdd(y + threadIdx.x, z / x[0] * std::abs(x[1]));
}

at::Tensor spin(at::Tensor x) {
  auto y = torch::zeros_like(x);
  spin_kernel<<<1, x.numel()>>>(x.data_ptr<Complex>(), y.data_ptr<Complex>());
  return y;
}

using Info = at::cuda::detail::TensorInfo<at::Half, int>;
__global__ void gather_kernel(Info x, at::Half* y, int first) {
  y[threadIdx.x] = x.data[at::cuda::detail::IndexToOffset<at::Half, int, -1>::get(first + threadIdx.x, x)];
}

at::Tensor gather_range(at::Tensor x, at::Tensor y, std::tuple<int, int> range) {
  const at::TensorArg from{x, "x", 1}, to{y, "y", 2};
  at::checkAllSameGPU("gather_range", {from, to});
  at::checkAllSameType("gather_range", {from, to});
  at::checkSize("gather_range", to, 0, std::get<1>(range) - std::get<0>(range));
  gather_kernel<<<1, y.numel()>>>(at::cuda::detail::getTensorInfo<at::Half, int>(x), y.data_ptr<at::Half>(), std::get<0>(range));
  return y;
}

at::Tensor with_operators(at::Tensor x) { return (x.t().to(torch::kFloat) * 2).sum(1); }

at::Tensor beyond(at::Tensor x) { return torch::nn::functional::gelu(x); }

TORCH_LIBRARY(ours, m) { m.def("beyond", &beyond); }
