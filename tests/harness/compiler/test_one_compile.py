"""A file is compiled once, however many entry points are taken from it, and so is one that is skipped."""

import numpy as np
import pytest

from gpukernel import Unsupported, open_device
from gpukernel.compiler.building import build
from gpukernel.compiler.declarations import entry_points
from gpukernel.compiler.nvidia import install
from gpukernel.compiler.records import Request
from gpukernel.core import arch, settings
from gpukernel.device import open_compile_only
from gpukernel.emulator import source as emulator

KERNELS = "".join(f"__global__ void add{n}(int* x, char by{n}) {{ *x += {1000 + n}; }}\n" for n in range(3))
LAUNCHERS = KERNELS + "".join(
    f"namespace ops {{ int launch{n}(int* x) {{ add{n % 3}<<<1, 1>>>(x, 0); return {n}; }} }}\n"
    for n in range(12)
)


def test_twelve_launchers_are_one_compile(request):
    device = open_device("cpu", engine="source")
    x = device.array(np.zeros(1, np.int32))
    device.function(LAUNCHERS + "// which builds the emulator", "ops::launch0")
    origins = request.getfixturevalue("origins")
    assert [device.function(LAUNCHERS, f"ops::launch{n}")(x) for n in range(11, -1, -1)] == [*range(12)][::-1]
    assert x.numpy()[0] == 12012
    assert origins == ["compiler"] + ["cache"] * 11


@pytest.mark.parametrize("target", ["sm_80", "gfx942"])
def test_each_kernel_keeps_its_own_facts(target, origins, request):
    if target == "gfx942":
        request.getfixturevalue("amd_compiler")
    elif not install.nvrtc():
        pytest.skip("NVRTC is not installed")
    for n in (1, 0, 2):
        binary = open_compile_only(target).kernel(KERNELS, f"add{n}").binary
        assert (binary.symbol, binary.parameters[1].name) == (f"_Z4add{n}Pic", f"by{n}")
        has = [str(value) in binary.assembly or hex(value) in binary.assembly for value in (1000, 1001, 1002)]
        assert has == [n == 0, n == 1, n == 2]
    assert origins == ["compiler", "cache", "cache"]


def test_a_sibling_that_cannot_be_described_does_no_harm(origins):
    if not install.nvrtc():
        pytest.skip("NVRTC is not installed")
    overload = "__global__ void add2(float*) {}"
    assert "1001" in open_compile_only("sm_80").kernel(KERNELS, "add1", prelude=overload).assembly


def test_only_plain_definitions_are_taken_along():
    text = """#ifndef GUARD
    #define GUARD
    extern "C" { int in_c(int n) { if (n) { return 1; } return 0; } }
    namespace a::b { const char* nested(struct Shape s = Shape()) { return "}"; } }
    namespace { void hidden() {} }
    struct Plan { void member() {} };
    template <int N> void generic() {}
    void twice(int) {} void twice(float) {}
    static void unused() {} static void launches() { k<<<1, 1>>>(); }
    __device__ float on_device() {} DEVICE_INLINE float also() {}
    #if FAST
    void conditional() {}
    #endif
    __global__ void __launch_bounds__(64) k() {}
    int main() {}
    PYBIND11_MODULE(name, m) {}
    #endif"""
    assert entry_points(text, kernels=False) == ["in_c", "a::b::nested", "launches"]
    assert entry_points(text, kernels=True) == ["k"]


def test_a_skip_is_cached_on_disk(tmp_path, monkeypatch):
    source = '__global__ void k(int* x) { asm("mov.u32 %0, 1;" : "=r"(*x)); }'
    with settings.override(cache_dir=tmp_path):
        for _ in range(2):
            with pytest.raises(Unsupported, match=r"mov\.u32"):
                build(Request.of("kernel", source, "k"), arch.resolve("sm_80"), tools=emulator)
            monkeypatch.setattr(emulator, "compile_request", None)
    assert len(list((tmp_path / "binaries").iterdir())) == 1
