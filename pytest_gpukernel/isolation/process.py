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

    def __init__(self, session: pytest.Session) -> None:
        super().__init__()
        config = session.config
        self.must_restart = False
        files = [self._cleanup.enter_context(tempfile.TemporaryFile(buffering=0)) for _ in range(4)]  # noqa: SIM115
        self._files = [each.fileno() for each in files]
        files[0].truncate(breadcrumbs.SIZE)
        self.breadcrumbs = breadcrumbs.Breadcrumbs(self._files[0])
        self._cleanup.callback(self.breadcrumbs.close)
        records.seed(config)  # so that every runner has the same one
        # Whoever first asks for pytest's folder empties it, so that must not be left to each runner.
        names = (name for item in session.items for name in getattr(item, "fixturenames", ()))
        folder = _compat.base_temporary_folder(config) if any(n.startswith("tmp") for n in names) else None
        if options.of(config).sanitizer or _gpu_has_started():
            self._start_pytest(config, folder)
        else:
            prepare_to_fork()
            self.fork(lambda channel: runner.serve_after_fork(session, channel, self._files))
        self.limiter = truncation.Limiter(self.pid, self._files[1:3])

    def output(self) -> list[str]:
        """The test's output and errors that were not yet reported, and its Python stack if it crashed."""
        self.limiter.enforce()
        return [read_whole(each) for each in self._files[1:]]

    def _start_pytest(self, config: pytest.Config, folder: Path | None) -> None:
        arguments = [*map(str, config.invocation_params.args)]
        arguments += [f"--basetemp={tempfile.mkdtemp(prefix='runner', dir=folder)}"] if folder else []
        arguments += ["--cov-append"] if config.getoption("cov_source", None) else []
        environment = {**os.environ, **roles.from_controller(config).get("variables", {})}
        environment |= {
            roles.HANDOVER: " ".join(map(str, (self.far, *self._files))),
            "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        }
        # Unlike -m, this leaves sys.path as it is here.
        start = "import sys; del sys.path[0]; import pytest; sys.exit(pytest.main())"
        command = [sys.executable, "-c", start, *arguments]
        if tool := options.of(config).sanitizer:
            command = sanitizer.around(command, tool, environment)
        self.spawn(command, files=self._files, cwd=config.invocation_params.dir, env=environment)
        self.send(records.seed(config), getattr(config, "workerinput", None))


def _gpu_has_started() -> bool:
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
