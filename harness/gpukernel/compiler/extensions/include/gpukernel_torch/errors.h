// torch's checks, and the standard headers that its own bring along.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <cstring>
#include <functional>
#include <iostream>
#include <memory>
#include <numeric>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

namespace c10 {
using std::make_optional, std::nullopt, std::optional, std::string_view;
struct Error : std::runtime_error { using runtime_error::runtime_error; };

template <class... Parts> std::string str(const Parts&... parts) {
  std::ostringstream text;
  (void)(text << ... << parts);
  return text.str();
}
}  // namespace c10

namespace gk_torch {
template <class... Parts> [[noreturn]] void fail(const char* condition, const Parts&... parts) {
  throw c10::Error(sizeof...(parts) ? c10::str(parts...) : c10::str("Expected ", condition, " to be true"));
}
}  // namespace gk_torch

#define TORCH_CHECK(condition, ...) if (!(condition)) { ::gk_torch::fail(#condition, ##__VA_ARGS__); }
#define TORCH_CHECK_EQ(a, b) TORCH_CHECK((a) == (b))
#define TORCH_CHECK_NE(a, b) TORCH_CHECK((a) != (b))
#define TORCH_CHECK_LE(a, b) TORCH_CHECK((a) <= (b))
#define TORCH_CHECK_LT(a, b) TORCH_CHECK((a) < (b))
#define TORCH_CHECK_GE(a, b) TORCH_CHECK((a) >= (b))
#define TORCH_CHECK_GT(a, b) TORCH_CHECK((a) > (b))
#define TORCH_CHECK_TYPE TORCH_CHECK
#define TORCH_CHECK_VALUE TORCH_CHECK
#define TORCH_CHECK_INDEX TORCH_CHECK
#define TORCH_CHECK_NOT_IMPLEMENTED TORCH_CHECK
#define TORCH_INTERNAL_ASSERT TORCH_CHECK
#define AT_ASSERT TORCH_CHECK
#define AT_ASSERTM TORCH_CHECK
#define AT_ERROR(...) ::gk_torch::fail("", __VA_ARGS__)
#define TORCH_WARN(...) (std::cerr << ::c10::str(__VA_ARGS__) << '\n')
#define TORCH_WARN_ONCE TORCH_WARN
#define C10_CUDA_CHECK(call) \
  do { if (const cudaError_t gk_error = call) AT_ERROR("CUDA error: ", cudaGetErrorString(gk_error)); } while (0)
#define AT_CUDA_CHECK C10_CUDA_CHECK
#define THCudaCheck C10_CUDA_CHECK
#define C10_CUDA_KERNEL_LAUNCH_CHECK() C10_CUDA_CHECK(cudaGetLastError())
