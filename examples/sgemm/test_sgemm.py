from pathlib import Path

import pytest

from gpukernel import cdiv, check_gemm, gemm_cases


@pytest.mark.parametrize("problem", gemm_cases(dtype="fp32", layout="rrr", tile=(16, 16, 16)))
def test_sgemm(device, problem):
    sgemm = device.kernel(Path(__file__).with_name("sgemm.cu"), "sgemm")

    def run(p, a, b, c):
        sgemm(p.m, p.n, p.k, p.alpha, a, p.lda, b, p.ldb, p.beta, c, p.ldc,
              grid=(cdiv(p.n, 16), cdiv(p.m, 16)), block=(16, 16))  # fmt: skip

    check_gemm(device, run, problem)
