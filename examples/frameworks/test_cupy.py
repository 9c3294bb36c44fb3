import pytest

from gpukernel import check_gemm, gemm_cases

cupy = pytest.importorskip("cupy")


@pytest.mark.parametrize("problem", gemm_cases(dtype="fp32", layout="rcr"))
def test_cupy(gpu, problem):
    def run(p, *operands):
        a, b, c = map(cupy.asarray, operands)
        with cupy.cuda.Stream(non_blocking=True):
            c[...] = p.alpha * (a @ b) + (p.beta * c if p.beta else 0)

    check_gemm(gpu, run, problem)
