// CUB's device-wide reduce, scan and sort.
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

template <class Algorithm> static int with_scratch(Algorithm algorithm) {
  void* scratch = nullptr;
  size_t bytes = 0;
  algorithm(scratch, bytes);
  cudaMalloc(&scratch, bytes);
  const int status = algorithm(scratch, bytes);
  cudaFree(scratch);
  return status;
}

extern "C" int run_cub(int which, const int* in, int* out, int count) {
  return with_scratch([=](void* scratch, size_t& bytes) {
    if (which == 0) return cub::DeviceReduce::Sum(scratch, bytes, in, out, count);
    if (which == 1) return cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, count);
    return cub::DeviceRadixSort::SortKeys(scratch, bytes, in, out, count, 0, 16);
  });
}
