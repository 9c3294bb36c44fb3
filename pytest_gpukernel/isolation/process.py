"""The supervisor's end of a runner."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_gpukernel import options, records, trail
from pytest_gpukernel.capture import flush_host, read_whole
from pytest_gpukernel.isolation import HANDOVER, runner, sanitizer
from pytest_gpukernel.isolation.channel import Channel

_OMP_PAUSE_HARD = 2


class RunnerProcess:
    """A fork costs next to nothing. Once CUDA or HIP has started here, a new pytest must collect again."""

    def __init__(self, session: pytest.Session) -> None:
        config = session.config
        self.is_spent = False
        self._status: int | None = None
        self._process: subprocess.Popen[bytes] | None = None
        with contextlib.ExitStack() as stack:
            self._files = [stack.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(4)]
            self._cleanup = stack.pop_all()
        self._files[0].truncate(trail.SIZE)
        self.trail = trail.Trail(self._files[0].fileno())
        near, far = socket.socketpair()
        self._channel = Channel(near.detach())
        descriptors = [far.fileno(), *(each.fileno() for each in self._files)]
        records.seed(config)  # so that every runner has the same one
        folder = _temporary_folder(session)
        with far:
            if options.value(config, "sanitizer") or _gpu_has_started():
                self._process = _spawn(config, descriptors, folder)
                self._pid = self._process.pid
                self.send(records.seed(config), getattr(config, "workerinput", None))
            elif not (pid := _fork()):
                self._channel.close()
                runner.serve_after_fork(session, descriptors)
            else:
                self._pid = pid

    def send(self, *message: object) -> None:
        with contextlib.suppress(ConnectionError):  # the next `receive` says so
            self._channel.send(*message)

    def receive(self, patience: float) -> tuple[Any, ...] | None:
        """Raises `EOFError` once the process has gone, even if a child of its own keeps the channel open."""
        is_alive = self.wait(0) is None
        message = self._channel.receive(patience if is_alive else 0)
        if message is None and not is_alive:
            raise EOFError
        return message

    def output(self) -> list[str]:
        """The test's output and errors that were not yet reported, and its Python stack if it crashed."""
        return [read_whole(each.fileno()) for each in self._files[1:]]

    def wait(self, patience: float) -> int | None:
        """The exit status, or None if it still runs after that long."""
        deadline, pause = time.monotonic() + patience, 0.0005
        while self._status is None:
            if self._process:
                self._status = self._process.poll()
            elif (ended := os.waitpid(self._pid, os.WNOHANG))[0]:
                self._status = os.waitstatus_to_exitcode(ended[1])
            if self._status is not None or time.monotonic() >= deadline:
                break
            time.sleep(pause := min(1.5 * pause, 0.004))
        return self._status

    def kill(self) -> None:
        """With all that it started. A card lets a process go only when its kernel ends or is reset."""
        self.is_spent = True
        if self.wait(0) is None:
            for pid in list(_family(self._pid)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            self.wait(60)

    def end(self, patience: float) -> None:
        """Hanging up tells it to tear its fixtures down and go."""
        try:
            self._channel.close()
            self.wait(patience)
        finally:
            self.kill()
            self.trail.close()
            self._cleanup.close()


def _temporary_folder(session: pytest.Session) -> Path | None:
    """Whoever first asks for pytest's folder empties it, so that must not be left to each runner."""
    factory = getattr(session.config, "_tmp_path_factory", None)
    is_used = any(
        name.startswith("tmp") for item in session.items for name in getattr(item, "fixturenames", ())
    )
    return factory.getbasetemp() if factory and is_used else None


def _gpu_has_started() -> bool:
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            if str(descriptor.readlink()).startswith(("/dev/nvidia", "/dev/kfd", "/dev/dxg")):
                return True
    return False


def _fork() -> int:
    flush_host()
    # GNU OpenMP, as in torch and LightGBM, would wait for ever on threads that a child does not have.
    for library in set(re.findall(r"/\S*libgomp\S*", Path("/proc/self/maps").read_text(errors="replace"))):
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(library).omp_pause_resource_all(_OMP_PAUSE_HARD)
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", DeprecationWarning
        )  # xdist's threads are idle, and the child needs none
        return os.fork()


def _spawn(config: pytest.Config, descriptors: list[int], folder: Path | None) -> subprocess.Popen[bytes]:
    arguments = [*map(str, config.invocation_params.args)]
    arguments += [f"--basetemp={tempfile.mkdtemp(prefix='runner', dir=folder)}"] if folder else []
    arguments += ["--cov-append"] if config.getoption("cov_source", None) else []
    environment = {**os.environ, **options.from_controller(config).get("variables", {})}
    environment |= {
        HANDOVER: " ".join(map(str, descriptors)),
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
    }
    # Unlike -m, this leaves sys.path as it is here.
    start = "import sys; del sys.path[0]; import pytest; sys.exit(pytest.main())"
    command = [sys.executable, "-c", start, *arguments]
    if tool := options.value(config, "sanitizer"):
        command = sanitizer.around(command, tool, environment)
    return subprocess.Popen(command, cwd=config.invocation_params.dir, env=environment, pass_fds=descriptors)


def _family(pid: int) -> Iterator[int]:
    yield pid
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(status.read_text(errors="replace").rpartition(")")[2].split()[1]) == pid:
                yield from _family(int(status.parent.name))
