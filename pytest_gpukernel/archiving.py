"""`--gpukernel-write-archive`: binaries travel on the tests' reports to the process that writes the file."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from gpukernel.core import journal
from pytest_gpukernel import options, roles


def pytest_configure(config: pytest.Config) -> None:
    if path := options.of(config).write_archive:
        config.pluginmanager.register(Archiver(config, path))


class Archiver:
    def __init__(self, config: pytest.Config, path: Path) -> None:
        self._config, self._path = config, path
        self._unsent: list[Any] = []
        self._received: list[Any] = []
        self._written: int | None = None
        stack = contextlib.ExitStack()
        stack.enter_context(journal.listening(self._collect))
        config.add_cleanup(stack.close)

    def _collect(self, entry: journal.Entry) -> None:
        if isinstance(entry, journal.Archivable):
            self._unsent.append((entry.name, entry.arch, entry.encode()))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._unsent:
            report.gpukernel_binaries = self._unsent.copy()  # type: ignore[attr-defined]
            self._unsent.clear()
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if roles.is_reporter(self._config):  # other plugins would try to write the bytes as JSON
            self._received += vars(report).pop("gpukernel_binaries", ())

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        """A run that was cut short leaves an earlier archive as it is."""
        if roles.is_reporter(self._config) and exitstatus in (
            pytest.ExitCode.OK,
            pytest.ExitCode.TESTS_FAILED,
        ):
            from gpukernel.compiler.archive import write_archive

            binaries = [*self._received, *self._unsent]
            self._written = write_archive(self._path, binaries)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._written is not None:
            terminalreporter.line(f"kernels written to {self._path}: {self._written}")
