"""`prepare` packs the weights, untimed, and the packed copy is guarded like any operand."""

from pathlib import Path

import numpy as np
import pytest

from gpukernel import cdiv, check_gemm, gemm_cases


def pack(p, b, **others):
    padded = np.pad(b.numpy(), ((0, 0), (0, -p.n % 16)))
    return {"b": padded.reshape(p.k, -1, 16).transpose(1, 0, 2).copy()}


@pytest.mark.parametrize("problem", gemm_cases(dtype="bf16", layout="rcr", tile=(16,) * 3, alpha_beta=False))
def test_packed(device, problem):
    kernel = device.kernel(Path(__file__).with_name("packed.cu"), "packed_gemm")

    def run(p, a, panels, c):
        kernel(a, panels, c, p.m, p.n, p.k, p.lda, p.ldc, grid=(cdiv(p.n, 16), cdiv(p.m, 16)), block=(16, 16))

    check_gemm(device, run, problem, prepare=pack)
