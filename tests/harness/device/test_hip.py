"""The hip backend, through the real hip-python, over a mock of HIP's library."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests import mocks

ROOT = Path(__file__).parents[3]


@pytest.fixture(scope="module")
def rocm(tmp_path_factory):
    pytest.importorskip("ziglang")
    folder = tmp_path_factory.mktemp("rocm")
    mocks.build("hip.cpp", folder / "lib" / "libamdhip64.so")
    return folder


def python(rocm, *arguments):
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PYTEST_", "GPUKERNEL_BACKEND"))
    }
    environment = {**kept, "ROCM_PATH": str(rocm), "CUDA_VISIBLE_DEVICES": ""}
    return subprocess.run(
        [sys.executable, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True
    )


@pytest.mark.slow
def test_it_passes_the_protocol_tests(rocm):
    files = ("tests/harness/device/test_protocol.py", "tests/mocks/hip_cases.py")
    done = python(
        rocm, "-m", "pytest", "-p", "tests.mocks.hip", "-p", "no:cacheprovider", "-k", "hip", "-q", *files
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1]


@pytest.mark.parametrize(
    ("has_rocm", "cause"), [(False, "no AMD GPU was found, and no ROCm"), (True, "ROCm sees no AMD GPU")]
)
def test_with_no_rocm_or_no_card_it_says_so(rocm, has_rocm, cause):
    code = "import gpukernel; print(gpukernel.open_device().backend); gpukernel.open_device('hip')"
    done = python(rocm if has_rocm else rocm / "nothing", "-c", code)
    assert done.stdout == "cpu\n"
    assert f"NoDevice: {cause}" in done.stderr
