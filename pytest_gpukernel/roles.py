"""Which process of the run this is: pytest's own, one of xdist's workers, or the runner under either."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pytest

HANDOVER = "GPUKERNEL_RUNNER"  # the descriptors that a runner which was not forked inherits
WATCHED = "GPUKERNEL_WATCH_LOG"  # set for all that a round of watch mode starts
IS_RUNNER = pytest.StashKey[bool]()
ISOLATED_FILES = pytest.StashKey[set[Path]]()


def is_reporter(config: pytest.Config) -> bool:
    """Whether this is the one process that sees every report, and so the one to write files."""
    return not hasattr(config, "workerinput") and IS_RUNNER not in config.stash


def run_without_xdist(config: pytest.Config) -> None:
    vars(config.option).update(numprocesses=0, dist="no", distload=False, tx=[])


def runs_tests(config: pytest.Config) -> bool:
    listings = ("collectonly", "setuponly", "showfixtures", "show_fixtures_per_test", "cacheshow")
    return not any(config.getoption(name, False) for name in listings)


def is_handed_over(item: pytest.Item) -> bool:
    """Whether this process leaves the test to a runner."""
    stash = item.config.stash
    return item.path in stash.get(ISOLATED_FILES, ()) and IS_RUNNER not in stash


def from_controller(config: pytest.Config) -> dict[str, Any]:
    """What xdist's controller told this worker; empty in any other process."""
    return dict(getattr(config, "workerinput", {}).get("gpukernel", {}))
