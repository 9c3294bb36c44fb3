"""Run pytest in this folder: the kernel is emulated for three AMD targets, and compiled for each."""

from pathlib import Path

import pytest

from gpukernel import check_gemm, gemm_cases

SOURCE = Path(__file__).with_name("gemm.hip")
CASES = gemm_cases(dtype="fp16", layout="rcr", tile=(1, 4, 64), strides=False, alpha_beta=False)
pytestmark = pytest.mark.gpu_arch("gfx*")


@pytest.mark.parametrize("problem", CASES)
def test_product(device, problem):
    kernel = device.kernel(SOURCE, "wave_gemm")
    check_gemm(device, lambda p, a, b, c: kernel(a, b, c, p.n, p.k, grid=p.m, block=128), problem)


def test_it_compiles_without_spills(device):
    assert device.kernel(SOURCE, "wave_gemm").resources.spills == 0
