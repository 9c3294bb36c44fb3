"""`--gpukernel-write-archive`: binaries travel on the tests' reports to the process that writes the file."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from gpukernel.core import journal
from pytest_gpukernel import options, records, roles, selection, storing


def pytest_configure(config: pytest.Config) -> None:
    if path := options.of(config).write_archive:
        config.pluginmanager.register(Archiver(config, path))


class Archiver:
    def __init__(self, config: pytest.Config, path: Path) -> None:
        self._config, self._path = config, path
        self._unsent: list[Any] = []
        self._received: list[Any] = []
        self._lines: list[str] = []
        self._has_gaps = False  # a test ended before it had built all its kernels
        if roles.is_reporter(config):
            from gpukernel.compiler.archive import replaceable_entries

            with storing.as_usage_error(config, "write_archive"):
                replaceable_entries(path)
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
            self._has_gaps |= records.status(report) not in ("passed", "compiled")

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        """A run that was interrupted leaves an earlier archive as it is, and a partial one adds to it."""
        has_ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        if has_ended and roles.is_reporter(self._config) and roles.runs_tests(self._config):
            from gpukernel.compiler.archive import write_archive

            partial = self._has_gaps or not selection.is_whole(session)
            with storing.as_summary_line(session, self._path, self._lines):
                count = write_archive(self._path, [*self._received, *self._unsent], partial=partial)
                self._lines.append(f"kernels written to {self._path}: {count}")

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for line in self._lines:
            terminalreporter.line(line)
