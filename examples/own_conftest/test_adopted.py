"""Where `device` is taken, ours is `gpukernel_device`."""

from pathlib import Path

from gpukernel import Gemm, check_gemm


def test_sgemm(gpukernel_device):
    sgemm = gpukernel_device.kernel(Path(__file__).parents[1] / "sgemm" / "sgemm.cu", "sgemm")

    def run(p, a, b, c):
        sgemm(p.m, p.n, p.k, p.alpha, a, p.lda, b, p.ldb, p.beta, c, p.ldc, grid=(3, 2), block=(16, 16))

    check_gemm(gpukernel_device, run, Gemm(30, 41, 50, layout="rrr"))
