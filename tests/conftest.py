import signal
from pathlib import Path

import pytest

from gpukernel import Unsupported
from gpukernel.compiler.building import toolchain

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture
def ctrl_c():
    """A shell's background jobs, and all their children, start with Ctrl-C ignored."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture(scope="session")
def amd_compiler():
    if not any(tool.found for tool in toolchain("amd").tools()):
        pytest.skip("no compiler for AMD is installed")


@pytest.fixture(scope="session")
def shared_data():
    """Third-party samples, which are kept beside the checkout and not in it."""
    if not SHARED_DATA.is_dir():
        pytest.skip("the third-party samples in ../shared/data are absent")
    return SHARED_DATA


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call():
    """Users get a skip where the emulator cannot build sound source. Here that is a fault of ours."""
    try:
        return (yield)
    except Unsupported as error:
        if error.diagnostic:
            raise AssertionError(str(error)) from None
        raise
