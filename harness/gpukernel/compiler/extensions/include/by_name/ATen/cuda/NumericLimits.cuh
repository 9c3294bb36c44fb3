#pragma once

namespace at {
template <class T> struct numeric_limits;
#define GK_BOUNDS(T, least, most, lower, upper)                     \
  template <> struct numeric_limits<T> {                            \
    static C10_HOST_DEVICE T lowest() { return least; }             \
    static C10_HOST_DEVICE T max() { return most; }                 \
    static C10_HOST_DEVICE T lower_bound() { return lower; }        \
    static C10_HOST_DEVICE T upper_bound() { return upper; }        \
  };
#define GK_INTEGER(T, most) GK_BOUNDS(T, -most - 1, most, -most - 1, most)
#define GK_FLOAT(T, most) GK_BOUNDS(T, -most, most, -gk_infinity(), gk_infinity())
C10_HOST_DEVICE inline float gk_infinity() { return Half(0x7C00, Half::from_bits()); }
GK_INTEGER(int8_t, 0x7F) GK_INTEGER(int16_t, 0x7FFF) GK_INTEGER(int32_t, 0x7FFFFFFF) GK_INTEGER(int64_t, 0x7FFFFFFFFFFFFFFF)
GK_BOUNDS(uint8_t, 0, 255, 0, 255) GK_BOUNDS(bool, false, true, false, true)
GK_FLOAT(Half, 65504.f) GK_FLOAT(BFloat16, 0x1.FEp127f) GK_FLOAT(float, 0x1.FFFFFEp127f) GK_FLOAT(double, 0x1.FFFFFFFFFFFFFp1023)
#undef GK_FLOAT
#undef GK_INTEGER
#undef GK_BOUNDS
}  // namespace at
