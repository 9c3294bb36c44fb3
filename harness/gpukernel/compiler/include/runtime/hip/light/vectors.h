// float4 and its kin. In HIP they have constructors and arithmetic; in CUDA they are plain structs.
#pragma once

template <class Value, unsigned Count> struct HIP_vector_type;

#ifdef GPUKERNEL_CUDA_SOURCE
#define GK_CONSTRUCTORS(Count)
#else
#define GK_CONSTRUCTORS(Count)                                                                    \
  HIP_vector_type() = default;                                                                    \
  template <class... Parts, gk_hip::If<sizeof...(Parts) == Count && (Count > 1), int> = 0>        \
  constexpr __host__ __device__ HIP_vector_type(Parts... parts) : GK_FIELDS_##Count(GK_PART) {}   \
  template <class Part, gk_hip::If<__is_arithmetic(Part), int> = 0>                               \
  constexpr __host__ __device__ explicit HIP_vector_type(Part all) : GK_FIELDS_##Count(GK_ALL) {}
#endif
#define GK_PART(field, index) field(gk_hip::nth<Value>(index, parts...))
#define GK_ALL(field, index) field(all)
#define GK_NAME(field, index) field
#define GK_FIELDS_1(each) each(x, 0)
#define GK_FIELDS_2(each) GK_FIELDS_1(each), each(y, 1)
#define GK_FIELDS_3(each) GK_FIELDS_2(each), each(z, 2)
#define GK_FIELDS_4(each) GK_FIELDS_3(each), each(w, 3)

namespace gk_hip {
constexpr size_t alignment(size_t size, size_t count) { return count == 3 ? size : size * count < 16 ? size * count : 16; }

template <class Value, class... Parts> constexpr __host__ __device__ Value nth(int index, Parts... parts) {
  const Value values[] = {Value(parts)...};
  return values[index];
}
}  // namespace gk_hip

#define GK_VECTOR(Count)                                                                                  \
  template <class Value> struct alignas(gk_hip::alignment(sizeof(Value), Count)) HIP_vector_type<Value, Count> { \
    using value_type = Value;                                                                             \
    Value GK_FIELDS_##Count(GK_NAME);                                                                     \
    GK_CONSTRUCTORS(Count)                                                                                \
    __host__ __device__ Value& operator[](size_t index) { return ((Value*)this)[index]; }                 \
    __host__ __device__ const Value& operator[](size_t index) const { return ((const Value*)this)[index]; } \
  };
GK_VECTOR(1) GK_VECTOR(2) GK_VECTOR(3) GK_VECTOR(4)

#define GK_VECTORS(name, Value)                                                                   \
  using name##1 = HIP_vector_type<Value, 1>;                                                      \
  using name##2 = HIP_vector_type<Value, 2>;                                                      \
  using name##3 = HIP_vector_type<Value, 3>;                                                      \
  using name##4 = HIP_vector_type<Value, 4>;                                                      \
  GK_BOTH name##1 make_##name##1(Value x) { return name##1{x}; }                                  \
  GK_BOTH name##2 make_##name##2(Value x, Value y) { return {x, y}; }                             \
  GK_BOTH name##3 make_##name##3(Value x, Value y, Value z) { return {x, y, z}; }                 \
  GK_BOTH name##4 make_##name##4(Value x, Value y, Value z, Value w) { return {x, y, z, w}; }
GK_VECTORS(char, char) GK_VECTORS(uchar, unsigned char)
GK_VECTORS(short, short) GK_VECTORS(ushort, unsigned short)
GK_VECTORS(int, int) GK_VECTORS(uint, unsigned)
GK_VECTORS(long, long) GK_VECTORS(ulong, unsigned long)
GK_VECTORS(longlong, long long) GK_VECTORS(ulonglong, unsigned long long)
GK_VECTORS(float, float) GK_VECTORS(double, double)

#ifndef GPUKERNEL_CUDA_SOURCE
// Templates, so that a source's own operators are preferred to these.
#define GK_ANY_VECTOR template <class Value, unsigned Count> GK_BOTH
#define GK_ITS HIP_vector_type<Value, Count>
#define GK_OPERATOR(op)                                                                                 \
  GK_ANY_VECTOR GK_ITS& operator op##=(GK_ITS& a, const GK_ITS& b) {                                    \
    for (unsigned i = 0; i < Count; ++i) a[i] op##= b[i];                                               \
    return a;                                                                                           \
  }                                                                                                     \
  GK_ANY_VECTOR GK_ITS& operator op##=(GK_ITS& a, gk_hip::Same<Value> b) { return a op##= GK_ITS(b); }  \
  GK_ANY_VECTOR GK_ITS operator op(GK_ITS a, const GK_ITS& b) { return a op##= b; }                     \
  GK_ANY_VECTOR GK_ITS operator op(GK_ITS a, gk_hip::Same<Value> b) { return a op##= GK_ITS(b); }       \
  GK_ANY_VECTOR GK_ITS operator op(gk_hip::Same<Value> a, const GK_ITS& b) { return GK_ITS(a) op b; }
GK_OPERATOR(+) GK_OPERATOR(-) GK_OPERATOR(*) GK_OPERATOR(/) GK_OPERATOR(%)
GK_OPERATOR(&) GK_OPERATOR(|) GK_OPERATOR(^) GK_OPERATOR(<<) GK_OPERATOR(>>)

GK_ANY_VECTOR GK_ITS operator-(const GK_ITS& a) { return a * Value(-1); }
GK_ANY_VECTOR bool operator==(const GK_ITS& a, const GK_ITS& b) {
  for (unsigned i = 0; i < Count; ++i)
    if (a[i] != b[i]) return false;
  return true;
}
GK_ANY_VECTOR bool operator!=(const GK_ITS& a, const GK_ITS& b) { return !(a == b); }
#endif
