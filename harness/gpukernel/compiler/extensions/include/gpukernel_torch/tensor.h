// A tensor is a handle on an array of Python's, which also carries out any operator on it.
#pragma once

namespace at { class Tensor; }

namespace gk_torch {
constexpr int MOST_AXES = 16;

// What crosses to Python and back, as values.py has it.
struct Value {
  enum Kind : int32_t { none, integer, real, boolean, text, integers, options, tensor, list } kind = none;
  int32_t dtype = -1, device = -1, count = 0;
  int64_t references = 0, whole = 0;  // Python frees a tensor that has no references
  double fraction = 0;
  const void* data = nullptr;  // a tensor's elements, a text, or pointers to a list's values
  int64_t sizes[MOST_AXES], strides[MOST_AXES];
};

// Gives the result, or null after an error.
typedef Value* (*Python)(const char* name, const Value* const* arguments, int count);
}  // namespace gk_torch

extern "C" { __attribute__((weak, visibility("default"))) gk_torch::Python gpukernel_python; }

namespace gk_torch {
// Any argument of an operator.
class Argument {
  Value own;
  const Value* value = &own;
  std::vector<const Value*> items;

 public:
  Argument() {}
  Argument(std::nullopt_t) {}
  Argument(const Argument&) = delete;
  Argument(bool flag) { own.kind = Value::boolean, own.whole = flag; }
  template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0> Argument(T number) { own.kind = Value::integer, own.whole = number; }
  Argument(double number) { own.kind = Value::real, own.fraction = number; }
  Argument(const char* text) { own.kind = Value::text, own.data = text; }
  Argument(std::initializer_list<int64_t> sizes) : Argument(std::vector<int64_t>(sizes)) {}
  Argument(const std::vector<int64_t>& sizes) {
    TORCH_CHECK(sizes.size() <= MOST_AXES, "a tensor may have at most ", MOST_AXES, " axes");
    own.kind = Value::integers, own.count = sizes.size(), std::copy(sizes.begin(), sizes.end(), own.sizes);
  }
  template <class T, std::enable_if_t<std::is_convertible_v<T, c10::TensorOptions>, int> = 0> Argument(const T& given) {
    const c10::TensorOptions options = given;
    own.kind = Value::options, own.dtype = int(options.dtype_), own.device = options.device_ ? options.device_->is_cuda() : -1;
  }
  Argument(const at::Tensor& tensor);
  Argument(const std::vector<at::Tensor>& tensors);
  Argument(std::initializer_list<at::Tensor> tensors);
  template <class T> Argument(const std::optional<T>& given) : Argument(given ? Argument(*given).get() : nullptr, 0) {}
  const Value* get() const { return value; }

 private:
  Argument(const Value* other, int) {
    if (other && other->kind == Value::tensor) value = other;
    else if (other) own = *other;
  }
};

template <class... Arguments> Value* call(const char* name, const Arguments&... arguments) {
  const Value* values[] = {arguments.get()..., nullptr};
  Value* result = gpukernel_python(name, values, sizeof...(arguments));
  TORCH_CHECK(result, name, " failed");
  return result;
}
}  // namespace gk_torch

#define GK_PARAMETERS const gk_torch::Argument &a = {}, const gk_torch::Argument &b = {}, const gk_torch::Argument &c = {}, const gk_torch::Argument &d = {}
// Those that are methods and functions alike.
#define GK_OPERATORS(_)                                                                                                    \
  _(abs) _(add) _(amax) _(amin) _(argmax) _(argsort) _(bmm) _(clamp) _(clone) _(cumsum) _(detach) _(div) _(exp) _(flatten) \
  _(flip) _(index_select) _(log) _(matmul) _(mean) _(mm) _(mul) _(narrow) _(neg) _(permute) _(pow) _(relu) _(reshape)      \
  _(rsqrt) _(select) _(sigmoid) _(slice) _(softmax) _(sqrt) _(squeeze) _(sub) _(sum) _(t) _(tanh) _(transpose) _(unsqueeze)
#define GK_METHODS(_)                                                                                                      \
  _(add_) _(contiguous) _(copy_) _(cpu) _(cuda) _(div_) _(expand) _(expand_as) _(fill_) _(mul_) _(new_empty) _(new_full)   \
  _(new_ones) _(new_zeros) _(repeat) _(reshape_as) _(sub_) _(to) _(type_as) _(view) _(view_as) _(zero_)

namespace at {
class Tensor {
  gk_torch::Value* value = nullptr;
  friend gk_torch::Argument;

  const gk_torch::Value& get() const {
    TORCH_CHECK(value, "the tensor is undefined");
    return *value;
  }
  int axis_of(int64_t axis) const {
    TORCH_CHECK(-dim() <= axis && axis < dim(), "Dimension out of range: ", axis, " in a tensor of ", dim(), " dimensions");
    return axis < 0 ? axis + dim() : axis;
  }
  template <class Accessor, class T, size_t N> Accessor packed() const {
    TORCH_CHECK(dim() == N, "TensorAccessor expected ", N, " dims but tensor has ", dim());
    Accessor accessor{data_ptr<T>()};
    return std::copy_n(value->sizes, N, accessor.sizes_), std::copy_n(value->strides, N, accessor.strides_), accessor;
  }

 public:
  Tensor() = default;
  explicit Tensor(gk_torch::Value* given) : value(given && given->kind ? given : nullptr) {
    TORCH_CHECK(!value || value->kind == gk_torch::Value::tensor, "expected a tensor");
    if (value) ++value->references;
  }
  Tensor(const Tensor& other) : Tensor(other.value) {}
  Tensor& operator=(Tensor other) { return std::swap(value, other.value), *this; }
  ~Tensor() { if (value) --value->references; }

  bool defined() const { return value; }
  int64_t dim() const { return get().count; }
  int64_t ndimension() const { return dim(); }
  int64_t size(int64_t axis) const { return get().sizes[axis_of(axis)]; }
  int64_t stride(int64_t axis) const { return get().strides[axis_of(axis)]; }
  IntArrayRef sizes() const { return {get().sizes, size_t(dim())}; }
  IntArrayRef strides() const { return {get().strides, size_t(dim())}; }
  int64_t numel() const { return std::accumulate(get().sizes, get().sizes + dim(), int64_t(1), std::multiplies<>()); }
  int64_t element_size() const { return elementSize(scalar_type()); }
  size_t itemsize() const { return element_size(); }
  size_t nbytes() const { return numel() * element_size(); }
  ScalarType scalar_type() const { return ScalarType(get().dtype); }
  TypeMeta dtype() const { return {scalar_type(), is_cuda()}; }
  TypeMeta type() const { return dtype(); }
  bool is_floating_point() const { return isFloatingType(scalar_type()); }
  bool is_cuda() const { return get().device; }
  bool is_cpu() const { return !is_cuda(); }
  bool requires_grad() const { return false; }
  bool is_same(const Tensor& other) const { return value == other.value; }
  bool is_same_size(const Tensor& other) const { return sizes() == other.sizes(); }
  Device device() const { return is_cuda() ? kCUDA : kCPU; }
  DeviceIndex get_device() const { return device().index(); }
  DeviceIndex get_device_index() const { return get_device(); }
  Layout layout() const { return kStrided; }
  TensorOptions options() const { return {scalar_type(), device()}; }

  bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const {
    const bool channels_last = format >= MemoryFormat::ChannelsLast;
    if (channels_last && dim() != 2 + int(format)) return false;
    int64_t dense = 1;
    for (int place = dim(); place--;) {
      const int axis = !channels_last || !place ? place : place == dim() - 1 ? 1 : place + 1;
      if (size(axis) != 1 && stride(axis) != dense) return !numel();
      dense *= size(axis);
    }
    return true;
  }

  void* data_ptr() const { return const_cast<void*>(get().data); }
  void* mutable_data_ptr() const { return data_ptr(); }
  const void* const_data_ptr() const { return data_ptr(); }
  template <class T> T* data_ptr() const {
    constexpr ScalarType wanted = CppTypeToScalarType<std::remove_const_t<T>>::value;
    TORCH_CHECK(scalar_type() == wanted, "expected scalar type ", wanted, " but found ", scalar_type());
    return (T*)data_ptr();
  }
  template <class T> T* data() const { return data_ptr<T>(); }
  Tensor data() const { return *this; }
  template <class T> T* mutable_data_ptr() const { return data_ptr<T>(); }
  template <class T> const T* const_data_ptr() const { return data_ptr<T>(); }
  template <class T, size_t N> TensorAccessor<T, N> accessor() const { return {data_ptr<T>(), value->sizes, value->strides}; }
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits, class Index = int64_t>
  auto packed_accessor() const { return packed<GenericPackedTensorAccessor<T, N, Traits, Index>, T, N>(); }
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
  auto packed_accessor32() const { return packed_accessor<T, N, Traits, int32_t>(); }
  template <class T, size_t N, template <class> class Traits = DefaultPtrTraits>
  auto packed_accessor64() const { return packed_accessor<T, N, Traits, int64_t>(); }

  template <class T> T item() const {
    const gk_torch::Value* number = gk_torch::call("item", gk_torch::Argument(*this));
    return number->kind == gk_torch::Value::real ? T(number->fraction) : T(number->whole);
  }
#define GK_EACH(name) Tensor name(GK_PARAMETERS) const { return Tensor(gk_torch::call(#name, gk_torch::Argument(*this), a, b, c, d)); }
  GK_OPERATORS(GK_EACH) GK_METHODS(GK_EACH)
#undef GK_EACH
  Tensor max() const { return amax(); }
  Tensor min() const { return amin(); }
  Tensor toType(ScalarType dtype) const { return to(dtype); }
  Tensor operator[](int64_t index) const { return select(0, index); }
  Tensor operator-() const { return neg(); }
  Tensor operator+(const gk_torch::Argument& other) const { return add(other); }
  Tensor operator-(const gk_torch::Argument& other) const { return sub(other); }
  Tensor operator*(const gk_torch::Argument& other) const { return mul(other); }
  Tensor operator/(const gk_torch::Argument& other) const { return div(other); }
};
typedef ArrayRef<Tensor> TensorList;
}  // namespace at

inline gk_torch::Argument::Argument(const at::Tensor& tensor) : value(tensor.value ? tensor.value : &own) {}
inline gk_torch::Argument::Argument(const std::vector<at::Tensor>& tensors) {
  for (const at::Tensor& each : tensors) items.push_back(each.value);
  own.kind = Value::list, own.count = items.size(), own.data = items.data();
}
inline gk_torch::Argument::Argument(std::initializer_list<at::Tensor> tensors) : Argument(std::vector<at::Tensor>(tensors)) {}
