"""Hands tests to the runner and reports them here, also when the runner dies or hangs."""

from __future__ import annotations

import math
import time
import warnings
from typing import Any

import pytest

from pytest_gpukernel import _compat, markers, records, truncation
from pytest_gpukernel.isolation.process import RunnerProcess
from pytest_gpukernel.roles import is_handed_over

_SIGNAL_SECONDS = 1.0  # for pytest-timeout's own signal to end the test, which keeps the process


class Supervisor:
    def __init__(self, session: pytest.Session) -> None:
        self._session, self._config = session, session.config
        self._last = next(filter(is_handed_over, reversed(session.items)))
        self._runner: RunnerProcess | None = None
        self._phase = "setup"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        if not is_handed_over(item):
            return None
        # The runner sets its own timer. This one would go off outside any test.
        if cancel := getattr(item.ihook, "pytest_timeout_cancel_timer", None):
            cancel(item=item)
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        self._phase, start = "setup", time.time()
        runner = self._runner = self._runner or RunnerProcess.start(self._session)
        following = None if item is self._last else nextitem
        runner.send(item.nodeid, following and (following.nodeid if is_handed_over(following) else ""))
        if cause := self._follow(runner, item):
            self._report_death(runner, item, cause, start)
        if not cause and nextitem is None:
            # A process takes a while to give a card back, and the summary need not wait for that.
            runner.channel.close()
            self._config.add_cleanup(lambda: runner.end(patience=5))
            self._runner = None
        elif cause or runner.must_restart or following is None:
            self._retire(patience=0 if cause else 5)
        self._tear_down_ours(item, nextitem)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, exitstatus: int) -> None:
        self._retire(patience=3 if exitstatus == pytest.ExitCode.INTERRUPTED else 60)

    def pytest_unconfigure(self) -> None:
        self._retire(patience=0)

    def _tear_down_ours(self, item: pytest.Item, nextitem: pytest.Item | None) -> None:
        """A plain test before this one may have left their package set up in this process."""
        call = pytest.CallInfo.from_call(
            lambda: _compat.tear_down(self._session, nextitem), "teardown", reraise=KeyboardInterrupt
        )
        if call.excinfo:
            item.ihook.pytest_runtest_logreport(report=pytest.TestReport.from_item_and_call(item, call))

    def _retire(self, *, patience: float) -> None:
        runner, self._runner = self._runner, None
        if runner:
            runner.end(patience)

    def _follow(self, runner: RunnerProcess, item: pytest.Item) -> str | None:
        """Pass on what the runner says until the test is over. Returns why it is not, if it never will be."""
        limit = alarm = math.inf
        while True:
            try:
                patience = min(truncation.POLL_SECONDS, runner.breadcrumbs.seconds_left())
                kind, *content = runner.receive(patience) or ("",)
            except EOFError:
                return f"the test's process {runner.fate(5)}"
            if kind == "done":
                runner.must_restart = content[0]
                return None
            if kind == "caught up?":
                runner.send("go on")
            elif kind == "pytest-timeout":
                limit, alarm = content[0], time.monotonic() + content[0] + _SIGNAL_SECONDS * content[1]
            elif kind:
                self._handle(item, kind, *content)
            elif runner.breadcrumbs.seconds_left() <= 0:
                return f"the test overran its timeout of {markers.timeout(item):g} s"
            elif time.monotonic() >= alarm:
                return f"Timeout: the test overran pytest-timeout's limit of {limit:g} s"
            else:
                runner.limiter.enforce()

    def _handle(self, item: pytest.Item, kind: str, *content: Any) -> None:
        hook = self._config.hook
        if kind == "report":
            report = hook.pytest_report_from_serializable(config=self._config, data=content[0])
            if type(report).__name__ == "TestReport":  # and not one of a subtest
                self._phase = {"setup": "call" if report.passed else "teardown", "call": "teardown"}.get(
                    report.when, ""
                )
            item.ihook.pytest_runtest_logreport(report=report)
        elif kind == "warning":
            details = {"warning_message": warnings.WarningMessage(*content), "when": "runtest"}
            hook.pytest_warning_recorded.call_historic(
                kwargs={**details, "nodeid": item.nodeid, "location": None}
            )
        elif kind == "coverage":
            _compat.add_coverage(content[0])
        elif kind == "stop":
            self._session.shouldstop, self._session.shouldfail = content
        elif kind == "interrupted":
            raise KeyboardInterrupt
        elif kind == "exit":
            pytest.exit(*content)
        else:
            raise RuntimeError(f"pytest-gpukernel's runner failed:\n{content[0]}")

    def _report_death(self, runner: RunnerProcess, item: pytest.Item, cause: str, start: float) -> None:
        runner.kill()
        crumbs, phase = runner.breadcrumbs, self._phase or "teardown"
        record = {**records.of(item), **runner.breadcrumbs.state(), "seed": records.seed(self._config)}
        finding = {"cause": cause, "kernel": crumbs["kernel"], "message": cause}
        output, errors, stack = runner.output()
        text = "\n\n".join(
            filter(None, (f"{cause}, during {phase}", records.context(item, record, crumbs), stack))
        )
        sections = [
            (f"Captured {name} {phase}", each)
            for name, each in (("stdout", output), ("stderr", errors))
            if each
        ]
        common: dict[str, Any] = {
            "nodeid": item.nodeid,
            "location": item.location,
            "keywords": dict.fromkeys(item.keywords, 1),
        }
        now = time.time()
        timing: dict[str, Any] = {"start": start, "stop": now, "duration": now - start}
        death = {"outcome": "failed", "longrepr": text, "when": phase, "sections": sections, **timing}
        reports = [pytest.TestReport(**common, **death, gpukernel={**record, "finding": finding})]
        if phase != "teardown":  # JUnit's writer, among others, closes a test on this one
            reports.append(
                pytest.TestReport(
                    **common, outcome="passed", longrepr=None, when="teardown", sections=sections
                )
            )
        for report in reports:
            item.ihook.pytest_runtest_logreport(report=report)
