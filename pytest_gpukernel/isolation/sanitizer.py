"""Runs a runner under compute-sanitizer, and gives each finding to the test that caused it."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Generator
from pathlib import Path

import pytest

from gpukernel.core.errors import DeviceError
from pytest_gpukernel import devices

_LOG = "GPUKERNEL_SANITIZER_LOG"
_BANNER = re.compile(r"^========= (COMPUTE-SANITIZER|(ERROR|RACECHECK) SUMMARY.*)\n", re.MULTILINE)
# Another process writes the log, a moment after the kernel ends.
_SETTLING_SECONDS = 0.05


def program() -> str:
    homes = (os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda")
    folders = [os.environ.get("PATH", ""), *(f"{home}/bin" for home in homes if home)]
    found = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    if found is None:
        raise pytest.UsageError("--gpukernel-sanitizer needs compute-sanitizer, from a CUDA toolkit, on PATH")
    return found


def around(command: list[str], tool: str, environment: dict[str, str]) -> list[str]:
    descriptor, environment[_LOG] = tempfile.mkstemp(prefix="gpukernel-sanitizer-")
    os.close(descriptor)
    settings = [
        f"--tool={tool}",
        f"--log-file={environment[_LOG]}",
        "--print-limit=0",
        "--show-backtrace=device",
    ]
    # Compilers are children too, and a test may expect a call of the driver to fail.
    return [program(), *settings, "--target-processes=application-only", "--report-api-errors=no", *command]


class Findings:
    def __init__(self) -> None:
        path = Path(os.environ.pop(_LOG))
        self._log = path.open(errors="replace")
        path.unlink()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        __tracebackhide__ = True
        try:
            return (yield)
        finally:
            if text := self._new_text():
                pytest.fail(f"compute-sanitizer: {text[:6000]}", pytrace=False)

    def _new_text(self) -> str:
        for device in devices.opened():
            with contextlib.suppress(DeviceError):
                device.synchronize()
        text = ""
        while time.sleep(_SETTLING_SECONDS) or (part := self._log.read()):  # type: ignore[func-returns-value]
            text += part
        return re.sub(r"^========= ?", "", _BANNER.sub("", text), flags=re.MULTILINE).strip()
