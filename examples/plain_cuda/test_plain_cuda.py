"""A CUDA project that was written without us in mind, tested as it is."""

from pathlib import Path

import pytest

from gpukernel import cdiv, check_gemm, gemm_cases

HERE = Path(__file__).parent
INCLUDES = [HERE / "include"]
DENSE = {"tile": (16, 16, 16), "strides": False}


@pytest.mark.parametrize("problem", gemm_cases(dtype="fp32", layout="rrr", **DENSE))
def test_a_template_in_a_header(device, problem):
    header, prelude = HERE / "include/sgemm_tiled.cuh", '#include "common.h"'
    sgemm = device.kernel(header, "sgemm_tiled<16>", prelude=prelude, include_dirs=INCLUDES)

    def run(p, a, b, c):
        sgemm(p.m, p.n, p.k, p.alpha, a, b, p.beta, c, grid=(cdiv(p.m, 16), cdiv(p.n, 16)), block=256)

    check_gemm(device, run, problem)


@pytest.mark.parametrize("problem", gemm_cases(dtype="fp16", layout="rcc", alpha_beta=False, **DENSE))
def test_a_host_launcher(device, problem):
    sources = [HERE / "src/hgemm.cu", HERE / "src/common.cu"]
    hgemm = device.function(sources, "demo::hgemm", include_dirs=INCLUDES)
    check_gemm(device, lambda p, a, b, c: hgemm(a, b, c, p.m, p.n, p.k), problem, compute="fp16")
