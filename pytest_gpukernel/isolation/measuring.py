"""Carries coverage.py's data from a runner, which may die at any moment, to the supervisor."""

from __future__ import annotations

import sys
from typing import Any


def take() -> bytes | None:
    """What this process has measured since the last call."""
    measurement = _current()
    if measurement is None:
        return None
    data = sys.modules["coverage"].CoverageData(no_disk=True)
    measurement._collector.use_data(data, measurement.config.context)
    return bytes(data.dumps()) if measurement._collector.flush_data() else None


def add(lines: bytes) -> None:
    if measurement := _current():
        data = sys.modules["coverage"].CoverageData(no_disk=True)
        data.loads(lines)
        measurement.get_data().update(data)


def _current() -> Any:
    coverage = sys.modules.get("coverage")
    return coverage.Coverage.current() if hasattr(coverage, "Coverage") else None  # type: ignore[union-attr]
