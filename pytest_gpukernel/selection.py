"""Whether a run went through the whole suite. Only such a run may drop what an earlier one stored."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pytest

_NARROWING = ("lf", "stepwise", "stepwise_skip")


def pytest_configure(config: pytest.Config) -> None:
    config.stash[_SELECTION] = selection = _Selection()
    config.pluginmanager.register(selection)


def narrow(config: pytest.Config) -> None:
    config.stash[_SELECTION].has_gaps = True


def is_whole(session: pytest.Session) -> bool:
    """False if it named only some tests, deselected any, could not collect a file, or stopped early."""
    config, selection = session.config, session.config.stash[_SELECTION]
    named = [Path(config.invocation_params.dir, each).resolve() for each in config.args]
    suite = [each for pattern in config.getini("testpaths") for each in config.rootpath.glob(pattern)]
    covered = all(any(map(each.resolve().is_relative_to, named)) for each in suite or [config.rootpath])
    # What the project's own addopts ignore is no part of its suite.
    ignores = any(str(each).startswith("--ignore") for each in config.invocation_params.args)
    narrowed = ignores or selection.has_gaps or any(config.getoption(name, False) for name in _NARROWING)
    return covered and not narrowed and 0 < session.testscollected <= len(selection.finished)


class _Selection:
    def __init__(self) -> None:
        self.has_gaps = False
        self.finished: set[str] = set()
        self._collected = 0

    def pytest_itemcollected(self) -> None:
        self._collected += 1

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.has_gaps |= not report.passed

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """A conftest may drop tests without telling anybody, so they are counted."""
        self.has_gaps |= len(session.items) < self._collected
        getattr(session.config, "workeroutput", {})["gpukernel_has_gaps"] = self.has_gaps

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.has_gaps |= getattr(node, "workeroutput", {}).get("gpukernel_has_gaps", True)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self.finished.add(nodeid)


_SELECTION = pytest.StashKey[_Selection]()
