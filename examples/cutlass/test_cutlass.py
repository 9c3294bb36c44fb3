"""Launchers written with CuTe and CUTLASS. With no GPU, nvcc builds them and the emulator runs their PTX."""

from pathlib import Path

import pytest

from gpukernel import Gemm, check_gemm

HERE = Path(__file__).parent


@pytest.mark.gpu_arch(">=sm_80")
def test_cute(device, cutlass):
    gemm = device.function(HERE / "cute_gemm.cu", "cute_gemm", include_dirs=cutlass)
    problem = Gemm(64, 96, 128, dtype="fp16", out_dtype="fp32", layout="rcr")
    check_gemm(device, lambda p, a, b, c: gemm(a, b, c, p.m, p.n, p.k), problem)


@pytest.mark.gpu_arch("sm_90")  # with no such card, pass --gpukernel-arch=sm_90
def test_warp_specialised(device, cutlass):
    gemm = device.function(HERE / "hopper_gemm.cu", "hopper_gemm", include_dirs=cutlass, flags=["-DNDEBUG"])

    def run(p, a, b, c):
        assert gemm(p.m, p.n, p.k, p.alpha, a, p.lda, b, p.ldb, p.beta, c, p.ldc) == 0

    check_gemm(device, run, Gemm(300, 136, 520, dtype="bf16", layout="rcr", alpha=2, beta=-1))
