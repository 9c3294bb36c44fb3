// torch's free functions.
#pragma once

namespace at {
#define GK_EACH(name) inline Tensor name(GK_PARAMETERS) { return Tensor(gk_torch::call(#name, a, b, c, d)); }
GK_EACH(empty) GK_EACH(zeros) GK_EACH(ones) GK_EACH(full) GK_EACH(arange) GK_EACH(empty_strided) GK_EACH(cat) GK_EACH(stack)
GK_EACH(empty_like) GK_EACH(zeros_like) GK_EACH(ones_like) GK_EACH(full_like)
#undef GK_EACH
// The first parameter keeps these from hiding C's `exp` and its like.
#define GK_EACH(name) inline Tensor name(const Tensor& self, GK_PARAMETERS) { return self.name(a, b, c, d); }
GK_OPERATORS(GK_EACH)
#undef GK_EACH
inline Tensor max(const Tensor& self) { return self.max(); }
inline Tensor min(const Tensor& self) { return self.min(); }
inline Tensor sum_out(const Tensor& out, const Tensor& self, GK_PARAMETERS) { return out.copy_(self.sum(a, b, c, d)); }
inline optional<Device> device_of(const Tensor& tensor) { return tensor.device(); }
inline optional<Device> device_of(const optional<Tensor>& tensor) { return tensor ? device_of(*tensor) : nullopt; }

struct Context {
  bool deterministicAlgorithms() const { return false; }
  void alertNotDeterministic(std::string_view) const {}
};
inline Context globalContext() { return {}; }
}  // namespace at

#undef GK_METHODS
#undef GK_OPERATORS
#undef GK_PARAMETERS
