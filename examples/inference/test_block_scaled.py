"""fp8 with DeepSeek's scales, one for each block of 128."""

from pathlib import Path

import pytest

from gpukernel import cdiv, check_gemm, gemm_cases

CONTRACT = {"dtype": "fp8", "layout": "rcr", "scales": "block", "strides": False, "alpha_beta": False}


@pytest.mark.parametrize("problem", gemm_cases(tile=(16, 16, 128), **CONTRACT))
def test_block_scaled(device, problem):
    kernel = device.kernel(Path(__file__).with_name("block_scaled.cu"), "block_scaled_gemm")

    def run(p, a, b, c, scale_a, scale_b):
        kernel(a, b, c, scale_a, scale_b, p.m, p.n, p.k, grid=(cdiv(p.n, 16), cdiv(p.m, 16)), block=(16, 16))

    check_gemm(device, run, problem)
