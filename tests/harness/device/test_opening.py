import os
import subprocess
import sys

import pytest

from gpukernel import DeviceError, open_device
from gpukernel.core import settings


def python(code, **variables):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("GPUKERNEL_")}
    command = [sys.executable, *code] if isinstance(code, list) else [sys.executable, "-c", code]
    return subprocess.run(command, env={**inherited, **variables}, capture_output=True, text=True)


HIDDEN = {"CUDA_VISIBLE_DEVICES": "", "HIP_VISIBLE_DEVICES": "-1"}


def test_the_emulator_imitates_ampere_unless_told():
    with settings.override(arch=None):
        assert open_device("cpu").arch == "sm_80"
    assert open_device("cpu", arch="gfx90a:sramecc+:xnack-") is open_device("cpu", arch="gfx90a")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"backend": "opencl"}, "unknown backend"),
        ({"backend": "cpu", "arch": "sm_11"}, "unknown architecture"),
        ({"index": -1}, "non-negative integer"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, words):
    with pytest.raises(ValueError, match=words):
        open_device(**arguments)


def test_hidden_gpus_leave_the_emulator_but_are_never_replaced_when_asked_for():
    done = python("import gpukernel as g; print(g.open_device().backend); g.open_device('cuda')", **HIDDEN)
    assert done.stdout == "cpu\n"
    assert "CUDA_VISIBLE_DEVICES='' leaves no NVIDIA GPU visible" in done.stderr


def test_a_card_refuses_another_arch(gpu):
    with pytest.raises(DeviceError, match="use the cpu backend to imitate sm_75"):
        open_device(gpu.backend, arch="sm_75" if gpu.arch != "sm_75" else "sm_80")


def test_a_card_with_a_broken_driver_is_an_error_and_no_fallback():
    script = """
import ctypes, gpukernel
from gpukernel.device.backends import cuda_api
cuda_api._has_device_files = lambda: True
cuda_api._library = lambda: ctypes.CDLL("libcuda-that-is-missing.so")
gpukernel.open_device()
"""
    done = python(script, CUDA_VISIBLE_DEVICES="0")
    assert "DeviceError: there is an NVIDIA GPU, but its driver does not start" in done.stderr


def test_info_lists_what_is_found_and_missing():
    done = python(["-m", "gpukernel", "info"], **HIDDEN)
    lines = [" ".join(line.split()) for line in done.stdout.splitlines()]
    assert done.returncode == 0
    assert "cpu found the emulator" in lines
    assert any(line.startswith("cuda missing CUDA_VISIBLE_DEVICES") for line in lines)
    assert lines[-1].endswith("run on: cpu")
    assert "cpu missing" in " ".join(
        python(["-m", "gpukernel", "info"], PATH="", CXX="", **HIDDEN).stdout.split()
    )
