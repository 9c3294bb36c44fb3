"""Which engine runs a piece of source."""

import pytest

from gpukernel import CompileError, Unsupported, open_device
from gpukernel.compiler.nvidia import install
from gpukernel.compiler.records import Request
from gpukernel.core import arch, settings
from gpukernel.emulator import source
from gpukernel.emulator.engines import toolchain_for

pytestmark = pytest.mark.skipif(not (install.nvrtc() and install.nvcc()), reason="needs NVRTC and nvcc")
PLAIN = "__global__ void k(int* x) { *x = 1; }"
TWINNED = """
#ifdef GPUKERNEL_EMULATED
__global__ void k(int* x) { *x = 1; }
#else
__global__ void k(int* x) { asm("mov.u32 %0, 2;" : "=r"(*x)); }
#endif
"""


def goes_to_source(text, target="sm_80", kind="kernel", **options):
    return toolchain_for(Request.of(kind, text, "k", **options), arch.resolve(target), "auto") is source


def result(device, text):
    device.kernel(text, "k")(x := device.empty(1, "int32"), grid=1, block=1)
    return x.numpy()[0]


def test_ptx_is_the_default_where_there_is_some(tmp_path, monkeypatch):
    (tmp_path / "twins.cuh").write_text(TWINNED)
    assert not goes_to_source(PLAIN) and not goes_to_source(PLAIN, kind="function")
    assert goes_to_source(PLAIN, "gfx942") and goes_to_source("#include <hip/hip_runtime.h>\n" + PLAIN)
    assert goes_to_source('#include "twins.cuh"', include_dirs=[tmp_path])
    monkeypatch.setattr(install, "nvrtc", lambda: install.Nvrtc(tmp_path, (12, 4), ()))
    assert goes_to_source(PLAIN, "sm_100")
    monkeypatch.setattr(install, "nvcc", lambda: None)
    assert not goes_to_source(PLAIN) and goes_to_source(PLAIN, kind="function")
    monkeypatch.setattr(install, "nvrtc", lambda: None)
    assert goes_to_source(PLAIN)


def test_a_twin_runs_unless_ptx_is_asked_for():
    assert result(open_device("cpu", engine="auto"), TWINNED) == 1
    with settings.override(engine="ptx"):
        assert result(open_device("cpu"), TWINNED) == 2


def test_host_code_with_no_nvcc_is_left_to_the_source_engine(monkeypatch):
    monkeypatch.setattr(install, "nvcc", lambda: None)
    text = "#include <unistd.h>\n" + PLAIN
    assert result(open_device("cpu", engine="auto"), text) == 1
    with pytest.raises(CompileError, match="need nvcc"):
        result(open_device("cpu", engine="ptx"), text)


@pytest.mark.parametrize("has_nvcc", [True, False])
def test_source_for_both_vendors_is_cuda_unless_it_reaches_hips_header(has_nvcc, monkeypatch):
    text = """#ifdef USE_ROCM
    #include <hip/hip_runtime.h>
    __global__ void k(int* x) { *x = hipThreadIdx_x + 1; }
    #else
    __global__ void k(int* x) { asm("mov.u32 %0, 2;" : "=r"(*x)); }
    #endif"""
    if not has_nvcc:
        monkeypatch.setattr(install, "nvcc", lambda: None)
    device = open_device("cpu", engine="auto")
    assert not goes_to_source(text)
    assert (result(device, text), result(device, f"#define USE_ROCM\n{text}")) == (2, 1)


def test_the_source_engine_takes_the_branch_that_nvcc_would():
    text = """#if defined(USE_ROCM) || defined(__HIP_PLATFORM_AMD__)
    #include <hip/hip_runtime.h>
    #endif
    #ifdef __HIPCC__
    __global__ void k(int* x) { *x = 1; }
    #else
    __global__ void k(int* x) { *x = 2; }
    #endif"""
    nvidia, amd = (open_device("cpu", arch=each, engine="source") for each in ("sm_80", "gfx942"))
    assert [result(nvidia, text), result(nvidia, f"#define USE_ROCM\n{text}"), result(amd, text)] == [2, 1, 1]


def test_a_choice_that_cannot_hold_is_refused():
    with pytest.raises(ValueError, match="unknown engine 'sass'"):
        open_device("cpu", engine="sass")
    with pytest.raises(Unsupported, match="gfx942, which has no PTX"):
        open_device("cpu", arch="gfx942", engine="ptx").kernel(PLAIN, "k")
