// A tensor of any rank as a kernel's argument, and the offset of its n-th element.
#pragma once

#define MAX_TENSORINFO_DIMS 25

namespace at::cuda::detail {
template <class T, class Index> struct TensorInfo {
  T* data;
  Index sizes[MAX_TENSORINFO_DIMS], strides[MAX_TENSORINFO_DIMS];
  int dims;
};

// A rank of -1 is taken from the tensor.
template <class T, class Index, int RANK> struct IndexToOffset {
  static C10_HOST_DEVICE Index get(Index position, const TensorInfo<T, Index>& tensor) {
    Index offset = 0;
    for (int axis = RANK < 0 ? tensor.dims : RANK; --axis > 0; position /= tensor.sizes[axis])
      offset += position % tensor.sizes[axis] * tensor.strides[axis];
    return offset + position * tensor.strides[0];
  }
};

template <class T, class Index, class Tensor> TensorInfo<T, Index> getTensorInfo(const Tensor& tensor) {
  TensorInfo<T, Index> info{(T*)tensor.data_ptr(), {}, {}, int(tensor.dim())};
  for (int axis = 0; axis < info.dims; ++axis) info.sizes[axis] = tensor.size(axis), info.strides[axis] = tensor.stride(axis);
  return info;
}
}  // namespace at::cuda::detail
