// The checks that launchers make of their tensors, as in ATen/TensorUtils.h.
#pragma once

namespace at {
typedef const char* CheckedFrom;

struct TensorArg {
  Tensor tensor;
  const char* name;
  int pos;
  const Tensor* operator->() const { return &tensor; }
  const Tensor& operator*() const { return tensor; }
  friend std::ostream& operator<<(std::ostream& out, const TensorArg& each) { return out << "argument " << each.pos << " (" << each.name << ')'; }
};

#define GK_OF_ONE(name, holds, what, ...)                                \
  inline void name(CheckedFrom caller, const TensorArg& t, ##__VA_ARGS__) { \
    TORCH_CHECK(holds, caller, ": ", t, " must ", what);                 \
  }
GK_OF_ONE(checkDefined, t->defined(), "be defined")
GK_OF_ONE(checkContiguous, t->is_contiguous(), "be contiguous")
GK_OF_ONE(checkDim, t->dim() == count, str("have ", count, " dimensions"), int64_t count)
GK_OF_ONE(checkDimRange, least <= t->dim() && t->dim() < end, str("have ", least, " to ", end - 1, " dimensions"), int64_t least, int64_t end)
GK_OF_ONE(checkNumel, t->numel() == count, str("have ", count, " elements"), int64_t count)
GK_OF_ONE(checkSize, t->sizes() == sizes, str("have the sizes ", sizes), IntArrayRef sizes)
GK_OF_ONE(checkSize, t->size(axis) == size, str("have ", size, " along axis ", axis), int64_t axis, int64_t size)
GK_OF_ONE(checkScalarType, t->scalar_type() == dtype, str("hold ", dtype), ScalarType dtype)
#undef GK_OF_ONE

// Those of several tensors pass over any that is undefined.
#define GK_OF_TWO(What, holds, what)                                                            \
  inline void checkSame##What(CheckedFrom caller, const TensorArg& a, const TensorArg& b) {     \
    TORCH_CHECK(holds, caller, ": ", a, " and ", b, " must " what);                             \
  }                                                                                             \
  inline void checkAllSame##What(CheckedFrom caller, ArrayRef<TensorArg> tensors) {             \
    const TensorArg* first = nullptr;                                                           \
    for (const TensorArg& each : tensors)                                                       \
      if (each->defined()) first ? checkSame##What(caller, *first, each) : void(first = &each); \
  }
GK_OF_TWO(GPU, a->is_cuda() && b->is_cuda(), "be on one GPU")
GK_OF_TWO(Type, a->scalar_type() == b->scalar_type(), "have the same dtype")
GK_OF_TWO(Size, a->sizes() == b->sizes(), "have the same sizes")
GK_OF_TWO(Dim, a->dim() == b->dim(), "have as many dimensions")
GK_OF_TWO(Numel, a->numel() == b->numel(), "have as many elements")
#undef GK_OF_TWO
}  // namespace at
