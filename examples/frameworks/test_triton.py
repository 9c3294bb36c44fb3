import pytest

from gpukernel import cdiv, check_gemm, gemm_cases

pytest.importorskip("triton")


@pytest.mark.parametrize("problem", gemm_cases(dtype="bf16", layout="rcr", tile=(64,) * 3, alpha_beta=False))
def test_triton(device, problem):
    from triton_gemm import gemm

    def run(p, *operands):
        gemm[cdiv(p.m, 64), cdiv(p.n, 64)](*operands, p.m, p.n, p.k, p.lda, p.ldb, p.ldc, tile=64)

    check_gemm(device, run, problem)
