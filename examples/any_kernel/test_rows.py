"""`check_kernel` gives any kernel the same care, against a NumPy reference."""

from pathlib import Path

import numpy as np
import pytest

from gpukernel import check_kernel


def softmax(x):
    powers = np.exp(x - x.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)


@pytest.mark.parametrize("width", [1, 127, 1000])
@pytest.mark.parametrize(("name", "reference"), [("softmax", softmax), ("row_sums", lambda x: x.sum(axis=1))])
def test_rows(device, name, reference, width):
    kernel = device.kernel(Path(__file__).with_name("rows.cu"), name)
    x = np.random.default_rng(0).normal(0, 10, (64, width)).astype(np.float32)
    check_kernel(device, lambda x, out: kernel(x, out, width, grid=64, block=128), reference, [x])
