"""Checks and times the bundled GEMM on the layers of one rank of Qwen3-32B, beside cuBLAS."""

import pytest

from gpukernel.shapes import model_gemms
from gpukernel_kernels import gemm


@pytest.mark.parametrize("problem", model_gemms("Qwen/Qwen3-32B", tp=4, tokens=(16, 4096)))
def test_layer(device, gpu_benchmark, problem):
    if device.emulated:
        pytest.skip("a real layer takes too long on the emulator")
    gpu_benchmark(gemm, problem, baseline="cublas" if device.arch.startswith("sm_") else None)
