"""One bad kernel fails one test: files with GPU tests run in a process that is replaced after a fault.

supervisor.py   in pytest's own process: hands tests over, and reports what comes back
process.py      starts the other process, by a fork where that is safe, and ends it
runner.py       in the other process: runs the tests
measuring.py    carries coverage data across
sanitizer.py    compute-sanitizer around the runner
"""

from __future__ import annotations

import os
from pathlib import Path

import pytest

from pytest_gpukernel import markers, options, records

HANDOVER = "GPUKERNEL_RUNNER"  # the descriptors that a runner which was not forked inherits
_FILES = pytest.StashKey[set[Path]]()


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    if descriptors := os.environ.pop(HANDOVER, None):
        from pytest_gpukernel.isolation.runner import Fresh

        config.pluginmanager.register(Fresh(config, [int(each) for each in descriptors.split()]))


@pytest.hookimpl(trylast=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    """A project with no test of ours gets nothing registered."""
    config = session.config
    is_wanted = options.value(config, "isolation") or options.value(config, "sanitizer")
    if not is_wanted or records.IS_RUNNER in config.stash or _FILES in config.stash:
        return
    # A file's tests stay together, so that its fixtures are made once.
    files = config.stash[_FILES] = {item.path for item in session.items if markers.is_ours(item)}
    if files:
        from pytest_gpukernel.isolation.supervisor import Supervisor

        config.pluginmanager.register(Supervisor(session))


def is_handed_over(item: pytest.Item) -> bool:
    """Whether this process leaves the test to a runner."""
    stash = item.config.stash
    return item.path in stash.get(_FILES, ()) and records.IS_RUNNER not in stash
