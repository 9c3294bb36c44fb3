"""The supervisor's end of a runner."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import sys
import tempfile
from pathlib import Path

import pytest

from gpukernel.core.processes import Child
from pytest_gpukernel import _compat, breadcrumbs, options, records, roles, truncation
from pytest_gpukernel.capture import flush_host, read_whole
from pytest_gpukernel.isolation import runner, sanitizer

_OMP_PAUSE_HARD = 2


class RunnerProcess(Child):
    """A fork costs next to nothing. Once CUDA or HIP has started here, a new pytest must collect again."""

    limiter: truncation.Limiter

    def __init__(self) -> None:
        super().__init__()
        self.must_restart = False
        files = [self._cleanup.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(4)]  # noqa: SIM115
        self.files = [each.fileno() for each in files]
        files[0].truncate(breadcrumbs.SIZE)
        self.breadcrumbs = breadcrumbs.Breadcrumbs(self.files[0])
        self._cleanup.callback(self.breadcrumbs.close)

    @classmethod
    def start(cls, session: pytest.Session) -> RunnerProcess:
        config = session.config
        records.seed(config)  # so that every runner has the same one
        # Whoever first asks for pytest's folder empties it, so that must not be left to each runner.
        names = (name for item in session.items for name in getattr(item, "fixturenames", ()))
        folder = _compat.base_temporary_folder(config) if any(n.startswith("tmp") for n in names) else None
        standby, config.stash[STANDBY] = config.stash.get(STANDBY, None), None
        self = standby or cls()
        if standby:
            self.send(folder)
        elif options.of(config).sanitizer or gpu_has_started():
            self._start_pytest(config)
            self.introduce(config)
            self.send(folder)
        else:
            prepare_to_fork()
            if channel := self.fork():
                runner.serve_after_fork(session, channel, self.files)
        self.limiter = truncation.Limiter(self.pid, self.files[1:3])
        return self

    def introduce(self, config: pytest.Config) -> None:
        """Tell a runner that collects for itself what a fork would have inherited."""
        self.send(records.seed(config), getattr(config, "workerinput", None))

    def output(self) -> list[str]:
        """The test's output and errors that were not yet reported, and its Python stack if it crashed."""
        self.limiter.enforce()
        return [read_whole(each) for each in self.files[1:]]

    def _start_pytest(self, config: pytest.Config) -> None:
        arguments = [*map(str, config.invocation_params.args)]
        arguments += ["--cov-append"] if config.getoption("cov_source", None) else []
        environment = {**os.environ, **roles.from_controller(config).get("variables", {})}
        environment |= {
            roles.HANDOVER: " ".join(map(str, (self.far, *self.files))),
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        }
        # Unlike -m, this leaves sys.path as it is here.
        start = "import sys; del sys.path[0]; import pytest; sys.exit(pytest.main())"
        command = [sys.executable, "-c", start, *arguments]
        if tool := options.of(config).sanitizer:
            command = sanitizer.around(command, tool, environment)
        self.spawn(command, files=self.files, cwd=config.invocation_params.dir, env=environment)


STANDBY = pytest.StashKey[RunnerProcess | None]()  # one that watch mode started ahead of time


def gpu_has_started() -> bool:
    for descriptor in Path("/proc/self/fd").iterdir():
        with contextlib.suppress(OSError):
            if str(descriptor.readlink()).startswith(("/dev/nvidia", "/dev/kfd", "/dev/dxg")):
                return True
    return False


def prepare_to_fork() -> None:
    flush_host()
    # GNU OpenMP, as in torch and LightGBM, would wait for ever on threads that a child does not have.
    for library in set(re.findall(r"/\S*libgomp\S*", Path("/proc/self/maps").read_text(errors="replace"))):
        with contextlib.suppress(OSError, AttributeError):
            ctypes.CDLL(library).omp_pause_resource_all(_OMP_PAUSE_HARD)
