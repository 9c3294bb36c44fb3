import pytest

from gpukernel import open_device
from gpukernel.compiler.nvidia import install


@pytest.fixture
def hopper():
    """The PTX engine, imitating sm_90."""
    if not install.nvcc():
        pytest.skip("nvcc is not installed")
    return open_device("cpu", arch="sm_90", engine="ptx")
