// Dtypes, devices and lists of sizes.
#pragma once

// The name, the C++ type, and the number that torch gives it.
#define GK_DTYPES(_)                                                                                              \
  _(Byte, uint8_t, 0) _(Char, int8_t, 1) _(Short, int16_t, 2) _(Int, int32_t, 3) _(Long, int64_t, 4)              \
  _(Half, c10::Half, 5) _(Float, float, 6) _(Double, double, 7) _(Bool, bool, 11) _(BFloat16, c10::BFloat16, 15)  \
  _(ComplexFloat, c10::complex<float>, 9) _(ComplexDouble, c10::complex<double>, 10)                              \
  _(Float8_e5m2, c10::Float8_e5m2, 23) _(Float8_e4m3fn, c10::Float8_e4m3fn, 24)                                   \
  _(Float8_e5m2fnuz, c10::Float8_e5m2fnuz, 25) _(Float8_e4m3fnuz, c10::Float8_e4m3fnuz, 26)                       \
  _(UInt16, uint16_t, 27) _(UInt32, uint32_t, 28) _(UInt64, uint64_t, 29)

namespace c10 {
#define GK_EACH(name, T, number) name = number,
enum class ScalarType : int8_t { GK_DTYPES(GK_EACH) Undefined = -1 };
#undef GK_EACH

template <class T> struct CppTypeToScalarType;
namespace impl {
template <ScalarType> struct ScalarTypeToCPPType;
template <ScalarType dtype> using ScalarTypeToCPPTypeT = typename ScalarTypeToCPPType<dtype>::type;
}  // namespace impl
#define GK_EACH(name, T, number)                                                                  \
  constexpr ScalarType k##name = ScalarType::name;                                                \
  template <> struct CppTypeToScalarType<T> : std::integral_constant<ScalarType, k##name> {};     \
  template <> struct impl::ScalarTypeToCPPType<k##name> { typedef T type; };
GK_DTYPES(GK_EACH)
#undef GK_EACH

#define GK_EACH(name, T, number) dtype == k##name ? #name:
inline const char* toString(ScalarType dtype) { return GK_DTYPES(GK_EACH) "Undefined"; }
#undef GK_EACH
#define GK_EACH(name, T, number) dtype == k##name ? sizeof(T):
inline size_t elementSize(ScalarType dtype) { return GK_DTYPES(GK_EACH) 0; }
#undef GK_EACH
inline bool isFloatingType(ScalarType dtype) {
  return (dtype >= kHalf && dtype <= kDouble) || (dtype >= kBFloat16 && dtype <= kFloat8_e4m3fnuz);
}
inline std::ostream& operator<<(std::ostream& out, ScalarType dtype) { return out << toString(dtype); }

// What `dtype()` and the deprecated `type()` give.
struct TypeMeta {
  ScalarType dtype;
  bool on_device = true;
  operator ScalarType() const { return dtype; }
  ScalarType toScalarType() const { return dtype; }
  ScalarType scalarType() const { return dtype; }
  size_t itemsize() const { return elementSize(dtype); }
  const char* name() const { return c10::toString(dtype); }
  bool is_cuda() const { return on_device; }
};
inline ScalarType typeMetaToScalarType(TypeMeta meta) { return meta; }

typedef int8_t DeviceIndex;
enum class DeviceType : int8_t { CPU, CUDA };
constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA;

// A process tests on one GPU at a time, so its index is always 0.
struct Device {
  DeviceType kind;
  Device(DeviceType kind, int = 0) : kind(kind) {}
  Device(const char* name) : kind(strncmp(name, "cpu", 3) ? kCUDA : kCPU) {}
  DeviceType type() const { return kind; }
  DeviceIndex index() const { return is_cuda() ? 0 : -1; }
  bool is_cuda() const { return kind == kCUDA; }
  bool is_cpu() const { return kind == kCPU; }
  friend bool operator==(Device a, Device b) { return a.kind == b.kind; }
  friend bool operator!=(Device a, Device b) { return a.kind != b.kind; }
  friend std::ostream& operator<<(std::ostream& out, Device device) { return out << (device.is_cuda() ? "cuda:0" : "cpu"); }
};

enum class MemoryFormat : int8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };
enum class Layout : int8_t { Strided };
constexpr Layout kStrided = Layout::Strided;

struct TensorOptions {
  ScalarType dtype_ = ScalarType::Undefined;
  optional<Device> device_;
  TensorOptions() = default;
  TensorOptions(ScalarType dtype) : dtype_(dtype) {}
  TensorOptions(TypeMeta dtype) : dtype_(dtype) {}
  TensorOptions(Device device) : device_(device) {}
  TensorOptions(DeviceType device) : device_(device) {}
  TensorOptions(ScalarType dtype, optional<Device> device) : dtype_(dtype), device_(device) {}
  TypeMeta dtype() const { return {dtype_ == ScalarType::Undefined ? kFloat : dtype_}; }
  Device device() const { return device_.value_or(kCPU); }
  TensorOptions dtype(ScalarType dtype) const { return {dtype, device_}; }
  TensorOptions device(Device device, int = 0) const { return {dtype_, device}; }
  TensorOptions layout(Layout) const { return *this; }
  TensorOptions requires_grad(bool) const { return *this; }
  friend std::ostream& operator<<(std::ostream& out, const TensorOptions& options) {
    return out << "TensorOptions(dtype=" << options.dtype() << ", device=" << options.device() << ')';
  }
};
inline TensorOptions dtype(ScalarType dtype) { return dtype; }
inline TensorOptions device(Device device, int = 0) { return device; }

// Unlike torch's it owns its elements, so that no list in braces can dangle.
template <class T> struct ArrayRef : std::vector<T> {
  ArrayRef() = default;
  ArrayRef(std::initializer_list<T> values) : std::vector<T>(values) {}
  ArrayRef(const std::vector<T>& values) : std::vector<T>(values) {}
  ArrayRef(const T* first, size_t count) : std::vector<T>(first, first + count) {}
  ArrayRef(const T& only) : std::vector<T>(1, only) {}
  std::vector<T> vec() const { return *this; }
  bool equals(const ArrayRef& other) const { return *this == other; }
  ArrayRef slice(size_t first, size_t count) const { return {this->data() + first, count}; }
  ArrayRef slice(size_t first) const { return slice(first, this->size() - first); }
  friend std::ostream& operator<<(std::ostream& out, const ArrayRef& values) {
    out << '[';
    for (const T& each : values) out << (&each == values.data() ? "" : ", ") << each;
    return out << ']';
  }
};
typedef ArrayRef<int64_t> IntArrayRef;
typedef IntArrayRef IntList;
}  // namespace c10

namespace torch {
typedef ScalarType Dtype;
constexpr Dtype kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt, kInt64 = kLong, kFloat16 = kHalf, kFloat32 = kFloat,
                kFloat64 = kDouble, kU8 = kByte, kI8 = kChar, kI32 = kInt, kI64 = kLong, kF16 = kHalf, kF32 = kFloat, kF64 = kDouble;
}
namespace caffe2 { using c10::TypeMeta; }
