from pathlib import Path

import pytest

from gpukernel import CompileError, Gemm, bench
from gpukernel.check.tools import tools_of
from gpukernel.compiler.amd import install
from gpukernel.compiler.building import build
from gpukernel.compiler.records import Request
from gpukernel.contracts.gemm.contract import GemmContract
from gpukernel.core import arch, elf
from gpukernel.device import open_compile_only
from gpukernel_kernels import choose, kernel_for

HERE = Path(__file__).parent
pytestmark = pytest.mark.skipif(
    not (install.clang() or install.hiprtc()), reason="no compiler for AMD is installed"
)


@pytest.mark.parametrize("target", ["gfx908", "gfx950", "gfx1201"])
def test_ordinary_hip_becomes_a_code_object_for_its_target(target):
    binary = build(Request.of("kernel", HERE / "ordinary.hip", "ordinary<64>"), arch.resolve(target))
    assert arch.base_name(elf.code_target(binary.image)[1]) == target
    assert binary.resources.shared_memory >= 64 * 16
    assert binary.resources.registers > 0
    assert "s_endpgm" in binary.assembly
    assert [each.name for each in binary.parameters[:2]] == ["n", "vectors"]


@pytest.mark.parametrize("target", ["gfx906", "gfx1030", "gfx1101", "gfx1151"])
def test_the_timers_waits_allow_for_a_short_clock(target):
    source = Path(bench.__file__).with_name("instruments.cu")
    assert "0xfffff" in open_compile_only(target).kernel(source, "spin").assembly


@pytest.mark.parametrize(
    ("target", "family"), [("gfx1030", "RDNA2"), ("gfx1036", "RDNA2"), ("gfx1300", "unknown")]
)
def test_a_card_is_called_only_what_it_is(target, family):
    card = arch.of_card(target, shared_memory=2**16, lanes=32)
    assert (card.name, card.family, card.fp8_flavour) == (target, family, None)


def test_a_cuda_file_with_host_code_builds_too():
    device = open_compile_only("gfx942")
    assert device.kernel(HERE / "launchers.cu", "scale<half>").resources.spills == 0
    assert device.function(HERE / "launchers.cu", "launch")(64, None, None, None) == 0


@pytest.mark.parametrize("target", ["gfx90a", "gfx1100"])
@pytest.mark.slow
def test_the_checks_own_kernel_and_our_gemm_build(target):
    device, problem = open_compile_only(target), Gemm(512, 512, 512, dtype="bf16")
    assert tools_of(device, GemmContract.steps)._kernel.resources.spills == 0
    assert ("v_mfma" if target == "gfx90a" else "v_wmma") in kernel_for(
        problem, device, choose(problem, device)
    ).assembly


def test_an_error_has_the_users_line_and_ptx_gets_a_hint():
    device = open_compile_only("gfx942")
    with pytest.raises(CompileError, match=r"<source>:2:\d+: error: .*'y'"):
        device.kernel("__global__ void k(int* x) {\n *x = y; }", "k")
    with pytest.raises(CompileError, match="code for NVIDIA alone"):
        device.kernel('__global__ void k() { asm volatile("bar.sync 0;"); }', "k")


def test_a_compiler_that_crashes_is_a_compile_error(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "hipcc").write_text("#!/bin/sh\nkill -SEGV $$\n")
    (tmp_path / "bin" / "hipcc").chmod(0o755)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    with pytest.raises(CompileError, match="hipcc crashed: Segmentation fault"):
        open_compile_only("gfx942").kernel("__global__ void crashes_it() {}", "crashes_it")


def test_a_prebuilt_code_object_has_checked_launches(tmp_path):
    image = build(
        Request.of("kernel", "__global__ void k(short n, float* x) {}", "k"), arch.resolve("gfx942")
    ).image
    (tmp_path / "k.hsaco").write_bytes(image)
    with pytest.raises(ValueError, match="70000 is out of its range"):
        open_compile_only("gfx942").kernel(tmp_path / "k.hsaco", "k")(70000, None, grid=1, block=1)
