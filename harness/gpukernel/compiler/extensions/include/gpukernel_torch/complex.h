// torch's complex numbers. Kernels name their members, so those are as torch has them.
#pragma once

namespace c10 {
template <class T> struct alignas(2 * sizeof(T)) complex {
  typedef T value_type;
  T real_ = T(0), imag_ = T(0);

  complex() = default;
  C10_HOST_DEVICE constexpr complex(T real, T imag = T(0)) : real_(real), imag_(imag) {}
  template <class Other> C10_HOST_DEVICE constexpr explicit complex(complex<Other> z) : real_(z.real_), imag_(z.imag_) {}
  C10_HOST_DEVICE constexpr T real() const { return real_; }
  C10_HOST_DEVICE constexpr T imag() const { return imag_; }
  C10_HOST_DEVICE void real(T value) { real_ = value; }
  C10_HOST_DEVICE void imag(T value) { imag_ = value; }

  friend C10_HOST_DEVICE complex operator-(complex z) { return {-z.real_, -z.imag_}; }
  friend C10_HOST_DEVICE complex operator+(complex a, complex b) { return {a.real_ + b.real_, a.imag_ + b.imag_}; }
  friend C10_HOST_DEVICE complex operator-(complex a, complex b) { return {a.real_ - b.real_, a.imag_ - b.imag_}; }
  friend C10_HOST_DEVICE complex operator*(complex a, complex b) {
    return {a.real_ * b.real_ - a.imag_ * b.imag_, a.real_ * b.imag_ + a.imag_ * b.real_};
  }
  friend C10_HOST_DEVICE complex operator*(complex z, T by) { return {z.real_ * by, z.imag_ * by}; }
  friend C10_HOST_DEVICE complex operator*(T by, complex z) { return z * by; }
  friend C10_HOST_DEVICE complex operator/(complex z, T by) { return {z.real_ / by, z.imag_ / by}; }
  // The divisor is scaled first, so that its square cannot overflow.
  friend C10_HOST_DEVICE complex operator/(complex a, complex b) {
    const complex unit = b / T(fmax(fabs(b.real_), fabs(b.imag_)));
    return a * complex(unit.real_, -unit.imag_) / (unit.real_ * b.real_ + unit.imag_ * b.imag_);
  }
  friend C10_HOST_DEVICE bool operator==(complex a, complex b) { return a.real_ == b.real_ && a.imag_ == b.imag_; }
  friend C10_HOST_DEVICE bool operator!=(complex a, complex b) { return !(a == b); }
  template <class Other> C10_HOST_DEVICE complex& operator+=(Other other) { return *this = *this + other; }
  template <class Other> C10_HOST_DEVICE complex& operator-=(Other other) { return *this = *this - other; }
  template <class Other> C10_HOST_DEVICE complex& operator*=(Other other) { return *this = *this * other; }
  template <class Other> C10_HOST_DEVICE complex& operator/=(Other other) { return *this = *this / other; }
};

template <class T> struct scalar_value_type { typedef T type; };
template <class T> struct scalar_value_type<complex<T>> { typedef T type; };
}  // namespace c10

namespace std {
template <class T> C10_HOST_DEVICE T real(c10::complex<T> z) { return z.real_; }
template <class T> C10_HOST_DEVICE T imag(c10::complex<T> z) { return z.imag_; }
template <class T> C10_HOST_DEVICE T norm(c10::complex<T> z) { return z.real_ * z.real_ + z.imag_ * z.imag_; }
template <class T> C10_HOST_DEVICE T abs(c10::complex<T> z) { return ::hypot(z.real_, z.imag_); }
template <class T> C10_HOST_DEVICE c10::complex<T> conj(c10::complex<T> z) { return {z.real_, -z.imag_}; }
template <class T> C10_HOST_DEVICE c10::complex<T> exp(c10::complex<T> z) {
  return c10::complex<T>(::cos(z.imag_), ::sin(z.imag_)) * T(::exp(z.real_));
}
}  // namespace std

template <class T> __device__ c10::complex<T> atomicAdd(c10::complex<T>* address, c10::complex<T> value) {
  return {atomicAdd(&address->real_, value.real_), atomicAdd(&address->imag_, value.imag_)};
}
