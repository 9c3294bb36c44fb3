import os
from pathlib import Path

import pytest

from gpukernel.core import settings
from tests import mocks

EXAMPLES = Path(__file__).parents[2] / "examples"
CACHE = settings.current().cache_dir


@pytest.fixture
def project(pytester, monkeypatch):
    """A folder with the kernels of faults.cu and the design's example, tested on the emulator."""
    for name in [each for each in os.environ if each.startswith(("GPUKERNEL_", "PYTEST_XDIST"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("GPUKERNEL_CACHE_DIR", str(CACHE))
    monkeypatch.setenv("GPUKERNEL_BACKEND", "cpu")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:randomly -p no:benchmark")
    for source in (Path(__file__).with_name("faults.py"), EXAMPLES / "sgemm" / "sgemm.cu"):
        (pytester.path / source.name).write_text(source.read_text())
    pytester.run_pytest = lambda *arguments: pytester.runpytest_subprocess(*arguments, timeout=240)
    return pytester


@pytest.fixture
def example(project):
    return project.makepyfile(test_sgemm=(EXAMPLES / "sgemm" / "test_sgemm.py").read_text())


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    pytest.importorskip("cuda.bindings")
    folder = tmp_path_factory.mktemp("driver")
    mocks.build("cuda.cpp", folder / "libcuda.so.1")
    return folder


@pytest.fixture
def machine(project, driver, monkeypatch):
    """The project, on a mock of NVIDIA's driver with four cards."""
    monkeypatch.setenv("LD_LIBRARY_PATH", str(driver), prepend=os.pathsep)
    monkeypatch.setenv("GPUKERNEL_BACKEND", "auto")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return project
