// Lets an entry point take and return tensors, and the containers that extensions put them in.
#pragma once
#ifdef GPUKERNEL_ENTRY_CUH  // a file that is only linked has no entry point

namespace gk_torch {
template <class T> struct Unboxed {
  static T of(Value* value) {
    TORCH_CHECK(value->kind == Value::integer || value->kind == Value::boolean || (value->kind == Value::real && !std::is_integral_v<T>),
                "expected a number of the parameter's type");
    return value->kind == Value::real ? T(value->fraction) : T(value->whole);
  }
};
template <> struct Unboxed<at::Tensor> { static at::Tensor of(Value* value) { return at::Tensor(value); } };
template <> struct Unboxed<std::string_view> {
  static const char* of(Value* value) {
    TORCH_CHECK(value->kind == Value::text, "expected a str");
    return (const char*)value->data;
  }
};
template <> struct Unboxed<std::string> : Unboxed<std::string_view> {};
template <> struct Unboxed<c10::ScalarType> {
  static c10::ScalarType of(Value* value) {
    TORCH_CHECK(value->kind == Value::options, "expected a dtype");
    return c10::ScalarType(value->dtype);
  }
};
template <class T> struct Unboxed<std::optional<T>> {
  static std::optional<T> of(Value* value) { return value->kind ? std::optional<T>(Unboxed<T>::of(value)) : std::nullopt; }
};
template <class T> struct Unboxed<std::vector<T>> {
  static std::vector<T> of(Value* value) {
    TORCH_CHECK(value->kind == Value::list, "expected a list");
    std::vector<T> items;
    for (int at = 0; at < value->count; ++at) items.push_back(Unboxed<T>::of(((Value* const*)value->data)[at]));
    return items;
  }
};
template <class T> struct Unboxed<c10::ArrayRef<T>> : Unboxed<std::vector<T>> {};
template <class... T> struct Unboxed<std::tuple<T...>> {
  static std::tuple<T...> of(Value* value) {
    TORCH_CHECK(value->kind == Value::list && value->count == sizeof...(T), "expected a tuple of ", sizeof...(T));
    Value* const* items = (Value* const*)value->data;
    return std::tuple<T...>{Unboxed<T>::of(*items++)...};
  }
};
template <class A, class B> struct Unboxed<std::pair<A, B>> {
  static std::pair<A, B> of(Value* value) { return std::make_from_tuple<std::pair<A, B>>(Unboxed<std::tuple<A, B>>::of(value)); }
};

template <class T> void give_back(const T& result) { call("return", Argument(result)); }
inline void give_back(const std::string& result) { give_back(result.c_str()); }
template <class... T> void give_back(const std::tuple<T...>& results) {
  std::apply([](const T&... each) { call("return_tuple", Argument(each)...); }, results);
}
template <class A, class B> void give_back(const std::pair<A, B>& results) { give_back(std::tuple<A, B>(results)); }
}  // namespace gk_torch

namespace gk_entry {
typedef GkIs<gk_boxed, sizeof(void*)> GkBoxed;
template <> struct GkTraits<at::Tensor, false> : GkBoxed {};
template <> struct GkTraits<c10::ScalarType, true> : GkBoxed {};
template <> struct GkTraits<std::string, false> : GkBoxed {};
template <> struct GkTraits<std::string_view, false> : GkBoxed {};
template <class GkT> struct GkTraits<std::optional<GkT>, false> : GkBoxed {};
template <class GkT> struct GkTraits<std::vector<GkT>, false> : GkBoxed {};
template <class GkT> struct GkTraits<c10::ArrayRef<GkT>, false> : GkBoxed {};
template <class... GkT> struct GkTraits<std::tuple<GkT...>, false> : GkBoxed {};
template <class... GkT> struct GkTraits<std::pair<GkT...>, false> : GkBoxed {};

template <class GkT> struct GkCarrier<GkT, gk_boxed> {
  GkT gk_value;
  GkCarrier(void* gk_place) : gk_value(gk_torch::Unboxed<GkT>::of(*(gk_torch::Value**)gk_place)) {}
  GkT& gk_get() { return gk_value; }
  static void gk_keep(const GkT& gk_result, void*) { gk_torch::give_back(gk_result); }
};
}  // namespace gk_entry

#endif
