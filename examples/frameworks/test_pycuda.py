from pathlib import Path

import numpy as np
import pytest

from gpukernel import cdiv, check_gemm, gemm_cases

compiler = pytest.importorskip("pycuda.compiler")
SOURCE = Path(__file__).parents[1] / "sgemm" / "sgemm.cu"


@pytest.mark.parametrize("problem", gemm_cases(dtype="fp32", layout="rrr", tile=(16, 16, 16)))
def test_pycuda(gpu, problem):
    import pycuda.autoprimaryctx  # noqa: F401  (the context that we, torch and CuPy use too)

    sgemm = compiler.SourceModule(SOURCE.read_text()).get_function("sgemm")

    def run(p, a, b, c):
        m, n, k, lda, ldb, ldc = np.int32([p.m, p.n, p.k, p.lda, p.ldb, p.ldc])
        arguments = (m, n, k, np.float32(p.alpha), a, lda, b, ldb, np.float32(p.beta), c, ldc)
        sgemm(*arguments, grid=(cdiv(p.n, 16), cdiv(p.m, 16)), block=(16, 16, 1))

    check_gemm(gpu, run, problem)
