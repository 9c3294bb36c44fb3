import importlib.util

import pytest

from gpukernel import open_device
from gpukernel.device import visible_gpus


@pytest.fixture(params=["cpu", "cuda", "pycuda", "hip"])
def backend_device(request):
    """A device of each backend that this machine can run."""
    name = request.param
    if name != "cpu" and not visible_gpus(name):
        pytest.skip(f"there is no GPU for the {name} backend")
    if name == "pycuda" and not importlib.util.find_spec("pycuda"):
        pytest.skip("pycuda is not installed")
    return open_device(name)
