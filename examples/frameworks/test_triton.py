import pytest

from gpukernel import cdiv, check_gemm, gemm_cases

torch, _ = pytest.importorskip("torch"), pytest.importorskip("triton")


@pytest.mark.parametrize("problem", gemm_cases(dtype="bf16", layout="rcr", tile=(64,) * 3, alpha_beta=False))
def test_triton(gpu, problem):
    from triton_gemm import gemm

    def run(p, *operands):
        tensors = map(torch.from_dlpack, operands)
        gemm[cdiv(p.m, 64), cdiv(p.n, 64)](*tensors, p.m, p.n, p.k, p.lda, p.ldb, p.ldc, tile=64)

    check_gemm(gpu, run, problem)
