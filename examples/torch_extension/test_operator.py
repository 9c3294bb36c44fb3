"""What is installed already, an extension's function or an operator in `torch.ops`, is a `run` too."""

import pytest

from gpukernel import check_kernel

torch = pytest.importorskip("torch")


def test_an_operator(device):
    x = torch.randn(7, 300, dtype=torch.bfloat16)
    check_kernel(device, lambda x: torch.ops.aten.silu(x), lambda x: x * torch.sigmoid(x), [x])
