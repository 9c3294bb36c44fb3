"""The closing section: what ran where, and each cause of failure once. It is built from reports alone."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator

import pytest

from pytest_gpukernel import options, records, roles

_MOST_LINES = 10  # of each list
_ORIGINS = {"compiler": "compiled", "cache": "from the cache", "archive": "from the archive"}


def pytest_configure(config: pytest.Config) -> None:
    if roles.is_reporter(config):
        config.pluginmanager.register(Summary(config), "gpukernel-summary")


def pytest_report_teststatus(
    report: pytest.TestReport,
) -> tuple[str, str, tuple[str, dict[str, bool]]] | None:
    if records.status(report) == "compiled":
        return "compiled", "c", ("COMPILED", {"yellow": True})
    return None


class Summary:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._tests: defaultdict[tuple[str, str], set[str]] = defaultdict(set)  # by mode and device
        self._skipped: set[str] = set()
        self._findings: defaultdict[tuple[str, str], list[str]] = defaultdict(list)  # by kernel and cause
        self._places: defaultdict[str, dict[str, None]] = defaultdict(dict)  # of each compile error, in order
        self._builds: Counter[str] = Counter()
        self._remarks: Counter[str] = Counter()
        self._leaks: dict[str, int] = {}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        record = records.on(report)
        self._builds.update(record.get("builds", {}))
        self._remarks.update(record.get("remarks", []))
        if leaked := record.get("leaked"):
            self._leaks[report.nodeid] = leaked
        if report.failed and (finding := record.get("finding")):
            self._findings[finding["kernel"], finding["cause"]].append(report.nodeid)
            if place := finding.get("place"):
                self._places[finding["cause"]][place] = None
        status = records.status(report)
        if record and status == "skipped" and not hasattr(report, "wasxfail"):
            self._skipped.add(report.nodeid)
        elif "mode" in record and (report.when == "call" or status == "compiled"):
            self._tests[record["mode"], records.describe_device(record)].add(report.nodeid)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._misses_the_gpu() and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        lines = [*self._where(), *self._kernels(), *self._notes(), *self._causes()]
        if lines:
            terminalreporter.section("gpukernel")
        for line, colour in lines:
            terminalreporter.line(line, **({colour: True} if colour else {}))

    def _misses_the_gpu(self) -> bool:
        config = self._config
        reached = any(mode == "hardware" for mode, _ in self._tests)
        return options.of(config).required and roles.runs_tests(config) and not reached

    def _where(self) -> Iterator[tuple[str, str]]:
        for (mode, device), tests in sorted(self._tests.items()):
            yield {
                "hardware": (f"{_count(len(tests), 'test')} ran on {device}", ""),
                "emulated": (f"{_count(len(tests), 'test')} emulated, not run on a GPU: {device}", "yellow"),
                "compile-only": (f"{_count(len(tests), 'test')} not run: {device}", "yellow"),
            }[mode]
        if self._skipped:
            yield f"{_count(len(self._skipped), 'GPU test')} skipped (-rs says why)", "yellow"
        if self._misses_the_gpu():
            origin = options.origin(self._config, "required")
            yield f"no test reached a GPU, and one is required ({origin})", "red"

    def _kernels(self) -> Iterator[tuple[str, str]]:
        if self._builds:
            shown = [each for each in _ORIGINS if each != "archive" or options.of(self._config).archive]
            counts = ", ".join(f"{self._builds[origin]} {_ORIGINS[origin]}" for origin in shown)
            yield f"kernels: {counts}; seed {records.seed(self._config)}", ""

    def _notes(self) -> Iterator[tuple[str, str]]:
        remarks = [f"{text} ({_count(tests, 'test')})" for text, tests in self._remarks.most_common()]
        leaks = sorted(self._leaks.items(), key=lambda leak: -leak[1])
        for lines in (remarks, [f"{test} leaked {_size(size)} of device memory" for test, size in leaks]):
            yield from ((line, "yellow") for line in self._shortened(lines))

    def _causes(self) -> Iterator[tuple[str, str]]:
        findings = sorted(self._findings.items(), key=lambda finding: -len(finding[1]))
        lines = [
            f"{_count(len(tests), 'failure')}{f' in {kernel}' if kernel else ''}: {cause}\n"
            f"{_places_line([*self._places[cause]])}"
            f"    {'as in ' if len(tests) > 1 else ''}{tests[0]}"
            for (kernel, cause), tests in findings
        ]
        yield from ((line, "red") for line in self._shortened(lines))

    def _shortened(self, lines: list[str]) -> list[str]:
        if len(lines) <= _MOST_LINES + 1 or self._config.getoption("verbose") > 0:
            return lines
        return [*lines[:_MOST_LINES], f"and {len(lines) - _MOST_LINES} more (-v shows them)"]


def _places_line(places: list[str]) -> str:
    others = f", and {_count(len(places) - 1, 'other place')}" if places[1:] else ""
    return f"    at {places[0]}{others}\n" if places else ""


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _size(nbytes: int) -> str:
    for unit, scale in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if nbytes >= scale:
            return f"{nbytes / scale:.1f} {unit}"
    return _count(nbytes, "byte")
