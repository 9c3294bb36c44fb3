// The macros that run a body once for a tensor's dtype, which it knows as `scalar_t`.
#pragma once

#define AT_DISPATCH_SWITCH(dtype, name, ...)                                        \
  [&] {                                                                             \
    const ::c10::ScalarType gk_dtype = dtype;                                       \
    switch (gk_dtype) {                                                             \
      __VA_ARGS__                                                                   \
      default: AT_ERROR('"', name, "\" not implemented for '", gk_dtype, "'");      \
    }                                                                               \
  }()
#define AT_PRIVATE_CASE_TYPE_USING_HINT(dtype, alias, ...)                     \
  case dtype: {                                                                \
    using alias [[maybe_unused]] = ::c10::impl::ScalarTypeToCPPTypeT<dtype>;   \
    return __VA_ARGS__();                                                      \
  }
#define AT_DISPATCH_CASE(dtype, ...) AT_PRIVATE_CASE_TYPE_USING_HINT(dtype, scalar_t, __VA_ARGS__)
#define GK_CASES2(a, b, ...) AT_DISPATCH_CASE(a, __VA_ARGS__) AT_DISPATCH_CASE(b, __VA_ARGS__)
#define GK_CASES3(a, b, c, ...) GK_CASES2(a, b, __VA_ARGS__) AT_DISPATCH_CASE(c, __VA_ARGS__)

#define AT_DISPATCH_CASE_FLOATING_TYPES(...) GK_CASES2(::c10::kDouble, ::c10::kFloat, __VA_ARGS__)
#define AT_DISPATCH_CASE_FLOATING_TYPES_AND_HALF(...) GK_CASES3(::c10::kDouble, ::c10::kFloat, ::c10::kHalf, __VA_ARGS__)
#define AT_DISPATCH_CASE_REDUCED_FLOATING_TYPES(...) GK_CASES2(::c10::kHalf, ::c10::kBFloat16, __VA_ARGS__)
#define AT_DISPATCH_CASE_INTEGRAL_TYPES(...) \
  GK_CASES3(::c10::kByte, ::c10::kChar, ::c10::kShort, __VA_ARGS__) GK_CASES2(::c10::kInt, ::c10::kLong, __VA_ARGS__)
#define AT_DISPATCH_CASE_ALL_TYPES(...) AT_DISPATCH_CASE_INTEGRAL_TYPES(__VA_ARGS__) AT_DISPATCH_CASE_FLOATING_TYPES(__VA_ARGS__)

#define GK_AND0(set, dtype, name, ...) AT_DISPATCH_SWITCH(dtype, name, AT_DISPATCH_CASE_##set(__VA_ARGS__))
#define GK_AND1(set, a, dtype, name, ...) \
  AT_DISPATCH_SWITCH(dtype, name, AT_DISPATCH_CASE_##set(__VA_ARGS__) AT_DISPATCH_CASE(a, __VA_ARGS__))
#define GK_AND2(set, a, b, dtype, name, ...) \
  AT_DISPATCH_SWITCH(dtype, name, AT_DISPATCH_CASE_##set(__VA_ARGS__) GK_CASES2(a, b, __VA_ARGS__))
#define GK_AND3(set, a, b, c, dtype, name, ...) \
  AT_DISPATCH_SWITCH(dtype, name, AT_DISPATCH_CASE_##set(__VA_ARGS__) GK_CASES3(a, b, c, __VA_ARGS__))

#define AT_DISPATCH_FLOATING_TYPES(...) GK_AND0(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND_HALF(...) GK_AND0(FLOATING_TYPES_AND_HALF, __VA_ARGS__)
#define AT_DISPATCH_REDUCED_FLOATING_TYPES(...) GK_AND0(REDUCED_FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND(...) GK_AND1(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND2(...) GK_AND2(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_FLOATING_TYPES_AND3(...) GK_AND3(FLOATING_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES(...) GK_AND0(INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INTEGRAL_TYPES_AND(...) GK_AND1(INTEGRAL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES(...) GK_AND0(ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND(...) GK_AND1(ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND2(...) GK_AND2(ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_ALL_TYPES_AND3(...) GK_AND3(ALL_TYPES, __VA_ARGS__)
#define AT_DISPATCH_INDEX_TYPES(dtype, name, ...)                                                       \
  AT_DISPATCH_SWITCH(dtype, name, AT_PRIVATE_CASE_TYPE_USING_HINT(::c10::kInt, index_t, __VA_ARGS__)    \
                                      AT_PRIVATE_CASE_TYPE_USING_HINT(::c10::kLong, index_t, __VA_ARGS__))
