"""A mixture of experts, some with no tokens, through `check_kernel`."""

from pathlib import Path

import numpy as np
import pytest

from gpukernel import check_kernel


def reference(tokens, weights, starts):
    groups = np.split(tokens, starts[1:-1])
    return np.concatenate([group @ weight for group, weight in zip(groups, weights, strict=True)])


@pytest.mark.parametrize("counts", [(5, 0, 17, 1), (0, 0, 0, 33), (8, 8, 8, 0)], ids=str)
def test_grouped(device, counts):
    kernel, (n, k) = device.kernel(Path(__file__).with_name("grouped.cu"), "grouped_gemm"), (40, 72)
    normal = np.random.default_rng(0).standard_normal
    tokens, weights = np.float16(normal((sum(counts), k))), np.float16(normal((4, k, n)))
    inputs = [tokens, weights, np.cumsum((0, *counts), dtype=np.int32)]
    check_kernel(device, lambda *arrays: kernel(*arrays, n, k, grid=(2, 4), block=(32, 4)), reference, inputs)
