// Launches from host code. `kernel<<<...>>>(arguments)` is rewritten to `chevrons(...)(arguments)`.
#pragma once

namespace gpukernel::emulator {

inline int noted(int status) { return status ? last_error() = status : 0; }

// The arguments are copied, as the launch may run later, and again for each thread, which may change them.
template <class Kernel, class... Arguments> int start(const Launch& how, Kernel kernel, Arguments... arguments) {
    return noted(launch(how, make_task([=]() mutable { kernel(arguments...); })));
}

// For a kernel whose template arguments or overload only the call decides.
template <class Call> struct OpenLaunch {
    Launch how;
    Call call;
    template <class... Arguments> void operator()(Arguments... arguments) const { start(how, call, arguments...); }
};

// Knowing the parameters lets 0 be a pointer and braces a struct.
template <class Call, class... Parameters> struct TypedLaunch {
    Launch how;
    Call call;
    void (*kernel)(Parameters...);
    void operator()(Parameters... arguments) const { start(how, kernel, arguments...); }
    template <class... Fewer, gk_hip::If<sizeof...(Fewer) != sizeof...(Parameters), int> = 0>
    void operator()(Fewer... arguments) const { start(how, call, arguments...); }
};

struct AddressOf {
    template <class... Parameters> auto operator()(void (*kernel)(Parameters...)) const { return kernel; }
};

template <class Call, class... Parameters> auto typed(Launch how, Call call, void (*kernel)(Parameters...)) {
    how.kernel = (const void*)kernel;
    return TypedLaunch<Call, Parameters...>{how, call, kernel};
}

template <class Pick, class Call>
auto chevrons(const char* name, Pick pick, Call call, dim3 grid, dim3 block, size_t shared = 0, ihipStream_t* stream = nullptr) {
    const Launch how{&module, name, nullptr, grid, block, dim3(), shared, stream, false};
    if constexpr (std::is_invocable_v<Pick, AddressOf>) return typed(how, call, pick(AddressOf()));
    else return OpenLaunch<Call>{how, call};
}

}  // namespace gpukernel::emulator
