"""Gathers results from the run's reports, for the table of times, `save`, `compare` and `report`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import pytest

from gpukernel.core import files
from pytest_gpukernel import options, records, roles, selection, storing

if TYPE_CHECKING:
    from gpukernel.bench.history import Reference, SavedTime
    from gpukernel.bench.results import Result, Run

_DEVICE_FACTS = ("arch", "mode", "backend", "driver", "compiler")
_EARLIER: pytest.StashKey[list[Run]] = pytest.StashKey()
_REFERENCE: pytest.StashKey[Reference] = pytest.StashKey()


def pytest_configure(config: pytest.Config) -> None:
    if roles.is_reporter(config):
        config.pluginmanager.register(Results(config))


def reference(config: pytest.Config) -> Reference | None:
    """The saved times to compare with. A worker gets them from the controller, as it may be remote."""
    sent = roles.from_controller(config).get("saved")
    if sent is None and not options.of(config).compare:
        return None
    from gpukernel.bench.history import Reference, SavedTime
    from gpukernel.bench.plain import from_plain

    if _REFERENCE not in config.stash:
        times = _saved_times(config) if sent is None else [from_plain(SavedTime, each) for each in sent]
        config.stash[_REFERENCE] = Reference(times, options.of(config).threshold)
    return config.stash[_REFERENCE]


def saved_for_workers(config: pytest.Config) -> list[Any] | None:
    if not options.of(config).compare:
        return None
    from gpukernel.bench.plain import to_plain

    return list(to_plain(_saved_times(config)))


def _saved_times(config: pytest.Config) -> list[SavedTime]:
    from gpukernel.bench.history import saved_times

    return saved_times(_earlier(config))


def _earlier(config: pytest.Config) -> list[Run]:
    from gpukernel.bench import history, results

    if _EARLIER not in config.stash:
        path = options.of(config).compare
        # The first run of a job that compares with a folder and saves to it finds nothing there.
        is_first = path and path == options.of(config).save and not path.exists()
        config.stash[_EARLIER] = (
            [] if is_first or not path else history.merge_shards(map(results.load, results.files_in(path)))
        )
    return config.stash[_EARLIER]


class Results:
    def __init__(self, config: pytest.Config) -> None:
        self._config, given = config, options.of(config)
        self._save, self._compare, self._reports = given.save, given.compare, given.report
        self._tests: dict[str, dict[str, Any]] = {}
        self._unfinished: set[str] = set()
        self._written: list[str] = []
        self._run: Run | None = None
        if self._save:
            from gpukernel.bench import results

            with storing.as_usage_error(config, "save"):
                results.check_replaceable(self._save)
        if self._compare:
            with storing.as_usage_error(config, "compare"):
                _earlier(config)
        for path in self._reports:
            with storing.as_usage_error(config, "report"):
                files.check_writable(path)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._unfinished.add(nodeid)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._unfinished.discard(nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:  # xdist's report of a dead worker has no record, and nothing follows it
            self._unfinished.discard(report.nodeid)
        if not (record := records.on(report)) and report.nodeid not in self._tests:
            return
        test = self._test(report.nodeid)
        test["benchmarks"] += record.get("benchmarks", [])
        if "mode" in record:
            test["device"] = {"name": record["device"], **{key: record.get(key, "") for key in _DEVICE_FACTS}}
        if test["outcome"] != "failed" and records.status(report) != "passed":
            test["outcome"] = records.status(report)
        if report.failed and "failure" not in test:
            finding = record.get("finding") or dict.fromkeys(("cause", "message"), report.longreprtext[-500:])
            test["failure"] = {
                key: finding[key] for key in ("cause", "message", "error_map") if key in finding
            }
        elif report.skipped and isinstance(report.longrepr, tuple):
            test["skip_reason"] = report.longrepr[2].removeprefix("Skipped: ")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        is_timed = any(test["benchmarks"] for test in self._tests.values())
        if not (is_timed or self._save or self._reports) or not roles.runs_tests(self._config):
            return
        from gpukernel.bench import results

        for nodeid in self._unfinished:
            self._test(nodeid)["outcome"] = "interrupted"
        interrupted = bool(self._unfinished) or session.exitstatus == pytest.ExitCode.INTERRUPTED
        self._run = results.Run.now(self._results(), self._config.rootpath, interrupted=interrupted)
        self._write(session, self._run)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._run:
            from gpukernel.report import terminal

            saved = _saved_times(self._config) if self._compare else None
            for line in (
                *terminal.lines(self._run, saved, every_row=self._config.getoption("verbose") > 0),
                *self._written,
            ):
                terminalreporter.line(line)

    def _test(self, nodeid: str) -> dict[str, Any]:
        return self._tests.setdefault(nodeid, {"id": nodeid, "outcome": "passed", "benchmarks": []})

    def _results(self) -> Iterator[Result]:
        from gpukernel.bench.plain import from_plain
        from gpukernel.bench.results import Result

        return (from_plain(Result, test) for test in self._tests.values())

    def _write(self, session: pytest.Session, run: Run) -> None:
        from gpukernel import report
        from gpukernel.bench import results

        if self._save and run.tests:
            with storing.as_summary_line(session, self._save, self._written):
                path = results.save(run, self._save, partial=not selection.is_whole(session))
                self._written.append(f"results saved to {path}")
        for path in self._reports:
            with storing.as_summary_line(session, path, self._written):
                report.write(path, [*_earlier(self._config), run])
                self._written.append(f"report written to {path}")
