"""The bundled tensor-core GEMM, which is itself a `run`."""

import pytest

from gpukernel import Gemm, check_gemm
from gpukernel_kernels import gemm


@pytest.mark.parametrize("dtype", ["bf16", "int8"])
def test_ragged_edges(device, dtype):
    check_gemm(device, gemm, Gemm(70, 41, 150, dtype=dtype, alpha=2, beta=-1))


@pytest.mark.parametrize("dtype", ["bf16", "fp16", "fp8"])
@pytest.mark.parametrize(("m", "n", "k"), [(4096, 7168, 2048), (128, 1536, 7168)])
def test_real_layers(device, m, n, k, dtype):
    if device.emulated:
        pytest.skip("a real layer takes too long on the emulator")
    check_gemm(device, gemm, Gemm(m, n, k, dtype=dtype))
