#pragma once

namespace at::native {
template <class T, class Index> __device__ void fastAtomicAdd(T* tensor, Index index, Index, T value, bool) { gpuAtomicAdd(tensor + index, value); }
}
