"""`--gpukernel-write-archive`: binaries travel on the tests' reports to the process that writes the file."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import Any

import pytest

from pytest_gpukernel import options, records


def pytest_configure(config: pytest.Config) -> None:
    if options.value(config, "write-archive"):
        config.pluginmanager.register(Archiver(config))


class Archiver:
    def __init__(self, config: pytest.Config) -> None:
        from gpukernel.compiler import archive

        self._config, self._archive = config, archive
        self._unsent: list[Any] = []
        self._received: list[Any] = []
        self._written: int | None = None
        stack = contextlib.ExitStack()
        stack.enter_context(archive.collecting(self._unsent.append))
        config.add_cleanup(stack.close)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if self._unsent:
            report.gpukernel_binaries = [tuple(each) for each in self._unsent]  # type: ignore[attr-defined]
            self._unsent.clear()
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if records.is_reporter(self._config):  # other plugins would try to write the bytes as JSON
            self._received += vars(report).pop("gpukernel_binaries", ())

    def pytest_sessionfinish(self, exitstatus: int) -> None:
        """A run that was cut short leaves an earlier archive as it is."""
        if records.is_reporter(self._config) and exitstatus in (
            pytest.ExitCode.OK,
            pytest.ExitCode.TESTS_FAILED,
        ):
            binaries = (self._archive.Prebuilt(*each) for each in (*self._received, *self._unsent))
            self._written = self._archive.write_archive(
                options.value(self._config, "write-archive"), binaries
            )

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._written is not None:
            path = options.value(self._config, "write-archive")
            terminalreporter.line(f"kernels written to {path}: {self._written}")
