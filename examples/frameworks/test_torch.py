"""torch's functions take our arrays as they are, and `torch.from_dlpack` makes a tensor of one."""

import pytest

from gpukernel import Gemm, check_gemm

torch = pytest.importorskip("torch")


@pytest.mark.parametrize("layout", ["rcr", "crr"])
def test_a_function_that_returns_a_tensor(device, layout):
    check_gemm(device, lambda p, a, b, c: torch.matmul(a, b), Gemm(70, 48, 96, layout=layout, lda=128))


def test_work_on_a_stream_of_torch(gpu):
    def run(p, a, b, c):
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.from_dlpack(c).addmm_(a, b, alpha=p.alpha, beta=p.beta)

    check_gemm(gpu, run, Gemm(2048, 2048, 512, dtype="bf16", alpha=2, beta=1))
